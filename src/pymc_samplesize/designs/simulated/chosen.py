"""A plan that also chooses the shares of candidate rows."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from pymc_samplesize import progress
from pymc_samplesize.errors import ModelError, Unreachable, Unreliable
from pymc_samplesize.fisher.shares import CandidateInformation, best_shares
from pymc_samplesize.progress import TimeUp
from pymc_samplesize.search.solver import Amended, Request, Solution
from pymc_samplesize.sizes import Costing, Ray, apportion

if TYPE_CHECKING:
    from pymc_samplesize.designs.simulated.solver import SimulatedSolver

_PARTS = 10_000
# Nearer than this, a rough search cannot show which of two designs is the cheaper.
_CLOSE = 0.85


def chosen(solver: "SimulatedSolver", request: Request) -> Solution:
    """The Fisher information proposes the shares. Simulation finds their size, and that of equal shares."""
    designs = _Designs(solver, request)
    shares, equal = designs.proposed(), np.full(len(designs.prices), 1 / len(designs.prices))
    try:
        best = designs.solve(shares, request.rtol)
    except (Unreachable, Unreliable):
        shares, best = equal, designs.solve(equal, request.rtol)
    rival, ran_out = None, False
    try:
        rival = designs.solve(equal, max(request.rtol, 0.03))
        if designs.merit(best, shares) > _CLOSE * designs.merit(rival, equal):
            rival = designs.solve(equal, request.rtol)
        if designs.merit(rival, equal) <= designs.merit(best, shares):
            shares, best = equal, rival
    except (Unreachable, Unreliable):
        pass
    except TimeUp:
        ran_out = True
    with progress.overtime():
        return designs.solution(best, shares, rival if request.budget is None else None, ran_out)


class _Designs:
    def __init__(self, solver: "SimulatedSolver", request: Request) -> None:
        assert request.candidates
        self._solver, self._request, self._candidates = solver, request, request.candidates
        self.prices, self._growth = self._candidates.prices(request.cost), solver.setup.growth

    def _ray(self, shares: np.ndarray) -> Ray:
        growth = self._growth
        scale = _PARTS / sum(growth.axes[name] for name in growth.counted)
        point = {name: max(1, round(scale * size)) for name, size in growth.axes.items()}
        point |= zip(self._candidates.labels, apportion(_PARTS, shares).tolist(), strict=True)
        return Ray(tuple(point.items()), tuple(point), growth.counted)

    def proposed(self) -> np.ndarray:
        setup, request = self._solver.setup, self._request
        if set(self._growth.counted) != set(self._candidates.labels):
            raise ModelError("choose must name a covariate of the observed variable whose rows n counts.")
        for each in request.criteria:
            (self._solver.planner.refuse if request.budget is None else self._solver.planner.refuse_unmeasurable)(each)
        compiled = setup.ladder(self._growth.first).model
        if compiled.density is None:
            raise ModelError(f"choose needs the model's derivatives, which cannot be found: {compiled.obstacle}.")
        progress.update("compiling the model")
        compiled.density.compile(points=True)
        models = [self._growth.along(self._ray(alone)).first for alone in np.eye(len(self.prices))]
        found = CandidateInformation.of(setup, models, compiled.density)
        progress.update("choosing the shares")
        return best_shares(found, request.criteria, setup.labels, self.prices, request.budget, request.max_n)

    def _counts(self, shares: np.ndarray, n: int) -> np.ndarray:
        point = self._ray(shares).at(n)
        return np.array([point[label] for label in self._candidates.labels])

    def solve(self, shares: np.ndarray, rtol: float) -> Solution:
        request = self._request
        plain = replace(request, rtol=rtol, cost=None, budget=None, candidates=None)
        if request.budget is not None:
            costing = Costing(lambda n: self._counts(shares, n) @ self.prices, request.multiple_of, ["n"])
            plain = replace(plain, n=costing.within("n", request.budget, request.max_n))
        return self._solver.using(self._solver.setup.varied(ray=self._ray(shares))).solve(plain)

    def merit(self, solution: Solution, shares: np.ndarray) -> float:
        """Smaller is better."""
        if self._request.budget is None:
            return float(self._counts(shares, solution.n) @ self.prices)
        return solution.shortfall

    def solution(self, best: Solution, shares: np.ndarray, rival: Solution | None, ran_out: bool) -> Solution:
        counts, candidates = self._counts(shares, best.n), self._candidates
        used = {label: count for label, count in zip(candidates.labels, counts.tolist(), strict=True) if count}
        found = best.findings()
        findings: dict[str, Any] = {
            "allocation": used,
            "arms": {},
            "completers": {label: x for label, x in found["completers"].items() if label in used},
            "growth": f"rows are shared among {len(used)} of the {len(counts)} candidates",
            "notes": ["The time ran out before equal shares had been compared."] * ran_out,
        }
        if rival:
            findings |= {"n_equal": rival.n, "saving": 1 - self.merit(best, shares) / self.merit(rival, 1 + 0 * shares)}
        solution = Amended(best, **findings)
        solution.point, solution.converged = used, best.converged and not ran_out
        solution.cost = None if self._request.cost is None else float(counts @ self.prices)
        columns = {f"value of {name}".replace("/", "|"): np.array(x.tolist()) for name, x in candidates.frame.items()}
        columns |= {"share": shares, "count": counts}
        solution.details["candidates"] = xr.Dataset(
            {name: ("candidate", x) for name, x in columns.items()}, {"candidate": list(candidates.labels)}
        )
        return solution
