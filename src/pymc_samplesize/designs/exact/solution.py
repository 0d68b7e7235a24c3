"""An exact size, and the details of its plan."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_samplesize.checking import conjugate as checks
from pymc_samplesize.conjugate.laws.outcomes import OutcomeLaw
from pymc_samplesize.conjugate.search import sizing
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.results import labelled
from pymc_samplesize.results.characteristics import error_rates
from pymc_samplesize.search.solver import Request, Solution
from pymc_samplesize.sizes import Costing

if TYPE_CHECKING:
    import xarray as xr

    from pymc_samplesize.designs.exact.solver import ExactSolver

_PLAN_DATASETS = 4000


class ExactSolution(Solution):
    solver: "ExactSolver"
    costly = ("kl_sizes",)

    def __init__(self, solver: "ExactSolver", request: Request) -> None:
        self.solver, self._criteria, observed = solver, request.criteria, solver.observed
        for each in self._criteria:
            each.applies_to(solver.labels)
        costing = Costing(request.cost, request.multiple_of, [observed])
        self._binding: sizing.Sizing | None = None
        if request.budget is None and request.n is None:
            found = [sizing.Sizing(solver.family, each, request.max_n, solver.pilot_rows) for each in self._criteria]
            self._binding = max(found, key=lambda each: each.n)
            n = sizing.in_multiples(found, costing.multiples[observed], request.max_n)
            self.criterion, self.n_by_criterion = self._binding.criterion, tuple(each.n for each in found)
        else:
            n = request.n or costing.within(observed, request.budget, request.max_n)
            shortfalls = [each.shortfall(solver.law(each, n)).item() for each in self._criteria]
            self.criterion, self.n_by_criterion = self._criteria[int(np.argmax(shortfalls))], (n,) * len(shortfalls)
            self.shortfall = float(max(shortfalls))
        self.n, self.n_interval, self.point = n, (n, n), {observed: n}
        self.cost = None if request.cost is None else costing(self.point)

    def findings(self) -> dict[str, Any]:
        family = self.solver.family
        return {
            "target": family.target,
            "binding_target": family.target,
            "sizes": self.point,
            "growth": self.solver.growth,
            "success_probability": self.solver.chance(self.n, self._criteria, None)[0],
            "success_se": 0.0,
            "error_rates": self._error_rates(),
            "engine": "exact",
            "diagnostics": {},
            "checks": f"none needed: the {family.label} model has a closed form",
            "notes": self._binding.notes(self.solver.after_pilot) if self._binding else [],
        }

    def _error_rates(self) -> dict[str, tuple[float, float]]:
        if not any(each.has_mistakes for each in self._criteria):
            return {}
        return error_rates(self._criteria, self.solver.samples([self.n], 10 * _PLAN_DATASETS)[0])

    def detail(self, name: str) -> Any:
        solver, criterion, n = self.solver, self.criterion, self.n
        match name:
            case "n_apvc":
                return self._binding.on_average() if self._binding else None
            case "achieved":
                return solver.measure(n, criterion)[0]
            case "interval_length":
                return checks.expected_length(solver.family, n)
            case "kl_sizes":
                return checks.kl_sizes(solver.family, criterion)
            case "description":
                return solver.description()
            case "simulations":
                return labelled.simulation_tree(n, solver.samples([n], _PLAN_DATASETS)[0], solver, criterion)
            case "curve":
                return self._curve(criterion, n)
        return None

    def study(self, index: int) -> "xr.DataTree":
        return self.solver.study(self.n, index)

    def _curve(self, criterion: Criterion, n: int) -> "xr.Dataset":
        is_slow = self.solver.family.has_squares and isinstance(self.solver.law(criterion, n), OutcomeLaw)
        sizes = np.unique(
            np.r_[n, np.linspace(n / 4, max(2 * n, 8), 12 if is_slow else 71).round().clip(1)].astype(int)
        )
        laws = [self.solver.samples([size], _PLAN_DATASETS)[0].law(criterion) for size in sizes.tolist()]
        exact = self.solver.law(criterion, sizes)
        # An exact quantile of these statistics costs dozens of exact probabilities.
        if isinstance(exact, OutcomeLaw) and criterion.share not in (None, 1) and not criterion.reports_chance:
            figures = [(*law.with_error(criterion.achieved), law) for law in laws]
        else:
            figures = [(x, 0.0, law) for x, law in zip(criterion.figures(exact), laws, strict=True)]
        return labelled.curve_table(criterion, sizes.tolist(), figures)
