"""Finds where the hyperparameters' posterior lies, and draws points from a product of its profiles.

The log of a scale has a long tail on one side and a wall on the other, which a Gaussian proposal would fit poorly.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.interpolate import PchipInterpolator

from pymc_samplesize.engines.newton import Gaussians

# Of (points by data set, data sets): the log density.
type LogDensity = Callable[[np.ndarray, np.ndarray], np.ndarray]

NEAR_KNOTS = np.array([-2.8, -1.2, 0, 1.2, 2.8])
FAR_KNOTS = np.array([-20, -13, -9, -6.5, -4.5, -3, -2, -1, 0, 1, 2, 3, 4.5, 6.5, 9, 13, 20.0])
_EDGES = np.sinh(np.linspace(-1, 1, 81) * np.arcsinh(30 / 2)) * 2
_MIDDLES, _WIDTHS = (_EDGES[1:] + _EDGES[:-1]) / 2, np.diff(_EDGES)
_MOST_STEPS, _MOST_HASTY_STEPS = 30, 4
_LEAST_SLOPE = 0.7
_FLATTEST = 0.15
# Along an axis that bends less than this, a wall may lie anywhere ahead.
_FLAT = 0.25


@cache
def stencil(size: int, *, whole: bool) -> np.ndarray:
    """The centre, a step up and then down each axis, and with ``whole`` a step along each pair."""
    axes, (first, second) = np.eye(size), np.triu_indices(size if whole else 0, 1)
    return np.concatenate([np.zeros((1, size)), axes, -axes, axes[first] + axes[second]])


def differences(values: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and the negative Hessian, from values on a stencil."""
    up, down, both = np.split(values[:, 1:] - values[:, :1], [size, 2 * size], axis=1)
    curvature = -(up + down)[:, None] * np.eye(size)
    if both.size:
        first, second = np.triu_indices(size, 1)
        curvature[:, first, second] = curvature[:, second, first] = up[:, first] + up[:, second] - both
    return (up - down) / 2, curvature


def find_frames(
    density: LogDensity, frames: Gaussians, at: np.ndarray, widest: np.ndarray, *, turn: bool
) -> np.ndarray:
    """Move the ``frames`` of the data sets ``at`` near their modes, by Newton steps. Return those that have a density.

    Differences over a whole SD give the curvature that matters for a proposal. Every other step takes pairs of
    axes too, for their correlations. Unless the frames must ``turn``, one step may do.
    """
    size, count = frames.centre.shape[1], len(frames.centre)
    best, height, reach = frames.centre.copy(), np.full(count, -np.inf), np.full(count, 3.0)
    found, is_turned = [at[: 0 if size else None]], np.full(count, not turn)
    for number in range((_MOST_STEPS if turn else _MOST_HASTY_STEPS) if size else 0):
        whole = size <= 2 or (number % 2 == 1 and (turn or number > 1))
        values = density(frames[at].at(stencil(size, whole=whole)), at)
        is_better = values[:, 0] > height[at] - 0.5
        worse, moved, values = at[~is_better], at[is_better], values[is_better]
        frames.centre[worse], reach[worse] = (2 * best[worse] + frames.centre[worse]) / 3, reach[worse] / 3
        best[moved], height[moved] = frames.centre[moved], values[:, 0]
        gradient, curvature = differences(np.fmax(values - values[:, :1], -1e4), size)
        bends = np.einsum("bii->bi", curvature).copy()
        frames[moved], step, is_sound = _stepped(frames[moved], gradient, curvature, reach[moved], widest)
        reach[moved] *= 2
        is_turned[moved] |= whole & is_sound
        is_near = is_sound & (step < (1.5 if turn else 2)) & (bends > _FLAT).all(axis=1)
        is_done = (is_turned[moved] & is_near) | ((number > 3) & (step < 0.5))
        found.append(moved[is_done])
        if not len(at := np.sort(np.r_[moved[~is_done], worse[np.isfinite(height[worse])]])):
            break
    # The weights will show whether the others are near enough.
    frames.centre[at] = best[at]
    return np.union1d(np.concatenate(found), at)


def _stepped(
    frames: Gaussians, gradient: np.ndarray, curvature: np.ndarray, reach: np.ndarray, widest: np.ndarray
) -> tuple[Gaussians, np.ndarray, np.ndarray]:
    """The new frames, the longest step along an axis, and where the stencil was small enough to be believed."""
    bends = np.einsum("bii->bi", curvature)
    is_sound = (bends < 8).all(axis=1)
    scale = np.where(np.abs(bends) < 0.003, 10, 1 / np.sqrt(np.abs(bends).clip(1 / 9, 400)))
    correlation = (curvature * scale[:, None] * scale[..., None]).clip(-0.99, 0.99) * is_sound[:, None, None]
    correlation[:, *np.diag_indices(len(widest))] = 1
    values, vectors = np.linalg.eigh(correlation)
    change = scale[..., None] * (vectors / np.sqrt(np.maximum(values, _FLATTEST))[:, None]) @ vectors.mT
    # Skew spoils the differences of a wide stencil, and can make a ridge seem far longer than it is.
    is_sound &= (bends < 4).all(axis=1) & (values[:, 0] > _FLATTEST)
    root = frames.root @ change
    root = aligned_root(root @ root.mT)
    root *= np.minimum(1, widest / np.linalg.norm(root, axis=2))[..., None]
    step = (root.mT @ np.linalg.solve(frames.root.mT, np.where(bends < 8, gradient, 0)[..., None]))[..., 0]
    step = np.where(bends > _FLAT, step, step.clip(-1, 1))
    length = np.abs(step).max(axis=1)
    step *= np.minimum(1, reach / length.clip(1e-300))[:, None]
    return Gaussians(frames.centre + (root @ step[..., None])[..., 0], root), length, is_sound


