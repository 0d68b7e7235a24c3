"""The one place where a ``Plan`` is assembled."""

import pickle
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np

from pymc_samplesize import advice, progress
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.errors import NoLimit
from pymc_samplesize.progress import TimeUp
from pymc_samplesize.results import prose
from pymc_samplesize.results.asymptotics import Asymptotics
from pymc_samplesize.results.plan import Plan
from pymc_samplesize.search.solver import Request, Solution

if TYPE_CHECKING:
    import xarray as xr

    from pymc_samplesize.designs.base import BaseDesign
    from pymc_samplesize.results.verification import Verification


def make_plan(design: "BaseDesign", request: Request, max_time: float | None) -> Plan:
    source = _Source(design, request, max_time)
    source.solution = design._solver.solve(request)
    with progress.overtime():
        return _assembled(design, request, source)


def _assembled(design: "BaseDesign", request: Request, source: "_Source") -> Plan:
    solution = source.solution
    solver, criterion, findings = solution.solver, solution.criterion, solution.findings()
    notes = [*findings.pop("notes"), *design._notes]
    groups = findings.pop("allocation", {})
    if request.budget is not None and solution.shortfall >= 1:
        notes.append(advice.over_budget(criterion, solution.detail("achieved")))
    ceiling = float(solver.ceiling(criterion).min()) if criterion.has_ceiling else np.nan
    printed = {
        "achieved": request.budget is not None,
        "n_apvc": prose.compares_with_average(criterion, request.budget),
        "interval_length": True,
        "kl_sizes": criterion.sd_wanted is not None,
        "protection": _has_margin(criterion),
    }
    deferred = tuple(name for name in solution.costly if printed[name])
    details = {name: source.work_out(name) for name in printed if printed[name] and name not in deferred}
    return Plan(
        criteria=request.criteria,
        n_by_criterion=solution.n_by_criterion,
        criterion=request.criteria[request.criteria.index(criterion)],
        n=solution.n,
        n_interval=solution.n_interval,
        converged=solution.converged,
        unit=solver.unit,
        allocation=groups if request.cost is None else dict(solution.point),
        cost=solution.cost,
        budget=request.budget,
        ceiling=None if np.isnan(ceiling) else ceiling,
        notes=tuple(notes),
        seed=solver.entropy,
        deferred=deferred,
        details={name: None for name in ("kl_sizes", "protection") if not printed[name]} | details,
        source=source,
        **findings,
    )


def _has_margin(criterion: Criterion) -> bool:
    return criterion.is_variance and not criterion.is_relative and not criterion.target


class _Source:
    """Satisfies ``plan.Source``. A copy holds only the question, and answers it again if it is asked for more."""

    def __init__(self, design: "BaseDesign", request: Request, max_time: float | None) -> None:
        self._question = design, request, max_time

    def __getstate__(self) -> dict[str, bytes]:
        return {"_packed": vars(self).get("_packed") or cloudpickle.dumps(self._question)}

    @cached_property
    def _question(self) -> tuple["BaseDesign", Request, float | None]:
        return pickle.loads(vars(self)["_packed"])

    @cached_property
    def solution(self) -> Solution:
        design, request, _ = self._question
        # A copy must reach the same answer, however long that now takes.
        with progress.overtime():
            return design._solver.solve(request)

    def detail(self, name: str) -> Any:
        design, _, max_time = self._question
        with design._clock(max_time):
            return self.work_out(name)

    def work_out(self, name: str) -> Any:
        if name != "protection":
            return self.solution.detail(name)
        with suppress(NoLimit, TimeUp):
            if self.solution.converged:
                return Asymptotics(self.solution.solver.limit()).protection(self.solution.criterion)
        return None

    def design(self) -> "BaseDesign":
        return self._question[0]._using(self.solution.solver)

    def study(self, index: int, max_time: float | None) -> "xr.DataTree":
        with self._question[0]._clock(max_time):
            return self.solution.study(index)

    def verify(self, datasets: int, max_time: float | None) -> "Verification":
        design = self._question[0]
        with design._clock(max_time):
            return design._verify(self.solution, datasets)
