"""Tail probabilities from a few points, on a scale on which the posterior is nearly Normal.

A hazard ratio is skewed where its log is not, and few points would miss much of that. So each value is replaced by how
far one must go from the mode, in the target's own direction, to reach it. That changes no probability.
"""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from scipy.special import ndtr

from pymc_samplesize.engines.newton import Gaussians
from pymc_samplesize.posteriors.base import normal_score
from pymc_samplesize.posteriors.expectations import Probability

_STEPS = np.linspace(-8, 8, 33)
# Beyond this many SDs the series is no longer followed, as it would turn back.
_SERIES_REACH = 4.5


class Straightened:
    """``path`` holds the target at ``_STEPS`` along its direction, as (data sets, steps, elements)."""

    def __init__(self, path: np.ndarray) -> None:
        self._path = path
        self.is_rising = (np.diff(path, axis=1) > 0).all(axis=1) & np.isfinite(path).all(axis=1)

    @classmethod
    def along(cls, target: Callable[[np.ndarray], np.ndarray], gaussians: Gaussians, directions: np.ndarray) -> Self:
        """``directions`` are unit vectors, as (data sets, size, elements)."""
        each = (gaussians.at(_STEPS[:, None] * x[:, None]) for x in np.moveaxis(directions, 2, 0))
        return cls(np.stack([target(points)[..., i] for i, points in enumerate(each)], axis=2))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        right = (self._path[:, None, 1:-1] < values[:, :, None]).sum(axis=2) + 1
        low, high = (np.take_along_axis(self._path, at, axis=1) for at in (right - 1, right))
        return _STEPS[right - 1] + (_STEPS[1] - _STEPS[0]) * (values - low) / (high - low)

    def probability(self, event: Probability, moments: Sequence[np.ndarray]) -> np.ndarray:
        """From the mean, variance, skewness and kurtosis on this scale, each as (data sets, halves, elements)."""
        low, high = (self._score(edge, *moments) for edge in (event.low, event.high))
        inside = np.where(low < 0, ndtr(high) - ndtr(low), ndtr(-low) - ndtr(-high))
        return np.where(self.is_rising[:, None], ndtr(low) + ndtr(-high) if event.outside else inside, np.nan)

    def _score(self, edge: float, mean: np.ndarray, variance: np.ndarray, *shape: np.ndarray) -> np.ndarray:
        if np.isinf(edge):
            return np.full(mean.shape, edge)
        standard = (self(np.full_like(self._path[:, :1], edge)) - mean) / np.sqrt(variance)
        near = standard.clip(-_SERIES_REACH, _SERIES_REACH)
        return standard - near + normal_score(near, shape[0].clip(-0.5, 0.5), shape[1].clip(-0.3, 0.3))
