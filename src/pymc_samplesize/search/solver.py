"""What the public calls need from a closed form, or from simulation."""

import platform
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pymc_samplesize.criteria import Assurance, Criterion, VarianceCriterion
from pymc_samplesize.designs.grid import Grid
from pymc_samplesize.errors import ModelError
from pymc_samplesize.laws.limit import Limit
from pymc_samplesize.laws.sample import Sample
from pymc_samplesize.results.asymptotics import Asymptotics
from pymc_samplesize.results.coverage import Coverage
from pymc_samplesize.results.plan import Plan

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class Request:
    """The arguments of ``sample_size``."""

    criteria: tuple[Criterion, ...]
    rtol: float
    max_n: int
    cost: Any = None
    budget: float | None = None
    multiple_of: Any = 1


class Solver(ABC):
    """Its arguments have been checked. ``scalars`` names the free variables that have one element."""

    labels: Sequence[str]
    unit: str
    scalars: Sequence[str]

    def scalar_named(self, label: str) -> str | None:
        """The free variable of one element that this label or name stands for."""
        return next(
            (x for x in self.scalars if label.partition("[")[0] in (x, x.rpartition("::")[2]) or label == x), None
        )

    @abstractmethod
    def given(self, truth: Any) -> Self:
        """The same design with these true values in place of its design prior's."""

    @abstractmethod
    def plan(self, request: Request) -> Plan: ...

    @abstractmethod
    def achieved(self, n: int, criterion: Criterion) -> tuple[float, float]:
        """The criterion's figure at n, and its standard error."""

    @abstractmethod
    def ceiling(self, criterion: Assurance) -> np.ndarray: ...

    @abstractmethod
    def looks(self, sizes: Sequence[int], datasets: int | None, criteria: Sequence[Criterion]) -> Sequence[Sample]:
        """The same studies at each size, all of equal weight, on which these criteria can be judged."""

    def exact_chance(self, n: int, criteria: Sequence[Criterion]) -> float | None:
        """The chance that one study meets every goal, if no simulation is needed for it."""
        return None

    @abstractmethod
    def precision(self, sizes: list[int], datasets: int | None) -> "xr.Dataset": ...

    @abstractmethod
    def simulate(self, n: int, datasets: int) -> "xr.DataTree": ...

    @abstractmethod
    def study(self, n: int, index: int) -> "xr.DataTree": ...

    @abstractmethod
    def coverage(
        self, n: int, extra: Sequence[Mapping[str, Any]], prob: float, looks: int, datasets: int, required: float
    ) -> Coverage: ...

    @abstractmethod
    def success_rate(
        self, sizes: list[int], goals: Sequence[Criterion], truth: Any, data: Any, datasets: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rates and their standard errors, as (sizes, goals)."""

    @abstractmethod
    def sensitivity(self, request: Request, grid: Grid, truth: Any, data: Any) -> list[Sequence[float]]:
        """One row of ``grid.FIELDS`` for each cell."""

    @abstractmethod
    def _limit(self) -> Limit: ...

    @cached_property
    def asymptotics(self) -> Asymptotics:
        return Asymptotics(self._limit())

    def protection(self, criterion: Criterion) -> str | None:
        if not isinstance(criterion, VarianceCriterion) or criterion.relative or criterion.target:
            return None
        try:
            return self.asymptotics.protection(criterion)
        except ModelError:
            return None


def versions(*packages: str) -> dict[str, str]:
    names = ("pymc-samplesize", *packages, "numpy", "scipy")
    return {name: version(name) for name in names} | {"python": platform.python_version()}
