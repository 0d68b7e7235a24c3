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
_ALL_SCORES = np.r_[-_FAR, SCORES, _FAR]
_LOWER_SHARES = np.r_[0.004, np.linspace(0.02, 0.98, 25), 0.996]


class Tabulated(Posterior):
    """Straight in the Normal score between and beyond its quantiles, so it is exact for a Normal posterior.

    ``offsets`` gives the quantiles at ``PROBABILITIES`` less the mean, along a last axis. ``taken`` holds the
    expectations that the engine took from its draws, with NaN where it left one to the quantiles.
    """

    def __init__(
        self,
        mean: np.ndarray,
        variance: np.ndarray,
        offsets: Callable[[], np.ndarray],
        taken: Mapping[Expectation, np.ndarray],
    ) -> None:
        self.mean, self.variance, self._offsets, self._taken = mean, variance, offsets, taken

    def expect(self, expectation: Expectation) -> np.ndarray:
        if not isinstance(expectation, MarginalExpectation):
            return self._taken[expectation]
        taken = self._taken.get(expectation, np.nan)
        return np.where(np.isnan(taken), expectation.of(self), taken)

    @cached_property
    def _table(self) -> np.ndarray:
        x = np.sort(self._offsets().astype(float), axis=-1)
        reach = (_FAR - SCORES[-1]) / (SCORES[2] - SCORES[0])
        low, high = x[..., :1], x[..., -1:]
        return np.concatenate([low - reach * (x[..., 2:3] - low), x, high + reach * (high - x[..., -3:-2])], axis=-1)

    def _at(self, position: np.ndarray) -> np.ndarray:
        rows = np.arange(self.mean.size).reshape(self.mean.shape)
        return self._table.ravel()[rows * len(_ALL_SCORES) + position]

    def quantile(self, probability: Any) -> np.ndarray:
        position = np.interp(ndtri(probability), _ALL_SCORES, np.arange(len(_ALL_SCORES))) + np.zeros(self.mean.shape)
        left = np.minimum(position.astype(int), len(SCORES))
        return self.mean + self._at(left) + (position - left) * (self._at(left + 1) - self._at(left))

    def _score(self, value: Any) -> np.ndarray:
        offset = value - self.mean
        left = (self._table[..., 1:-1] <= offset[..., None]).sum(axis=-1)
        low = self._at(left)
        share = ((offset - low) / np.maximum(self._at(left + 1) - low, 1e-300)).clip(0, 1)
        return _ALL_SCORES[left] + share * np.diff(_ALL_SCORES)[left]

    def below(self, value: Any) -> np.ndarray:
        return ndtr(self._score(value))

    def above(self, value: Any) -> np.ndarray:
        return ndtr(-self._score(value))

    def _shortest(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        tails = (1 - level) * _LOWER_SHARES
        low, high = (
            np.array([np.interp(ndtri(p), _ALL_SCORES, knot) for knot in np.eye(len(_ALL_SCORES))])
            for p in (tails, tails + level)
        )
        best = tails[np.argmin(self._table @ (high - low), axis=-1)]
        return self.quantile(best), self.quantile(best + level)

    def _best_start(self, length: float) -> np.ndarray:
        def best_of(starts: list[np.ndarray]) -> np.ndarray:
            missed = [self.below(start) + self.above(start + length) for start in starts]
            return np.take_along_axis(np.array(starts), np.argmin(missed, axis=0)[None], axis=0)[0]

        # An interval is best centred near a peak, or set against a wall.
        quantiles = np.moveaxis(self._table[..., 1:-1], -1, 0) + self.mean
        start = best_of([*(quantiles[3:-3:2] - length / 2), quantiles[0], quantiles[-1] - length])
        step = (quantiles[-5] - quantiles[4]) / 6
        for _ in range(4):
            start, step = best_of([start, start - step, start + step]), step / 2
        return start
