"""Summaries and diagnostics of two Markov chains for each data set."""

import numpy as np
from arviz_stats.base import array_stats

from pymc_samplesize.engines import quantiles
from pymc_samplesize.engines.fits import FitJob, Fits


def _jackknife_noise(quarters: np.ndarray) -> np.ndarray:
    """Of the variance. Two chains alone would miss how a stay in a tail moves a chain's mean and variance together."""
    means, variances = quarters.mean(axis=2), quarters.var(axis=2)
    rests = [np.delete(np.arange(4), i) for i in range(4)]
    return 3 * np.var([variances[:, at].mean(axis=1) + means[:, at].var(axis=1, ddof=1) for at in rests], axis=0)


def summarise_chains(draws: np.ndarray, job: FitJob, engine: str) -> Fits:
    """Summarise the target's draws, of shape (data sets, 2, draws, elements)."""
    fits = job.blank(engine)
    means = draws.mean(axis=2)
    # A chain's variance about its own mean is too small by that mean's Monte Carlo variance.
    fits.set_from_halves(means, draws.var(axis=2) + (means[:, :1] - means[:, 1:]) ** 2 / 2)
    truth = job.truth[:, None, None]
    # An element that never moves has neither diagnostic.
    by_element, most = np.moveaxis(draws, 3, 1), 2 * draws.shape[2]
    fits.ess[:] = np.fmin.reduce(array_stats.ess(by_element, method="mean"), axis=1, initial=most)
    fits.r_hat[:] = np.fmax.reduce(array_stats.rhat(by_element, method="split"), axis=1, initial=1)
    # Ranks among few draws would pile up at 0 and 1, and their quantiles would lie too close together.
    share, ess = ((draws < truth) + (draws == truth) / 2).mean(axis=(1, 2)), fits.ess[:, None]
    fits.rank = (share * ess + 0.5) / (ess + 1)
    fits.origin = np.median(draws, axis=(1, 2))
    offsets = draws.reshape(len(draws), -1, draws.shape[3]) - fits.origin[:, None]
    fits.quantiles = quantiles.of_points(offsets, np.ones(offsets.shape[:2]), fits.ess)
    fits.take_expectations(job, draws, np.ones(draws.shape[:3]))
    halves = draws[:, :, : draws.shape[2] // 2 * 2].reshape(len(draws), 4, -1, draws.shape[3])
    fits.noise = _jackknife_noise(halves)
    fits.ok = np.isfinite(fits.variance).all(axis=1)
    return fits


def arviz_diagnostics(draws: np.ndarray) -> tuple[float, float]:
    """The largest rank-normalised R-hat and the least bulk ESS of draws (chains, draws, elements)."""
    moving = draws[..., np.ptp(draws, axis=(0, 1)) > 0]
    if not moving.size:
        return 1.0, float(draws[..., 0].size)
    axes = {"chain_axis": 0, "draw_axis": 1}
    return float(np.max(array_stats.rhat(moving, **axes))), float(np.min(array_stats.ess(moving, **axes)))
