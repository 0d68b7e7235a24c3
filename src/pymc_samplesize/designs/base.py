"""The public calls of every design. They check their arguments, ask a solver, and label what it gives."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pymc_samplesize import arguments, progress
from pymc_samplesize.conjugate.laws.worth import worth_of
from pymc_samplesize.criteria import VPVC, Assurance, Criterion, Precision
from pymc_samplesize.designs import safety
from pymc_samplesize.designs.exact.solver import ExactSolver
from pymc_samplesize.designs.grid import Grid, refuse_many_cells
from pymc_samplesize.designs.planning import Question, make_plan
from pymc_samplesize.designs.scenarios import Scenarios, are_scenarios, drift, scenario_table
from pymc_samplesize.designs.sequential import Monitored, Monitoring
from pymc_samplesize.errors import ModelError
from pymc_samplesize.progress import MAX_TIME
from pymc_samplesize.results import characteristics, labelled
from pymc_samplesize.results.asymptotics import Asymptotics
from pymc_samplesize.results.coverage import DATASETS, Coverage
from pymc_samplesize.results.plan import Plan
from pymc_samplesize.results.sequential import Sequential
from pymc_samplesize.search import effect
from pymc_samplesize.search.calibration import Spending
from pymc_samplesize.search.solver import RealData, Request, Solution, Solver

if TYPE_CHECKING:
    import xarray as xr

    from pymc_samplesize.data.candidates import Candidates
    from pymc_samplesize.results.verification import Verification

type Criteria = Criterion | Sequence[Criterion]
type Sizes = int | Sequence[int] | np.ndarray


def one(criterion: Any) -> Criterion:
    if not isinstance(criterion, Criterion):
        raise TypeError(f"criterion must be one criterion, such as pss.VPVC(eps=0.1), not {criterion!r}.")
    return criterion


def several(criteria: Any) -> tuple[Criterion, ...]:
    if isinstance(criteria, list | tuple) and criteria:
        return tuple(dict.fromkeys(map(one, criteria)))
    return (one(criteria),)


def timed[**P, R](call: Callable[P, R]) -> Callable[P, R]:
    """Run a design's method under the clock that its ``max_time`` sets."""

    @wraps(call)
    def limited(*given: Any, **options: Any) -> R:
        with given[0]._clock(options.get("max_time", MAX_TIME)):
            return call(*given, **options)

    return limited


