"""The mean and SD of the posterior variance at one size."""

from functools import partial

import numpy as np

from pymc_samplesize.criteria import APVC, VPVC
from pymc_samplesize.laws.simulated import SimulatedLaw, standard_error
from pymc_samplesize.search.planner import Planner
from pymc_samplesize.simulation.execution.block import BLOCK
from pymc_samplesize.simulation.fitted import FittedSample
from pymc_samplesize.simulation.studies import Studies
from pymc_samplesize.simulation.truths.strata import Plain

_WANTED = np.array([0.005, 0.01])[:, None]
_KEPT_FOR_CHECKS = 65_536


def variance_moments(planner: Planner, n: int, datasets: int | None) -> np.ndarray:
    """The mean, the SD and their standard errors, for each element of the target."""
    truths = Plain() if datasets else planner.truths(VPVC(1.0), n)
    work = partial(_of_fixed_number, n=n, datasets=datasets) if datasets else partial(_until_sure, n=n)
    figures = Studies(planner.setup, truths).until_checks_pass(work)
    if screen := planner.screen(relative=False):
        for row, criterion in enumerate((APVC(1.0), VPVC(1.0))):
            if screen.infinite_through(criterion, n):
                figures[row], figures[row + 2] = np.inf, np.nan
    return figures


def _figures(law: SimulatedLaw, group: int) -> np.ndarray:
    def moments(factors: np.ndarray) -> np.ndarray:
        resampled = law.reweighted(factors)
        return np.array([resampled.mean(), resampled.sd()])

    count = len(law.weights)
    return np.concatenate([moments(np.ones(count)), standard_error(moments, count, group)[0]])


def _of_fixed_number(studies: Studies, n: int, datasets: int) -> np.ndarray:
    """Keeps running sums, so that memory does not grow with the number of data sets."""
    studies.check_uncorrected(n, datasets)
    kept: list[FittedSample] = []
    sums, shift = np.zeros((5, 1)), None
    for results in studies.stream(n, datasets):
        if len(kept) * BLOCK < _KEPT_FOR_CHECKS:
            kept.append(results)
        shift = np.nan_to_num(np.median(results.fits.variance, axis=0), posinf=0) if shift is None else shift
        offsets = results.fits.variance - shift
        squares = offsets**2 - results.fits.noise
        sums = sums + np.array([x.sum(axis=0) for x in (offsets, squares, offsets**2, offsets * squares, squares**2)])
    studies.check_results(n, FittedSample.join(kept))
    mean, second, raw, cross, fourth = sums / datasets
    variance = (second - mean**2 + (raw - mean**2) / (datasets - 1)).clip(0)
    variance_error = np.sqrt(
        (fourth - second**2 - 4 * mean * (cross - mean * second) + 4 * mean**2 * (raw - mean**2)).clip(0) / datasets
    )
    sd = np.where(np.isfinite(mean), np.sqrt(variance), np.inf)
    sd_error = (np.sqrt(variance + variance_error) - np.sqrt((variance - variance_error).clip(0))) / 2
    return np.array([shift + mean, sd, np.sqrt((raw - mean**2).clip(0) / (datasets - 1)), sd_error])


def _until_sure(studies: Studies, n: int) -> np.ndarray:
    studies.check_uncorrected(n, 4 * BLOCK)
    budget = studies.engine(n).budget
    count, most = budget.least, 8 * budget.usual
    while True:
        results = studies.run(n, count)
        figures = _figures(results.law(APVC(1.0)), studies.truths.group)
        # An SD far below the mean needs no finer an error than the mean has.
        shortfall = np.nan_to_num(figures[2:] / (_WANTED * np.maximum(figures[:2], 0.1 * figures[0]))).max() ** 2
        if shortfall <= 1 or count >= most:
            studies.check_results(n, results)
            return figures
        count = min(most, int(count * np.clip(1.2 * shortfall, 1.25, 4)) // BLOCK * BLOCK)
