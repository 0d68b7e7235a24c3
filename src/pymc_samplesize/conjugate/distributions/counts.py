"""The law of the total count S in n rows, with the rate or probability drawn from the design prior."""

from collections.abc import Callable

import numpy as np
from scipy import special

from pymc_samplesize.conjugate.distributions import gamma_ratio
from pymc_samplesize.conjugate.distributions.numerics import Quadrature, beta_below, even_steps, log_rising
from pymc_samplesize.conjugate.distributions.priors import Beta, Gamma

# A long sum over counts is split smoothly in two: the counts within EDGE of either end, where terms change
# fast, are added one by one, and the rest is an integral in the log odds with steps of at most LOG_STEP.
EDGE = 32
LOG_STEP = 0.08
SHORT_SUM = 200


def events_at_most(rate: Gamma, n: np.ndarray, count: np.ndarray) -> np.ndarray:
    """P(S <= count) for Poisson rows: the chance that event count + 1 comes after n."""
    events = np.maximum(count, 0) + 1
    return np.where(count < 0, 0.0, 1 - gamma_ratio.below(events, rate.shape, n * rate.mean / events))


def successes_at_most(p: Beta, n: np.ndarray, count: np.ndarray) -> np.ndarray:
    """P(S <= count) for Bernoulli rows: the chance that p is under the next order statistic of n uniforms."""
    chance = (count >= n).astype(float)
    inside = (count >= 0) & (count < n)
    if not inside.any():
        return chance
    rank, rest = count[inside] + 1, (n - count)[inside]
    chance[inside] = 1 - beta_below(rank, rest, p.mean / p.rest) if p.fixed else _under_beta(p, rank, rest)
    return chance


def _under_beta(p: Beta, rank: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """P(p < B) for B ~ Beta(rank, rest): the wider law's distribution function, averaged over the other."""
    alpha, beta = p.shapes
    ceiling = beta_below(alpha, beta, rank / rest * gamma_ratio.highest(rank, rest))
    if ceiling.max() < np.finfo(float).eps:
        return ceiling
    over_prior = 1 / alpha + 1 / beta < 1 / rank + 1 / rest
    a, b = np.where(over_prior, alpha, rank), np.where(over_prior, beta, rest)
    wide_a, wide_b = np.where(over_prior, rank, alpha), np.where(over_prior, rest, beta)
    rule = gamma_ratio.rule(a, b)
    odds = (a / b)[rule.owner] * rule.nodes
    wide_is_lower = rule.mean(beta_below(wide_a[rule.owner], wide_b[rule.owner], odds))
    return np.where(over_prior, 1 - wide_is_lower, wide_is_lower)


def events_rule(rate: Gamma, n: np.ndarray, fineness: float = 1) -> Quadrature:
    """Nodes for S in Poisson rows."""
    mean = n * rate.mean

    def log_mass(owner: np.ndarray, count: np.ndarray, _: np.ndarray) -> np.ndarray:
        if rate.fixed:
            return _log_poisson(mean[owner], count)
        return log_rising(count + 1, rate.shape - 1) - count * np.log1p(rate.shape / mean)[owner]

    # No count comes near this limit, which lets one rule serve bounded and unbounded counts.
    limit = 1e3 * (mean + mean / rate.shape + SHORT_SUM)
    return _count_rule(mean, mean * (1 + mean / rate.shape), np.ceil(limit), log_mass, fineness)[0]


def successes_rule(p: Beta, n: np.ndarray, fineness: float = 1) -> tuple[Quadrature, np.ndarray]:
    """Nodes for S in Bernoulli rows, and n - S at each."""

    def log_mass(owner: np.ndarray, successes: np.ndarray, failures: np.ndarray) -> np.ndarray:
        if p.fixed:
            return _log_poisson(n[owner] * p.mean, successes) + _log_poisson(n[owner] * p.rest, failures)
        return log_rising(successes + 1, p.shapes[0] - 1) + log_rising(failures + 1, p.shapes[1] - 1)

    return _count_rule(n * p.mean, successes_variance(p, n), n, log_mass, fineness)


def successes_variance(p: Beta, n: np.ndarray) -> np.ndarray:
    return n * p.mean * p.rest * (1 + n / p.weight) / (1 + 1 / p.weight)


def _log_poisson(mean: np.ndarray, count: np.ndarray) -> np.ndarray:
    return (count - mean) * np.log(mean) - log_rising(mean + 1, count - mean)


def _span(mean: np.ndarray, variance: np.ndarray, limit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low = np.floor(np.maximum(mean - 12 * np.sqrt(variance) - 40 * (1 + variance / (limit - mean)), 0))
    return low, np.ceil(np.minimum(mean + 12 * np.sqrt(variance) + 40 * (1 + variance / mean), limit))


def likely_counts(mean: np.ndarray, variance: np.ndarray, limit: np.ndarray, count: int) -> np.ndarray:
    """Points over all the counts that can occur: some evenly spaced, and some crowded toward the lowest."""
    low, high = _span(mean, variance, limit)
    shares = np.linspace(0, 1, count // 2 + 1)
    return low[:, None] + (high - low)[:, None] * np.r_[shares, shares[1:-1] ** 5]


def _count_rule(
    mean: np.ndarray, variance: np.ndarray, limit: np.ndarray, log_mass: Callable[..., np.ndarray], fineness: float
) -> tuple[Quadrature, np.ndarray]:
    """Nodes for a count from 0 to ``limit``, and what each leaves to the limit."""
    room, (low, high) = limit - mean, _span(mean, variance, limit)
    short = high - low < SHORT_SUM * fineness
    ones = np.ones_like(mean)

    head_owner, head = even_steps(low, ones, np.where(short, high - low + 1, np.maximum(EDGE - low, 0)))
    tail_owner, tail = even_steps(limit - high, ones, np.where(short, 0, np.maximum(EDGE - (limit - high), 0)))
    first = np.log(np.maximum(low, 1) / np.maximum(limit - low, 1))
    last = np.log(np.maximum(high, 1) / np.maximum(limit - high, 1))
    step = np.minimum(LOG_STEP, gamma_ratio.STEP_IN_SDS * np.sqrt(variance) * limit / (mean * room)) / fineness
    bulk_owner, log_odds = even_steps(first, step, np.where(short, 0, (last - first) / step + 1))
    bulk = limit[bulk_owner] / (1 + np.exp(-log_odds))
    bulk_left = limit[bulk_owner] / (1 + np.exp(log_odds))

    owner = np.concatenate([head_owner, tail_owner, bulk_owner])
    count = np.concatenate([head, limit[tail_owner] - tail, bulk])
    left = np.concatenate([limit[head_owner] - head, tail, bulk_left])
    widths = np.concatenate(
        [
            np.where(short[head_owner], 1, _edge_share(head)),
            _edge_share(tail),
            _edge_share(EDGE - np.minimum(bulk, bulk_left)) * bulk * bulk_left * (step / limit)[bulk_owner],
        ]
    )
    log_masses = log_mass(owner, count, left)
    peak = np.full_like(mean, -np.inf)
    np.maximum.at(peak, owner, log_masses)
    return Quadrature(owner, count, widths * np.exp(log_masses - peak[owner])), left


def _edge_share(distance: np.ndarray) -> np.ndarray:
    return special.ndtr((EDGE / 2 - distance) / 2)
