"""What every calculation on one design shares: the model at each size, its priors and its compiled code."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pymc_samplesize.engines.toolbox import Toolbox
from pymc_samplesize.model.batch import Batch
from pymc_samplesize.model.design_prior import DesignPrior
from pymc_samplesize.model.layout import Growth, Layout, Reading
from pymc_samplesize.model.parameters import Values

# Makes data sets in place of the model's own likelihood.
type DataMaker = Callable[[Layout, Values, np.random.Generator], Batch]

_MOST_READINGS = 8


class Setup:
    def __init__(
        self,
        growth: Growth,
        prior_specs: Sequence[Any],
        simulator: DataMaker | None,
        engine: str,
        entropy: int,
    ) -> None:
        self.growth, self.prior_specs, self.simulator, self.engine = growth, prior_specs, simulator, engine
        self.entropy = entropy
        self.labels = growth.first.reading.target.labels
        self._priors: dict[Reading, DesignPrior] = {}
        self._toolboxes: dict[Reading, Toolbox] = {}
        self._lock = threading.RLock()

    def varied(self, truth: Any = None, simulator: DataMaker | None = None) -> "Setup":
        """The same design with some true values stated, or other data. It shares the compiled code."""
        specs = [*self.prior_specs, *([] if truth is None else [truth])]
        other = Setup(self.growth, specs, simulator or self.simulator, self.engine, self.entropy)
        other._toolboxes, other._lock = self._toolboxes, self._lock
        return other

    def rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.entropy, *key])

    def prior(self, layout: Layout) -> DesignPrior:
        reading = layout.reading
        return self._kept(
            self._priors,
            reading,
            lambda: DesignPrior(reading.parameters, self.prior_specs, self.growth.local),
        )

    def set_hyperparameters(self, live: Mapping[str, Any], values: Mapping[str, float]) -> "Setup":
        """Change ``live`` data in place. Only the setup returned may then be used."""
        for name, value in values.items():
            live[name].set_value(np.full_like(live[name].get_value(), value))
        for reading in self._toolboxes:
            reading.parameters.forget_prior()
        return self.varied()

    def toolbox(self, layout: Layout) -> Toolbox:
        return self._kept(self._toolboxes, layout.reading, lambda: Toolbox(layout.reading))

    @cached_property
    def priors_agree(self) -> bool:
        return self.simulator is None and not self.prior(self.growth.first).given

    @cached_property
    def lasting(self) -> list[str]:
        """The free variables whose shape is the same at every size."""
        first = self.growth.first
        shapes = first.reading.parameters.shapes
        if self.growth.proportional or self.growth.local:
            return [name for name in shapes if name not in self.growth.local]
        later = self.growth.at(2 * first.n).reading.parameters.shapes
        return [name for name, shape in shapes.items() if later.get(name) == shape]

    @property
    def compiles_once(self) -> bool:
        first = self.growth.first
        return self.growth.proportional or (
            not self.growth.local and self.growth.at(2 * first.n).reading is first.reading
        )

    @property
    def parameters_grow(self) -> bool:
        return len(self.lasting) < len(self.growth.first.reading.parameters.names)

    def _kept[T](self, store: dict[Reading, T], reading: Reading, make: Any) -> T:
        with self._lock:
            store[reading] = store.pop(reading, None) or make()
            if len(store) > _MOST_READINGS:
                del store[next(iter(store))]
            return store[reading]
