"""Points from a heavy-tailed proposal around a Gaussian, weighted toward a posterior."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import expit, ndtri
from scipy.stats import qmc

from pymc_samplesize.engines.density import MANY
from pymc_samplesize.engines.fits import random_bits
from pymc_samplesize.engines.newton import Gaussians

_TAILS = 0.45
_LONGER = 2.0


@cache
def _sobol(count: int, size: int) -> np.ndarray:
    return (qmc.Sobol(size, bits=30, rng=0).random(count) * 2**30).astype("uint64")


def standard_points(keys: np.ndarray, stream: int, count: int, size: int) -> np.ndarray:
    """Two independently shifted sets of antithetic Sobol points for each data set, one after the other."""
    shifts = random_bits(keys, stream, (2, 1, size)) >> np.uint64(34)
    half = ndtri(((_sobol(count // 4, size) ^ shifts) + 0.5) / 2**30)
    return np.concatenate([half, -half], axis=2).reshape(len(keys), count, size)


def heavy_tailed(normal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standard Normal points with their tails stretched, and their log density up to a constant."""
    stretch = _TAILS * (4 / max(normal.shape[2], 4)) ** 0.25
    points = np.sinh(stretch * normal) / stretch
    return points, -(normal**2 + np.log1p((stretch * points) ** 2)).sum(axis=2) / 2


class WeightedPoints:
    """Weighted points. The same points weighted toward the Gaussian serve as a control variate."""

    def __init__(self, gaussians: Gaussians, normal: np.ndarray, log_density: Callable, skewness: np.ndarray) -> None:
        self.gaussians = gaussians
        self.standard, proposal = heavy_tailed(normal)
        if skewness.any():
            self.standard, log_jacobian = _with_longer_tails(self.standard, gaussians.root, skewness)
            proposal -= log_jacobian
        self.points = gaussians.at(self.standard)
        values = log_density(self.points)
        self.broken = np.isnan(values).mean(axis=1) > 0.02
        self.log_weights = np.where(values < np.inf, values, -np.inf) - proposal
        self.weights, total = normalised(self.log_weights)
        self.control, control_total = normalised(-(self.standard**2).sum(axis=2) / 2 - proposal)
        self.log_evidence = total - control_total + gaussians.log_volume
        self.ess = 1 / (self.weights**2).sum(axis=1)

    def skewness(self) -> np.ndarray:
        """Of each parameter, less what noise could explain. With many parameters, noise explains it all."""
        if self.points.shape[2] > MANY:
            return np.zeros_like(self.points[:, 0])
        weights = self.weights[:, None]
        offsets = self.points - weights @ self.points
        found = np.nan_to_num((weights @ (offsets * offsets**2) / (weights @ offsets**2) ** 1.5)[:, 0])
        return np.sign(found) * (np.abs(found) - 0.1).clip(0, 1)

    def refitted(self) -> Gaussians:
        """The Gaussians moved toward the weighted points' moments, as far as the weights can be trusted."""
        size = self.standard.shape[2]
        if size > MANY:
            return self._refitted_beyond_noise()
        weights = np.where(self.ess[:, None] > 10 * size, self.weights, normalised(self.log_weights / 2)[0])
        weights = np.where(np.isfinite(weights).all(axis=1, keepdims=True), weights, self.control)
        trust = 1 / (1 + 2 * size * (weights**2).sum(axis=1))
        mean = np.einsum("bp,bpi->bi", weights, self.standard)
        offsets = self.standard - mean[:, None]
        covariance = (offsets * weights[..., None]).mT @ offsets
        shrunk = trust[:, None, None] * covariance + (1 - trust)[:, None, None] * np.eye(size)
        centre = self.gaussians.at((trust[:, None] * mean)[:, None])[:, 0]
        return Gaussians(centre, self.gaussians.root @ np.linalg.cholesky(shrunk))

    def _refitted_beyond_noise(self) -> Gaussians:
        """Few points cannot estimate a large covariance, so move only by what their noise does not explain."""
        size = self.standard.shape[2]
        weights = np.where(np.isfinite(self.weights).all(axis=1, keepdims=True), self.weights, self.control)
        change, trust = weights - self.control, 1 / (1 + size / 4 * (weights**2).sum(axis=1))
        moves = []
        for move, noise in (
            (change[:, None] @ self.standard, size),
            ((self.standard * change[..., None]).mT @ self.standard, size * (size + 1)),
        ):
            kept = (1 - noise * (change**2).sum(axis=1) / (move**2).sum(axis=(1, 2)).clip(1e-300)).clip(0)
            moves.append((trust * kept)[:, None, None] * move)
        values, vectors = np.linalg.eigh(np.eye(size) + moves[1])
        root = self.gaussians.root @ (vectors * np.sqrt(values.clip(0.3))[:, None])
        return Gaussians(self.gaussians.at(moves[0])[:, 0], root)


def _with_longer_tails(standard: np.ndarray, root: np.ndarray, skewness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Stretch each parameter on its skewed side. Return the points, and the log Jacobian.

    The log of a value that may be near 0 has a long, low tail there, which can hold much of its variance.
    """
    unit_rows = root / np.linalg.norm(root, axis=2, keepdims=True)
    skewness = _LONGER * skewness[:, None]
    beyond = np.sign(skewness) * (standard @ unit_rows.mT) - 1.5
    reach = np.logaddexp(0, beyond)
    moved = standard + (skewness * reach**2) @ np.linalg.inv(unit_rows).mT
    return moved, np.log1p(2 * np.abs(skewness) * reach * expit(beyond)).sum(axis=2)


def normalised(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    top = log_weights.max(axis=1, keepdims=True)
    weights = np.exp(log_weights - top)
    total = weights.sum(axis=1, keepdims=True)
    return weights / total, (np.log(total) + top)[:, 0]


def resampled(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Positions drawn in proportion to the weights, systematically, and then shuffled."""
    grid = (np.arange(count) + rng.random()) / count
    return rng.permutation(np.searchsorted(np.cumsum(weights), grid).clip(max=len(weights) - 1))
