"""Importance sampling along the ridge of a posterior, far into both tails of one element of the target.

At each of some knots along the direction in which that element grows, the other directions get a Laplace approximation
of their own. Every stretch between knots has the same number of points, so a tail of 1e-8 is known as well as the bulk,
and nothing is assumed of its shape. It costs about 30 times as much as a fit near the mode.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from pymc_samplesize import progress, tuning
from pymc_samplesize.data.batch import Batch
from pymc_samplesize.engines import quantiles
from pymc_samplesize.engines.fits import SUMMARIES, FitJob, Fits
from pymc_samplesize.engines.importance.points import heavy_tailed, normalised, standard_points
from pymc_samplesize.engines.importance.sampler import NAME, in_halves, jackknifed, moments
from pymc_samplesize.engines.newton import Gaussians, LogDensity, find_modes
from pymc_samplesize.posteriors.expectations import MarginalExpectation, columns_of_each

# How far apart knots should be, in Normal scores.
_SPACING = 1.2
_MOST_VALUES = 2**20
# A target with no variance, such as exp of a Student's t, still has quantiles. They are kept in 32 bits.
_LARGEST = 1e35


class _Slices:
    """The density at ``centre + basis @ u``, with u[0] held at ``along``. A unit Gaussian stands in for that axis."""

    def __init__(self, density: LogDensity, data: Batch, frames: Gaussians, along: np.ndarray) -> None:
        self._density, self._data, self._frames, self._along = density, data, frames, along
        self.size = density.size

    def derivatives(self, z: np.ndarray, data: Batch) -> list[np.ndarray]:
        frames, u = self._frames[data.index], np.column_stack([self._along[data.index], z[:, 1:]])
        value, gradient, hessian = self._density.derivatives(frames.at(u[:, None])[:, 0], self._data.take(data.index))
        gradient, hessian = (gradient[:, None] @ frames.root)[:, 0], frames.root.mT @ hessian @ frames.root
        gradient[:, 0] = hessian[:, 0] = hessian[:, :, 0] = 0
        hessian[:, 0, 0] = -1
        return [value, gradient, hessian]


@dataclass
class _Knots:
    """Along axis 1: each knot's place in the frame, and the root of the covariance across the ridge there."""

    centre: np.ndarray
    root: np.ndarray