class BaseDesign:
    """A planned study whose size is still open.

    Every method takes ``max_time``, in seconds, or None for no limit. At the limit it raises ``OutOfTime``, unless
    ``sample_size`` can give an unfinished plan. The same call then carries on from the work that was finished.
    """

    _solver: Solver
    _notes: Sequence[str] = ()
    _progressbar = False
    _unit: str | None = None

    @timed
    def sample_size(
        self,
        criterion: Criteria,
        *,
        rtol: float = 0.01,
        max_n: int = 10**8,
        cost: float | Mapping[Any, float] | Callable[..., float] | None = None,
        budget: float | None = None,
        multiple_of: int | Mapping[Any, int] = 1,
        choose: Any = None,
        looks: int | Sequence[float] | None = None,
        by: str | None = None,
        futility: float | Criterion | None = None,
        alpha: float | None = None,
        spending: Spending | None = None,
        null: Mapping[str, Any] | None = None,
        scenarios: Scenarios | None = None,
        max_time: float | None = MAX_TIME,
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
        choose : dict or data frame, optional
            Also choose how the rows are shared among candidates: every combination of these values of covariates, by
            ``pm.Data`` name or Bambi column, or a frame's rows. ``cost`` then prices one row: for all candidates, as a
            dict or a list with a price for each, or as a function of their values.
        looks : int or list of float, optional
            Find the largest size of a study that may stop early, at these fractions of it or at so many even ones.
        by, futility, alpha, spending, null
            As in ``sequential``. Without ``looks``, ``alpha`` sets the one threshold.
        scenarios : dict, optional
            Named sets of true values, under each of which the plan gives its operating characteristics.
        max_time : float or None
            Seconds. At this limit the plan gives the best size so far, with a wider interval and ``converged`` false.
            A search with ``looks`` raises ``OutOfTime`` instead.

        Raises
        ------
        Unreachable
            If no size up to ``max_n`` will do.
        OutOfTime
            If ``max_time`` passes before the search has fitted sizes on both sides of the answer.
        """
        if budget is not None and cost is None:
            raise ValueError("A budget needs a cost. To limit n itself, pass cost=1.")
        limits = arguments.share("rtol", rtol), arguments.count("max_n", max_n)
        budget = None if budget is None else arguments.positive("budget", budget)
        request = Request(several(criterion), *limits, cost, budget, multiple_of)
        design, candidates = (self, None) if choose is None else self._choosing(choose)
        monitoring = Monitoring(looks, by, futility, alpha, spending, null)
        return make_plan(Question(design, replace(request, candidates=candidates), monitoring, scenarios, max_time))

    @timed
    def precision(self, n: Sizes, *, datasets: int | None = None, max_time: float | None = MAX_TIME) -> "xr.Dataset":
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
        sizes, datasets = arguments.each(arguments.size, "n", n), arguments.datasets(datasets)
        figures = np.array([self._solver.moments(size, datasets) for size in sizes])
        return labelled.precision_table(sizes, self._solver.labels, figures)

    @timed
    def simulate(
        self, n: int, *, datasets: int = 1000, truth: Mapping[str, Any] | None = None, max_time: float | None = MAX_TIME
    ) -> "xr.DataTree":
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
        n, solver = arguments.size("n", n), self._given(truth)
        return labelled.simulation_tree(n, solver.samples([n], arguments.study_count(datasets, 1))[0], solver)

    @timed
    def study(
        self, n: int, index: int = 0, *, truth: Mapping[str, Any] | None = None, max_time: float | None = MAX_TIME
    ) -> "xr.DataTree":
        """Give the study at ``index`` of ``simulate(n, truth=truth)`` in full, for ArviZ.

        Returns
        -------
        xarray.DataTree
            With ``posterior``, ``observed_data``, ``constant_data``, ``posterior_predictive`` and ``truth``. A study
            so large that a sample of rows stood for it gets new rows at the same true values.
        """
        return self._given(truth).study(
            arguments.size("n", n), arguments.count("index", index, 0, arguments.MOST_DATASETS)
        )

    @timed
    def operating_characteristics(
        self,
        n: Sizes,
        criterion: Criteria,
        *,
        truth: Mapping[str, Any] | None = None,
        looks: int | Sequence[float] | None = None,
        by: str | None = None,
        futility: float | Criterion | None = None,
        prob: float = 0.95,
        datasets: int | None = None,
        max_time: float | None = MAX_TIME,
    ) -> "xr.Dataset":
        """Give the error rates of a study of size ``n``, under the design prior or at fixed true values.

        Parameters
        ----------
        n : int or sequence of int
        criterion : Criterion or list of them
            Only its goal for one study counts, and not its ``probability`` or ``k``.
        truth : dict, optional
            True values by name, for free variables or for a Deterministic that fixes one. Variables left out are drawn
            from the design prior. A dict of such dicts gives named scenarios, along a dim ``scenario``.
        looks, by, futility
            As in ``sequential``, for a study of at most ``n``.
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
            ``Best`` and ``ExpectedLoss`` add ``wrong_choice`` and ``mean_loss``, and a ``BayesFactor`` adds
            ``misleading_evidence``. Looks add ``expected_n`` and ``stops_early``, and with accrual ``expected_events``
            and ``expected_duration``. Each has a standard error, such as ``power_se``, and is NaN where no study is of
            its kind.
        """
        import xarray as xr

        sizes, criteria = arguments.each(arguments.size, "n", n), several(criterion)
        options = Monitoring(
            looks, by, futility, prob=arguments.share("prob", prob), datasets=arguments.datasets(datasets)
        )
        if looks is None and (by or futility):
            raise ValueError("by and futility are for a study with looks=.")

        def figures(size: int, truth: Any) -> "xr.Dataset":
            if looks is None:
                return characteristics.at_size(self._given(truth), size, criteria, options.prob, options.datasets)
            watched = Monitored(self._given, criteria, options)
            return watched.figures(watched.looks(size)[0], truth)

        tables = [
            (
                scenario_table(truth, partial(figures, size)) if are_scenarios(truth) else figures(size, truth)
            ).assign_coords(n=size)
            for size in sizes
        ]
        return xr.concat(tables, "n") if np.ndim(n) else tables[0]

    @timed
    def achievable(
        self, n: Sizes, criterion: Criterion | type[Criterion] = VPVC, *, max_time: float | None = MAX_TIME
    ) -> "xr.DataArray":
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
        if isinstance(criterion, type) and issubclass(criterion, Criterion):
            criterion = criterion.without_goal()
        goal = one(criterion)
        figures = [self._solver.measure(size, goal) for size in arguments.each(arguments.size, "n", n)]
        return labelled.estimates(goal.figure, n, figures)

    @timed
    def smallest_effect(
        self,
        n: Sizes,
        criterion: Assurance,
        *,
        vary: str | None = None,
        datasets: int | None = None,
        max_time: float | None = MAX_TIME,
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
        if not isinstance(criterion, Criterion) or criterion.claim is None or criterion.claim.side == "within":
            raise TypeError(f"A smallest effect needs an Assurance with above=, below= or outside=, not {criterion!r}.")
        name = effect.varied_name(self._solver, criterion, vary)
        sizes, datasets = arguments.each(arguments.size, "n", n), arguments.datasets(datasets)
        return labelled.estimates(
            name, n, [effect.smallest(self._given, size, criterion, name, datasets) for size in sizes]
        )

    @timed
    def sequential(
        self,
        criterion: Criteria,
        looks: int | Sequence[float] | np.ndarray,
        *,
        by: str | None = None,
        n: int | None = None,
        alpha: float | None = None,
        spending: Spending | None = None,
        null: Mapping[str, Any] | None = None,
        futility: float | Criterion | None = None,
        truth: Mapping[str, Any] | None = None,
        prob: float = 0.95,
        datasets: int | None = None,
        max_time: float | None = MAX_TIME,
    ) -> Sequential:
        """Simulate a study that stops at the first look at which it meets the goal, or is futile.

        Parameters
        ----------
        criterion : Criterion or list of them
            The study stops when its own posterior meets every goal.
        looks : sequence, or int
            Rising sizes, numbers of events or times. Or fractions of the rows or the expected events, which end at 1.
            Or a
            number of evenly spaced looks.
        by : {"rows", "events", "time"}, optional
            What the looks count. By default rows, and with ``accrual``, events.
        n : int, optional
            The number to enrol, where the looks do not say it. For fractions, it is by default the fixed plan's.
        alpha : float, optional
            Replace the criterion's threshold by one for each look, which together give this type I error.
        spending : {"obrien-fleming", "pocock"} or list, optional
            How that is shared among the looks: very little early on, which is the default; one threshold for all; or
            the error spent up to each.
        null : dict, optional
            The true values at which success is a type I error. By default, the target lies on the claim's threshold.
        futility : float or Criterion, optional
            Also stop when the posterior probability of the claim, or its Bayes factor, falls below this number, or when
            this criterion's goal is met.
        truth, prob, datasets
            As in ``operating_characteristics``. The fixed plan is made under the design prior, whatever ``truth`` is.
        """
        options = Monitoring(
            looks, by, futility, alpha, spending, null, arguments.share("prob", prob), arguments.datasets(datasets)
        )
        scenarios, truth = (truth, None) if are_scenarios(truth) else (None, truth)
        watched = Monitored(self._given, several(criterion), options, truth)
        schedule, fixed_n = watched.looks(None if n is None else arguments.size("n", n))
        watched.calibrate(schedule)
        if fixed_n is None or alpha:
            fixed_n = watched.fixed_size(schedule.n)
        return watched.result(schedule, fixed_n, scenarios, self._counted)

    @timed
    def drift(
        self,
        n: int,
        criterion: Criterion,
        truth: Mapping[str, Any],
        *,
        historical: float | None = None,
        looks: int | Sequence[float] | None = None,
        by: str | None = None,
        futility: float | Criterion | None = None,
        null: Mapping[str, Any] | None = None,
        datasets: int | None = None,
        max_time: float | None = MAX_TIME,
    ) -> "xr.Dataset":
        """Give the type I error and the power as one true value drifts from that of borrowed data.

        Parameters
        ----------
        n : int
        criterion : Assurance, Best or BayesFactor
        truth : dict
            One scalar variable, such as the control rate, with a list of values. Others may have one value each.
        historical : float, optional
            The value from which it drifts. By default, its median under the design prior.
        looks, by, futility, null, datasets
            As in ``sequential``.

        Returns
        -------
        xarray.Dataset
            ``type_one_error`` and ``power``, with their standard errors, over ``value``. ``pss.plot`` draws it.
        """
        options = Monitoring(looks, by, futility, null=null, datasets=arguments.datasets(datasets))
        return drift(Monitored(self._given, [one(criterion)], options), arguments.size("n", n), truth, historical)

    @timed
    def prior_ess(self, *, max_time: float | None = MAX_TIME) -> float:
        """Give the worth of the target's prior, with any data that are ``collected``, in units of n.

        It is the expected ratio of the prior's information to one unit's (Neuenschwander and others, 2020).
        """
        if len(self._solver.labels) > 1:
            raise ModelError(
                f"prior_ess is for one element at a time. Select one of {self._solver.labels} with coords=."
            )
        if not math.isfinite(worth := self._prior_ess()):
            raise ModelError(
                f"The prior of {self._solver.labels[0]} has no finite worth: its tails rule the expected ratio of its "
                "information to one unit's. That happens under very vague priors, and shapes below 1."
            )
        return float(worth)

    @timed
    def asymptotics(self, *, max_time: float | None = MAX_TIME) -> Asymptotics:
        """Give the large-n limit of n u², the instant size that follows from it, and k*.

        It comes from the Fisher information, with no posterior fits.

        Raises
        ------
        ModelError
            If the model is irregular, the target is not identified, or the limit has no finite SD.
        """
        return Asymptotics(self._solver.limit())

    @timed
    def success_rate(
        self,
        n: Sizes,
        eps: float | Sequence[float] | np.ndarray,
        *,
        truth: Any = None,
        data: Any = None,
        relative: bool = False,
        datasets: int | None = None,
        max_time: float | None = MAX_TIME,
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
        safety.refuse_both(truth, data)
        refuse_many_cells([n, eps])
        goals = [Precision(each, relative=relative) for each in arguments.each(arguments.positive, "eps", eps)]
        sizes, datasets = arguments.each(arguments.size, "n", n), arguments.datasets(datasets)
        solver = self._given(truth, None if data is None else RealData(data, sizes, datasets))
        rates, errors = np.array([[solver.chance(size, [goal], datasets) for size in sizes] for goal in goals]).T
        return labelled.success_table(n, eps, rates, errors)

    @timed
    def sensitivity(
        self,
        criterion: Criterion,
        grid: Mapping[str, Sequence[float] | np.ndarray],
        *,
        truth: Any = None,
        data: Any = None,
        rtol: float = 0.02,
        max_n: int = 10**8,
        max_time: float | None = MAX_TIME,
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
        safety.refuse_both(truth, data)
        cells = Grid(grid)
        request = Request((one(criterion),), arguments.share("rtol", rtol), arguments.count("max_n", max_n))
        return cells.table(
            [row for some in self._cells(cells) for row in safety.sensitivity(some, request, truth, data)]
        )

    @timed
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
        max_time: float | None = MAX_TIME,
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
        n, prob = arguments.size("n", n), arguments.share("prob", prob)
        if not 0 <= arguments.finite("tolerance", tolerance) < prob:
            raise ValueError(f"tolerance must be at least 0 and below prob, not {tolerance!r}.")
        extra: Any = [] if truth is None else [truth] if isinstance(truth, Mapping) else truth
        if not isinstance(extra, Sequence) or not all(isinstance(each, Mapping) for each in extra):
            raise TypeError(f"truth must be a dict from names to values, or a list of them, not {truth!r}.")
        watched = min(n, arguments.count("looks", looks, 2)) if monitored else 1
        solver, datasets = self._solver, arguments.study_count(datasets)
        if len(solver.labels) > 1:
            raise ModelError(f"Coverage is for one element at a time. Select one of {solver.labels} with coords=.")
        found = [solver.coverage(n, point, prob, watched, datasets) for point in solver.spread_of_truths(extra)]
        values, rates, counts, all_looks = zip(*found, strict=True)
        return Coverage(solver.labels[0], n, values, rates, counts[0], prob - tolerance, all_looks[0])

    @timed
    def robustness(
        self,
        criterion: VPVC,
        truth: Mapping[str, Any],
        *,
        datasets: int | None = None,
        max_time: float | None = MAX_TIME,
    ) -> "xr.Dataset":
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
        return safety.robustness(self._given, one(criterion), truth, arguments.datasets(datasets))

    @timed
    def transition(
        self,
        truth: Mapping[str, Any],
        eps: Sequence[float],
        k: Sequence[float] = (0, 0.25, 0.5, 0.75, 1, 1.5, 2, 3),
        *,
        datasets: int | None = None,
        max_time: float | None = MAX_TIME,
    ) -> "xr.Dataset":
        """Give the success rate of VPVC plans at true values, which becomes a step at k* as eps shrinks.

        Returns
        -------
        xarray.Dataset
            ``n``, ``success_rate`` and ``success_se`` over ``eps`` and ``k``, and the attribute ``k_star``.
            ``pss.plot`` draws it.
        """
        axes = {"eps": arguments.each(arguments.positive, "eps", eps), "k": arguments.each(arguments.finite, "k", k)}
        refuse_many_cells(axes.values())
        return safety.transition(self._given, truth, axes, arguments.datasets(datasets))

    @property
    def _counted(self) -> str:
        """What n counts."""
        if self._unit is None:
            return self._solver.unit
        # Arms that are variables of their own have their own rows, and n counts those of the first.
        outcomes = {name.partition("[")[0] for name in self._solver.sizes()}
        counted = self._solver.unit.rpartition(" of ")[2]
        return f"{self._unit} with {counted}" if len(outcomes) > 1 and counted in outcomes else self._unit

    def _prior_ess(self) -> float:
        assert isinstance(self._solver, ExactSolver)
        return worth_of(self._solver.family)

    def _clock(self, max_time: float | None) -> AbstractContextManager[None]:
        return progress.limited(max_time, self._progressbar)

    def _given(self, truth: Any = None, data: RealData | None = None) -> Solver:
        """The solver for these true values, or for subsamples of these data."""
        return self._solver.given(safety.stated(truth), data)

    def _choosing(self, choose: Any) -> tuple[Self, "Candidates"]:
        """The design in which each candidate is an arm."""
        raise ModelError("choose needs covariates, which a closed form has not. Write the model for pss.Design.")

    def _cells(self, grid: Grid) -> Iterator[Sequence[Solver | None]]:
        """A solver for each cell whose prior exists, in batches that can be used side by side."""
        raise NotImplementedError

    def _verify(self, solution: Solution, datasets: int) -> "Verification":
        raise ValueError("This plan has no PyMC model, which verify needs. Make it with pss.Design(model, target).")

    def _using(self, solver: Solver) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), _solver=solver)
        return other
