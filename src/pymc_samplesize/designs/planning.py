"""The one place where a ``Plan`` is assembled."""

import pickle
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np

from pymc_samplesize import advice, progress
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.designs.scenarios import scenario_table
from pymc_samplesize.designs.sequential import Monitored, Monitoring
from pymc_samplesize.errors import NoLimit
from pymc_samplesize.progress import TimeUp
from pymc_samplesize.results import characteristics, prose
from pymc_samplesize.results.asymptotics import Asymptotics
from pymc_samplesize.results.plan import Plan
from pymc_samplesize.search.solver import Amended, Request, Solution

if TYPE_CHECKING:
    import xarray as xr

    from pymc_samplesize.designs.base import BaseDesign
    from pymc_samplesize.results.verification import Verification


@dataclass(frozen=True)
class Question:
    """All that ``sample_size`` was asked."""

    design: "BaseDesign"
    request: Request
    monitoring: Monitoring
    scenarios: Any
    max_time: float | None

    def solve(self) -> Solution:
        design, options, criteria = self.design, self.monitoring, self.request.criteria
        if options != Monitoring():
            if options.looks is None and options.alpha is None:
                raise ValueError("by, futility, spending and null are for a study with looks= or alpha=.")
            return Monitored(design._given, criteria, options).solve(self.request, self.scenarios, design._counted)
        solution = design._solver.solve(self.request)
        if not self.scenarios:
            return solution
        given, solution = design._using(solution.solver)._given, Amended(solution)
        solution.details["scenarios"] = scenario_table(
            self.scenarios, lambda truth: characteristics.at_size(given(truth), solution.n, criteria, 0.95, None)
        )
        return solution


def make_plan(question: Question) -> Plan:
    source = _Source(question)
    source.solution = question.solve()
    with progress.overtime():
        return _assembled(question.design, question.request, source)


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
    criteria = request.criteria
    if criterion not in criteria:
        # Its threshold was found, or is one of a list.
        criteria = (criterion.unready(),)
    if (scenarios := solution.detail("scenarios")) is not None:
        details["scenarios"] = scenarios
    return Plan(
        criteria=criteria,
        n_by_criterion=solution.n_by_criterion,
        criterion=criteria[criteria.index(criterion)],
        n=solution.n,
        n_interval=solution.n_interval,
        converged=solution.converged,
        unit=design._counted,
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

    def __init__(self, question: Question) -> None:
        self._question = question

    def __getstate__(self) -> dict[str, bytes]:
        return {"_packed": vars(self).get("_packed") or cloudpickle.dumps(self._question)}

    @cached_property
    def _question(self) -> Question:
        return pickle.loads(vars(self)["_packed"])

    @cached_property
    def solution(self) -> Solution:
        # A copy must reach the same answer, however long that now takes.
        with progress.overtime():
            return self._question.solve()

    def detail(self, name: str) -> Any:
        with self._question.design._clock(self._question.max_time):
            return self.work_out(name)

    def work_out(self, name: str) -> Any:
        if name != "protection":
            return self.solution.detail(name)
        with suppress(NoLimit, TimeUp):
            if self.solution.converged:
                return Asymptotics(self.solution.solver.limit()).protection(self.solution.criterion)
        return None

    def design(self) -> "BaseDesign":
        return self._question.design._using(self.solution.solver)

    def study(self, index: int, max_time: float | None) -> "xr.DataTree":
        with self._question.design._clock(max_time):
            return self.solution.study(index)

    def verify(self, datasets: int, max_time: float | None) -> "Verification":
        design = self._question.design
        with design._clock(max_time):
            return design._verify(self.solution, datasets)
