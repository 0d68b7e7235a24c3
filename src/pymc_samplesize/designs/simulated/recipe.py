"""Everything from which a simulated design is built, in a form that can be sent to another process."""

import dataclasses
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
import xarray as xr

from pymc_samplesize.data.batch import Batch
from pymc_samplesize.engines.compiled import CompiledModel
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.grow.choice import as_observed, given_collected, growth_of, pilot_rows
from pymc_samplesize.model.grow.options import GrowthOptions
from pymc_samplesize.model.read.stated import stated_names
from pymc_samplesize.model.read.targets import TargetSpec
from pymc_samplesize.simulation.datasets.custom import Simulator, simulate_with
from pymc_samplesize.simulation.datasets.draw import observed_data
from pymc_samplesize.simulation.execution.checkpoint import Checkpoint
from pymc_samplesize.simulation.execution.workers import RemoteExecutor
from pymc_samplesize.simulation.pilot import WithCollected, posterior_of
from pymc_samplesize.simulation.setup import DataMaker, Setup, Shared
from pymc_samplesize.simulation.streams import Stream


@dataclass(frozen=True)
class Recipe:
    """Later ``priors`` override earlier ones. ``data`` holds each shared variable with its value at the start."""

    model: Any
    target: TargetSpec
    coords: Mapping[str, Any] | None
    options: GrowthOptions
    priors: Sequence[Any]
    simulator: Simulator | None
    engine: str
    entropy: int
    checkpoint: Checkpoint | None
    data: Sequence[tuple[Any, np.ndarray]]

    def setup(
        self, executor: RemoteExecutor | None = None, batch_size: int = 1, live: Mapping[str, Any] | None = None
    ) -> Setup:
        growth, collected = growth_of(self.model, self.target, self.coords, self.options, self.entropy, live)
        simulator: DataMaker | None = partial(simulate_with, self.simulator) if self.simulator else None
        shared = Shared(self.engine, self.entropy, self.checkpoint, executor, batch_size)
        setup = Setup(growth, [], WithCollected(collected, simulator) if collected else simulator, shared)
        setup.prior_specs = [
            self._own_posterior(setup) if isinstance(x, str) and x == "posterior" else x for x in self.priors
        ]
        recipe = dataclasses.replace(self, priors=setup.prior_specs)
        if self.options.collected and not self.options.after_pilot:
            setup.prior_specs = [*self._given_collected(setup), *setup.prior_specs]
        if not live:
            setup.recipe = cache(lambda: (_remade, (recipe.packed(),)))
            if executor:
                setup.recipe()
        return setup

    def packed(self) -> bytes:
        try:
            return cloudpickle.dumps(self)
        except (TypeError, AttributeError, pickle.PicklingError) as error:
            raise ModelError(f"The model cannot be pickled, to copy it or send it to workers: {error}") from error

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The user may have changed the model's data since the design read them."""
        vars(self).update(state)
        for variable, value in self.data:
            variable.set_value(value)

    def _given_collected(self, setup: Setup) -> list[xr.Dataset]:
        """The posterior given the data in hand, unless the design prior leaves it nothing to say."""
        functions = given_collected(self.model, setup.growth.axes, self.options.collected)
        stated = stated_names(setup.growth.first.functions.parameters, setup.prior_specs)
        if set(functions.parameters.names) <= stated:
            return []
        return [posterior_of(Batch([], np.zeros(1, int)), CompiledModel(functions), setup.rng(Stream.PILOT, 1))]

    def _own_posterior(self, setup: Setup) -> xr.Dataset:
        if not isinstance(self.model, pm.Model):
            raise ModelError(
                'design_prior="posterior" needs a model that holds the pilot\'s data, not a function of n. Fit '
                "the pilot with pm.sample, and pass the result as design_prior."
            )
        if self.options.are_defaults and not self.options.after_pilot and pilot_rows(sized_model := setup.growth.first):
            compiled = setup.ladder(sized_model).model
        else:
            sized_model = as_observed(self.model, self.target, self.coords)
            compiled = CompiledModel(sized_model.functions)
        outcomes = np.concatenate([y.ravel() for s in sized_model.terms for y in s.term.template_outcomes])
        if len(outcomes) > 3 and np.ptp(outcomes) == 0 and not any(s.term.is_count for s in sized_model.terms):
            raise ModelError('design_prior="posterior" needs real data, but the observed values are all the same.')
        return posterior_of(observed_data(sized_model), compiled, setup.rng(Stream.PILOT))


@lru_cache(maxsize=4)
def _remade(packed: bytes) -> Setup:
    """In a worker, which therefore reads and compiles each design once."""
    return cloudpickle.loads(packed).setup()