def _walk(density: LogDensity, data: Batch, frames: Gaussians, peak: np.ndarray, count: int) -> _Knots:
    """``count`` knots on each side of the mode. A step is taken again if the density falls far more than it should."""
    size, both = density.size, np.tile(np.arange(len(data)), 2)
    data, frames, peak = data.take(both), frames[both], peak[both]
    centres, roots = [np.zeros((len(both), size))], [np.tile(np.eye(size), (len(both), 1, 1))]
    step, score = np.repeat([-_SPACING, _SPACING], len(both) // 2), np.zeros(len(both))
    for _ in range(count):
        last = centres[-1]
        drift = last - centres[-2] if len(centres) > 1 else 0 * last
        centre, root, reached, at = last.copy(), roots[-1].copy(), score.copy(), np.arange(len(both))
        for _ in range(5):
            centre[at, 0] = last[at, 0] + step[at]
            guess = last[at] + drift[at] * (step[at] / drift[at, 0]).clip(0, 1.5)[:, None] if drift.any() else last[at]
            slices = _Slices(density, data.take(at), frames[at], centre[at, 0])
            found, height, converged = find_modes(slices, Batch((), np.arange(len(at))), guess, 25, close=0.05)
            centre[at[converged], 1:], root[at[converged]] = found.centre[converged, 1:], found.root[converged]
            # What falls is the mass of a stretch, which in a heavy tail also grows with its length.
            mass = height + found.log_volume + np.log(np.abs(step[at]) / _SPACING).clip(0)
            reached[at] = np.sqrt(2 * (peak[at] - mass).clip(0))
            if not len(at := at[~(converged & (reached[at] < score[at] + 2 * _SPACING))]):
                break
            step[at] /= 3
        reached = np.where(np.isfinite(reached), reached, score + 2 * _SPACING)
        step *= (_SPACING / (reached - score).clip(1e-3)).clip(0.4, 3.5)
        score = reached
        centres.append(centre)
        roots.append(root)

    def in_order(knots: list[np.ndarray]) -> np.ndarray:
        down, up = np.split(np.stack(knots, axis=1), 2)
        return np.concatenate([down[:, :0:-1], up], axis=1)

    return _Knots(in_order(centres), in_order(roots))


def _points(knots: _Knots, normal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points in the frame as (data sets, stretches, points, size), and the log density of their proposal.

    All stretches share their random numbers, so that most of the noise cancels from their relative weights.
    """
    share, (across, log_density) = ndtr(normal[:, None, :, :1]), heavy_tailed(normal[..., 1:])
    ends = knots.centre[:, :, None] + np.pad(across, ((0, 0), (0, 0), (1, 0)))[:, None] @ knots.root.mT
    scales = np.einsum("bkii->bki", knots.root)[:, :, None, 1:]
    lengths = np.diff(knots.centre[..., 0])[..., None]
    inner = ends[:, :-1] + share * np.diff(ends, axis=1)
    inner_volume = np.log(scales[:, :-1] + share * np.diff(scales, axis=1)).sum(axis=3) + np.log(lengths)
    # Beyond the last knots the points go on without end.
    outer, last = ends[:, [0, -1]], lengths[:, [0, -1]]
    outer[..., 0] += np.array([[-1], [1]]) * last * share[..., 0] / (1 - share[..., 0])
    outer_volume = np.log(scales[:, [0, -1]]).sum(axis=3) + np.log(last / (1 - share[..., 0]) ** 2)
    return np.concatenate([inner, outer], axis=1), log_density[:, None] - np.concatenate(
        [inner_volume, outer_volume], 1
    )


class RidgeSampler:
    """Each half of a fit has ``points`` between two knots."""

    def __init__(self, density: LogDensity, target: Callable[[np.ndarray], np.ndarray], points: int = 32) -> None:
        self._density, self._target, self._points = density, target, points

    def weigh(self, job: FitJob, gaussians: Gaussians, pending: np.ndarray) -> Fits:
        """Fit the ``pending`` data sets, each element in ``job.focus`` from points of its own."""
        fits, knots = job.blank(NAME), int(np.ceil((1.5 - 1.3 * ndtri(job.depth or 1e-4)) / _SPACING))
        cost = len(pending) * 4 * (knots + 1) * self._points * (self._density.size + job.truth.shape[1])
        for at in filter(len, np.array_split(pending, 1 + cost // _MOST_VALUES)):
            first, *others = job.focus or range(job.elements)
            whole = self._along(job.take(at), gaussians[at], first, knots)
            for element in others:
                progress.tick()
                own = self._along(job.take(at), gaussians[at], element, knots)
                whole.ok &= own.ok
                # Joint expectations must all come from the same points.
                for each, columns in columns_of_each(job.expectations).items():
                    if not isinstance(each, MarginalExpectation):
                        own.expectations[:, :, columns] = whole.expectations[:, :, columns]
                for name in SUMMARIES:
                    getattr(whole, name)[:, element] = getattr(own, name)[:, element]
            fits[at] = whole
        return fits

    def _frames(self, gaussians: Gaussians, element: int) -> Gaussians:
        """The same Gaussians, turned so that the element changes along the first axis alone."""
        size = self._density.size
        around = self._target(gaussians.at(np.concatenate([np.eye(size), -np.eye(size)]) / 10))[..., element]
        direction = np.nan_to_num(around[:, :size] - around[:, size:], posinf=0, neginf=0)
        direction = np.where(direction.any(axis=1, keepdims=True), direction, 1)
        return Gaussians(gaussians.centre, gaussians.root @ np.linalg.qr(direction[..., None], mode="complete").Q)

    def _along(self, job: FitJob, gaussians: Gaussians, element: int, count: int) -> Fits:
        frames, size = self._frames(gaussians, element), self._density.size
        peak = self._density.derivatives(frames.centre, job.data)[0]
        knots = _walk(self._density, job.data, frames, peak, count)
        u, proposal = _points(knots, standard_points(job.keys, 50 + element, 2 * self._points, size))
        # The two independent halves of each stretch become those of the whole.
        u, proposal = (x.reshape(*x.shape[:2], 2, self._points, -1).swapaxes(1, 2) for x in (u, proposal))
        points = frames.at(u.reshape(len(job), -1, size))
        log_density = self._density.at_points(points, job.data)
        weights, total = normalised(
            np.where(log_density < np.inf, log_density, -np.inf) - proposal.reshape(len(job), -1)
        )
        centre = self._target(frames.centre)[:, None]
        values = np.where(weights[..., None] > 0, self._target(points) - centre, 0).clip(-_LARGEST, _LARGEST)

        fits = job.blank(NAME)
        means, variances, _, _ = moments(weights, values)
        fits.set_from_halves(centre + jackknifed(means), jackknifed(variances))
        fits.rank = (weights[..., None] * (values + centre < job.truth[:, None])).sum(axis=1)
        fits.origin = centre[:, 0].copy()
        fits.quantiles = quantiles.of_many_points(values, weights, fits.quantiles.shape[3])
        fits.take_expectations(job, in_halves(values + centre), in_halves(weights))
        fits.ess[:], fits.log_evidence = 1 / (weights**2).sum(axis=1), total + frames.log_volume
        # Points that differ only in their stretch are not independent.
        across = 1 / (weights.reshape(len(job), 2, -1, self._points).sum(axis=2) ** 2).sum(axis=(1, 2))
        fits.ok = np.isfinite(fits.variance + fits.mean).all(axis=1) & (fits.variance >= 0).all(axis=1)
        fits.ok &= across >= tuning.LEAST_RIDGE_ESS
        return fits
