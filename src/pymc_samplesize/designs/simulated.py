"""Answers from simulated studies."""

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
import xarray as xr

from pymc_samplesize import advice
from pymc_samplesize.checking import simulated as checks
from pymc_samplesize.criteria import ALC, Assurance, Criterion
from pymc_samplesize.designs import evidence
from pymc_samplesize.designs.grid import NOTHING, Grid
from pymc_samplesize.errors import ModelError, Unreachable
from pymc_samplesize.fisher.limit import SimulatedLimit
from pymc_samplesize.fisher.regularity import STILL_PLANS
from pymc_samplesize.results import labelled
from pymc_samplesize.results.characteristics import binomial_error
from pymc_samplesize.results.coverage import Coverage
from pymc_samplesize.results.plan import Plan
from pymc_samplesize.results.verification import Verification
from pymc_samplesize.search.costed import CostedSearch
from pymc_samplesize.search.moments import variance_moments
from pymc_samplesize.search.planner import Planner, SearchResult
from pymc_samplesize.search.solver import Request, Solver
from pymc_samplesize.simulation import single
from pymc_samplesize.simulation.choice import Choice
from pymc_samplesize.simulation.datasets.draw import Compression, expected_events, simulate
from pymc_samplesize.simulation.datasets.subsamples import Subsamples
from pymc_samplesize.simulation.execution.block import Overflow
from pymc_samplesize.simulation.execution.progress import Progress
from pymc_samplesize.simulation.execution.workers import one_blas_thread
from pymc_samplesize.simulation.fitted import FittedSample
from pymc_samplesize.simulation.looks import at_each_look
from pymc_samplesize.simulation.pilot import posterior_of
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.studies import Studies, plain_results, until_checks_pass
from pymc_samplesize.simulation.truths.strata import Plain
from pymc_samplesize.sizes import Costing, round_up
from pymc_samplesize.wording import listed

_DATASETS_PER_CELL = 512


@contextmanager
def contained() -> Iterator[None]:
    """Keep numerical warnings from extreme draws to ourselves, and undo what worker threads do to filters."""
    with (
        warnings.catch_warnings(action="ignore", category=RuntimeWarning),
        np.errstate(all="ignore"),
        one_blas_thread(),
    ):
        yield


