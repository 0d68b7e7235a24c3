"""Read the distributions that users state, without importing the libraries they come from."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pymc_samplesize.conjugate.distributions.priors import Beta, Gamma, InverseGamma, Normal, Prior

PRELIZ_PARAMETERS = {
    "Gamma": ("alpha", "beta"),
    "InverseGamma": ("alpha", "beta"),
    "Beta": ("alpha", "beta"),
    "Exponential": ("lam",),
    "Uniform": ("lower", "upper"),
    "Normal": ("mu", "sigma"),
}


def library_of(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def named_prior(kind: str, parameters: Sequence[float]) -> Prior | None:
    """The prior with this PyMC name and these leading PyMC parameters, or None if it is not conjugate."""
    match kind, parameters:
        case "Gamma", [alpha, beta]:
            return Gamma.of(alpha, beta)
        case "Exponential", [lam]:
            return Gamma.of(1.0, lam)
        case "InverseGamma", [alpha, beta]:
            return InverseGamma.of(alpha, beta)
        case "Beta", [alpha, beta]:
            return Beta.of(alpha, beta)
        case "Uniform", [0, 1]:
            return Beta.of(1.0, 1.0)
        case "Normal", [mu, sigma]:
            return Normal.of(mu, sigma)
    return None


def read_distribution(value: Any) -> Prior | None:
    """A frozen scalar SciPy or PreliZ distribution as a prior, or None if it is anything else."""
    if isinstance(value, Gamma | InverseGamma | Beta | Normal):
        return value
    if library_of(value) == "scipy" and hasattr(value, "kwds"):
        return _from_scipy(value)
    kind = type(value).__name__
    if library_of(value) == "preliz" and kind in PRELIZ_PARAMETERS and value.is_frozen:
        return named_prior(kind, _scalars([getattr(value, name) for name in PRELIZ_PARAMETERS[kind]]))
    return None


def _from_scipy(frozen: Any) -> Prior | None:
    names = [*(frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = {"loc": 0, "scale": 1} | dict(zip(names, frozen.args, strict=False)) | frozen.kwds
    match frozen.dist.name, _scalars([given[name] for name in names]):
        case "gamma", [alpha, 0, scale] if scale > 0:
            return Gamma.of(alpha, 1 / scale)
        case "expon", [0, scale] if scale > 0:
            return Gamma.of(1.0, 1 / scale)
        case "invgamma", [alpha, 0, scale]:
            return InverseGamma.of(alpha, scale)
        case "beta", [alpha, beta, 0, 1]:
            return Beta.of(alpha, beta)
        case "uniform", [0, 1]:
            return Beta.of(1.0, 1.0)
        case "norm", [mu, sigma]:
            return Normal.of(mu, sigma)
    return None


def _scalars(values: Sequence[Any]) -> list[float]:
    return [] if any(np.ndim(value) for value in values) else [float(value) for value in values]
