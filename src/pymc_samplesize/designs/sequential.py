"""Studies that may stop early, or whose threshold is set for a type I error."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_samplesize import arguments, tuning
from pymc_samplesize.criteria.base import Criterion
from pymc_samplesize.designs import safety, schedule
from pymc_samplesize.designs.scenarios import scenario_table
from pymc_samplesize.errors import NoNull, NoVariance, SizeRefused, Unmeasurable, Unreachable
from pymc_samplesize.results import characteristics
from pymc_samplesize.results.sequential import Sequential
from pymc_samplesize.search.calibration import Calibration
from pymc_samplesize.search.largest import largest
from pymc_samplesize.search.solver import Amended, Request, Solution, Solver
from pymc_samplesize.search.stopping import Stopped, StoppingRule, rate_of, under_null
from pymc_samplesize.sizes import Looks
from pymc_samplesize.wording import values_in_words

if TYPE_CHECKING:
    import xarray as xr

# A fixed plan this many times the last look is no rival to it.
_FURTHEST = 20
_NULL_DATASETS = 8192
# Thresholds are found again once n has moved by this share.
_RECALIBRATED = 0.2


@dataclass(frozen=True)
class Monitoring:
    """The arguments of ``sequential`` that say how a study is watched."""

    looks: Any = None
    by: str | None = None
    futility: Any = None
    alpha: float | None = None
    spending: Any = None
    null: Mapping[str, Any] | None = None
    prob: float = 0.95
    datasets: int | None = None


class Monitored:
    """A design under a stopping rule.

    ``given`` gives its solver for some true values, and the main ones are ``truth``.
    """

    def __init__(
        self, given: Callable[[Any], Solver], criteria: Sequence[Criterion], options: Monitoring, truth: Any = None
    ) -> None:
        self._given, self._options, self._criteria, self._truth = given, options, tuple(criteria), truth
        self.solver = given(truth)
        self.by = "rows" if options.looks is None else schedule.measure(self.solver, options.by)
        self.rule = StoppingRule.of(self.solver, criteria, options.futility)
        self.calibration = Calibration.of(options.alpha, options.spending)
        # The goals of the study of fixed size with which this is compared.
        self.guides = self.rule.criteria
        if self.calibration and (len(criteria) > 1 or not self.rule.asserting or self.rule.thresholds):
            raise ValueError("alpha sets the thresholds of one Assurance, Best or BayesFactor, so give just that.")

        if self.calibration:
            self.guides = (self.calibration.guide(self.guides[0]),)

    def null(self, truth: Any) -> Solver:
        if self._options.null is not None:
            return self._given({**(truth or {}), **safety.stated(self._options.null)})
        return under_null(self._given(truth), self.rule.asserting)

    def null_names(self, name: str) -> bool:
        return any(getattr(key, "name", key) == name for key in self._options.null or ())

    @property
    def _null_datasets(self) -> int | None:
        """A rate of a few percent needs more studies than others do."""
        if self._options.datasets or not self.calibration:
            return self._options.datasets
        return _NULL_DATASETS * (8 if self.solver.is_exact else 1)

    def calibrate(self, looks: Looks) -> None:
        if self.calibration:
            try:
                null = self.null(self._truth)
            except NoNull as error:
                raise NoNull(
                    f"alpha needs the true values under the null, but {error}. State them as null={{...}}."
                ) from None
            found, alone = self.calibration.thresholds(null, self.rule.criteria[0], looks, self._null_datasets or 0)
            self.rule, self.guides = replace(self.rule, thresholds=found), (self.guides[0].doubted(alone),)

    def looks(self, n: int | None) -> tuple[Looks, int | None]:
        """Also gives the size of the fixed plan, if that had to be found."""
        given, fixed_n = self._options.looks, None
        if given is None:
            return Looks.of_sizes([n or 1]), None
        if not schedule.are_fractions(given, self.by):
            return schedule.as_given(given, self.by, n), None
        fractions = schedule.fractions_of(given)
        if n is None:
            n = fixed_n = self._given(None).solve(Request(self.guides, 0.02, 10**8)).n
        if not np.ndim(given) and self.by == "rows":
            fractions = schedule.fractions_of(min(given, n))
        return schedule.at_fractions(self._given(None), fractions, self.by, n), fixed_n

    def fixed_size(self, most: int) -> int | None:
        try:
            return self._given(None).solve(Request(self.guides, 0.02, _FURTHEST * most)).n
        except (Unreachable, NoVariance, SizeRefused, Unmeasurable):
            return None

    def type_one_error(self, looks: Looks, truth: Any) -> Stopped:
        return self.rule.run(self.null(truth), looks, self._null_datasets)

    def success(self, looks: Looks, truth: Any) -> tuple[float, float]:
        return self.rule.run(self._given(truth), looks, self._options.datasets).success

    def figures(self, looks: Looks, truth: Any) -> "xr.Dataset":
        stopped = self.rule.run(self._given(truth), looks, self._options.datasets)
        return characteristics.at_stopping(stopped, self.rule.criteria, looks, self._options.prob)

    def result(
        self, looks: Looks, fixed_n: int | None, scenarios: Any, unit: str, datasets: int | None = None
    ) -> Sequential:
        stopped = self.rule.run(self.solver, looks, datasets or self._options.datasets)
        figures = characteristics.at_stopping(stopped, self.rule.criteria, looks, self._options.prob)
        null_rate: tuple[float | None, float | None] = None, None
        notes, no_null = [], None
        try:
            under = self.type_one_error(looks, self._truth)
            null_rate = under.success
            notes = self._excess_in_words(*rate_of(under.ever_met))
        except NoNull as error:
            no_null = str(error)
        asserting, calibration = self.rule.asserting, self.calibration
        stated = (float(asserting.threshold_of(np.array(asserting.bound))),) * len(looks.at) if asserting else ()
        described = self._given(None).description()
        return Sequential(
            criteria=self._criteria,
            target=", ".join(self.solver.labels),
            unit=unit,
            n=looks.n,
            by=looks.by,
            thresholds=self.rule.thresholds or stated,
            futility=self._options.futility,
            alpha=calibration.alpha if calibration else None,
            spending=calibration.spending if calibration else None,
            datasets=len(stopped.look),
            fixed_n=fixed_n,
            type_one_error=null_rate[0],
            type_one_error_se=null_rate[1],
            why_no_type_one_error=no_null,
            truth=values_in_words(self._truth),
            null=values_in_words(self._options.null),
            arms=self.solver.arms(looks.n),
            sizes=self.solver.sizes(looks.n),
            growth=self.solver.growth,
            description=described,
            notes=tuple(notes),
            seed=self.solver.entropy,
            stopping=characteristics.stopping_table(stopped, looks),
            characteristics=figures,
            scenarios=scenario_table(scenarios, partial(self.figures, looks)) if scenarios else None,
        )

    def _excess_in_words(self, rate: float, error: float) -> list[str]:
        if not self.calibration or rate < self.calibration.alpha + tuning.SURE_SIDE * error:
            return []
        return [
            f"On fresh studies the type I error is {rate:.2%}, which is above alpha. That happens where outcomes "
            "are few and discrete. Pass more datasets=, or a smaller alpha."
        ]

    def solve(self, request: Request, scenarios: Any, unit: str) -> Solution:
        """The largest size, and the plan of its last look."""
        [criterion, *others], solver = self.guides, self.solver
        if others or not criterion.share or request.cost is not None or request.candidates:
            raise ValueError(
                "looks and alpha take one criterion that has a probability, and no cost or choose. Find the "
                "proportions first, and then use plan.design.sample_size(..., looks=)."
            )
        fixed = solver.solve(replace(request, criteria=self.guides, rtol=max(request.rtol, 0.02)))
        if self._options.looks is None:
            return self._with_one_look(fixed, request, scenarios)
        fractions, calibrated_at = schedule.fractions_of(self._options.looks), 0

        def looks_at(n: int) -> Looks:
            nonlocal calibrated_at
            looks = schedule.at_fractions(solver, fractions, self.by, n)
            if abs(n - calibrated_at) > _RECALIBRATED * n:
                self.calibrate(looks)
                calibrated_at = n
            return looks

        def with_looks(n: int, count: int) -> tuple[float, float]:
            looks = looks_at(n)
            return self.rule.run(solver, looks, count).success

        step = arguments.count("multiple_of", request.multiple_of)
        found = largest(
            with_looks, lambda n, count: solver.chance(n, self.guides, count), fixed.n, criterion.share, request, step
        )
        looks = looks_at(found.n)
        result = self.result(
            looks, self.fixed_size(found.n) if self.calibration else fixed.n, scenarios, unit, found.datasets
        )
        last = solver.solve(replace(request, criteria=self.rule.at_look(-1), n=found.n))
        solution = Amended(
            last,
            success_probability=result.success_probability,
            success_se=result.success_se,
            error_rates={},
            sequential=result,
        )
        solution.n_interval, solution.n_se, solution.converged = found.interval, found.error, found.converged
        solution.n_by_criterion, solution.criterion = (found.n,), last.criterion
        solution.details["scenarios"] = result.scenarios
        return solution

    def _with_one_look(self, solution: Solution, request: Request, scenarios: Any) -> Solution:
        """The threshold depends a little on n, so the two are found in turns."""
        for _ in range(4):
            n = solution.n
            self.calibrate(Looks.of_sizes([n]))
            solution = self.solver.solve(replace(request, criteria=self.rule.at_look(0)))
            if abs(solution.n - n) <= _RECALIBRATED * n:
                break
        looks = Looks.of_sizes([solution.n])
        rate = self.type_one_error(looks, None).success
        errors = {"type_one_error": rate, **solution.findings()["error_rates"]}
        solution = Amended(solution, error_rates=errors, notes=self._excess_in_words(*rate))
        solution.details["scenarios"] = scenario_table(scenarios, partial(self.figures, looks)) if scenarios else None
        return solution
