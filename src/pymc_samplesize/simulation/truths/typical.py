"""The values that a design prior holds typical."""

import numpy as np

from pymc_samplesize.model.grow.sized import SizedModel
from pymc_samplesize.model.read.parameters import Parameters, Values
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.streams import Stream

_DRAWS = 2001
_MOST_ELEMENTS = 60


class Typical:
    """Each variable's median, given that those before it are at theirs. Group effects stay random."""

    def __init__(self, setup: Setup, model: SizedModel) -> None:
        self.prior = setup.prior(model)
        parameters = self.prior.parameters
        self.names = [
            name
            for name in setup.lasting
            if name not in parameters.discrete
            and np.prod(parameters.shapes[name]) <= _MOST_ELEMENTS
            and name not in model.functions.latent.effects
        ]
        self.draws = self.prior.draw(_DRAWS, setup.rng(Stream.TYPICAL))
        self.values: Values = {}
        for name in self.names:
            draws = self.draws
            if parameters.parents[name]:
                draws = self.prior.draw(_DRAWS, setup.rng(Stream.TYPICAL), self.fixed(list(self.values), _DRAWS))
            self.values[name] = _median(parameters, name, draws)

    def fixed(self, names: list[str], size: int) -> Values:
        return {name: np.repeat(self.values[name][None], size, axis=0) for name in names}


def _median(parameters: Parameters, name: str, draws: Values) -> np.ndarray:
    """Taken in the unconstrained space, so that it meets any constraint."""
    at, z = parameters.slices[name], np.nan_to_num(parameters.to_z(draws), posinf=1e3, neginf=-1e3)
    low, centre, high = np.quantile(z, [0.25, 0.5, 0.75], axis=0)
    if np.array_equal(z[:, at].ravel(), draws[name].ravel()):
        # Sampling error should not turn a median of 0 into an odd number.
        centre = np.where(np.abs(centre) < 0.08 * (high - low), 0.0, centre)
    else:
        # The median of a prior such as Gamma(0.001, 0.001) is itself absurd.
        centre[at] = np.where(high - low > 20, 0.0, centre)[at]
    median = parameters.to_theta(centre[None])[name][0]
    if at.stop - at.start != median.size or name in parameters.custom_transforms:
        return median
    spread = np.subtract(*np.quantile(draws[name].astype(float), [0.75, 0.25], axis=0))
    unit = 10 ** np.floor(np.log10(np.minimum(np.abs(median), spread)) - 1)
    return np.where(unit > 0, np.round(median / unit) * unit, median)
