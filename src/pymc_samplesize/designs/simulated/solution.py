"""A simulated size, and the details of its plan."""

import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from pymc_samplesize import advice
from pymc_samplesize.checking import simulated as checks
from pymc_samplesize.criteria import ALC
from pymc_samplesize.designs.simulated import evidence, single
from pymc_samplesize.model.grow.sized import Growth
from pymc_samplesize.progress import TimeUp
from pymc_samplesize.results import labelled
from pymc_samplesize.results.characteristics import error_rates
from pymc_samplesize.search.costed import CostedSearch
from pymc_samplesize.search.planner import SearchResult
from pymc_samplesize.search.solver import Request, Solution
from pymc_samplesize.sizes import Costing, renamed, round_up

if TYPE_CHECKING:
    from pymc_samplesize.designs.simulated.solver import SimulatedSolver


def _costing(request: Request, growth: Growth) -> Costing:
    """Outcomes of the same people have one size, unless the cost names each."""
    cost, multiples = (renamed(x, growth.aliases) for x in (request.cost, request.multiple_of))
    named = inspect.signature(cost).parameters if callable(cost) else cost if isinstance(cost, Mapping) else ()
    axes = [name for name in growth.axes if name not in growth.followers or name in named]
    return Costing(cost, multiples, axes, growth.rows_in_groups)


class SimulatedSolution(Solution):
    solver: "SimulatedSolver"
    costly = ("n_apvc", "protection")

    def __init__(self, solver: "SimulatedSolver", request: Request) -> None:
        self.solver, self._request, self._costs = solver, request, None
        growth, criteria = solver.setup.growth, request.criteria
        self.costing = _costing(request, growth)
        if request.budget is not None:
            self.costing.refuse_small(request.budget)
        if len(self.costing.axes) > 1:
            best = CostedSearch(solver.planner, request, self.costing).run()
            self.solver, self._costs = solver.using(solver.setup.varied(ray=best.ray)), best.costs
            found, n, step, self.point = best.found, best.ray.n, 1, dict(best.ray.point)
        else:
            [(name, step)] = self.costing.multiples.items()
            found, n = self._along_one_axis(name, step)
            self.point = {name: n}
        self.n, self.n_interval, shift = n, (n, n), 1.0
        if found:
            self._binding = self._near = max(found, key=lambda each: each.root.n)
            root = self._binding.root
            is_close = abs(n - root.crossing) <= max(1, 0.05 * n) and (len(criteria) == 1 or n > 50)
            if not is_close or (len(self.point) > 1 and not solver.setup.parameters_grow):
                try:
                    self._near = self.solver.planner.measure(self._binding.criterion, n, criteria)
                except TimeUp:
                    self._binding = self._binding.unfinished()
            rivals = [x for x in found if x.root.interval[1] >= root.interval[0]]
            if any(x.root.ran_out for x in rivals):
                self._binding = self._binding.unfinished()
            self.converged = self._binding.root.sure
            shift = 1 if len(self.point) == 1 else n / root.n
            low, high = (round_up(shift * max(x.root.interval[end] for x in found) - 1e-9, step) for end in (0, 1))
            self.n_interval, self.n_se = (min(low, n), max(high, n)), root.error
        else:
            found = [self.solver.planner.measure(each, n, criteria) for each in criteria]
            shortfalls = [each.criterion.shortfall(each.root.results.law(each.criterion)).max() for each in found]
            self._binding = self._near = found[int(np.argmax(shortfalls))]
            self.shortfall = float(max(shortfalls))
        self.cost = None if request.cost is None else self.costing(self.point)
        self.method = self._near.studies.choice(self._near.root.anchor)
        self.criterion, self.n_by_criterion = self._binding.criterion, tuple(round(shift * x.root.n) for x in found)

    def _along_one_axis(self, name: str, step: int) -> tuple[list[SearchResult], int]:
        growth, request = self.solver.setup.growth, self._request
        if not growth.proportional and not growth.local and len(growth.axes) > 1:
            example = ", ".join(f'"{name}": 1' for name in growth.axes)
            raise ValueError(f"The model function has several sizes. Say what each costs, as with cost={{{example}}}.")
        if request.n or request.budget is not None:
            return [], request.n or self.costing.within(name, request.budget, request.max_n)
        found = self.solver.planner.find(request.criteria, request.rtol, request.max_n, step)
        if (n := max(each.root.n for each in found)) > request.max_n:
            raise advice.no_multiple(step, n, request.max_n)
        return found, n

    def findings(self) -> dict[str, Any]:
        setup, binding, root = self.solver.setup, self._binding, self._near.root
        with self.solver.working():
            model = setup.growth.at(self.n)
            probability, error = evidence.success(root, self._request.criteria, self.n, self._near.studies.truths.group)
            diagnostics = evidence.diagnostics(binding.studies, binding.root.anchor, binding.root.results)
            events, enrolment = self.solver.expected_events(self.n), model.enrolment
            worst = int(self.criterion.shortfall(root.results.law(self.criterion)).argmax())
            loses = any(kept < 1 for _, kept in enrolment.values())
            return {
                "target": model.functions.target.name,
                "binding_target": model.functions.target.name if self.criterion.is_joint else setup.labels[worst],
                "sizes": dict(model.sizes),
                "allocation": dict(model.groups),
                "growth": setup.growth.in_words,
                "arms": self.solver.arms(self.n),
                "completers": {
                    name: count * kept
                    for name, (count, kept) in enrolment.items()
                    if loses and name not in setup.growth.followers
                },
                "expected_events": events,
                "duration": model.duration,
                "success_probability": probability,
                "success_se": error,
                "error_rates": error_rates(self._request.criteria, root.results),
                "engine": diagnostics["engine"],
                "diagnostics": diagnostics | {"details": evidence.in_words(diagnostics)},
                "checks": evidence.verdict(diagnostics),
                "notes": [*setup.growth.notes, *self.solver.planner.notes(binding)],
            }

    def detail(self, name: str) -> Any:
        solver, criterion, root, request = self.solver, self.criterion, self._near.root, self._request
        with solver.working():
            match name:
                case "n_apvc":
                    return solver.planner.on_average(self._binding, request.rtol, request.max_n)
                case "achieved":
                    return criterion.achieved(evidence.law_near(root, criterion, self.n))
                case "interval_length":
                    return float(evidence.law_near(root, ALC(1.0, kind="eti"), self.n).mean().max())
                case "kl_sizes":
                    return checks.kl_sizes(solver.setup, criterion)
                case "description":
                    return solver.description()
                case "simulations":
                    return labelled.simulation_tree(root.anchor, root.results, solver, criterion)
                case "curve":
                    return evidence.curve(self._binding.studies, self._binding.root, criterion, self.n)
        return self._costs if name == "costs" else None

    def study(self, index: int) -> xr.DataTree:
        with self.solver.working():
            return single.study(self._near.studies, self._near.root.anchor, index)
