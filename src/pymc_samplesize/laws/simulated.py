"""The law of a statistic over simulated data sets, with the fits' own noise taken out."""

import copy
import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from pymc_samplesize.criteria import Criterion

_RESAMPLES = 200
_MOST_GROUPS = 256


class SimulatedLaw:
    """Satisfies ``criteria.Law``, with one value for each element of the target.

    Parameters
    ----------
    values, noise : ndarray
        The statistic in each data set, and the Monte Carlo variance of each value, as (data sets, elements).
    weights : ndarray
        Each data set's weight.
    """

    def __init__(self, values: np.ndarray, noise: np.ndarray, weights: np.ndarray) -> None:
        self.values, self.noise, self.weights = values, noise, weights / weights.sum()
        self._bessel = 1 / (1 - 1 / len(weights)) if len(weights) > 1 and np.ptp(weights) == 0 else 1.0
        self._original = self

    def reweighted(self, factors: np.ndarray) -> "SimulatedLaw":
        other = copy.copy(self)
        other.weights = self.weights * factors / (self.weights @ factors)
        return other

    def mean(self) -> np.ndarray:
        return self.weights @ self.values

    def sd(self) -> np.ndarray:
        mean = self.mean()
        variance = self._bessel * self.weights @ (self.values - mean) ** 2 - self.weights @ self.noise
        return np.where(np.isfinite(mean), np.sqrt(variance.clip(0)), np.inf)

    def quantile(self, probability: float) -> np.ndarray:
        values, order = self._original._noiseless
        at = (np.cumsum(self.weights[order], axis=0) < probability - 1e-12).sum(axis=0)
        elements = np.arange(values.shape[1])
        return values[order[at.clip(max=len(values) - 1), elements], elements]

    def met(self, bound: float) -> np.ndarray:
        """Which values lie below the bound."""
        return self.noiseless < bound

    def below(self, bound: float) -> np.ndarray:
        return self.weights @ self.met(bound)

    def with_error(self, figure: Callable[["SimulatedLaw"], float], group: int = 1) -> tuple[float, float]:
        error, _ = standard_error(lambda factors: figure(self.reweighted(factors)), len(self.weights), group)
        return figure(self), float(error)

    def scaled(self, factor: float) -> "SimulatedLaw":
        return SimulatedLaw(self.values * factor, self.noise * factor**2, self.weights)

    @property
    def noiseless(self) -> np.ndarray:
        return self._original._noiseless[0]

    @cached_property
    def _noiseless(self) -> tuple[np.ndarray, np.ndarray]:
        """The values moved to where the same quantiles would lie without noise, and their order."""
        pairs = zip(self.values.T, self.noise.T, strict=True)
        values = np.stack([_deconvolved(x, noise, self.weights) for x, noise in pairs], axis=1)
        return values, np.argsort(values, axis=0, kind="stable")


def _deconvolved(values: np.ndarray, noise: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Double the noise, see how far each quantile moves, and go back as far in squared log distance.

    That is exact for a log-normal law, even one with no spread, and right to first order for any smooth law.
    """
    usable = (values > 0) & np.isfinite(values)
    if not usable.any() or not (noise[usable] > 0).any():
        return values
    x, w, spread = np.log(values[usable]), weights[usable], np.sqrt(noise[usable]) / values[usable]
    order = np.argsort(x, kind="stable")
    ranks = np.cumsum(w[order]) - w[order] / 2
    noisier, halves = np.r_[x + np.log1p(-spread.clip(max=0.9)), x + np.log1p(spread)], np.r_[w, w] / 2
    wide = np.argsort(noisier, kind="stable")
    near, far = x[order], np.interp(ranks, np.cumsum(halves[wide]) - halves[wide] / 2, noisier[wide])
    centre, moved = (np.interp(w.sum() / 2, ranks, each) for each in (near, far))
    distance = np.sqrt((2 * (near - centre) ** 2 - (far - moved) ** 2).clip(0))
    x[order] = 2 * centre - moved + np.sort(np.sign(near - centre) * distance)
    mended = values.copy()
    mended[usable] = np.exp(x)
    return mended


def standard_error(
    estimate: Callable[[np.ndarray], np.ndarray | float], datasets: int, group: int
) -> tuple[np.ndarray, int]:
    """The Bayesian bootstrap's error of ``estimate(factors for the weights)``, and its degrees of freedom.

    Data sets are independent between consecutive groups of size ``group``.
    """
    groups = np.arange(datasets) // group % _MOST_GROUPS
    count = int(groups.max()) + 1
    factors = np.random.default_rng(0).exponential(size=(_RESAMPLES, count))
    estimates = np.array([estimate(each[groups]) for each in factors])
    return estimates.std(axis=0, ddof=1) * np.sqrt((count + 1) / max(count - 1, 1)), count - 1


def rescaled(law: SimulatedLaw, criterion: Criterion, shortfall: float) -> SimulatedLaw:
    """The law with all its values scaled alike, so that the worst element has this shortfall."""
    from scipy.optimize import brentq

    level = float(criterion.reduce(law).max())

    def excess(log_factor: float) -> float:
        return float(criterion.shortfall(point_law(level * math.exp(log_factor)))[0]) - shortfall

    return law.scaled(math.exp(brentq(excess, -60, 60))) if excess(-60) < 0 < excess(60) < np.inf else law


def point_law(value: float) -> SimulatedLaw:
    return SimulatedLaw(np.array([[value]]), np.zeros((1, 1)), np.ones(1))
