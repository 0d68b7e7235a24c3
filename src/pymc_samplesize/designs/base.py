"""The calls that every design offers, with their arguments checked once."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_samplesize import arguments
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.results.plan import Plan

if TYPE_CHECKING:
    import xarray as xr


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
        if not isinstance(criterion, Criterion):
            raise TypeError(f"criterion must be one criterion, such as pss.VPVC(eps=0.1), not {criterion!r}.")
        return self._sample_size(criterion, arguments.share("rtol", rtol), arguments.count("max_n", max_n))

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
        sizes = [arguments.count("n", size) for size in np.ravel(n).tolist()]
        if not sizes:
            raise ValueError("n is empty. Give one size or a list of sizes.")
        return self._precision(sizes, None if datasets is None else arguments.count("datasets", datasets, 2))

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

    @abstractmethod
    def _sample_size(self, criterion: Criterion, rtol: float, max_n: int) -> Plan: ...

    @abstractmethod
    def _precision(self, sizes: list[int], datasets: int | None) -> "xr.Dataset": ...

    @abstractmethod
    def _simulate(self, n: int, datasets: int, truth: Mapping[str, Any]) -> "xr.DataTree": ...
