"""The calls that every design offers, with their arguments checked once."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_samplesize import arguments
from pymc_samplesize.criteria import Criterion, Precision
from pymc_samplesize.designs.grid import Grid
from pymc_samplesize.errors import ModelError
from pymc_samplesize.results import labelled
from pymc_samplesize.results.asymptotics import Asymptotics, Limit
from pymc_samplesize.results.coverage import DATASETS, Coverage
from pymc_samplesize.results.plan import Plan

if TYPE_CHECKING:
    import xarray as xr


def _check(criterion: Any) -> None:
    if not isinstance(criterion, Criterion):
        raise TypeError(f"criterion must be one criterion, such as pss.VPVC(eps=0.1), not {criterion!r}.")


def _each[T](check: Callable[[str, Any], T], name: str, values: Any) -> list[T]:
    if np.ndim(values) > 1 or not np.size(values):
        raise ValueError(f"{name} is empty, or has several axes. Give one value or a list of values.")
    return [check(name, value) for value in np.ravel(values).tolist()]


def _datasets(datasets: int | None) -> int | None:
    return None if datasets is None else arguments.count("datasets", datasets, 2)


def _refuse_both(truth: Any, data: Any) -> None:
    if truth is not None and data is not None:
        raise ValueError("Give truth or data, not both: subsamples of real data have no true values.")


class BaseDesign(ABC):
    """A planned study whose size is still open."""

    def sample_size(self, criterion: Criterion, *, rtol: float = 0.01, max_n: int = 10**8) -> Plan:
        """Find the smallest n from which ``criterion`` keeps holding.

        Parameters
        ----------
        criterion : APVC, VPVC or Precision
        rtol : float
            The relative standard error wanted on n. Closed forms are exact whatever it is.
        max_n : int
            The largest size to consider.

        Raises
        ------
        Unreachable
            If no size up to ``max_n`` will do.
        """
        _check(criterion)
        plan = self._sample_size(criterion, arguments.share("rtol", rtol), arguments.count("max_n", max_n))
        return dataclasses.replace(plan, make_protection=partial(self._protection, criterion))

    def _protection(self, criterion: Criterion) -> str | None:
        try:
            return None if criterion.relative else self.asymptotics().protection(criterion)
        except ModelError:
            return None

    def precision(self, n: int | Sequence[int] | np.ndarray, *, datasets: int | None = None) -> "xr.Dataset":
        """Give the mean and SD of the posterior variance u² over studies, at each size.

        Parameters
        ----------
        n : int or sequence of int
        datasets : int, optional
            How many studies to simulate at each size. By default, enough for standard errors of 0.5% on
            the mean and 1% on the SD, tails permitting. Closed forms simulate none.

        Returns
        -------
        xarray.Dataset
            ``u2_mean``, ``u2_sd``, ``u2_mean_se`` and ``u2_sd_se`` over ``n``, and over ``target`` where
            that has several elements.
        """
        return self._precision(_each(arguments.count, "n", n), _datasets(datasets))

    def simulate(self, n: int, *, datasets: int = 1000, truth: Mapping[str, Any] | None = None) -> "xr.DataTree":
        """Simulate and fit studies of size ``n``.

        Parameters
        ----------
        n : int
        datasets : int
        truth : dict, optional
            True values by name. Variables left out are drawn from the design prior.

        Returns
        -------
        xarray.DataTree
            Over the dimension ``dataset``: the true values in ``prior``; the target's ``truth`` and its
            posterior ``mean`` and ``variance`` in ``posterior_summary``; diagnostics in ``sample_stats``.
        """
        if truth is not None and not isinstance(truth, Mapping):
            raise TypeError(f"truth must be a dict from variable names to values, not {truth!r}.")
        return self._simulate(arguments.count("n", n), arguments.count("datasets", datasets), truth or {})

    def asymptotics(self) -> Asymptotics:
        """Give the large-n limit of n u², the instant size that follows from it, and k*.

        It comes from the Fisher information, with no posterior fits.

        Raises
        ------
        ModelError
            If the model is irregular, the target is not identified, or the limit has no finite SD.
        """
        return self._asymptotics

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
        goals = [Precision(each, relative=relative) for each in _each(arguments.positive, "eps", eps)]
        rates, errors = self._success_rate(_each(arguments.count, "n", n), goals, truth, data, _datasets(datasets))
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
        criterion : APVC, VPVC or Precision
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
        _check(criterion)
        _refuse_both(truth, data)
        cells = Grid(grid)
        limits = arguments.share("rtol", rtol), arguments.count("max_n", max_n)
        return cells.table(self._sensitivity(criterion, cells, truth, data, *limits))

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
        return self._coverage(n, extra, prob, watched, arguments.count("datasets", datasets, 2), prob - tolerance)

    @abstractmethod
    def _coverage(
        self, n: int, extra: Sequence[Mapping[str, Any]], prob: float, looks: int, datasets: int, required: float
    ) -> Coverage: ...

    @cached_property
    def _asymptotics(self) -> Asymptotics:
        return Asymptotics(self._limit())

    @abstractmethod
    def _limit(self) -> Limit: ...

    @abstractmethod
    def _success_rate(
        self, sizes: list[int], goals: Sequence[Criterion], truth: Any, data: Any, datasets: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rates and their standard errors, as (sizes, goals)."""

    @abstractmethod
    def _sensitivity(
        self, criterion: Criterion, grid: Grid, truth: Any, data: Any, rtol: float, max_n: int
    ) -> list[Sequence[float]]:
        """One row of ``grid.FIELDS`` for each cell."""

    @abstractmethod
    def _sample_size(self, criterion: Criterion, rtol: float, max_n: int) -> Plan: ...

    @abstractmethod
    def _precision(self, sizes: list[int], datasets: int | None) -> "xr.Dataset": ...

    @abstractmethod
    def _simulate(self, n: int, datasets: int, truth: Mapping[str, Any]) -> "xr.DataTree": ...
