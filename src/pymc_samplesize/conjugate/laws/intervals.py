"""How often the equal-tailed credible intervals of the conjugate families hold the truth."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from pymc_samplesize import progress
from pymc_samplesize.conjugate.distributions.priors import Beta, Gamma, InverseGamma, Prior
from pymc_samplesize.conjugate.families.base import CountFamily, Family
from pymc_samplesize.conjugate.families.bernoulli import Bernoulli
from pymc_samplesize.conjugate.families.normal import KnownSigma, UnknownSigma
from pymc_samplesize.posteriors.base import Posterior

MOST_WATCHED = 100_000
MOST_TERMS = 10**6
_VALUES_AT_ONCE = 2**20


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


def _holds(posterior: Posterior, truth: float, prob: float) -> np.ndarray:
    """Through the posterior probability below the truth, which costs far less than the quantiles."""
    return np.abs(posterior.below(truth) - 0.5) <= prob / 2


def exact_coverage(family: CountFamily, n: int, truth: float, prob: float, monitored: bool) -> float:
    """Follows the law of the total count, and at each look drops the totals whose interval misses."""
    step = 1 if monitored else n
    first, increments = _count_law(family, step, truth)
    lowest, chances = 0, np.ones(1)
    for t in range(step, n + 1, step):
        progress.tick()
        lowest, chances = lowest + first, np.convolve(chances, increments)
        totals = lowest + np.arange(len(chances))
        kept = np.flatnonzero(_holds(family.posterior(t, totals), truth, prob))
        if not len(kept):
            return 0.0
        lowest, chances = totals[kept[0]], chances[kept[0] : kept[-1] + 1]
    return float(chances.sum())


def _count_law(family: Family, n: int, truth: float) -> tuple[int, np.ndarray]:
    """The smallest likely total of n rows, and the chance of each total from there."""
    is_binary = isinstance(family, Bernoulli)
    reach = 12 * np.sqrt(n * truth * (1 - truth if is_binary else 1)) + 30
    if 2 * reach > MOST_TERMS:
        raise ValueError(
            f"The exact sum over counts would have {2 * reach:,.0f} terms, and the limit is {MOST_TERMS:,}. "
            "With so many events, the coverage is that of a smaller study with a million of them."
        )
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
        return float(_holds(family.fitted(fixed.draw(n, count, rng)), value, prob).mean())
    t, hits = np.arange(1.0, n + 1), 0
    for some in np.array_split(np.arange(count), min(count, 1 + count * n // _VALUES_AT_ONCE)):
        progress.tick()
        if isinstance(fixed, KnownSigma | UnknownSigma):
            sigma = fixed.sigma if isinstance(fixed, KnownSigma) else fixed.precision.mean**-0.5
            noise = rng.normal(0, sigma, (len(some), n))
            sums = noise.cumsum(axis=1)
            posterior: Posterior = family.posterior(t, t * value + sums, (noise**2).cumsum(axis=1) - sums**2 / t)
        else:
            posterior = family.posterior(t, rng.exponential(1 / value, (len(some), n)).cumsum(axis=1))
        hits += int(_holds(posterior, value, prob).all(axis=1).sum())
    return hits / count
