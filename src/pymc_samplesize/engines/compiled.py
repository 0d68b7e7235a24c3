"""What the engines of one model share. Each piece is made when it is first wanted."""

import threading
from collections.abc import Callable
from typing import Any

from pymc_samplesize import tuning
from pymc_samplesize.engines.density import Density, NotDifferentiable
from pymc_samplesize.model.read.functions import ModelFunctions


class CompiledModel:
    """``density`` is None where JAX cannot serve, and ``obstacle`` then says why."""

    def __init__(self, functions: ModelFunctions) -> None:
        self.functions, self.obstacle = functions, ""
        self.density: Density | None = None
        self._made: dict[Callable, Any] = {}
        self._lock = threading.RLock()
        try:
            if functions.parameters.size > tuning.MOST_DENSE_PARAMETERS:
                raise NotDifferentiable(f"it has more than {tuning.MOST_DENSE_PARAMETERS:,} parameters")
            self.density = Density(functions)
        except NotDifferentiable as error:
            self.obstacle = str(error)

    def need_density(self) -> Density:
        if self.density is None:
            raise NotDifferentiable(self.obstacle)
        return self.density

    def once[T](self, make: Callable[["CompiledModel"], T]) -> T:
        """The one result of ``make`` for this model, such as an engine or a kernel."""
        with self._lock:
            if make not in self._made:
                self._made[make] = make(self)
            return self._made[make]
