"""Reads from a model whether its target is, or determines, the mean of an exponential family."""

import numpy as np

from pymc_samplesize.checking.compare import LINKS, MeanSample
from pymc_samplesize.model.read.functions import ModelFunctions
from pymc_samplesize.model.read.likelihood import Outcome


def _probes(functions: ModelFunctions) -> np.ndarray:
    parameters = functions.parameters
    z = parameters.to_z(parameters.probes)
    return z if parameters.discrete else np.concatenate([z, 3 * z[:2], -3 * z[:2]])


def rows_at(outcome: Outcome, z: np.ndarray) -> tuple[str, np.ndarray, np.ndarray, dict[str, np.ndarray]] | None:
    """The KL family, then each row's mean, its trials, and any other parameter, as (len(z), rows)."""
    if outcome.kind in ("categorical", "multinomial"):
        return None
    shape = (len(z), *outcome.values.shape)
    first, *rest = (np.broadcast_to(x, shape).reshape(len(z), -1) for x in outcome.parameters(z))
    ones = np.ones_like(first, dtype=float)
    match outcome.kind:
        case "binomial":
            return "bernoulli", rest[0], first * 1.0, {}
        case "normal":
            return "normal", first, ones, {"sigma": rest[0]}
        case "gamma":
            return "gamma", first * rest[0], ones, {"shape": first}
    return outcome.kind, first, ones, {}


def mean_sample(functions: ModelFunctions, outcome: Outcome | None) -> MeanSample | None:
    z = _probes(functions)
    if outcome is None or len(functions.target.labels) != 1 or (rows := rows_at(outcome, z)) is None:
        return None
    family, means, sizes, others = rows
    if not _same(sizes, sizes[:1]) or not all(_same(x, x[:, :1]) for x in others.values()):
        return None
    options = {name: float(x[0, 0]) for name, x in others.items() if _same(x, x[0, 0])}
    if family == "gamma" and not options:
        return None
    for link in LINKS:
        ratios = means / link[0](functions.target(z)[:, :1])
        # Poisson rows may each have an exposure, which counts as that many observations.
        if _same(ratios, ratios[:1] if family == "poisson" else 1.0) and (ratios > 0).all():
            size = sizes[0] * (ratios[0] if family == "poisson" else 1)
            return MeanSample(family, outcome.values.ravel().astype(float), size, link, options)
    return None


def category_counts(functions: ModelFunctions, outcome: Outcome | None) -> np.ndarray | None:
    """The count of each category, if the target is the probabilities that every row shares."""
    if outcome is None or outcome.kind not in ("categorical", "multinomial"):
        return None
    z = _probes(functions)
    p, size = outcome.parameters(z)[-1], len(functions.target.labels)
    if p.shape[-1] != size or not _same(p.reshape(len(z), -1, size), functions.target(z)[:, None, :size]):
        return None
    if outcome.kind == "multinomial":
        return outcome.values.reshape(-1, size).sum(axis=0)
    return np.bincount(outcome.values.ravel(), minlength=size)


def _same(a: np.ndarray, b: np.ndarray | float) -> bool:
    return bool(np.allclose(a, b, rtol=1e-8, atol=0))
