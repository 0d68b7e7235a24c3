"""The calls that say how safe a plan is."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_samplesize import arguments
from pymc_samplesize.criteria import VPVC, Criterion, Precision
from pymc_samplesize.designs.core import Calls, one
from pymc_samplesize.designs.grid import Grid
from pymc_samplesize.results import labelled
from pymc_samplesize.results.asymptotics import Asymptotics
from pymc_samplesize.results.coverage import DATASETS, Coverage
from pymc_samplesize.search.solver import Request

if TYPE_CHECKING:
    import xarray as xr

_DATASETS_PER_POINT = 512


def _refuse_both(truth: Any, data: Any) -> None:
    if truth is not None and data is not None:
        raise ValueError("Give truth or data, not both: subsamples of real data have no true values.")


class SafetyCalls(Calls):
    def asymptotics(self) -> Asymptotics:
        """Give the large-n limit of n u², the instant size that follows from it, and k*.

        It comes from the Fisher information, with no posterior fits.

        Raises
        ------
        ModelError
            If the model is irregular, the target is not identified, or the limit has no finite SD.
        """
        return self._solver.asymptotics

    def success_rate(
        self,
        n: int | Sequence[int] | np.ndarray,
        eps: float | Sequence[float] | np.ndarray,
        *,
        truth: Any = None,
        data: Any = None,
        relative: bool = False,
        datasets: int | None = None,
    ) -> "xr.DataArray":
        """Give the chance that a study of size ``n`` has a posterior SD below ``eps``, for every element.

        Parameters
        ----------
        n, eps : number or sequence
        truth : dict or xarray.DataTree, optional
            True values by name, or posterior draws. By default they come from the design prior.
        data : array or data frame, optional
            Real data, from which subsamples of n rows are drawn without replacement. A frame has a column for each
            observed variable and each ``pm.Data`` covariate. Covariates may be left out if the data have one value
            for each of the model's own rows.
        relative : bool
            Take ``eps`` as a share of the posterior mean.
        datasets : int, optional
            How many studies to fit at each size. By default 4,096, or fewer on the slower engines.

        Returns
        -------
        xarray.DataArray
            Over ``n`` and ``eps`` where they are sequences, with the standard error as the coordinate ``se``.
        """
        _refuse_both(truth, data)
        goals = [Precision(each, relative=relative) for each in arguments.each(arguments.positive, "eps", eps)]
        rates, errors = self._success_rate(
            arguments.each(arguments.count, "n", n), goals, truth, data, arguments.datasets(datasets)
        )
        return labelled.success_table(n, eps, rates, errors)

    def sensitivity(
        self,
        criterion: Criterion,
        grid: Mapping[str, Sequence[float] | np.ndarray],
        *,
        truth: Any = None,
        data: Any = None,
        rtol: float = 0.02,
        max_n: int = 10**8,
    ) -> "xr.Dataset":
        """Plan under each prior of a grid, and give each plan's success rate.

        Parameters
        ----------
        criterion : Criterion
        grid : dict
            Values of hyperparameters, by name: the model's ``pm.Data``, or keyword arguments of its function. The
            closed-form classes take their own arguments, or ``prior_mean`` and ``prior_sd`` in place of ``alpha``
            and ``beta`` (``variance_mean`` and ``variance_sd`` for a Normal). A stated design prior stays as it is.
        truth, data : optional
            As in ``success_rate``.
        rtol, max_n
            As in ``sample_size``.

        Returns
        -------
        xarray.Dataset
            ``n``, ``n_se``, ``success_rate`` and ``success_se`` over the grid. NaN marks a prior that does not
            exist, a goal that is out of reach, or an n larger than ``data``.
        """
        _refuse_both(truth, data)
        cells = Grid(grid)
        request = Request((one(criterion),), arguments.share("rtol", rtol), arguments.count("max_n", max_n))
        return cells.table(self._sensitivity(request, cells, truth, data)).assign_attrs(kind="sensitivity")

    def coverage(
        self,
        n: int,
        *,
        truth: Any = None,
        prob: float = 0.95,
        monitored: bool = False,
        datasets: int = DATASETS,
        tolerance: float = 0.03,
        looks: int = 10,
    ) -> Coverage:
        """Give the frequentist coverage of the equal-tailed credible interval, at several true values.

        The target takes the 10, 30, 50, 70 and 90% quantiles of its design prior, and the rest are typical.

        Parameters
        ----------
        n : int
        truth : dict or list of dict, optional
            Further true values to try, by name.
        prob : float
        monitored : bool
            Ask that the interval hold the truth all the way to n, as it must if the study may stop at any time.
        datasets : int
            Studies at each true value. Discrete conjugate models are exact, and need none.
        tolerance : float
            How far below ``prob`` the coverage may fall and still pass.
        looks : int
            Closed forms are watched at every size, and other models at this many evenly spaced ones.
        """
        n, prob = arguments.count("n", n), arguments.share("prob", prob)
        if not 0 <= arguments.finite("tolerance", tolerance) < prob:
            raise ValueError(f"tolerance must be at least 0 and below prob, not {tolerance!r}.")
        extra: Any = [] if truth is None else [truth] if isinstance(truth, Mapping) else truth
        if not isinstance(extra, Sequence) or not all(isinstance(each, Mapping) for each in extra):
            raise TypeError(f"truth must be a dict from names to values, or a list of them, not {truth!r}.")
        watched = min(n, arguments.count("looks", looks, 2)) if monitored else 1
        return self._solver.coverage(
            n, extra, prob, watched, arguments.count("datasets", datasets, 2), prob - tolerance
        )

    def robustness(self, criterion: VPVC, truth: Mapping[str, Any], *, datasets: int | None = None) -> "xr.Dataset":
        """Give a VPVC plan's success rate along one true value, and the k* that each value needs.

        Parameters
        ----------
        criterion : VPVC
        truth : dict
            One scalar variable with a list of values. Others may have one value each, or keep the design prior.
        datasets : int, optional
            Studies at each value, by default 512.

        Returns
        -------
        xarray.Dataset
            ``success_rate``, ``success_se`` and ``k_star`` over ``value``. ``pss.plot`` draws it.
        """
        import xarray as xr

        if not isinstance(criterion, VPVC) or criterion.relative:
            raise TypeError(f"k* belongs to an absolute VPVC, not to {criterion!r}.")
        name = next(iter(truth), None) if isinstance(truth, Mapping) else None
        if name is None or not np.ndim(truth[name]):
            raise TypeError(f"truth must begin with a variable and a list of its values, not be {truth!r}.")
        values, limit = arguments.each(arguments.finite, name, truth[name]), self.asymptotics()
        n, points = self._size(criterion), [{**truth, name: value} for value in values]
        rates = [self._rate(n, criterion, point, datasets) for point in points]
        columns = dict(zip(("success_rate", "success_se"), np.transpose(rates), strict=True))
        columns["k_star"] = np.array([limit.k_star(point) for point in points])
        attrs = {"kind": "robustness", "name": name, "n": n, "k": criterion.k, "eps": criterion.eps}
        return xr.Dataset({key: ("value", x) for key, x in columns.items()}, {"value": values}, attrs)

    def transition(
        self,
        truth: Mapping[str, Any],
        eps: Sequence[float],
        k: Sequence[float] = (0, 0.25, 0.5, 0.75, 1, 1.5, 2, 3),
        *,
        datasets: int | None = None,
    ) -> "xr.Dataset":
        """Give the success rate of VPVC plans at true values, which becomes a step at k* as eps shrinks.

        Returns
        -------
        xarray.Dataset
            ``n``, ``success_rate`` and ``success_se`` over ``eps`` and ``k``, and the attribute ``k_star``.
            ``pss.plot`` draws it.
        """
        import xarray as xr

        axes = {"eps": arguments.each(arguments.positive, "eps", eps), "k": arguments.each(arguments.finite, "k", k)}
        k_star, goals = float(self.asymptotics().k_star(truth)), [VPVC(a, b) for a in axes["eps"] for b in axes["k"]]
        rows = [(n := self._size(goal), *self._rate(n, goal, truth, datasets)) for goal in goals]
        figures = np.transpose(rows).reshape(3, len(axes["eps"]), -1)
        columns = {name: (list(axes), x) for name, x in zip(("n", "success_rate", "success_se"), figures, strict=True)}
        return xr.Dataset(columns, axes, {"kind": "transition", "k_star": k_star})

    def _size(self, criterion: Criterion) -> int:
        return self._solver.plan(Request((criterion,), 0.01, 10**8)).n

    def _rate(self, n: int, goal: Criterion, truth: Any, datasets: int | None) -> list[float]:
        count = arguments.datasets(datasets) or _DATASETS_PER_POINT
        return [x.item() for x in self._success_rate([n], [goal], truth, None, count)]

    def _success_rate(
        self, sizes: list[int], goals: Sequence[Criterion], truth: Any, data: Any, datasets: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        return self._solver.success_rate(sizes, goals, truth, data, datasets)

    def _sensitivity(self, request: Request, grid: Grid, truth: Any, data: Any) -> list[Sequence[float]]:
        return self._solver.sensitivity(request, grid, truth, data)
