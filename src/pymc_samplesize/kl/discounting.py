"""An interval for a mean that drifts, from an average that forgets."""

import math
from typing import Any, NamedTuple

import numpy as np

from pymc_samplesize import arguments
from pymc_samplesize.kl.observations import numbers, refuse_outside
from pymc_samplesize.kl.thresholds import tuning_ratio


class Discounted(NamedTuple):
    mean: Any
    half_width: Any
    lower: Any
    upper: Any


def discounted(
    data: Any,
    gamma: float,
    alpha: float = 0.05,
    *,
    bounds: tuple[float, float] = (0.0, 1.0),
    schedule: str = "predictable",
    skip_missing: bool = False,
) -> Discounted:
    """Estimate the average of the means so far, each weighted by ``gamma`` to the power of its age.

    That is not the current mean. The interval holds at one time fixed in advance: the length of ``data``.

    Parameters
    ----------
    data : array
        Values within ``bounds``, with time along the last axis.
    gamma : float
    alpha : float
    bounds : pair of float
    schedule : {"predictable", "fixed"}
        Whether the past may decide which values are skipped, or that was settled in advance.
    skip_missing : bool
    """
    gamma, alpha = arguments.share("gamma", gamma), arguments.share("alpha", alpha)
    if schedule not in ("predictable", "fixed"):
        raise ValueError(f'schedule must be "predictable" or "fixed", not {schedule!r}.')
    sigma = arguments.positive("The upper bound less the lower", bounds[1] - bounds[0]) / 2
    values = numbers(data, skip_missing)
    refuse_outside(values, "bounded", bounds)
    weights = gamma ** np.arange(values.shape[-1])[::-1]
    total, squares = (~np.isnan(values) @ weights**power for power in (1, 2))
    rho = (weights**2).sum() / tuning_ratio(alpha)
    with np.errstate(all="ignore"):
        if schedule == "fixed":
            spread = 2 * squares * math.log(2 / alpha)
        else:
            spread = (squares + rho) * (np.log1p(squares / rho) - 2 * math.log(alpha))
        mean, half = (
            np.nan_to_num(values) @ weights / total,
            np.where(total > 0, sigma * np.sqrt(spread) / total, np.inf),
        )
    return Discounted(mean, half[()], np.fmax(mean - half, bounds[0]), np.fmin(mean + half, bounds[1]))
