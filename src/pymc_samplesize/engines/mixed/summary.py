"""The target's posterior, from weighted hyperparameters at each of which its predictors are about Gaussian.

The Gaussians are averaged over exactly, or by many cheap draws. Where they are not exact, the one real draw at each
point enters by the difference between its own weight and the Gaussian's, which is all that adds noise.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from pymc_samplesize.engines import quantiles
from pymc_samplesize.engines.fits import FitJob, Fits
from pymc_samplesize.engines.importance.points import standard_points
from pymc_samplesize.engines.importance.sampler import NAME, in_halves, jackknifed, moments
from pymc_samplesize.posteriors.base import cornish_fisher
from pymc_samplesize.posteriors.expectations import MarginalExpectation
from pymc_samplesize.posteriors.tabulated import TABLES

# Three nodes give a Gaussian's first five moments.
_NODES, _NODE_WEIGHTS = np.sqrt(3) * np.array([-1.0, 0, 1]), np.array([1, 4, 1]) / 6
_GRID = np.sinh(np.linspace(-1, 1, 15) * 2.0) * 2
_FAR_GRID = np.sinh(np.linspace(-1, 1, 81) * 5.0) * 2

# Of hyperparameters and predictors, along their last axes.
type Formula = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass
class Mixture:
    """Arrays are (data sets, points, ...), with two independent halves of points.

    ``weights`` go with the Gaussians, and ``excess`` with the ``drawn`` predictors, if any: it is their weight
    toward the posterior, less that toward the Gaussians.
    """

    points: np.ndarray
    weights: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    drawn: np.ndarray | None
    excess: np.ndarray


def _flat(x: np.ndarray) -> np.ndarray:
    """Several values for each point, as one axis."""
    return x.reshape(len(x), -1, *x.shape[3:])


def _with_real_draws(mixture: Mixture, values: np.ndarray, shares: np.ndarray, real: np.ndarray | None) -> tuple:
    weights = mixture.weights[..., None] * shares
    if real is None:
        return _flat(values), _flat(weights)
    extra = mixture.excess[..., None]
    return _flat(np.concatenate([values, real[:, :, None]], axis=2)), _flat(np.concatenate([weights, extra], axis=2))


def _cheap_draws(job: FitJob, mixture: Mixture) -> tuple[np.ndarray, np.ndarray]:
    """Of the predictors, as (data sets, points, draws, predictors), and their shares of their point's weight."""
    count, points, size = mixture.mean.shape
    values, vectors = np.linalg.eigh(mixture.covariance)
    if size == 1:
        # The trapezoid rule, shifted anew at each point, is all but exact.
        reach = 8.0 if job.depth else 5.0
        shifts = ndtr(standard_points(job.keys, 7, points, 1))
        standard = (2 * reach * (np.arange(24) + shifts) / 24 - reach)[..., None]
        shares = np.exp(-(standard[..., 0] ** 2) / 2)
    else:
        each = max(16, 1024 // points)
        standard = standard_points(job.keys, 7, points * each, size).reshape(count, 2, 2, points // 2, -1, size)
        standard = standard.swapaxes(2, 3).reshape(count, points, each, size)
        shares = np.ones(standard.shape[:3])
    root = vectors * np.sqrt(values.clip(0))[..., None, :]
    return mixture.mean[:, :, None] + standard @ root.mT, shares / shares.sum(axis=2, keepdims=True)


def _with_moments(job: FitJob, values: np.ndarray, weights: np.ndarray) -> tuple[Fits, np.ndarray, list[np.ndarray]]:
    """Also gives the values less ``origin``, and their moments."""
    fits = job.blank(NAME)
    fits.origin = values[np.arange(len(values)), weights.argmax(axis=1)]
    offsets = np.where(weights[..., None] != 0, values - fits.origin[:, None], 0)
    found = list(moments(weights, offsets))
    fits.set_from_halves(fits.origin[:, None] + jackknifed(found[0]), jackknifed(found[1]))
    return fits, offsets, found


def of_draws(job: FitJob, values: np.ndarray, weights: np.ndarray, ess: np.ndarray) -> Fits:
    fits, offsets, _ = _with_moments(job, values, weights)
    if job.depth and weights.min() >= 0:
        fits.quantiles = quantiles.of_many_points(offsets, weights, fits.quantiles.shape[3])
    else:
        fits.quantiles = quantiles.of_points(offsets, weights, ess)
    fits.rank = (weights[..., None] * (values < job.truth[:, None])).sum(axis=1).clip(0, 1)
    fits.take_expectations(job, in_halves(values), in_halves(weights))
    return fits


def of_formula(job: FitJob, mixture: Mixture, formula: Formula) -> Fits:
    cheap, shares = _cheap_draws(job, mixture)
    real = None if mixture.drawn is None else formula(mixture.points, mixture.drawn)
    values, weights = _with_real_draws(mixture, formula(mixture.points[:, :, None], cheap), shares, real)
    return of_draws(job, values, weights, 8 / ((mixture.weights + mixture.excess) ** 2).sum(axis=1))


def of_linear(job: FitJob, mixture: Mixture) -> Fits:
    """For a target whose elements are its predictors. Its quantiles are those of the mixture itself."""
    sd = np.sqrt(np.einsum("bpii->bpi", mixture.covariance)).clip(1e-150)
    nodes = mixture.mean[:, :, None] + _NODES[:, None] * sd[:, :, None]
    fits, _, found = _with_moments(job, *_with_real_draws(mixture, nodes, _NODE_WEIGHTS, mixture.drawn))
    plain = moments(_flat(mixture.weights[..., None] * _NODE_WEIGHTS), _flat(nodes) - fits.origin[:, None])
    spread, scores = np.sqrt(plain[1]), TABLES[fits.quantiles.shape[3]]
    grid = plain[0][:, 2, :, None] + spread[:, 2, :, None] * (_FAR_GRID if job.depth else _GRID)
    below = ndtr((grid[:, None] - (mixture.mean - fits.origin[:, None])[..., None]) / sd[..., None])
    weights = in_halves(mixture.weights)
    halves, totals = np.einsum("bhp,bhpeg->bheg", weights, in_halves(below)), weights.sum(axis=2)[..., None, None]
    curves = ndtri(np.concatenate([halves / totals, halves.sum(axis=1, keepdims=True)], axis=1).clip(1e-16, 1 - 1e-16))
    shape = (_crossings(curves, grid[:, None], scores) - plain[0][..., None]) / spread[..., None]
    skewness, kurtosis = (
        np.nan_to_num(a - b).clip(-1, 1)[..., None] for a, b in zip(found[2:], plain[2:], strict=True)
    )
    shape += cornish_fisher(scores, skewness, kurtosis) - scores
    tables = found[0][..., None] + np.sqrt(found[1].clip(0))[..., None] * shape
    fits.quantiles = quantiles.paired(2 * tables[:, 2] - tables[:, :2].mean(axis=1), tables[:, 0], tables[:, 1])
    fits.rank = fits.posterior().below(job.truth)
    if not all(isinstance(each, MarginalExpectation) for each in job.expectations):
        values, weights = _with_real_draws(mixture, *_cheap_draws(job, mixture), mixture.drawn)
        fits.take_expectations(job, in_halves(values), in_halves(weights))
    return fits


def _crossings(curves: np.ndarray, grid: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Where rising curves, known on a grid along their last axis, reach each score."""
    right = (curves[..., None, :] < scores[:, None]).sum(axis=-1).clip(1, curves.shape[-1] - 1)
    grid = np.broadcast_to(grid, curves.shape)
    low, high, start, end = (np.take_along_axis(x, at, axis=-1) for x in (grid, curves) for at in (right - 1, right))
    return low + (high - low) * (scores - start) / (end - start).clip(1e-9)
