"""Finds posterior modes by damped Newton steps, for many data sets at once."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pymc_samplesize.data.batch import Batch

# The squared distance to the mode, in posterior SDs, at which the last step needs no checking.
_CLOSE = 0.02


class Differentiable(Protocol):
    """See ``density.Density``."""

    size: int

    def derivatives(self, z: np.ndarray, data: Batch) -> list[np.ndarray]: ...


class LogDensity(Differentiable, Protocol):
    def at_points(self, points: np.ndarray, data: Batch) -> np.ndarray: ...


@dataclass
class Gaussians:
    """Normal laws, each ``centre + root @ standard normal``."""

    centre: np.ndarray
    root: np.ndarray

    def __getitem__(self, positions: np.ndarray) -> "Gaussians":
        return Gaussians(self.centre[positions], self.root[positions])

    def __setitem__(self, positions: np.ndarray, other: "Gaussians") -> None:
        self.centre[positions], self.root[positions] = other.centre, other.root

    @property
    def log_volume(self) -> np.ndarray:
        return np.linalg.slogdet(self.root)[1]

    def at(self, standard: np.ndarray) -> np.ndarray:
        return self.centre[:, None] + standard @ self.root.mT


def _scale(curvature: np.ndarray) -> np.ndarray:
    return np.sqrt(np.abs(np.einsum("bii->bi", curvature))).clip(1e-100)[:, :, None]


def made_positive(curvature: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each symmetric matrix with its eigenvalues made positive, and which ones needed no change."""
    curvature = np.nan_to_num(curvature, posinf=0, neginf=0)
    scale = _scale(curvature)
    # Bounding the correlations keeps a zero on the diagonal from swamping the rest.
    values, vectors = np.linalg.eigh((curvature / scale / scale.mT).clip(-100, 100))
    positive = values[:, 0] > 1e-13
    mended = (vectors * np.abs(values).clip(1e-4)[:, None]) @ vectors.mT * scale * scale.mT
    return np.where(positive[:, None, None], curvature, mended), positive


def positive_part(curvature: np.ndarray) -> np.ndarray:
    """As ``made_positive``, sparing large matrices that need no change their eigenvalues."""
    found = np.nan_to_num(curvature, posinf=0, neginf=0)
    for matrix in found:
        try:
            np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            matrix[:] = made_positive(matrix[None])[0][0]
    return found


def inverse_root(curvature: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """R with R Rᵀ the inverse of each matrix once it is made positive, and which ones needed no change."""
    try:
        factor, positive = np.linalg.cholesky(curvature), np.ones(len(curvature), bool)
    except np.linalg.LinAlgError:
        curvature, positive = made_positive(curvature)
        factor = np.linalg.cholesky(curvature)
    scale = _scale(curvature)
    return np.linalg.inv(factor / scale).mT / scale, positive


def probed(density: LogDensity, data: Batch, centre: np.ndarray) -> Gaussians:
    """Gaussians as wide as the density is along each axis, for a peak that has a kink or lies at a wall."""
    count, size = centre.shape
    steps = np.maximum(np.abs(centre), 1)[..., None] * np.geomspace(1e-9, 10, 16)
    steps = np.concatenate([0 * steps[..., :1], steps[..., 1:], -steps], axis=2)
    points = centre[:, None, None] + steps[..., None] * np.eye(size)[:, None]
    values = density.at_points(points.reshape(count, -1, size), data).reshape(steps.shape)
    inside = np.where(values > values[..., :1] - 1.5, steps, 0)
    low, high = inside.min(axis=2), inside.max(axis=2)
    return Gaussians(centre + (low + high) / 4, (high - low).clip(1e-12)[:, None] * np.eye(size))


def find_modes(
    density: Differentiable, data: Batch, start: np.ndarray, most_steps: int = 60, close: float = _CLOSE
) -> tuple[Gaussians, np.ndarray, np.ndarray]:
    """Return Laplace approximations, the log density at their centres, and which searches converged."""
    count, size = start.shape
    best, log_density = start.copy(), np.full(count, -np.inf)
    step, root = np.zeros_like(start), np.tile(np.eye(size), (count, 1, 1))
    converged, reach = np.zeros(count, bool), np.full(count, np.inf)
    active = np.flatnonzero(np.isfinite(start).all(axis=1))
    for _ in range(most_steps):
        if not len(active):
            break
        trial = best[active] + step[active]
        value, gradient, hessian = density.derivatives(trial, data.take(active))
        finite = np.isfinite(value + gradient.sum(axis=1) + hessian.sum(axis=(1, 2)))
        improved = finite & (value >= log_density[active] - 1e-12 * np.abs(value))
        moved, stuck = active[improved], active[~improved]
        # Far from a mode, or against a wall, Newton's step can be absurd, so remember how far it was safe to go.
        length = np.abs(step[active]).max(axis=1)
        reach[stuck] = np.minimum(length[~improved] / 4, 4 + np.abs(best[stuck]).max(axis=1))
        reach[moved] *= 2
        best[moved], log_density[moved] = trial[improved], value[improved]
        root[moved], positive = inverse_root(-hessian[improved])
        whitened = np.einsum("bij,bi->bj", root[moved], gradient[improved])
        distance = (whitened**2).sum(axis=1)
        step[moved] = np.einsum("bij,bj->bi", root[moved], whitened)
        done = positive & (distance < close)
        converged[moved[done]] = True
        log_density[moved[done]] += distance[done] / 2
        step[active] *= np.minimum(1, reach[active] / np.abs(step[active]).max(axis=1).clip(1e-300))[:, None]
        active = np.sort(np.concatenate([moved[~done], stuck[np.isfinite(log_density[stuck])]]))
    return Gaussians(best + step * converged[:, None], root), log_density, converged