def aligned_root(covariance: np.ndarray) -> np.ndarray:
    """The symmetric root of the correlations keeps each axis near one parameter, whose skew is its own."""
    spread = np.sqrt(np.einsum("bii->bi", covariance))[..., None]
    values, vectors = np.linalg.eigh(np.nan_to_num(covariance / spread / spread.mT))
    return spread * (vectors * np.sqrt(values.clip(1e-12))[:, None]) @ vectors.mT


def along_axes(knots: np.ndarray, size: int) -> np.ndarray:
    """The centre, and then each axis's other knots."""
    return np.concatenate([np.zeros((1, size)), *(knots[knots != 0, None] * axis for axis in np.eye(size))])


class Profiles:
    """A function that is known at ``along_axes``, as a sum of one for each axis. Its values may be vectors."""

    def __init__(self, knots: np.ndarray, values: np.ndarray) -> None:
        self.knots, self.centre = knots, values[:, 0]
        size = (values.shape[1] - 1) // (len(knots) - 1)
        changes = (values[:, 1:] - values[:, :1]).reshape(len(values), size, len(knots) - 1, *values.shape[2:])
        self.changes = np.insert(changes, len(knots) // 2, 0, axis=2)

    def __call__(self, standard: np.ndarray) -> np.ndarray:
        """At (data sets, points, size). It is level beyond the knots, and wherever it is not known."""
        shares = np.stack([np.interp(standard, self.knots, unit) for unit in np.eye(len(self.knots))], axis=3)
        changes = np.nan_to_num(self.changes, posinf=0, neginf=0)
        return self.centre[:, None] + np.einsum("bpak,bak...->bp...", shares, changes, optimize=True)


class Proposal:
    """Each axis follows its profile, flattened by the power ``temper``, with exponential tails.

    With ``wide``, half of the points have one axis flattened by that power instead, so that they reach its far tails.
    """

    def __init__(self, profiles: Profiles, temper: float, wide: float | None) -> None:
        knots, changes = profiles.knots, np.fmax(profiles.changes, -200).clip(max=1e6)
        inside = _MIDDLES.clip(knots[0], knots[-1])
        slopes = [
            ((changes[..., i] - changes[..., j]) / (knots[1] - knots[0])).clip(_LEAST_SLOPE)
            for i, j in ((1, 0), (-2, -1))
        ]
        self._heights = PchipInterpolator(knots, changes, axis=2)(inside) if changes.size else changes[..., :1] + inside
        self._heights -= np.where(_MIDDLES < 0, *(x[..., None] for x in slopes)) * np.abs(_MIDDLES - inside)
        self._heights -= self._heights.max(axis=2, keepdims=True)
        masses = [np.exp(power * self._heights) * _WIDTHS + 1e-300 for power in (temper, wide) if power]
        self._masses = [x / x.sum(axis=2, keepdims=True) for x in masses]

    def __call__(self, uniform: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From uniform numbers (data sets, points, size + 1): points, their log density, and the profiles' sum."""
        choice, uniform = uniform[..., -1:], uniform[..., :-1].mT
        size = uniform.shape[1]
        found = [_inverted(masses, uniform) for masses in self._masses]
        is_wide = ((choice * 2 * size).astype(int) == np.arange(size)).mT
        cell, share = (np.where(is_wide, wide, usual) for usual, wide in zip(found[0], found[-1], strict=True))
        usual, wide, heights = (
            np.take_along_axis(x, cell, 2) for x in (self._masses[0], self._masses[-1], self._heights)
        )
        log_density = np.log(usual / _WIDTHS[cell]).sum(axis=1) + np.log1p((wide / usual).sum(axis=1) / max(size, 1))
        return (_EDGES[cell] + share * _WIDTHS[cell]).mT, log_density, heights.sum(axis=1)


def _inverted(masses: np.ndarray, uniform: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cell that each uniform number falls in, and how far into it."""
    rows = np.arange(masses[..., 0].size).reshape(*masses.shape[:2], 1)
    above = masses.cumsum(axis=2)
    cell = np.searchsorted((above + 2 * rows).ravel(), uniform + 2 * rows) - rows * masses.shape[2]
    cell = cell.clip(0, masses.shape[2] - 1)
    end, mass = (np.take_along_axis(x, cell, axis=2) for x in (above, masses))
    return cell, (1 - (end - uniform) / mass).clip(0, 1)
