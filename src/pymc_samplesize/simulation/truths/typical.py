"""The values that a design prior holds typical."""

import numpy as np

from pymc_samplesize.model.grow.sized import SizedModel
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.model.read.plausible import median_of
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
            self.values[name] = median_of(parameters, name, draws)

    def fixed(self, names: list[str], size: int) -> Values:
        return {name: np.repeat(self.values[name][None], size, axis=0) for name in names}
