"""The few quantiles that each fit leaves behind, for criteria that need more than a mean and a variance.

Every function gives (data sets, elements, 2, quantiles): two estimates less some origin, whose average is the
best one and whose difference is that of the fit's two independent halves.
"""

import numpy as np
from scipy.special import ndtr

from pymc_samplesize.posteriors.base import cornish_fisher
from pymc_samplesize.posteriors.tabulated import PROBABILITIES, SCORES, TABLES

# The sampling variance of each quantile of one standard Normal draw.
_NOISE = PROBABILITIES * (1 - PROBABILITIES) * 2 * np.pi * np.exp(SCORES**2)
_BASIS = np.vander(SCORES, 4)
_TO_CUBIC = (_BASIS @ np.linalg.pinv(_BASIS / np.sqrt(_NOISE)[:, None]) / np.sqrt(_NOISE)).T


def paired(best: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    gap = np.nan_to_num(first - second) / 2
    return np.stack([best + gap, best - gap], axis=2).astype("float32")


def weighted_quantiles(values: np.ndarray, weights: np.ndarray, levels: np.ndarray = PROBABILITIES) -> np.ndarray:
    """Of values (data sets, points, elements), as (data sets, elements, quantiles)."""
    order = np.argsort(values.mT, axis=2)
    values, weights = (np.take_along_axis(x, order, axis=2) for x in (values.mT, weights[:, None]))
    below = (weights.cumsum(axis=2) - weights / 2) / weights.sum(axis=2, keepdims=True)
    right = (below[..., None, :] < levels[:, None]).sum(axis=3).clip(1, values.shape[2] - 1)
    low, high, start, end = (np.take_along_axis(x, at, axis=2) for x in (values, below) for at in (right - 1, right))
    return low + (high - low) * ((levels - start) / (end - start).clip(1e-300)).clip(0, 1)


def of_points(offsets: np.ndarray, weights: np.ndarray, ess: np.ndarray) -> np.ndarray:
    """From weighted points, whose first and second halves are independent."""
    half = offsets.shape[1] // 2
    whole, *halves = (weighted_quantiles(offsets[:, at], weights[:, at]) for at in np.s_[:, :half, half:])
    # Quantiles of few points lie too close together, and those of half as many by twice as much.
    whole = 2 * whole - (halves[0] + halves[1]) / 2
    # The shortest of many noisy intervals is too short, so keep only the wiggles that noise cannot explain.
    slopes = np.gradient(whole, SCORES, axis=2) + np.abs(np.gradient(whole @ _TO_CUBIC, SCORES, axis=2))
    misfit = ess[:, None] * np.mean((2 * (whole - whole @ _TO_CUBIC) / slopes) ** 2 / _NOISE, axis=2)
    kept = np.nan_to_num(1 - 0.7 / misfit, nan=1).clip(0, 1)[..., None]
    # One long tail can bend the cubic far from the other, so no quantile moves by much more than its own noise.
    reach = 3 * np.abs(np.gradient(whole, SCORES, axis=2)) * np.sqrt(_NOISE / ess[:, None, None])
    return paired(*(x + ((1 - kept) * (x @ _TO_CUBIC - x)).clip(-reach, reach) for x in (whole, *halves)))


def of_many_points(offsets: np.ndarray, weights: np.ndarray, columns: int) -> np.ndarray:
    """From points so dense, in the tails too, that they need no smoothing."""
    half, levels = offsets.shape[1] // 2, ndtr(TABLES[columns])
    return paired(*(weighted_quantiles(offsets[:, at], weights[:, at], levels) for at in np.s_[:, :half, half:]))


def of_moments(means: np.ndarray, variances: np.ndarray, skewness: np.ndarray, kurtosis: np.ndarray) -> np.ndarray:
    """For posteriors that are nearly Normal. Each argument has the two halves and then the whole along axis 1."""
    shapes = cornish_fisher(SCORES, skewness[..., None], kurtosis[..., None])
    first, second, whole = (
        (means - means[:, 2:])[..., None] + np.sqrt(variances.clip(0))[..., None] * shapes
    ).swapaxes(0, 1)
    return paired(whole, first, second)


def rank_of_moments(score: np.ndarray, skewness: np.ndarray) -> np.ndarray:
    """The probability below a standardised value, in a posterior that is nearly Normal."""
    score = score.clip(-4, 4)
    return ndtr(score - skewness.clip(-0.6, 0.6) * (score**2 - 1) / 6)