class SimulatedSolver(Solver):
    """``describe`` gives the plan's description, and ``live`` the hyperparameters that may change."""

    def __init__(
        self, setup: Setup, pilot_rows: int, progressbar: bool, describe: Callable[[], Any], live: Mapping[str, Any]
    ) -> None:
        self._progressbar, self._describe, self._live = progressbar, describe, live
        self._use(setup, pilot_rows)
        self._check_that_it_simulates()

    def _use(self, setup: Setup, pilot_rows: int = 0) -> None:
        self._setup, self._planner = setup, Planner(setup, pilot_rows)
        self.labels, self.unit = setup.labels, setup.growth.unit
        self.scalars = [
            name for name, shape in setup.growth.first.functions.parameters.shapes.items() if np.prod(shape) == 1
        ]
        vars(self).pop("asymptotics", None)

    def _with(self, setup: Setup) -> Self:
        other = copy.copy(self)
        other._use(setup)
        return other

    def given(self, truth: Any) -> Self:
        return self._with(self._setup.varied(truth))

    def _check_that_it_simulates(self) -> None:
        setup = self._setup
        model = setup.growth.at(min(setup.growth.first.n, 200)) if setup.growth.proportional else setup.growth.first
        rng = setup.rng(8)
        theta = setup.prior(model).draw(2, rng)
        names = listed([name for sized in model.terms for name in sized.term.names])
        if setup.simulator:
            setup.simulator(model, theta, rng)
            return
        try:
            simulate(model, {name: x[-2:] for name, x in model.functions.parameters.probes.items()}, Compression(), rng)
        except NotImplementedError as error:
            raise ModelError(
                f"The likelihood of {names} cannot draw values, so studies cannot be simulated. Give the "
                "distribution random= or dist=, or pass simulator=lambda values, n, rng: ... to Design."
            ) from error
        except IndexError as error:
            raise ModelError(f"A covariate of {names} indexes a group that the model lacks: {error}") from error

    @contextmanager
    def _working(self) -> Iterator[Progress]:
        progress = Progress(self._progressbar)
        with contained():
            try:
                yield progress
            except Overflow as overflow:
                raise self._planner.explained(overflow) from None
            finally:
                progress.close()

    def plan(self, request: Request) -> Plan:
        growth = self._setup.growth
        costing = Costing(request.cost, request.multiple_of, list(growth.axes), growth.rows_in_groups)
        if request.budget is not None:
            costing.refuse_small(request.budget)
        with self._working() as progress:
            if len(costing.axes) > 1:
                best = CostedSearch(self._planner, request, costing, progress).run()
                solver, point = self._with(self._setup.varied(ray=best.ray)), dict(best.ray.point)
                return solver._plan(
                    request, best.found, best.ray.n, 1, point, costing, progress, costs=lambda: best.costs
                )
            if not growth.proportional and not growth.rows_in_groups and len(growth.axes) > 1:
                example = ", ".join(f'"{name}": 1' for name in growth.axes)
                raise ValueError(
                    f"The model function has several sizes. Say what each costs, as with cost={{{example}}}."
                )
            [(name, step)] = costing.multiples.items()
            if request.budget is None:
                found = self._planner.find(request.criteria, request.rtol, request.max_n, progress)
                n = round_up(max(each.root.n for each in found), step)
            else:
                found, n = [], costing.most(name, {}, request.budget, request.max_n)
            if n > request.max_n:
                raise advice.no_multiple(step, n, request.max_n)
            return self._plan(request, found, n, step, {name: n}, costing, progress)

    def _plan(
        self,
        request: Request,
        found: list[SearchResult],
        n: int,
        step: int,
        point: dict[str, int],
        costing: Costing,
        progress: Progress,
        **makers: Callable[..., Any],
    ) -> Plan:
        """``found`` holds the searches, if there were any, and ``step`` is what n must be a multiple of."""
        setup, planner, criteria = self._setup, self._planner, request.criteria
        if found:
            binding = near = max(found, key=lambda each: each.root.n)
            notes, roots = planner.notes(binding), [each.root for each in found]
            is_close = abs(n - binding.root.n) <= max(1, 0.05 * n) and (len(criteria) == 1 or n > 50)
            if not is_close or (len(point) > 1 and not setup.parameters_grow):
                near = planner.measure(binding.criterion, n, progress)
            shift = 1 if len(point) == 1 else n / binding.root.n
            low, high = (round_up(shift * max(root.interval[end] for root in roots) - 1e-9, step) for end in (0, 1))
        else:
            found = [planner.measure(each, n, progress) for each in criteria]
            shortfalls = [each.criterion.shortfall(each.root.results.law(each.criterion)).max() for each in found]
            binding = near = found[int(np.argmax(shortfalls))]
            reached = binding.criterion.achieved(binding.root.results.law(binding.criterion))
            shift, notes, low, high = (
                1,
                [advice.over_budget(binding.criterion, reached)] * bool(max(shortfalls) >= 1),
                n,
                n,
            )
        criterion, root, studies, model = binding.criterion, near.root, near.studies, setup.growth.at(n)
        probability, error = evidence.success(root, criteria, n, studies.truths.group)
        diagnostics = evidence.diagnostics(binding.studies, binding.root.anchor, binding.root.results)
        events: dict[str, Any] = {}
        if any(sized.term.censored for sized in model.terms) and not setup.simulator:
            rng = setup.rng(7)
            events = expected_events(model, setup.prior(model).draw(4000, rng), rng)
        enrolment = model.enrolment
        makers |= {
            "n_apvc": lambda: planner.on_average(binding, request.rtol, request.max_n, progress),
            "achieved": lambda: criterion.achieved(evidence.law_near(root, criterion, n)),
            "interval_length": lambda: float(evidence.law_near(root, ALC(1.0, kind="eti"), n).mean().max()),
            "kl_sizes": partial(checks.kl_sizes, setup, criterion),
            "protection": partial(self.protection, criterion),
            "description": self._describe,
            "simulations": partial(evidence.simulations, studies, root.anchor, root.results, criterion),
            "curve": partial(evidence.curve, binding.studies, binding.root, criterion, n),
            "study": partial(single.study, studies, root.anchor),
            "verify": partial(self.verify, studies.choice(root.anchor)),
            "solver": lambda: self,
        }
        return Plan(
            criteria=criteria,
            n_by_criterion=tuple(round(shift * each.root.n) for each in found),
            criterion=criterion,
            target=model.functions.target.name,
            binding_target=setup.labels[int(criterion.shortfall(root.results.law(criterion)).argmax())],
            n=n,
            n_interval=(min(low, n), max(high, n)),
            unit=self.unit,
            sizes=dict(model.sizes),
            arms={
                name: count for name, (count, _) in enrolment.items() if len(enrolment) > 1 and name not in model.sizes
            },
            completers={
                name: count * kept
                for name, (count, kept) in enrolment.items()
                if any(x < 1 for _, x in enrolment.values())
            },
            allocation={} if request.cost is None else point,
            cost=None if request.cost is None else costing(point),
            budget=request.budget,
            expected_events=events,
            success_probability=probability,
            success_se=error,
            ceiling=float(planner.ceiling(criterion).min())
            if isinstance(criterion, Assurance) and not setup.is_misspecified
            else None,
            engine=diagnostics["engine"],
            diagnostics=diagnostics,
            checks=evidence.in_words(diagnostics),
            notes=(*setup.growth.notes, *notes),
            seed=setup.entropy,
            makers={name: contained()(make) for name, make in makers.items()},
        )

    def achieved(self, n: int, criterion: Criterion) -> tuple[float, float]:
        with self._working() as progress:
            found = self._planner.measure(criterion, n, progress)
            return found.root.results.law(criterion).with_error(criterion.achieved, found.studies.truths.group)

    def ceiling(self, criterion: Assurance) -> np.ndarray:
        with contained():
            return (
                np.full(len(self.labels), np.nan) if self._setup.is_misspecified else self._planner.ceiling(criterion)
            )

    def looks(self, sizes: Sequence[int], datasets: int | None, criteria: Sequence[Criterion]) -> list[FittedSample]:
        with self._working() as progress:
            for each in criteria:
                self._planner.refuse_discrete(each)
            return at_each_look(self._setup, sizes, datasets, progress)

    def study(self, n: int, index: int) -> xr.DataTree:
        with self._working() as progress:
            return single.study(Studies(self._setup, Plain(), progress), n, index)

    def verify(self, choice: Choice | None, n: int, datasets: int) -> Verification:
        from pymc_samplesize.checking.verify import verify

        with self._working() as progress:
            return verify(self._setup, choice, n, datasets, progress)

    def precision(self, sizes: list[int], datasets: int | None) -> xr.Dataset:
        with self._working() as progress:
            figures = [variance_moments(self._planner, n, datasets, progress) for n in sizes]
        return labelled.precision_table(sizes, self._setup.labels, np.array(figures))

    def simulate(self, n: int, datasets: int) -> xr.DataTree:
        def work(studies: Studies) -> xr.DataTree:
            return evidence.simulations(studies, n, studies.checked(n, datasets))

        with self._working() as progress:
            return until_checks_pass(self._setup, Plain(), progress, work)

    def coverage(
        self, n: int, extra: Sequence[Mapping[str, Any]], prob: float, looks: int, datasets: int, required: float
    ) -> Coverage:
        setup = self._setup
        if len(setup.labels) > 1:
            raise ModelError(f"Coverage is for one element at a time. Select one of {setup.labels} with coords=.")
        with self._working() as progress:
            points = checks.true_values(setup, extra)
            found = [checks.coverage_at(setup, n, point, prob, looks, datasets, progress) for point in points]
        values, coverage = zip(*found, strict=True)
        return Coverage(setup.labels[0], n, values, coverage, datasets, required, looks)

    def _limit(self) -> SimulatedLimit:
        setup = self._setup
        with self._working() as progress:
            if screen := self._planner.screen(relative=False, will_fit=False):
                return SimulatedLimit(setup, screen, progress)
        ladder = setup.ladder(setup.growth.first)
        if setup.simulator:
            cause = "a simulator makes the data, so the model's own information does not describe them"
        elif ladder.density is None:
            cause = f"JAX cannot differentiate the model ({ladder.obstacle})"
        else:
            cause = (
                "it is irregular: its support depends on a parameter, or its events are too rare to measure the score"
            )
        raise ModelError(f"This design has no limit from the Fisher information, because {cause}. {STILL_PLANS}")

    def success_rate(
        self, sizes: list[int], goals: Sequence[Criterion], truth: Any, data: Any, datasets: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        with self._working() as progress:
            setup = _under(self._setup, truth, data)
            found = [_success_rates(setup, n, goals, datasets, progress) for n in sizes]
        return np.array([rates for rates, _ in found]), np.array([binomial_error(*each) for each in found])

    def sensitivity(self, request: Request, grid: Grid, truth: Any, data: Any) -> list[Sequence[float]]:
        return [
            self._with(self._setup.set_hyperparameters(self._live, cell)).cell(request, truth, data) for cell in grid
        ]

    def cell(self, request: Request, truth: Any, data: Any) -> Sequence[float]:
        """This design's own row of a sensitivity table."""
        with self._working() as progress:
            try:
                root = self._planner.find(request.criteria, request.rtol, request.max_n, progress)[0].root
            except Unreachable:
                return NOTHING
            under = _under(self._setup, truth, data)
            if isinstance(under.simulator, Subsamples) and not under.simulator.holds(self._setup.growth.at(root.n)):
                return root.n, root.error, np.nan, np.nan
            rates, count = _success_rates(under, root.n, request.criteria, _DATASETS_PER_CELL, progress)
            return root.n, root.error, rates[0], float(binomial_error(rates[0], count))


def _under(setup: Setup, truth: Any, data: Any) -> Setup:
    if data is None:
        return setup.varied(truth)
    subsamples = Subsamples(setup, data)
    # Real data have no true values to start the fits from, so draws given all the rows stand in.
    return setup.varied(
        posterior_of(subsamples.everything(), setup.ladder(setup.growth.first), setup.rng(9)), subsamples
    )


def _success_rates(
    setup: Setup, n: int, goals: Sequence[Criterion], datasets: int | None, progress: Progress
) -> tuple[np.ndarray, int]:
    results = plain_results(setup, n, datasets, progress)
    return np.array([results.met([goal]).all(axis=1).mean() for goal in goals]), len(results)
