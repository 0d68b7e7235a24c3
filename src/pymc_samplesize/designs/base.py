"""The calls that size and simulate a study. Like all public calls, they check their arguments and ask a solver."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pymc_samplesize import arguments
from pymc_samplesize.designs.core import Criteria, several
from pymc_samplesize.designs.safety import SafetyCalls
from pymc_samplesize.designs.trials import TrialCalls
from pymc_samplesize.results.plan import Plan
from pymc_samplesize.search.solver import Request, Solver

if TYPE_CHECKING:
    import xarray as xr


class BaseDesign(SafetyCalls, TrialCalls):
    """A planned study whose size is still open."""

    def sample_size(
        self,
        criterion: Criteria,
        *,
        rtol: float = 0.01,
        max_n: int = 10**8,
        cost: float | Mapping[Any, float] | Callable[..., float] | None = None,
        budget: float | None = None,
        multiple_of: int | Mapping[Any, int] = 1,
    ) -> Plan:
        """Find the smallest n from which ``criterion`` keeps holding, or the cheapest sizes at which it does.

        Parameters
        ----------
        criterion : Criterion or list of them
            All of a list must hold.
        rtol : float
            The relative standard error wanted on n. Closed forms are exact whatever it is.
        max_n : int
            The largest size to consider.
        cost : float, dict or callable, optional
            The price of one more of each size, by the name of an observed variable, an arm, an argument of the model
            function, or for clusters the groups and their rows. A function takes the sizes as keywords; those of
            clusters are the name given to ``grow`` and ``size``. With a cost, the sizes vary separately.
        budget : float, optional
            Find the best design that costs no more than this, whether or not it meets the criterion.
        multiple_of : int or dict
            What n must be a multiple of. Where sizes vary separately, it applies to each.

        Raises
        ------
        Unreachable
            If no size up to ``max_n`` will do.
        """
        if budget is not None and cost is None:
            raise ValueError("A budget needs a cost. To limit n itself, pass cost=1.")
        limits = arguments.share("rtol", rtol), arguments.count("max_n", max_n)
        budget = None if budget is None else arguments.positive("budget", budget)
        plan = self._finished(self._solver.plan(Request(several(criterion), *limits, cost, budget, multiple_of)))
        return dataclasses.replace(plan, makers={**plan.makers, "design": lambda: self._using(plan.makers["solver"]())})

    def _finished(self, plan: Plan) -> Plan:
        return plan

    def _using(self, solver: Solver) -> Self:
        other = copy.copy(self)
        other._solver = solver
        return other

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
        return self._solver.precision(arguments.each(arguments.count, "n", n), arguments.datasets(datasets))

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
            With one ``draw`` for each study: the true values in ``prior``; the target's ``truth`` and its
            posterior ``mean`` and ``variance`` in ``posterior_summary``; diagnostics in ``sample_stats``.
            Where the two priors agree, ``prior_sbc`` holds the ranks for ``arviz.plot_ecdf_pit``.
        """
        return self._given(truth).simulate(arguments.count("n", n), arguments.count("datasets", datasets))

    def study(self, n: int, index: int = 0, *, truth: Mapping[str, Any] | None = None) -> "xr.DataTree":
        """Give the study at ``index`` of ``simulate(n, truth=truth)`` in full, for ArviZ.

        Returns
        -------
        xarray.DataTree
            With ``posterior``, ``observed_data``, ``constant_data``, ``posterior_predictive`` and ``truth``. A study
            so large that a sample of rows stood for it gets new rows at the same true values.
        """
        return self._given(truth).study(arguments.count("n", n), arguments.count("index", index, 0))
