"""The engines of one functions, from the fastest to the most general. Each is compiled when first used."""

import threading
from enum import IntEnum, auto
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pymc_samplesize.engines.density import MANY, Density, NotDifferentiable
from pymc_samplesize.engines.fits import Engine
from pymc_samplesize.engines.importance.modes import MultiStartEngine, Starts
from pymc_samplesize.engines.importance.sampler import CAREFUL, LEAN, MORE_POINTS, QUICK, THOROUGH, ImportanceEngine
from pymc_samplesize.engines.nested.engine import NestedEngine
from pymc_samplesize.engines.nested.integral import Integral, group_effects
from pymc_samplesize.model.read.functions import ModelFunctions
from pymc_samplesize.model.read.latent import find_centring

if TYPE_CHECKING:
    from pymc_samplesize.engines.mcmc.hmc_kernel import HMCKernel

# Dense Hessians cost too much beyond this.
_MOST_PARAMETERS = 1000


class Rung(IntEnum):
    LEAN = auto()
    QUICK = auto()
    CAREFUL = auto()
    THOROUGH = auto()
    SEVERAL_MODES = auto()
    NESTED_QUICK = auto()
    NESTED = auto()
    NESTED_THOROUGH = auto()
    SHORT_CHAINS = auto()
    LONG_CHAINS = auto()
    PYMC = auto()

    @property
    def is_nested(self) -> bool:
        return Rung.NESTED_QUICK <= self <= Rung.NESTED_THOROUGH

    @property
    def engine(self) -> str:
        return "importance" if self < Rung.SHORT_CHAINS else "hmc" if self < Rung.PYMC else "pymc"


class EngineLadder:
    """``density`` is None where JAX cannot serve, and ``obstacle`` then says why."""

    def __init__(self, functions: ModelFunctions) -> None:
        self.functions, self.obstacle = functions, ""
        self.density: Density | None = None
        self._engines: dict[Rung, Engine] = {}
        self._lock = threading.Lock()
        try:
            if functions.parameters.size > _MOST_PARAMETERS:
                raise NotDifferentiable(f"it has more than {_MOST_PARAMETERS:,} parameters")
            self.density = Density(functions)
        except NotDifferentiable as error:
            self.obstacle = str(error)

    @cached_property
    def starts(self) -> Starts:
        parameters = self.functions.parameters
        z = parameters.forward_draws[0]
        return Starts(parameters, np.nan_to_num(z, posinf=0, neginf=0))

    def __getitem__(self, rung: Rung) -> Engine:
        with self._lock:
            if rung not in self._engines:
                self._engines[rung] = self._make(rung)
            return self._engines[rung]

    def multi_start(self, starts: int) -> MultiStartEngine:
        return MultiStartEngine(self.importance(Rung.CAREFUL), self.starts, starts)

    def importance(self, rung: Rung) -> ImportanceEngine:
        careful = MORE_POINTS if self.has_many_plain_parameters else CAREFUL
        stages = {Rung.LEAN: LEAN, Rung.QUICK: QUICK, Rung.CAREFUL: careful, Rung.THOROUGH: THOROUGH}[rung]
        return ImportanceEngine(self._need_density(), self.functions.target, stages)

    @cached_property
    def integral(self) -> Integral | None:
        at = group_effects(self.functions) if self.density else None
        return Integral(self._need_density(), self.functions, at) if at else None

    @cached_property
    def has_many_plain_parameters(self) -> bool:
        """Group effects do not count: their funnel can hide from a few points."""
        if self.functions.parameters.size <= MANY:
            return False
        centring = find_centring(self.functions)
        return not (centring.centred | centring.scaled).any()

    def _need_density(self) -> Density:
        if self.density is None:
            raise NotDifferentiable(self.obstacle)
        return self.density

    # BlackJAX and nutpie take a second each to import, which most plans can save.
    def _make(self, rung: Rung) -> Engine:
        if rung == Rung.PYMC:
            from pymc_samplesize.engines.mcmc.pymc_samplers import PyMCEngine

            return PyMCEngine(self.functions)
        if rung >= Rung.SHORT_CHAINS:
            from pymc_samplesize.engines.mcmc.hmc import EFFORTS, HMCEngine

            return HMCEngine(self._kernel, self._need_density(), self.functions, EFFORTS[rung - Rung.SHORT_CHAINS])
        if rung.is_nested:
            if self.integral is None:
                raise NotDifferentiable("it has no group effects to integrate out")
            return NestedEngine(self.integral, self.functions, (QUICK, MORE_POINTS, THOROUGH)[rung - Rung.NESTED_QUICK])
        return self.multi_start(25) if rung == Rung.SEVERAL_MODES else self.importance(rung)

    @cached_property
    def _kernel(self) -> "HMCKernel":
        from pymc_samplesize.engines.mcmc.hmc_kernel import HMCKernel

        return HMCKernel(self._need_density())
