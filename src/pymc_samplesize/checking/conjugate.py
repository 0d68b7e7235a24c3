"""Checks of the conjugate families, which need no sampling."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pymc_samplesize.checking.compare import IDENTITY, RECIPROCAL, MeanSample, check_mean
from pymc_samplesize.conjugate import intervals
from pymc_samplesize.conjugate.exponential import Exponential
from pymc_samplesize.conjugate.family import CountFamily, Family
from pymc_samplesize.conjugate.normal import KnownSigma, UnknownSigma
from pymc_samplesize.conjugate.subsamples import kl_family, posterior
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.errors import ModelError
from pymc_samplesize.kl import Interval
from pymc_samplesize.results.check import Check
from pymc_samplesize.results.coverage import QUANTILES

_LENGTH_DRAWS = 40_000


def _sample(family: Family, values: np.ndarray) -> MeanSample:
    link = RECIPROCAL if isinstance(family, Exponential) else IDENTITY
    options = {"sigma": family.sigma} if isinstance(family, KnownSigma) else {}
    return MeanSample(kl_family(family), values, np.ones(len(values)), link, options)


def check_data(family: Family, values: np.ndarray, prob: float, monitored: bool, n: int | None) -> Check:
    with np.errstate(all="ignore"):
        moments = posterior(family, len(values), values.sum(keepdims=True), ((values - values.mean()) ** 2).sum())
        credible = Interval(*(end.item() for end in intervals.credible(family, len(values), *moments, prob)))
    if not np.isfinite(credible).all():
        raise ModelError(f"With so few rows the posterior of {family.target!r} has no variance. Give more data.")
    result = Check(targets=[family.target], credible=credible, prob=prob, kind="eti")
    return check_mean(result, _sample(family, values), (0.0, 0.0), monitored, n)


def expected_length(family: Family, n: int) -> float:
    with np.errstate(all="ignore"):
        studies = family.draw(n, _LENGTH_DRAWS, np.random.default_rng(0).spawn(4))
        lower, upper = intervals.credible(family, n, studies.mean, studies.variance, 0.95)
    is_endless = isinstance(family, UnknownSigma) and family.precision.shape <= 0.5
    return np.inf if is_endless else float(np.mean(upper - lower))


def kl_sizes(family: Family, criterion: Criterion) -> dict[str, Any] | None:
    """At the design prior's mean."""
    sample, value = _sample(family, np.zeros(0)), family.design[family.target].moments()[0]
    variance = family.v_moments()[0] if isinstance(family, UnknownSigma) else None
    eps = criterion.eps * (abs(value) if criterion.relative else 1)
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


def coverages(
    family: Family, n: int, points: list[dict[str, float]], prob: float, monitored: bool, count: int, entropy: int
) -> tuple[list[float], int | None]:
    """The coverage at each point, and the number of studies behind it, which is None if it is exact."""
    if monitored and n > intervals.MOST_WATCHED:
        raise ValueError(f"Continuous watching is followed up to n = {intervals.MOST_WATCHED:,}, not {n:,}.")
    with np.errstate(all="ignore"):
        if isinstance(family, CountFamily):
            return [intervals.exact_coverage(family, n, x[family.target], prob, monitored) for x in points], None
        streams = zip(points, np.random.default_rng(entropy).spawn(len(points)), strict=True)
        return [intervals.simulated_coverage(family, n, x, prob, monitored, count, rng) for x, rng in streams], count
