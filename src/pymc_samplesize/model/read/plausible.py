"""Unremarkable values of a model's variables, to print where a user must state some."""

from collections.abc import Collection

import numpy as np

from pymc_samplesize.model.read.parameters import Parameters, Values

_MOST_PASTED = 60
# On the unconstrained scale.
_WIDE = 4


def median_of(parameters: Parameters, name: str, draws: Values) -> np.ndarray:
    """Taken in the unconstrained space, so that it meets any constraint."""
    at, z = parameters.slices[name], np.nan_to_num(parameters.to_z(draws), posinf=1e3, neginf=-1e3)
    low, centre, high = np.quantile(z, [0.25, 0.5, 0.75], axis=0)
    if np.array_equal(z[:, at].ravel(), draws[name].ravel()):
        # Sampling error should not turn a median of 0 into an odd number.
        centre = np.where(np.abs(centre) < 0.08 * (high - low), 0.0, centre)
    else:
        # The median of a prior such as Gamma(0.001, 0.001) is itself absurd.
        centre[at] = np.where((high - low > 8) | (np.abs(centre) > 500), 0.0, centre)[at]
    median = parameters.to_theta(centre[None])[name][0]
    if at.stop - at.start != median.size or name in parameters.custom_transforms:
        return median
    spread = np.subtract(*np.quantile(draws[name].astype(float), [0.75, 0.25], axis=0))
    unit = 10 ** np.floor(np.log10(np.minimum(np.abs(median), spread)) - 1)
    return np.where(unit > 0, np.round(median / unit) * unit, median)


def plausible_values(parameters: Parameters, names: Collection[str]) -> Values:
    """Each variable's prior median, or one number for all its elements if it has many."""
    z, undrawn = parameters.forward_draws
    draws, start, values = parameters.to_theta(z), parameters.to_theta(parameters.initial[None]), {}
    for name in (x for x in parameters.names if x in names):
        median = start[name][0].round(2) + 0 if name in undrawn else median_of(parameters, name, draws)
        values[name] = median if median.size <= _MOST_PASTED else np.median(median)
    return values


def wide_priors(parameters: Parameters) -> list[str]:
    """The variables without parents whose priors are flat, or span orders of magnitude."""
    least = {name: parameters.prior_precision[at].min() for name, at in parameters.slices.items()}
    return [
        x
        for x in parameters.names
        if least[x] < _WIDE**-2 and not parameters.parents[x] and x not in parameters.discrete
    ]
