"""Importance sampling for posteriors with several modes, found from starts that do not know the truth."""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from pymc_samplesize import tuning
from pymc_samplesize.engines import quantiles
from pymc_samplesize.engines.fits import FitJob, Fits
from pymc_samplesize.engines.importance.sampler import NAME, ImportanceSampler
from pymc_samplesize.engines.newton import Gaussians, find_modes
from pymc_samplesize.engines.starts import Starts


class MultiStartSampler:
    """Splits each posterior softly among its modes, fits each share, and weighs them by their evidence."""

    def __init__(self, sampler: ImportanceSampler, starts: Starts, count: int) -> None:
        self._sampler, self._starts, self._count = sampler, starts, count

    def modes(self, job: FitJob) -> tuple[Gaussians, np.ndarray, np.ndarray]:
        """The distinct modes that matter, with their Laplace log evidence and their data sets."""
        starts = self._starts(job.start, job.keys, self._count).reshape(-1, job.start.shape[1])
        owners = np.repeat(np.arange(len(job)), self._count)
        found, log_density, converged = find_modes(self._sampler.density, job.data.take(owners), starts, most_steps=25)
        evidence = np.where(converged, log_density + found.log_volume, -np.inf)
        kept: list[int] = []
        for rivals in np.arange(len(owners)).reshape(len(job), -1):
            top = evidence[rivals].max()
            rivals = rivals[np.argsort(-evidence[rivals], kind="stable")]
            rivals = rivals[evidence[rivals] > top - tuning.NEGLIGIBLE_MODE]
            while len(rivals):
                kept.append(rivals[0])
                offsets = np.linalg.solve(found.root[rivals[0]], (found.centre[rivals] - found.centre[rivals[0]]).T)
                rivals = rivals[(offsets**2).sum(axis=0) > 1]
        at = np.array(kept, dtype=int)
        return found[at], evidence[at], owners[at]

    def fit(self, job: FitJob) -> Fits:
        modes, evidence, owners = self.modes(job)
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

        numbers = np.arange(len(owners)) - np.searchsorted(owners, owners)
        by_mode = replace(job.take(owners), keys=job.keys[owners] + numbers)
        each = self._sampler.weigh(by_mode, modes, np.arange(len(owners)), share_of_mode)
        fits = job.blank(NAME)
        for dataset in np.unique(owners):
            mine = owners == dataset
            fits[np.array([dataset])] = _mixture(each[mine], modes.centre[mine], evidence[mine], self._sampler)
        return fits


def _mixture(modes: Fits, centres: np.ndarray, laplace: np.ndarray, sampler: ImportanceSampler) -> Fits:
    whole = modes[np.arange(1)]
    if len(modes) == 1:
        return whole
    weights = softmax(np.where(modes.ok, modes.log_evidence, laplace))
    means = np.where(modes.ok[:, None], modes.mean, sampler.target(centres))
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
    whole.expectations = (
        np.average(modes.expectations[modes.ok], 0, weights[modes.ok])[None] if modes.ok[0] else whole.expectations
    )
    shares = (np.arange(400) + 0.5) / 400
    clouds = (
        np.where(modes.ok[:, None], modes.posterior(half).quantile(shares[:, None, None]), means) for half in (0, -1, 1)
    )
    tables = (
        quantiles.weighted_quantiles((x - mean).reshape(1, -1, len(mean)), np.tile(weights, 400)[None]) for x in clouds
    )
    whole.origin, whole.quantiles = whole.mean.copy(), quantiles.paired(*tables)
    whole.roughness = modes.roughness[weights > 0.01].max(keepdims=True, initial=0)
    return whole
