"""Checks of the conjugate families, which need no sampling."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_samplesize.checking.compare import IDENTITY, RECIPROCAL, MeanSample, check_mean, overdispersion
from pymc_samplesize.conjugate.families.base import CountFamily, Family
from pymc_samplesize.conjugate.families.exponential import Exponential
from pymc_samplesize.conjugate.families.normal import KnownSigma, UnknownSigma
from pymc_samplesize.conjugate.families.subsamples import kl_family
from pymc_samplesize.conjugate.laws import intervals
from pymc_samplesize.conjugate.laws.outcomes import OutcomeLaw
from pymc_samplesize.criteria import ALC, Criterion
from pymc_samplesize.kl import Interval, sequence
from pymc_samplesize.results.check import Check
from pymc_samplesize.results.coverage import QUANTILES

if TYPE_CHECKING:
    import xarray as xr


def _sample(family: Family, values: np.ndarray) -> MeanSample:
    link = RECIPROCAL if isinstance(family, Exponential) else IDENTITY
    options = {"sigma": family.sigma} if isinstance(family, KnownSigma) else {}
    return MeanSample(kl_family(family), values, np.ones(len(values)), link, options)


def check_data(family: Family, values: np.ndarray, prob: float, monitored: bool, n: int | None) -> Check:
    with np.errstate(all="ignore"):
        posterior = family.posterior(len(values), values.sum(), ((values - values.mean()) ** 2).sum())
        credible = Interval(*(end.item() for end in posterior.interval(prob, "eti")))
    result = Check(targets=[family.target], credible=credible, prob=prob, kind="eti")
    return check_mean(result, _sample(family, values), (0.0, 0.0), monitored, n)


def track(family: Family, values: np.ndarray, prob: float, n: int | None) -> "xr.Dataset":
    import xarray as xr

    sample, t, offsets = _sample(family, values), np.arange(1, len(values) + 1), values - values[0]
    with np.errstate(all="ignore"):
        posterior = family.posterior(t, values.cumsum(), (offsets**2).cumsum() - offsets.cumsum() ** 2 / t)
        band = sequence(values, sample.family, 1 - prob, "mixture", n, **sample.options)
        columns = [posterior.mean, *posterior.interval(prob, "eti"), *np.sort(sample.link[1](np.array(band)), axis=0)]
    names = ("mean", "credible_lower", "credible_upper", "kl_lower", "kl_upper")
    is_void = overdispersion(sample.family, values, values.mean(), sample.sizes, sample.options) is not None
    attrs = {"kind": "track", "target": family.target, "prob": prob, "overdispersed": int(is_void)}
    return xr.Dataset({name: ("t", x) for name, x in zip(names, columns, strict=True)}, {"t": t}, attrs)


def expected_length(family: Family, n: int) -> float:
    if family.why_infinite(0.5, relative=False):
        return np.inf
    return OutcomeLaw(family, np.array([float(n)]), ALC(1.0, kind="eti")).mean().item()


def kl_sizes(family: Family, criterion: Criterion) -> dict[str, Any] | None:
    """At the design prior's mean."""
    sample, value = _sample(family, np.zeros(0)), family.design[family.target].moments()[0]
    variance = family.v_moments()[0] if isinstance(family, UnknownSigma) else None
    eps = (criterion.sd_wanted or 0) * (abs(value) if criterion.is_relative else 1)
    if not eps or variance == np.inf:
        return None
    return sample.kl_sizes(eps, float(sample.link[0](value)), variance) | {"at": value}


def true_values(family: Family, extra: Sequence[Mapping[str, Any]]) -> list[dict[str, float]]:
    """The target at quantiles of its design prior, and at any values named. The rest are typical."""
    typical = {name: prior.typical for name, prior in family.design.items()}
    quantiles = dict.fromkeys(intervals.prior_quantile(family.design[family.target], p) for p in QUANTILES)
    points = [{family.target: value} for value in quantiles] + list(map(dict, extra))
    for point in points:
        if not all(prior.fixed for name, prior in family.with_design(point).design.items() if name in point):
            raise ValueError(f"Coverage is for fixed true values, so truth must give numbers, not {point!r}.")
    return [typical | point for point in points]


def coverage(
    family: Family, n: int, truth: Mapping[str, float], prob: float, monitored: bool, count: int, entropy: int
) -> tuple[float, int | None]:
    """Also gives the number of studies behind it, which is None if it is exact."""
    if monitored and n > intervals.MOST_WATCHED:
        raise ValueError(f"Continuous watching is followed up to n = {intervals.MOST_WATCHED:,}, not {n:,}.")
    with np.errstate(all="ignore"):
        if isinstance(family, CountFamily):
            return intervals.exact_coverage(family, n, truth[family.target], prob, monitored), None
        return intervals.simulated_coverage(
            family, n, truth, prob, monitored, count, np.random.default_rng(entropy)
        ), count
