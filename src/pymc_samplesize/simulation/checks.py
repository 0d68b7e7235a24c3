"""Checks that an engine's fits are right. A failed one names the stronger rung to move to."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pymc_samplesize.engines.fits import Fits
from pymc_samplesize.engines.ladder import Rung
from pymc_samplesize.errors import ModelError
from pymc_samplesize.simulation.choice import Choice, fit_on
from pymc_samplesize.simulation.execution.block import Block

# A check fails only where the fault is both this many standard errors out and large enough to matter.
_SURE = 4.5


class CheckFailed(Exception):
    def __init__(self, rung: Rung, reason: str) -> None:
        self.choice = Choice(rung, reason)


def check_modes(block: Block, rung: Rung, tick: Callable[[], None]) -> int:
    """Fit some data sets from starts that do not know the truth. Return how many."""
    if rung == Rung.SEVERAL_MODES:
        return 0
    if rung >= Rung.SHORT_CHAINS or rung.is_nested:
        return _check_starts_agree(block, rung, tick)
    sample, engine = block.sample(24), block.ladder.multi_start(9)
    owners = engine.modes(sample.data, sample.start, sample.keys)[2]
    if len(several := np.flatnonzero(np.bincount(owners) > 1)):
        arguments = (sample.data.take(several), sample.start[several], sample.keys[several], tick)
        whole, one = engine.fit(*arguments), block.ladder[Rung.CAREFUL].fit(*arguments)
        allowed = 0.03 * one.variance + _SURE * np.sqrt(whole.noise + one.noise)
        if (one.ok[:, None] & (np.abs(whole.variance - one.variance) > allowed)).any():
            raise CheckFailed(Rung.SEVERAL_MODES, "posteriors have several modes, which it finds and weighs")
    return len(sample.positions)


def _check_starts_agree(block: Block, rung: Rung, tick: Callable[[], None]) -> int:
    sample, count = block.sample(4 if rung == Rung.PYMC else 8), 4
    starts = block.ladder.starts(sample.start, sample.keys, count)
    owners = np.repeat(np.arange(len(starts)), count)
    keys = sample.keys[owners] + np.arange(len(owners))
    fits = block.ladder[rung].fit(sample.data.take(owners), starts.reshape(len(owners), -1), keys, tick)
    home = fits[owners * count]
    if rung.is_nested:
        # Unlike a chain, a fit around one mode cannot reach even a close neighbour.
        gap = (fits.mean - home.mean) ** 2 * np.exp(np.minimum(fits.height - home.height, 0))[:, None]
        if (gap > home.variance)[fits.ok & home.ok].any():
            raise CheckFailed(Rung.SHORT_CHAINS, "posteriors have several modes")
        return len(sample.positions)
    as_good = fits.ok & home.ok & (fits.height > home.height - 3 - np.sqrt(starts.shape[2]))
    apart = as_good & ((fits.mean - home.mean) ** 2 > 9 * (fits.variance + home.variance)).any(axis=1)
    if len(np.unique(owners[apart])) >= 2:
        name = block.model.functions.target.name
        raise ModelError(
            f"The posterior of {name} has several modes that Markov chains cannot move between, so its variance "
            "cannot be found. Identify the model, with a positive prior for a sign or an ordered transform for "
            "labels, or choose a target that is the same in every mode."
        )
    return len(sample.positions)


def audit(block: Block, rung: Rung, tick: Callable[[], None]) -> float:
    """Refit some data sets with 512 or more points from a fitted proposal. Return their largest Pareto k."""
    stronger = Rung.NESTED_THOROUGH if rung.is_nested else Rung.THOROUGH
    if rung >= stronger:
        return np.nan
    sample = block.sample(8)
    fast, thorough = (fit_on(block, each, sample, tick) for each in (rung, stronger))
    if (both := fast.ok & thorough.ok).sum() > 3:
        errors = np.nan_to_num(np.log(fast.variance / thorough.variance)[both])
        if _is_off(errors.mean(axis=0), errors.std(axis=0, ddof=1) / np.sqrt(both.sum()), 0.04, sure=6):
            raise CheckFailed(stronger, "fits with few points disagreed with fits with many")
    return float(np.fmax.reduce(thorough.pareto_k[thorough.ok], initial=np.nan))


@dataclass(frozen=True)
class Calibration:
    """Where the two priors agree, ``ratio`` = E[(truth - posterior mean)² / u²] is 1, and ranks are uniform."""

    ratio: float
    error: float
    passed: bool


def calibration(fits: Fits, truth: np.ndarray, weights: np.ndarray) -> Calibration | None:
    usable = (np.isfinite(fits.rank + fits.variance) & (fits.variance > 0)).all(axis=1)
    # Leaving out data sets by what their fit showed would itself upset the calibration of the rest.
    if usable.sum() < 100 or weights[~usable].sum() > 0.01 * weights.sum():
        return None
    fits, truth, weights = fits[usable], truth[usable], weights[usable] / weights[usable].sum()

    def average(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return weights @ x, np.sqrt(weights**2 @ (x - weights @ x) ** 2)

    # The last term removes the bias from dividing by a noisy variance.
    squares = ((truth - fits.mean) ** 2 - fits.mean_noise) / (fits.variance + fits.noise / fits.variance)
    ratio, error = average(squares)
    failed = _is_off(ratio - 1, np.maximum(error, np.sqrt(2 * weights @ weights)), 0.08)
    failed |= _is_off(*average(fits.rank - 0.5), 0.03)
    worst = np.argmax(np.abs(ratio - 1))
    return Calibration(float(ratio[worst]), float(error[worst]), not failed)


def _is_off(fault: np.ndarray, error: np.ndarray, slight: float, sure: float = _SURE) -> bool:
    return bool(((np.abs(fault) > slight) & (np.abs(fault) > sure * error)).any())
