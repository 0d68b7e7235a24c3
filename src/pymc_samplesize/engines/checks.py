"""Checks on many fits at once, whichever engine made them."""

from dataclasses import dataclass

import numpy as np

from pymc_samplesize import tuning
from pymc_samplesize.engines.fits import Fits
from pymc_samplesize.errors import Unreliable


def unreliable(n: int, fits: Fits, target: str) -> Unreliable:
    return Unreliable(
        f"At n = {n:,}, {(~fits.ok).sum()} of {len(fits)} simulated studies could not be fitted reliably by "
        f"any engine (poor R-hat or divergences for {target}). The real analysis would meet the same trouble: "
        "identify or reparametrise the model, tighten vague priors, or give a design_prior."
    )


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
    failed = _is_off(ratio - 1, np.maximum(error, np.sqrt(2 * weights @ weights)), tuning.CALIBRATION_TOLERANCE)
    failed |= _is_off(*average(fits.rank - 0.5), tuning.RANK_TOLERANCE)
    worst = np.argmax(np.abs(ratio - 1))
    return Calibration(float(ratio[worst]), float(error[worst]), not failed)


def _is_off(fault: np.ndarray, error: np.ndarray, slight: float, sure: float = tuning.SURE) -> bool:
    return bool(((np.abs(fault) > slight) & (np.abs(fault) > sure * error)).any())
