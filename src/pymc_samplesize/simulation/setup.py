"""What every calculation on one design shares: the model at each size, its priors and its compiled code."""

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from cachetools import LRUCache

from pymc_samplesize.data.batch import Batch
from pymc_samplesize.engines.compiled import GraphStore
from pymc_samplesize.engines.ladder import EngineLadder
from pymc_samplesize.memory import Memory, token
from pymc_samplesize.model.grow.sized import Growth, SizedModel
from pymc_samplesize.model.read.design_prior import DesignPrior
from pymc_samplesize.model.read.functions import ModelFunctions
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.simulation.datasets.compression import forms
from pymc_samplesize.simulation.datasets.draw import Compression
from pymc_samplesize.simulation.execution.checkpoint import Checkpoint
from pymc_samplesize.simulation.execution.workers import RemoteExecutor
from pymc_samplesize.simulation.streams import Stream, other_entropy
from pymc_samplesize.sizes import Ray

# Makes data sets in place of the model's own likelihood.
type DataMaker = Callable[[SizedModel, Values, np.random.Generator], Batch]

_MOST_MODELS = 12


class Deferred:
    """A design prior that takes a fit, and so waits for a call with a clock."""

    def __init__(self, fit: Callable[[], Any]) -> None:
        self._fit, self._lock = fit, threading.Lock()
        self.value: Any = None

    def __call__(self) -> Any:
        with self._lock:
            if self.value is None:
                self.value = self._fit()
            return self.value


@dataclass
class Shared:
    """What a design's variants have in common. ``batch_size`` is the data sets in each task sent to ``executor``."""

    engine: str
    entropy: int
    checkpoint: Checkpoint | None = None
    executor: RemoteExecutor | None = None
    batch_size: int = 1
    memory: Memory = field(default_factory=Memory)
    ladders: LRUCache = field(default_factory=lambda: LRUCache(_MOST_MODELS))
    store: GraphStore = field(default_factory=GraphStore)
    lock: threading.RLock = field(default_factory=threading.RLock)


class Setup:
    """Compiled code cannot travel, so a setup is pickled as its ``recipe`` says, in the form of ``__reduce__``.

    Attributes
    ----------
    suggested : callable or None
        Gives the values that the model's own data suggest, if they look real and are not already used.
    fidelity : int
        See ``compression.forms``.
    token : hashable
        Equal for variants of one design that simulate the same studies.
    """

    def __init__(self, growth: Growth, prior_specs: Sequence[Any], simulator: DataMaker | None, shared: Shared) -> None:
        self.growth, self.prior_specs, self.simulator, self.shared = growth, prior_specs, simulator, shared
        self.engine, self.entropy = shared.engine, shared.entropy
        self.fidelity = 0
        self.labels = growth.first.functions.target.labels
        self.recipe: Callable[[], tuple] | None = None
        self.suggested: Callable[[], Any] | None = None
        self.token: Hashable = object()
        self._priors: LRUCache = LRUCache(_MOST_MODELS)

    def __reduce__(self) -> tuple:
        assert self.recipe
        return self.recipe()

    def varied(
        self, truth: Any = None, simulator: DataMaker | None = None, ray: Ray | None = None, fidelity: int = 0
    ) -> "Setup":
        """The same design with some true values stated, other data, other proportions, or fewer shortcuts."""
        if truth is None and simulator is None and ray is None and fidelity <= self.fidelity:
            return self
        specs = [*self.prior_specs, *([] if truth is None else [truth])]
        growth = self.growth.along(ray) if ray else self.growth
        other = Setup(growth.literal() if fidelity else growth, specs, simulator or self.simulator, self.shared)
        other.token = self.token, token(truth), token(simulator), ray, fidelity
        other.fidelity, other.entropy = max(fidelity, self.fidelity), self.entropy
        other.recipe = self.recipe and (lambda: (Setup.varied, (self, truth, simulator, ray, fidelity)))
        if truth is None:
            other._priors, other.suggested = self._priors, self.suggested
        return other

    def reseeded(self) -> "Setup":
        """The same design, with other studies."""
        other = Setup(self.growth, self.prior_specs, self.simulator, self.shared)
        other.fidelity, other._priors = self.fidelity, self._priors
        other.entropy, other.token = other_entropy(self.entropy), (self.token, "reseeded")
        other.recipe = self.recipe and (lambda: (Setup.reseeded, (self,)))
        return other

    def rng(self, stream: Stream, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.entropy, stream, *key])

    def forms(self, model: SizedModel) -> list[Compression]:
        return forms(model, self.simulator, self.fidelity)

    def prior(self, model: SizedModel) -> DesignPrior:
        functions, specs = model.functions, [x() if isinstance(x, Deferred) else x for x in self.prior_specs]
        return self._kept(
            self._priors,
            functions,
            lambda: DesignPrior(functions.parameters, specs, self.growth.fresh),
        )

    def set_hyperparameters(self, live: Mapping[str, Any], values: Mapping[str, float]) -> "Setup":
        """Change ``live`` data in place. Only the setup returned may then be used."""
        for name, value in values.items():
            live[name].set_value(np.full_like(live[name].get_value(), value))
        for functions in self.shared.ladders:
            functions.parameters.forget_prior()
        return Setup(self.growth, self.prior_specs, self.simulator, self.shared)

    def ladder(self, model: SizedModel) -> EngineLadder:
        return self._kept(
            self.shared.ladders, model.functions, lambda: EngineLadder(model.functions, self.shared.store)
        )

    @cached_property
    def priors_agree(self) -> bool:
        return self.simulator is None and not self.is_deferred and not self.prior(self.growth.first).given

    @property
    def is_deferred(self) -> bool:
        return any(isinstance(x, Deferred) for x in self.prior_specs)

    @property
    def is_misspecified(self) -> bool:
        """Whether the data may not follow the model, so that a posterior need not close in on the truth."""
        return not getattr(self.simulator, "follows_model", self.simulator is None)

    @cached_property
    def lasting(self) -> list[str]:
        """The free variables whose shape is the same at every size."""
        first = self.growth.first
        shapes = first.functions.parameters.shapes
        if self.growth.proportional or self.growth.local:
            return [name for name in shapes if name not in self.growth.local]
        later = self.growth.at(2 * first.n).functions.parameters.shapes
        return [name for name, shape in shapes.items() if later.get(name) == shape]

    @property
    def compiles_once(self) -> bool:
        first = self.growth.first
        return self.growth.proportional or (
            not self.growth.local and self.growth.at(2 * first.n).functions is first.functions
        )

    @property
    def parameters_grow(self) -> bool:
        return len(self.lasting) < len(self.growth.first.functions.parameters.names)

    def _kept[T](self, store: LRUCache, functions: ModelFunctions, make: Callable[[], T]) -> T:
        with self.shared.lock:
            if functions not in store:
                store[functions] = make()
            return store[functions]
