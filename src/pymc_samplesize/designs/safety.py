"""How plans fare where the truth, or the prior, is another."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_samplesize import arguments, progress
from pymc_samplesize.criteria import VPVC, Criterion
from pymc_samplesize.designs.grid import NOTHING
from pymc_samplesize.errors import TooFewRows, Unreachable
from pymc_samplesize.results.asymptotics import Asymptotics
from pymc_samplesize.search.solver import RealData, Request, Solver

if TYPE_CHECKING:
    import xarray as xr

_DATASETS_PER_POINT = 512


def stated(truth: Any) -> Any:
    if truth is not None and not isinstance(truth, Mapping):
        raise TypeError(f"truth must be a dict from variable names to values, not {truth!r}.")
    return None if isinstance(truth, dict) and not truth else truth


def refuse_both(truth: Any, data: Any) -> None:
    if truth is not None and data is not None:
        raise ValueError("Give truth or data, not both: subsamples of real data have no true values.")


def sensitivity(solvers: Sequence[Solver | None], request: Request, truth: Any, data: Any) -> list[Sequence[float]]:
    """One row of ``grid.FIELDS`` for each solver."""
    found = {}
    for i, solver in enumerate(solvers):
        progress.tick()
        with suppress(Unreachable):
            if solver:
                found[i] = solver.solve(request)
    real = None if data is None else RealData(data, [each.n for each in found.values()], 4 * _DATASETS_PER_POINT)
    rows: list[Sequence[float]] = [NOTHING] * len(solvers)
    for i, each in found.items():
        try:
            chance = each.solver.given(stated(truth), real).chance(each.n, request.criteria, _DATASETS_PER_POINT)
        except TooFewRows:
            chance = np.nan, np.nan
        rows[i] = each.n, each.n_se, *chance
    return rows


def _size(solver: Solver, criterion: Criterion) -> int:
    return solver.solve(Request((criterion,), 0.01, 10**8)).n


def varied_first(truth: Any) -> tuple[str, list[float]]:
    name = next(iter(truth), None) if isinstance(truth, Mapping) else None
    if name is None or not np.ndim(truth[name]):
        raise TypeError(f"truth must begin with a variable and a list of its values, not be {truth!r}.")
    return name, arguments.each(arguments.finite, name, truth[name])


def robustness(given: Callable[[Any], Solver], criterion: Criterion, truth: Any, datasets: int | None) -> "xr.Dataset":
    import xarray as xr

    if not criterion.is_variance or criterion.is_relative or "k" not in criterion.settings:
        raise TypeError(f"k* belongs to an absolute VPVC, not to {criterion!r}.")
    (name, values), limit = varied_first(truth), Asymptotics(given(None).limit())
    n, points = _size(given(None), criterion), [{**truth, name: value} for value in values]
    rates = [given(point).chance(n, [criterion], datasets or _DATASETS_PER_POINT) for point in points]
    columns = dict(zip(("success_rate", "success_se"), np.transpose(rates), strict=True))
    columns["k_star"] = np.array([limit.k_star(point) for point in points])
    attrs = {"kind": "robustness", "name": name, "n": n, "k": criterion.margin, "eps": criterion.sd_wanted}
    return xr.Dataset({key: ("value", x) for key, x in columns.items()}, {"value": values}, attrs)


def transition(
    given: Callable[[Any], Solver], truth: Any, axes: dict[str, list[float]], datasets: int | None
) -> "xr.Dataset":
    import xarray as xr

    k_star, solver = float(Asymptotics(given(None).limit()).k_star(truth)), given(truth)
    goals = [VPVC(eps, k) for eps in axes["eps"] for k in axes["k"]]
    rows = [
        (n := _size(given(None), goal), *solver.chance(n, [goal], datasets or _DATASETS_PER_POINT)) for goal in goals
    ]
    figures = np.transpose(rows).reshape(3, len(axes["eps"]), -1)
    columns = {name: (list(axes), x) for name, x in zip(("n", "success_rate", "success_se"), figures, strict=True)}
    return xr.Dataset(columns, axes, {"kind": "transition", "k_star": k_star})
