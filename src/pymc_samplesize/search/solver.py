"""What the public calls need from a closed form, or from simulation."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pymc_samplesize.criteria import ALC, Criterion
from pymc_samplesize.laws.limit import Limit
from pymc_samplesize.laws.sample import Sample, binomial_error
from pymc_samplesize.posteriors.prior import TargetPrior
from pymc_samplesize.sizes import Looks

if TYPE_CHECKING:
    import xarray as xr

    from pymc_samplesize.data.candidates import Candidates


@dataclass(frozen=True)
class Request:
    """The arguments of ``sample_size``. With ``n``, that size is measured, and none is searched for."""

    criteria: tuple[Criterion, ...]
    rtol: float
    max_n: int
    cost: Any = None
    budget: float | None = None
    multiple_of: Any = 1
    n: int | None = None
    candidates: "Candidates | None" = None

    def ready_for(self, solver: "Solver") -> "Request":
        return replace(self, criteria=solver.about(self.criteria))


@dataclass
class RealData:
    """Rows to draw ``count`` subsamples from, at each of some sizes. A solver may keep its work in ``prepared``."""

    rows: Any
    sizes: Sequence[int]
    count: int | None
    prepared: Any = None


class Solution(ABC):
    """A size, with what can be worked out about it. Each ``Plan`` attribute of the same name describes it.

    Attributes
    ----------
    solver : Solver
        With its sizes in the proportions that were chosen.
    point : dict
        Each size that the ``cost`` depends on.
    shortfall : float
        Of the binding criterion, where the size was not searched for.
    method : Choice or None
        The engine behind it, if it was simulated.
    costly : tuple of str
        The details that would add more than a tenth to the time of the search.
    """

    solver: "Solver"
    n: int
    n_se: float = 0
    n_interval: tuple[int, int]
    n_by_criterion: tuple[int, ...]
    criterion: Criterion
    point: Mapping[str, int]
    cost: float | None = None
    method: Any = None
    shortfall: float = 0
    converged: bool = True
    costly: tuple[str, ...]

    @abstractmethod
    def findings(self) -> dict[str, Any]:
        """The fields of a ``Plan`` that only this kind of solver knows."""

    @abstractmethod
    def detail(self, name: str) -> Any:
        """One of the details or tables of a ``Plan``."""

    @abstractmethod
    def study(self, index: int) -> "xr.DataTree": ...


@dataclass(kw_only=True, eq=False)
class Solver(ABC):
    """Its arguments have been checked. ``scalars`` names the free variables that have one element.

    It ``is_censored`` if an outcome that grows is cut off from above, as times to an event are.
    """

    labels: Sequence[str]
    unit: str
    scalars: Sequence[str]
    entropy: int
    priors_agree: bool
    is_exact: bool = False
    has_accrual: bool = False
    is_censored: bool = False
    growth: str = "every observation is a new, independent one"
    dims: Mapping[str, Sequence[str]] = field(default_factory=dict)
    coords: Mapping[str, Any] = field(default_factory=dict)

    @abstractmethod
    def given(self, truth: Any = None, data: RealData | None = None) -> Self:
        """The same design with these true values in place of its design prior's, or with subsamples for studies."""

    @abstractmethod
    def prior(self) -> TargetPrior: ...

    def about(self, criteria: Sequence[Criterion]) -> tuple[Criterion, ...]:
        """The same criteria, ready to be judged on this design's posteriors."""
        return tuple(each if each.is_ready else each.about(self.prior()) for each in criteria)

    @abstractmethod
    def solve(self, request: Request) -> Solution: ...

    @abstractmethod
    def samples(
        self, sizes: Sequence[int], datasets: int | None, criteria: Sequence[Criterion] = ()
    ) -> Sequence[Sample]:
        """The same studies at each size, all of equal weight, on which these criteria can be judged."""

    @abstractmethod
    def measure(self, n: int, criterion: Criterion) -> tuple[float, float]:
        """The criterion's figure at n, and its standard error."""

    @abstractmethod
    def moments(self, n: int, datasets: int | None) -> np.ndarray:
        """The mean and SD of u², and their standard errors, for each element."""

    @abstractmethod
    def ceiling(self, criterion: Criterion) -> np.ndarray:
        """The chance that an endless study makes the criterion's claim, for each element. NaN if it is unknown."""

    @abstractmethod
    def study(self, n: int, index: int) -> "xr.DataTree": ...

    @abstractmethod
    def spread_of_truths(self, extra: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """True values across the target's design prior, and then ``extra``. Other variables are typical."""

    @abstractmethod
    def limit(self) -> Limit: ...

    @abstractmethod
    def reseeded(self) -> Self:
        """The same design, with other studies."""

    @abstractmethod
    def with_target_at(self, element: int, value: float) -> Self:
        """The same design with this true value of the target. Raises ``NoNull`` or ``OutsideSupport``."""

    @abstractmethod
    def description(self) -> dict[str, Any]: ...

    def at_looks(self, looks: Looks, datasets: int | None, criteria: Sequence[Sequence[Criterion]]) -> Sequence[Sample]:
        """As ``samples``, with criteria for each look."""
        return self.samples(list(map(int, looks.at)), datasets, criteria[-1])

    def arms(self, n: int) -> dict[str, int]:
        """The number to enrol in each that is known by name."""
        return {}

    def sizes(self, n: int | None = None) -> dict[str, int]:
        """The rows of each outcome, where there are several. By default, in the model as it was first read."""
        return {}

    def planned_end(self, n: int) -> dict[str, float]:
        """What a study of fixed size comes to, by each measure that its looks can have."""
        return {"rows": n}

    def chance(self, n: int, criteria: Sequence[Criterion], datasets: int | None) -> tuple[float, float]:
        """That one study meets every goal, with its standard error, which is 0 if it is exact."""
        criteria = self.about(criteria)
        met = self.samples([n], datasets, criteria)[0].met(criteria).all(axis=1)
        return float(met.mean()), float(binomial_error(met.mean(), len(met)))

    def coverage(
        self, n: int, truth: Mapping[str, Any], prob: float, looks: int, datasets: int
    ) -> tuple[float, float, int | None, int]:
        """The target's true value, how often every look's interval holds it, and the studies and looks behind that."""
        sizes = np.unique(np.ceil(n * np.arange(1, looks + 1) / looks).astype(int)).tolist()
        found = self.given(truth).samples(sizes, datasets, [ALC(1.0, prob, kind="eti")])
        held = np.all([np.abs(sample.ranks()[:, 0] - 0.5) <= prob / 2 for sample in found], axis=0)
        return float(found[0].truth.mean()), float(held.mean()), datasets, looks

    def scalar_named(self, label: str) -> str | None:
        """The free variable of one element that this label or name stands for."""
        return next(
            (x for x in self.scalars if label.partition("[")[0] in (x, x.rpartition("::")[2]) or label == x), None
        )


class Amended(Solution):
    """A solution that is another's, but for the attributes that it sets itself."""

    def __init__(self, inner: Solution, **findings: Any) -> None:
        vars(self).update(vars(inner), costly=inner.costly)
        self._inner, self._findings = inner, findings
        self.details: dict[str, Any] = {}

    def findings(self) -> dict[str, Any]:
        found = self._inner.findings()
        return found | self._findings | {"notes": [*found["notes"], *self._findings.get("notes", ())]}

    def detail(self, name: str) -> Any:
        return self.details[name] if name in self.details else self._inner.detail(name)

    def study(self, index: int) -> "xr.DataTree":
        return self._inner.study(index)
