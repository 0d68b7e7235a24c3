"""A conjugate family with other hyperparameters in its analysis prior."""

import math
from collections.abc import Mapping
from dataclasses import replace

from pymc_samplesize import arguments
from pymc_samplesize.conjugate.families.base import Family
from pymc_samplesize.conjugate.families.bernoulli import Bernoulli
from pymc_samplesize.conjugate.families.normal import KnownSigma, UnknownSigma


def with_hyperparameters(family: Family, values: Mapping[str, float]) -> Family | None:
    """None where no prior has this mean and SD, as for a Beta that is too wide."""
    fields, (mean_name, sd_name) = _names(family)
    allowed = list(dict.fromkeys([*fields, mean_name, sd_name]))
    if unknown := [name for name in values if name not in allowed]:
        raise ValueError(f"{unknown[0]!r} is not a hyperparameter of this {family.label} design. Use {allowed}.")
    given: dict = {
        name: (arguments.finite if name == "prior_mean" and name in fields else arguments.positive)(name, value)
        for name, value in values.items()
    }
    if isinstance(family, KnownSigma):
        prior_sd = given.pop("prior_sd", family.sigma / math.sqrt(family.prior_n))
        return replace(family, **given, prior_n=(given.get("sigma", family.sigma) / prior_sd) ** 2)
    if mean_name in given or sd_name in given:
        if "alpha" in given or "beta" in given:
            raise ValueError(f"Vary either alpha and beta, or {mean_name} and {sd_name}, not both.")
        name = family.nuisance if isinstance(family, UnknownSigma) else family.target
        mean, variance = family.analysis[name].moments()
        mean, variance = given.pop(mean_name, mean), given.pop(sd_name, math.sqrt(variance)) ** 2
        if isinstance(family, UnknownSigma):
            given |= {"alpha": 2 + mean**2 / variance, "beta": mean * (1 + mean**2 / variance)}
        elif isinstance(family, Bernoulli):
            weight = mean * (1 - mean) / variance - 1
            given |= {"alpha": mean * weight, "beta": (1 - mean) * weight}
        else:
            given |= {"alpha": mean**2 / variance, "beta": mean / variance}
        if not (0 < given["alpha"] < math.inf and 0 < given["beta"] < math.inf):
            return None
    return replace(family, **given)


def _names(family: Family) -> tuple[list[str], tuple[str, str]]:
    if isinstance(family, KnownSigma):
        return ["sigma", "prior_mean", "prior_sd"], ("prior_mean", "prior_sd")
    if isinstance(family, UnknownSigma):
        return ["alpha", "beta", "prior_n", "prior_mean"], ("variance_mean", "variance_sd")
    return ["alpha", "beta"], ("prior_mean", "prior_sd")
