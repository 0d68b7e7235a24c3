"""Simulated plans in which several sizes are chosen at once."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr

from pymc_samplesize import progress
from pymc_samplesize.engines.base import Choice
from pymc_samplesize.fisher.information import FisherPrediction
from pymc_samplesize.progress import TimeUp
from pymc_samplesize.search.allocation import Allocator
from pymc_samplesize.search.planner import Planner, SearchResult
from pymc_samplesize.search.solver import Request
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.streams import Stream
from pymc_samplesize.simulation.studies import Studies, plain_results
from pymc_samplesize.simulation.truths.strata import Plain
from pymc_samplesize.sizes import Costing, Point, Ray

_TRUE_VALUES = 256
_WORTH_A_SECOND_SEARCH = 0.015


@dataclass
class Allocated:
    """``found`` is the search along a ray through or next to ``ray``, and is empty under a budget."""

    ray: Ray
    found: list[SearchResult]
    costs: xr.Dataset


class CostedSearch:
    """Proportions come from the Fisher information, or else from a few fits. The size comes from a full search."""

    def __init__(self, planner: Planner, request: Request, costing: Costing) -> None:
        self._planner, self._request, self._costing = planner, request, costing
        self._setup = planner.setup
        self._choice: Choice | None = None
        self._allocator = Allocator(
            self._shortfalls,
            costing,
            request.budget,
            request.max_n,
            1.5 if self._setup.compiles_once else 2,
            self._setup.growth.counted,
        )

    def run(self) -> Allocated:
        growth, allocator = self._setup.growth, self._allocator
        for each in self._request.criteria:
            (self._planner.refuse if self._request.budget is None else self._planner.refuse_unmeasurable)(each)
        point = allocator.settle(growth.axes, growth.counted if growth.rows_in_groups else list(growth.axes))
        if growth.proportional:
            growing = tuple(point)
        else:
            growing = growth.counted if growth.rows_in_groups else allocator.growing(point)
        if self._request.budget is not None:
            final = allocator.rounded(point if growing == tuple(point) else allocator.best(whole=True), growing)
            return Allocated(self._ray(final, growing), [], self._costs(final))
        final, found = self._searched(point, growing)
        # With whole numbers of clusters, another cluster size can be the cheaper.
        rival = allocator.best(whole=True)
        is_cheaper = self._costing(rival) < (1 - _WORTH_A_SECOND_SEARCH) * self._costing(final)
        if is_cheaper and any(rival[name] != final[name] for name in final if name not in growing):
            try:
                other = self._searched(rival, growing)
            except TimeUp:
                other = None
            if other and not any(x.root.ran_out for x in other[1]):
                final, found = min((final, found), other, key=lambda x: self._costing(x[0]))
            else:
                found = [x.unfinished() for x in found]
        return Allocated(self._ray(final, growing), found, self._costs(final))

    def _ray(self, point: Point, growing: tuple[str, ...]) -> Ray:
        counted = self._setup.growth.counted
        return Ray(tuple(point.items()), growing, counted if set(counted) <= set(growing) else growing[:1])

    def _searched(self, point: Point, growing: tuple[str, ...]) -> tuple[dict[str, int], list[SearchResult]]:
        ray, request = self._ray(point, growing), self._request
        planner = Planner(self._setup.varied(ray=ray), pilot_rows=0)
        found = planner.find(request.criteria, request.rtol, request.max_n)
        root, surface = max((each.root for each in found), key=lambda root: root.crossing), self._allocator.surface
        crossing, fitted = (
            ray.scaled(max(0.5, root.crossing)),
            {name: max(x, 0.5) for name, x in ray.at(root.anchor).items()},
        )
        # The studies had whole sizes, a little off the ray.
        self._allocator.calibrate(crossing, float(surface(ray.scaled(root.anchor)) / surface(fitted)))
        return self._allocator.rounded(crossing, growing), found

    def _shortfalls(self, point: Point) -> np.ndarray:
        progress.update("comparing allocations")
        setup: Setup = self._setup.varied(ray=self._ray(point, tuple(point)))
        model, criteria = setup.growth.first, self._request.criteria
        count = _TRUE_VALUES * (4 if any(each.located for each in criteria) else 1)
        if setup.parameters_grow:
            # These studies only set the proportions. The search that follows makes every check.
            studies = Studies(setup, Plain(), criteria, self._choice)
            laws = [studies.run(model.n, count // 2).law(each) for each in criteria]
            self._choice = studies.choice(model.n) if studies.engine(model.n).carries_over else None
        elif self._planner.screen(relative=False) and (density := setup.ladder(model).model.density):
            theta = setup.prior(model).draw(_TRUE_VALUES, setup.rng(Stream.SCREEN_TRUTHS))
            curves = FisherPrediction(model, density, theta, np.ones(_TRUE_VALUES), setup.rng(Stream.SCREEN_DATA))
            laws = [curves.law(each, model.n) for each in criteria]
        else:
            results = plain_results(setup, model.n, count, criteria)
            laws = [results.law(each) for each in criteria]
        return np.concatenate(
            [x.shortfall(law)[x.applies_to(setup.labels)] for x, law in zip(criteria, laws, strict=True)]
        )

    def _costs(self, point: Mapping[str, int]) -> xr.Dataset:
        """Around the chosen point, along its first two sizes."""
        first, second = list(point)[:2]
        x, y = (
            np.unique(np.linspace(point[name] / 3, 2.5 * point[name], 45).round().clip(1).astype(int))
            for name in (first, second)
        )
        cost = [[self._costing({**point, first: int(a), second: int(b)}) for b in y] for a in x]
        shortfall = self._allocator.surface({**point, first: x[:, None], second: y})
        return xr.Dataset(
            {"cost": (("first", "second"), cost), "shortfall": (("first", "second"), shortfall)},
            {"first": x, "second": y},
        )
