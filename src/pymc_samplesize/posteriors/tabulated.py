"""Posteriors known by a few quantiles, which is what the engines leave behind."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from pymc_samplesize.posteriors.base import Posterior
from pymc_samplesize.posteriors.expectations import Expectation, MarginalExpectation

# The usual thresholds are among these, so decisions at them need no interpolation.
_TAILS = np.array([0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.35])
PROBABILITIES = np.r_[_TAILS, 0.5, 1 - _TAILS[::-1]]
SCORES = ndtri(PROBABILITIES)
_FAR = 40.0
# An engine that reaches far into the tails keeps more quantiles. A table is known by its number of columns.
DENSE_SCORES = np.unique(
    np.r_[
        SCORES, ndtri([5e-4, 1 - 5e-4]), np.arange(-27, 28, 2) / 9, np.arange(3.5, 6.1, 0.5), -np.arange(3.5, 6.1, 0.5)
    ]
)
TABLES = {len(scores): scores for scores in (SCORES, DENSE_SCORES)}
_LOWER_SHARES = np.r_[0.004, np.linspace(0.02, 0.98, 25), 0.996]


def interpolation(scores: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The matrix that takes quantiles at the ``known`` scores to those at others, straight between and beyond them."""
    units, reach = np.eye(len(known)), (_FAR - known[-1]) / (known[2] - known[0])
    low, high = units[0] + reach * (units[0] - units[2]), units[-1] + reach * (units[-1] - units[-3])
    return np.array([np.interp(scores, np.r_[-_FAR, known, _FAR], row) for row in np.c_[low, units, high]])


class Tabulated(Posterior):
    """Straight in the Normal score between and beyond its quantiles, so it is exact for a Normal posterior.

    ``offsets`` gives the quantiles at one of the ``TABLES`` less the ``origin``, along a last axis. ``taken`` holds the
    expectations that the engine took from its draws, with NaN where it left one to the quantiles.
    """

    def __init__(
        self,
        mean: np.ndarray,
        variance: np.ndarray,
        origin: np.ndarray,
        offsets: Callable[[], np.ndarray],
        taken: Mapping[Expectation, np.ndarray],
    ) -> None:
        self.mean, self.variance, self._origin, self._offsets, self._taken = mean, variance, origin, offsets, taken

    def expect(self, expectation: Expectation) -> np.ndarray:
        if not isinstance(expectation, MarginalExpectation):
            if expectation not in self._taken:
                raise ValueError(f"{expectation!r} must be listed in the criterion's expectations.")
            return self._taken[expectation]
        taken = self._taken.get(expectation, np.nan)
        return np.where(np.isnan(taken), expectation.of(self), taken)

    @cached_property
    def _table(self) -> np.ndarray:
        x = self._offsets().astype(float)
        # Noise can put far quantiles out of order, and sorting would then move all the others.
        middle = x.shape[-1] // 2
        x[..., middle:] = np.maximum.accumulate(x[..., middle:], axis=-1)
        x[..., middle::-1] = np.minimum.accumulate(x[..., middle::-1], axis=-1)
        low, high = np.moveaxis(x @ interpolation(np.array([-_FAR, _FAR]), TABLES[x.shape[-1]]), -1, 0)
        return np.concatenate([low[..., None], x, high[..., None]], axis=-1)

    @cached_property
    def _scores(self) -> np.ndarray:
        return np.r_[-_FAR, TABLES[self._table.shape[-1] - 2], _FAR]

    def _at(self, position: np.ndarray) -> np.ndarray:
        rows = np.arange(self.mean.size).reshape(self.mean.shape)
        return self._table.ravel()[rows * len(self._scores) + position]

    def quantile(self, probability: Any) -> np.ndarray:
        return self._origin + self._offset_at(ndtri(probability))

    def _offset_at(self, score: Any) -> np.ndarray:
        position = np.interp(score, self._scores, np.arange(len(self._scores))) + np.zeros(self.mean.shape)
        left = np.minimum(position.astype(int), len(self._scores) - 2)
        return self._at(left) + (position - left) * (self._at(left + 1) - self._at(left))

    def _score(self, value: Any) -> np.ndarray:
        offset = value - self._origin
        left = (self._table[..., 1:-1] <= offset[..., None]).sum(axis=-1)
        low = self._at(left)
        share = ((offset - low) / np.maximum(self._at(left + 1) - low, 1e-300)).clip(0, 1)
        return self._scores[left] + share * np.diff(self._scores)[left]

    def log_density(self, value: Any) -> np.ndarray:
        return self.log_density_at_kink(value, 0)

    def log_density_at_kink(self, value: Any, jump: Any) -> np.ndarray:
        score = self._score(value).clip(1 - _FAR, _FAR - 1)
        # A whole unit of the score spans several quantiles, so that their noise matters little. It rounds off a kink.
        slope = self._offset_at(score + 0.5) - self._offset_at(score - 0.5)
        return -(score**2 + np.log(2 * np.pi)) / 2 - np.log(slope.clip(1e-300)) - jump * slope / 8

    def below(self, value: Any) -> np.ndarray:
        return ndtr(self._score(value))

    def above(self, value: Any) -> np.ndarray:
        return ndtr(-self._score(value))

    def _shortest(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        tails = (1 - level) * _LOWER_SHARES
        low, high = (
            np.array([np.interp(ndtri(p), self._scores, knot) for knot in np.eye(len(self._scores))])
            for p in (tails, tails + level)
        )
        best = tails[np.argmin(self._table @ (high - low), axis=-1)]
        return self.quantile(best), self.quantile(best + level)

    def _best_start(self, length: float) -> np.ndarray:
        def best_of(starts: list[np.ndarray]) -> np.ndarray:
            missed = [self.below(start) + self.above(start + length) for start in starts]
            return np.take_along_axis(np.array(starts), np.argmin(missed, axis=0)[None], axis=0)[0]

        # An interval is best centred near a peak, or set against a wall.
        quantiles = [self.quantile(p) for p in PROBABILITIES[3:-3:2]]
        walls = self._table[..., 1] + self._origin, self._table[..., -2] + self._origin - length
        start = best_of([*(x - length / 2 for x in quantiles), *walls])
        step = (self.quantile(0.9) - self.quantile(0.1)) / 6
        for _ in range(4):
            start, step = best_of([start, start - step, start + step]), step / 2
        return start
