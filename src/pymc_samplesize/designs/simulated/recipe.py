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

from pymc_samplesize.data.batch import Batch
from pymc_samplesize.engines.compiled import CompiledModel
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.grow.choice import as_observed, given_collected, growth_of, pilot_rows, size_names
from pymc_samplesize.model.grow.options import GrowthOptions
from pymc_samplesize.model.read.frozen import FrozenModel
from pymc_samplesize.model.read.stated import from_entry, stated_names
from pymc_samplesize.model.read.targets import TargetSpec
from pymc_samplesize.simulation.datasets.custom import Simulator, simulate_with
from pymc_samplesize.simulation.datasets.draw import observed_data
from pymc_samplesize.simulation.execution.checkpoint import Checkpoint
from pymc_samplesize.simulation.execution.workers import RemoteExecutor
from pymc_samplesize.simulation.pilot import RowByRow, WithCollected, posterior_of, typical_of
from pymc_samplesize.simulation.setup import DataMaker, Deferred, Setup, Shared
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
        if not simulator and any(x.is_weighted for sized in growth.first.terms for x in sized.term.observed):
            simulator = RowByRow()
        shared = Shared(self.engine, self.entropy, self.checkpoint, executor, batch_size)
        setup = Setup(growth, [], WithCollected(collected, simulator) if collected else simulator, shared)
        given = [self._own_posterior(setup) if _is_posterior(x) else x for x in self.priors]
        setup.prior_specs = given
        if self.options.collected and not self.options.after_pilot and not setup.is_deferred:
            setup.prior_specs = [*self._given_collected(setup), *given]
        if self.pilot_rows:
            setup.suggested = lambda: typical_of(*self._real_data(setup, self.model), setup.rng(Stream.PILOT))
        if not live:
            packed = cache(lambda _: dataclasses.replace(self, priors=list(map(_fitted, given, self.priors))).packed())
            setup.recipe = lambda: (
                _remade,
                (packed(tuple(x.value is None for x in given if isinstance(x, Deferred))),),
            )
            if executor:
                setup.recipe()
        return setup

    @property
    def pilot_rows(self) -> int:
        """How many rows the model holds that look real, where no design prior is given."""
        return pilot_rows(self.model) if isinstance(self.model, pm.Model) and not self.priors else 0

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

    def _given_collected(self, setup: Setup) -> list[Deferred]:
        """The posterior given the data in hand, unless the design prior leaves it nothing to say."""
        functions = given_collected(self.model, setup.growth.axes, self.options.collected)
        stated = stated_names(setup.growth.first.functions.parameters, setup.prior_specs)
        if set(functions.parameters.names) <= stated:
            return []
        for spec in (x for x in setup.prior_specs if isinstance(x, dict)):
            for name, value in spec.items():
                from_entry(setup.growth.first.functions.parameters, name, value)
        no_rows, compiled = Batch([], np.zeros(1, int)), CompiledModel(functions)
        return [Deferred(lambda: posterior_of(no_rows, compiled, setup.rng(Stream.PILOT, 1)))]

    def _real_data(self, setup: Setup, model: pm.Model) -> tuple[Batch, CompiledModel]:
        sized, options = setup.growth.first, self.options
        # The design's own functions are compiled already, and serve if they hold the model's rows as they are.
        if (
            not (options.are_defaults and setup.growth.proportional)
            or options.after_pilot
            or any(x.term.whole for x in sized.terms)
        ):
            sized = as_observed(model, self.target, self.coords, sized.functions.parameters.names, options.collected)
        return observed_data(sized), setup.ladder(sized).model

    def _own_posterior(self, setup: Setup) -> Deferred:
        model = self.model
        if not isinstance(model, pm.Model):
            if size_names(model):
                raise ModelError(
                    'design_prior="posterior" needs a model that holds the pilot\'s data, not a function of n. Fit '
                    "the pilot with pm.sample, and pass the result as design_prior."
                )
            model = model()
        frozen = FrozenModel(model)
        outcomes = np.concatenate([frozen.observed_values(rv).ravel() for rv in frozen.observed])
        if len(outcomes) > 3 and np.ptp(outcomes) == 0 and outcomes.dtype.kind == "f":
            raise ModelError('design_prior="posterior" needs real data, but the observed values are all the same.')
        real = self._real_data(setup, model)
        return Deferred(lambda: posterior_of(*real, setup.rng(Stream.PILOT)))


def _is_posterior(prior: Any) -> bool:
    return isinstance(prior, str) and prior == "posterior"


def _fitted(spec: Any, prior: Any) -> Any:
    """The draws where they have been made, so that a worker need not make them again."""
    return spec.value if isinstance(spec, Deferred) and spec.value is not None else prior


@lru_cache(maxsize=4)
def _remade(packed: bytes) -> Setup:
    """In a worker, which therefore reads and compiles each design once."""
    return cloudpickle.loads(packed).setup()
