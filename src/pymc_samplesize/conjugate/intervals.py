"""Equal-tailed credible intervals of the conjugate families, and how often they hold the truth."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from pymc_samplesize.conjugate.bernoulli import Bernoulli
from pymc_samplesize.conjugate.exponential import Exponential
from pymc_samplesize.conjugate.family import CountFamily, Family
from pymc_samplesize.conjugate.normal import KnownSigma, UnknownSigma
from pymc_samplesize.conjugate.poisson import Poisson
from pymc_samplesize.conjugate.priors import Beta, Gamma, InverseGamma, Prior
from pymc_samplesize.conjugate.subsamples import posterior

MOST_WATCHED = 100_000
_VALUES_AT_ONCE = 2**20


def posterior_quantile(family: Family, n: Any, mean: Any, variance: Any, probability: float) -> np.ndarray:
    """Each of these posteriors is fixed by its mean and variance."""
    if isinstance(family, Bernoulli):
        weight = family.alpha + family.beta + n
        return special.betaincinv(weight * mean, weight * (1 - mean), probability)
    if isinstance(family, Poisson | Exponential):
        return special.gammaincinv(mean**2 / variance, probability) * variance / mean
    if isinstance(family, UnknownSigma):
        freedom = 2 * family.alpha + n
        return mean + special.stdtrit(freedom, probability) * np.sqrt(variance * (1 - 2 / freedom))
    return mean + special.ndtri(probability) * np.sqrt(variance)


def credible(family: Family, n: Any, mean: Any, variance: Any, prob: float) -> list[np.ndarray]:
    return [posterior_quantile(family, n, mean, variance, (1 + side * prob) / 2) for side in (-1, 1)]


def prior_quantile(prior: Prior, probability: float) -> float:
    if prior.fixed:
        return prior.moments()[0]
    if isinstance(prior, InverseGamma):
        return 1 / prior_quantile(prior.reciprocal, 1 - probability)
    if isinstance(prior, Gamma):
        return float(special.gammaincinv(prior.shape, probability) * prior.mean / prior.shape)
    if isinstance(prior, Beta):
        return float(special.betaincinv(*prior.shapes, probability))
    return prior.mean + prior.sd * float(special.ndtri(probability))


def _holds(family: Family, n: Any, mean: Any, variance: Any, truth: float, prob: float) -> np.ndarray:
    """Through the posterior probability below the truth, which costs far less than the quantiles."""
    if isinstance(family, Bernoulli):
        weight = family.alpha + family.beta + n
        below = special.betainc(weight * mean, weight * (1 - mean), truth)
    elif isinstance(family, Poisson | Exponential):
        below = special.gammainc(mean**2 / variance, truth * mean / variance)
    else:
        lower, upper = credible(family, n, mean, variance, prob)
        return ~((truth < lower) | (truth > upper))
    return np.abs(below - 0.5) <= prob / 2


def exact_coverage(family: CountFamily, n: int, truth: float, prob: float, monitored: bool) -> float:
    """Follows the law of the total count, and at each look drops the totals whose interval misses."""
    step = 1 if monitored else n
    first, increments = _count_law(family, step, truth)
    lowest, chances = 0, np.ones(1)
    for t in range(step, n + 1, step):
        lowest, chances = lowest + first, np.convolve(chances, increments)
        totals = lowest + np.arange(len(chances))
        kept = np.flatnonzero(_holds(family, t, *posterior(family, t, totals, 0.0), truth, prob))
        if not len(kept):
            return 0.0
        lowest, chances = totals[kept[0]], chances[kept[0] : kept[-1] + 1]
    return float(chances.sum())


def _count_law(family: Family, n: int, truth: float) -> tuple[int, np.ndarray]:
    """The smallest likely total of n rows, and the chance of each total from there."""
    reach = 12 * np.sqrt(n * truth) + 30
    is_binary = isinstance(family, Bernoulli)
    totals = np.arange(max(0, int(n * truth - reach)), min(n if is_binary else np.inf, int(n * truth + reach)) + 1)
    ratios = (n - totals[:-1]) * truth / (1 - truth) if is_binary else n * truth
    return int(totals[0]), special.softmax(np.r_[0, np.cumsum(np.log(ratios / totals[1:]))])


def simulated_coverage(
    family: Family,
    n: int,
    truth: Mapping[str, float],
    prob: float,
    monitored: bool,
    count: int,
    rng: np.random.Generator,
) -> float:
    value, fixed = truth[family.target], family.with_design(truth)
    if not monitored:
        studies = fixed.draw(n, count, rng.spawn(4))
        return float(_holds(family, n, studies.mean, studies.variance, value, prob).mean())
    t, hits = np.arange(1.0, n + 1), 0
    for some in np.array_split(np.arange(count), 1 + count * n // _VALUES_AT_ONCE):
        if isinstance(fixed, KnownSigma | UnknownSigma):
            sigma = fixed.sigma if isinstance(fixed, KnownSigma) else fixed.precision.mean**-0.5
            noise = rng.normal(0, sigma, (len(some), n))
            sums = noise.cumsum(axis=1)
            moments = posterior(family, t, t * value + sums, (noise**2).cumsum(axis=1) - sums**2 / t)
        else:
            moments = posterior(family, t, rng.exponential(1 / value, (len(some), n)).cumsum(axis=1), 0.0)
        hits += int(_holds(family, t, *moments, value, prob).all(axis=1).sum())
    return hits / count
