"""What the engines of one model share. Each piece is made when it is first wanted."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

from pymc_samplesize import tuning
from pymc_samplesize.engines.density import Density, NotDifferentiable
from pymc_samplesize.engines.differences import NumericDensity
from pymc_samplesize.model.graph.tools import same_graphs
from pymc_samplesize.model.read.functions import ModelFunctions

_MOST_GRAPHS = 32

type AnyDensity = Density | NumericDensity


class GraphStore:
    """What has been compiled from graphs.

    A design's models at other sizes find it here, if their graphs are the same.
    """

    def __init__(self) -> None:
        self._made: list[tuple[Callable, Sequence[Variable], Sequence[Variable], Any]] = []
        self._lock = threading.Lock()

    def made[T](self, make: Callable[..., T], inputs: Sequence[Variable], outputs: Sequence[Variable]) -> T:
        with self._lock:
            for maker, known_inputs, known_outputs, result in self._made:
                if maker is make and same_graphs(known_outputs, known_inputs, outputs, inputs):
                    return result
            self._made = [*self._made[-_MOST_GRAPHS:], (make, inputs, outputs, make(inputs, outputs))]
            return self._made[-1][-1]


class CompiledModel:
    def __init__(self, functions: ModelFunctions, store: GraphStore | None = None) -> None:
        self.functions, self.store = functions, store or GraphStore()
        self._made: dict[Callable, Any] = {}
        self._lock = threading.RLock()

    @property
    def density(self) -> AnyDensity | None:
        """Of all the parameters together. It is None where there are no derivatives."""
        return self.once(_density)[0]

    @property
    def obstacle(self) -> str:
        """Why JAX cannot serve, if it cannot."""
        return self.once(_density)[1]

    @property
    def numeric(self) -> NumericDensity:
        return self.once(_numeric)

    def need_density(self) -> AnyDensity:
        if (density := self.density) is None:
            raise NotDifferentiable(self.obstacle)
        return density

    def need_jax(self) -> Density:
        if not isinstance(density := self.density, Density):
            raise NotDifferentiable(self.obstacle)
        return density

    def once[T](self, make: Callable[["CompiledModel"], T]) -> T:
        """The one result of ``make`` for this model, such as an engine or a kernel."""
        with self._lock:
            if make not in self._made:
                self._made[make] = make(self)
            return self._made[make]


def _numeric(model: CompiledModel) -> NumericDensity:
    return NumericDensity(model.functions)


def _density(model: CompiledModel) -> tuple[AnyDensity | None, str]:
    if model.functions.parameters.size > tuning.MOST_DENSE_PARAMETERS:
        return None, f"it has more than {tuning.MOST_DENSE_PARAMETERS:,} parameters that cannot be integrated out"
    try:
        return Density(model.functions), ""
    except NotDifferentiable as error:
        parameters = model.functions.parameters
        # A pm.Simulator's density is itself random.
        is_random = any(isinstance(x.type, RandomType) for x in ancestors(model.functions.graphs()))
        is_smooth = not (parameters.discrete or is_random)
        return model.numeric if is_smooth and parameters.size <= tuning.MOST_DIFFERENCED else None, str(error)
