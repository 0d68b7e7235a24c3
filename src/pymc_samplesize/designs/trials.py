"""The calls that say how a study of a given size, or with given looks, behaves."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_samplesize import arguments
from pymc_samplesize.criteria import ALC, VPVC, WOC, Assurance, Criterion, VarianceCriterion
from pymc_samplesize.designs.core import Calls, Criteria, one, several
from pymc_samplesize.results import characteristics, labelled
from pymc_samplesize.results.sequential import Sequential
from pymc_samplesize.search import effect, stopping
from pymc_samplesize.search.solver import Solver

if TYPE_CHECKING:
    import xarray as xr

type Sizes = int | Sequence[int] | np.ndarray


class TrialCalls(Calls):
    def operating_characteristics(
        self,
        n: Sizes,
        criterion: Criteria,
        *,
        truth: Mapping[str, Any] | None = None,
        prob: float = 0.95,
        datasets: int | None = None,
    ) -> "xr.Dataset":
        """Give the error rates of a study of size ``n``, under the design prior or at fixed true values.

        Parameters
        ----------
        n : int or sequence of int
        criterion : Criterion or list of them
            Only its goal for one study counts, and not its ``probability`` or ``k``.
        truth : dict, optional
            True values by name. Variables left out are drawn from the design prior.
        prob : float
            Of the equal-tailed interval whose coverage is given.
        datasets : int, optional
            By default 4,096, or fewer on the slower engines, and 100,000 for a closed form.

        Returns
        -------
        xarray.Dataset
            ``assurance``, the chance of meeting the goal; the ``bias`` and ``rmse`` of the posterior mean; and
            ``coverage``. For an ``Assurance`` also its ``ceiling``; ``power`` and ``false_positive_rate``, which are
            the chance of the claim where it is true and where it is false; and among studies that make it, the share
            of ``false_claims``, the ``sign_error`` and the ``exaggeration`` of the distance from the threshold.
            Each has a standard error, such as ``power_se``, and is NaN where no study is of its kind.
        """
        import xarray as xr

        sizes, solver, criteria = arguments.each(arguments.count, "n", n), self._given(truth), several(criterion)
        prob, datasets = arguments.share("prob", prob), arguments.datasets(datasets)
        tables = [_characteristics(solver, size, criteria, prob, datasets).assign_coords(n=size) for size in sizes]
        return xr.concat(tables, "n") if np.ndim(n) else tables[0]

    def achievable(self, n: Sizes, criterion: Criterion | type[Criterion] = VPVC) -> "xr.DataArray":
        """Give the eps, or the length, level or assurance, that a study of size ``n`` buys.

        Parameters
        ----------
        n : int or sequence of int
        criterion : Criterion, or the class APVC, VPVC, Precision, ALC or WOC
            The number asked about is ignored, so ``VPVC(1, k=3)`` gives the eps with a margin of 3.

        Returns
        -------
        xarray.DataArray
            For the element that does worst, with the standard error as the coordinate ``se``.
        """
        if isinstance(criterion, type) and issubclass(criterion, VarianceCriterion | ALC | WOC):
            criterion = criterion(1.0)
        goal = one(criterion)
        figures = [self._solver.achieved(size, goal) for size in arguments.each(arguments.count, "n", n)]
        return labelled.estimates(goal.figure, n, figures)

    def smallest_effect(
        self, n: Sizes, criterion: Assurance, *, vary: str | None = None, datasets: int | None = None
    ) -> "xr.DataArray":
        """Give the true value nearest to the threshold at which the claim is made with ``criterion.probability``.

        Parameters
        ----------
        n : int or sequence of int
        criterion : Assurance
            With ``above``, ``below`` or ``outside``, for which the upper side is given.
        vary : str, optional
            The scalar free variable whose value is sought, if that is not the target. The others keep the design prior.
        datasets : int, optional

        Returns
        -------
        xarray.DataArray
            With the standard error as the coordinate ``se``.
        """
        if not isinstance(criterion, Assurance) or criterion.within:
            raise TypeError(f"A smallest effect needs an Assurance with above=, below= or outside=, not {criterion!r}.")
        name = effect.varied_name(self._solver, criterion, vary)
        sizes, datasets = arguments.each(arguments.count, "n", n), arguments.datasets(datasets)
        return labelled.estimates(
            name, n, [effect.smallest(self._given, size, criterion, name, datasets) for size in sizes]
        )

    def sequential(
        self,
        criterion: Criteria,
        looks: Sizes,
        *,
        futility: float | Criterion | None = None,
        truth: Mapping[str, Any] | None = None,
        prob: float = 0.95,
        datasets: int | None = None,
    ) -> Sequential:
        """Simulate a study that stops at the first look at which it meets the goal, or is futile.

        Parameters
        ----------
        criterion : Criterion or list of them
            The study stops when its own posterior meets every goal.
        looks : sequence of int, or int
            Rising sizes, or a number of evenly spaced looks that end at the fixed plan's size.
        futility : float or Criterion, optional
            Also stop when the posterior probability of an ``Assurance``'s claim falls below this number, or when
            this criterion's goal is met.
        truth, prob, datasets
            As in ``operating_characteristics``. The fixed plan is made under the design prior, whatever ``truth`` is.
        """
        rule = stopping.StoppingRule(
            several(criterion), futility, arguments.share("prob", prob), arguments.datasets(datasets)
        )
        return stopping.sequential(self._given, rule, looks, truth)


def _characteristics(
    solver: Solver, n: int, criteria: Sequence[Criterion], prob: float, datasets: int | None
) -> "xr.Dataset":
    [sample] = solver.looks([n], datasets, criteria)
    with np.errstate(all="ignore"):
        met, estimate = sample.met(criteria), sample.posterior().mean
        found = characteristics.characteristics(
            criteria, solver.labels, sample.truth, met, estimate, sample.ranks(), prob
        )
    if (chance := solver.exact_chance(n, criteria)) is not None:
        is_fixed = np.ptp(sample.truth) == 0
        for name in ("assurance", *("power", "false_positive_rate") * bool(is_fixed)):
            if name in found and not np.isnan(found[name][0]):
                found[name] = np.array([chance]), np.zeros(1)
    table = characteristics.table(found, solver.labels)
    if len(criteria) == 1 and isinstance(criteria[0], Assurance):
        table["ceiling"] = table["assurance"].copy(data=solver.ceiling(criteria[0]).reshape(table["assurance"].shape))
    return table
