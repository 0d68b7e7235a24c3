"""Importance sampling for posteriors with several modes, found from starts that do not know the truth."""

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp, softmax

from pymc_samplesize.data.batch import Batch
from pymc_samplesize.engines import quantiles
from pymc_samplesize.engines.fits import Fits
from pymc_samplesize.engines.importance.sampler import ImportanceEngine
from pymc_samplesize.engines.newton import Gaussians, find_modes
from pymc_samplesize.model.read.parameters import Parameters

# A mode this far below the best, in log evidence, cannot matter however far away it lies.
_NEGLIGIBLE = 25.0


class Starts:
    """Starting points that reach the usual other modes: flipped signs, swapped labels, and anywhere."""

    def __init__(self, parameters: Parameters, prior_draws: np.ndarray) -> None:
        self._slices = list(parameters.slices.values())
        self._discrete = [parameters.slices[name] for name in parameters.discrete]
        self._prior_draws = prior_draws

    def __call__(self, truth: np.ndarray, keys: np.ndarray, count: int) -> np.ndarray:
        """(data sets, count, size) points, the first of them the truth."""
        return np.array([self._for(z, np.random.default_rng(key), count) for z, key in zip(truth, keys, strict=True)])

    def _for(self, truth: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
        starts = np.tile(truth, (count, 1))
        for i, start in enumerate(starts[1:]):
            if i % 4 == 0:
                for at in self._slices:
                    start[at] *= rng.choice([-1, 1]) if i else -1
            elif i % 4 == 1 and len(truth) > len(self._slices):
                seed = rng.integers(2**62)
                for at in self._slices:
                    start[at] = np.random.default_rng(seed).permutation(start[at]) if i > 1 else start[at][::-1]
            elif i % 4 == 2:
                start[:] = rng.normal(size=len(truth))
            else:
                start[:] = rng.choice(self._prior_draws)
            for at in self._discrete:
                start[at] = rng.choice(self._prior_draws)[at]
        return starts


class MultiStartEngine:
    """Splits each posterior softly among its modes, fits each share, and weighs them by their evidence."""

    name = "importance"

    def __init__(self, engine: ImportanceEngine, starts: Starts, count: int) -> None:
        self._engine, self._starts, self._count = engine, starts, count

    def modes(self, data: Batch, start: np.ndarray, keys: np.ndarray) -> tuple[Gaussians, np.ndarray, np.ndarray]:
        """The distinct modes that matter, with their Laplace log evidence and their data sets."""
        starts = self._starts(start, keys, self._count).reshape(-1, start.shape[1])
        owners = np.repeat(np.arange(len(data)), self._count)
        found, height, converged = find_modes(self._engine.density, data.take(owners), starts, most_steps=25)
        evidence = np.where(converged, height + found.log_volume, -np.inf)
        kept: list[int] = []
        for rivals in np.arange(len(owners)).reshape(len(data), -1):
            top = evidence[rivals].max()
            rivals = rivals[np.argsort(-evidence[rivals], kind="stable")]
            rivals = rivals[evidence[rivals] > top - _NEGLIGIBLE]
            while len(rivals):
                kept.append(rivals[0])
                offsets = np.linalg.solve(found.root[rivals[0]], (found.centre[rivals] - found.centre[rivals[0]]).T)
                rivals = rivals[(offsets**2).sum(axis=0) > 1]
        at = np.array(kept, dtype=int)
        return found[at], evidence[at], owners[at]

    def fit(self, data: Batch, start: np.ndarray, keys: np.ndarray, tick: Callable[[], None]) -> Fits:
        modes, evidence, owners = self.modes(data, start, keys)
        first = Gaussians(modes.centre.copy(), modes.root.copy())
        log_shares, whiten = evidence - first.log_volume, np.linalg.inv(first.root)

        def share_of_mode(points: np.ndarray, at: np.ndarray) -> np.ndarray:
            shares = np.zeros(points.shape[:2])
            for row, mode in enumerate(at):
                if len(rivals := np.flatnonzero(owners == owners[mode])) > 1:
                    offsets = (points[row] - first.centre[rivals, None]) @ whiten[rivals].mT
                    claims = log_shares[rivals, None] - (offsets**2).sum(axis=2) / 2
                    shares[row] = claims[mode - rivals[0]] - logsumexp(claims, axis=0)
            return shares

        truth = self._engine.target(start)
        numbers = np.arange(len(owners)) - np.searchsorted(owners, owners)
        each = self._engine.weigh(
            data.take(owners),
            modes,
            np.arange(len(owners)),
            truth[owners],
            keys[owners] + numbers,
            share_of_mode,
        )
        fits = Fits.blank(*truth.shape)
        for dataset in np.unique(owners):
            mine = owners == dataset
            fits[np.array([dataset])] = _mixture(each[mine], modes.centre[mine], evidence[mine], self._engine)
        return fits


def _mixture(modes: Fits, centres: np.ndarray, laplace: np.ndarray, engine: ImportanceEngine) -> Fits:
    whole = modes[np.arange(1)]
    if len(modes) == 1:
        return whole
    weights = softmax(np.where(modes.ok, modes.height, laplace))
    means = np.where(modes.ok[:, None], modes.mean, engine.target(centres))
    within, noise, mean_noise, rank = (
        np.where(modes.ok[:, None], x, 0) for x in (modes.variance, modes.noise, modes.mean_noise, modes.rank)
    )
    mean = weights @ means
    spread = within + (means - mean) ** 2
    variance = weights @ spread
    # A mode that could not be fitted is forgiven only if it adds next to nothing.
    doubt = weights[~modes.ok] @ (spread[~modes.ok] + variance)
    whole.ok = np.array([modes.ok[0] and (doubt <= 0.005 * variance).all()])
    whole.mean, whole.variance, whole.rank = mean[None], variance[None], (weights @ rank)[None]
    whole.noise, whole.mean_noise = (weights**2 @ noise)[None], (weights**2 @ mean_noise)[None]
    shares = (np.arange(400) + 0.5) / 400
    clouds = (
        np.where(modes.ok[:, None], modes.posterior(half).quantile(shares[:, None, None]), means) for half in (0, -1, 1)
    )
    tables = (
        quantiles.weighted_quantiles((x - mean).reshape(1, -1, len(mean)), np.tile(weights, 400)[None]) for x in clouds
    )
    whole.quantiles = quantiles.paired(*tables)
    whole.roughness = modes.roughness[weights > 0.01].max(keepdims=True, initial=0)
    return whole
