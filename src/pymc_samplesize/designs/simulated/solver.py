"""The solver for any model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from pymc_samplesize.checking import simulated as checks
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.designs.simulated import single
from pymc_samplesize.designs.simulated.chosen import chosen
from pymc_samplesize.designs.simulated.solution import SimulatedSolution
from pymc_samplesize.engines.contained import contained
from pymc_samplesize.errors import ModelError, NoLimit, NoNull
from pymc_samplesize.fisher.limit import SimulatedLimit
from pymc_samplesize.fisher.regularity import STILL_PLANS
from pymc_samplesize.laws.limit import Limit
from pymc_samplesize.model.read.inverse import Inverse
from pymc_samplesize.model.read.stated import OneElement
from pymc_samplesize.model.read.target_prior import ModelPrior
from pymc_samplesize.search.moments import variance_moments
from pymc_samplesize.search.planner import Planner
from pymc_samplesize.search.solver import RealData, Request, Solution, Solver
from pymc_samplesize.simulation.datasets.draw import Compression, expected_events, simulate
from pymc_samplesize.simulation.datasets.subsamples import Subsamples
from pymc_samplesize.simulation.execution.block import Overflow
from pymc_samplesize.simulation.fitted import FittedSample
from pymc_samplesize.simulation.looks import at_each_look
from pymc_samplesize.simulation.pilot import posterior_of
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.streams import Stream
from pymc_samplesize.simulation.studies import Studies
from pymc_samplesize.simulation.truths.strata import Plain
from pymc_samplesize.sizes import Looks
from pymc_samplesize.wording import listed


class SimulatedSolver(Solver):
    """``describe`` gives the plan's description."""

    def __init__(self, setup: Setup, pilot_rows: int, describe: Callable[[], Any]) -> None:
        parameters = setup.growth.first.functions.parameters
        super().__init__(
            labels=setup.labels,
            unit=setup.growth.unit,
            scalars=[name for name, shape in parameters.shapes.items() if np.prod(shape) == 1],
            entropy=setup.entropy,
            priors_agree=setup.priors_agree,
            has_accrual=setup.growth.first.duration is not None,
            is_censored=any(sized.grows and sized.term.is_cut_off for sized in setup.growth.first.terms),
            growth=setup.growth.in_words,
            dims=parameters.dims,
            coords=parameters.coords,
        )
        self.setup, self.planner, self.describe = setup, Planner(setup, pilot_rows), describe
        self._pilot_rows = pilot_rows
        self._limit: SimulatedLimit | None = None

    def __reduce__(self) -> tuple:
        return SimulatedSolver, (self.setup, self._pilot_rows, self.describe)

    def using(self, setup: Setup) -> Self:
        return self if setup is self.setup else type(self)(setup, 0, self.describe)

    def given(self, truth: Any = None, data: RealData | None = None) -> Self:
        setup = self.setup
        with self.working():
            if data is None:
                return self.using(setup.varied(truth))
            subsamples = Subsamples(setup, data.rows)
            # Real data have no true values to start the fits from, so draws given all the rows stand in.
            draws = posterior_of(
                subsamples.everything(), setup.ladder(setup.growth.first).model, setup.rng(Stream.PILOT)
            )
            return self.using(setup.varied(draws, subsamples))

    def check_that_it_simulates(self) -> None:
        setup = self.setup
        model = setup.growth.at(min(setup.growth.first.n, 200)) if setup.growth.is_steady else setup.growth.first
        rng = setup.rng(Stream.TRIAL_RUN)
        probes = {name: x[-2:] for name, x in model.functions.parameters.probes.items()}
        theta = probes if setup.is_deferred else setup.prior(model).draw(2, rng)
        names = listed([name for sized in model.terms for name in sized.term.visible])
        if setup.simulator:
            setup.simulator(model, theta, rng)
            return
        try:
            simulate(model, probes, Compression(), rng)
        except NotImplementedError as error:
            raise ModelError(
                f"The likelihood of {names} cannot draw values, so studies cannot be simulated. Give the "
                "distribution random= or dist=, or pass simulator=lambda values, n, rng: ... to Design."
            ) from error
        except IndexError as error:
            raise ModelError(f"A covariate of {names} indexes a group that the model lacks: {error}") from error

    @contextmanager
    def working(self, criterion: Criterion | None = None) -> Iterator[None]:
        with contained():
            try:
                yield
            except Overflow as overflow:
                raise self.planner.explained(overflow, criterion) from None

    def solve(self, request: Request) -> Solution:
        with self.working(request.criteria[0]):
            request = request.ready_for(self)
            return chosen(self, request) if request.candidates else SimulatedSolution(self, request)

    def reseeded(self) -> Self:
        return self.using(self.setup.reseeded())

    def with_target_at(self, element: int, value: float) -> Self:
        functions, label = self.setup.growth.first.functions, self.labels[element]
        with self.working():
            if (inverse := Inverse.of(functions.parameters, functions.target.element(element))) is None:
                raise NoNull(f"many sets of true values give {label} = {value:g}")
            return self.given(OneElement(inverse.name, inverse.element, inverse.own_value(label, value)))

    def description(self) -> dict[str, Any]:
        with self.working():
            return self.describe()

    def planned_end(self, n: int) -> dict[str, float]:
        with self.working():
            if (duration := self.setup.growth.at(n).duration) is None:
                return {"rows": n}
            return {"rows": n, "events": sum(self.expected_events(n).values()), "time": duration}

    def arms(self, n: int) -> dict[str, int]:
        with self.working():
            model = self.setup.growth.at(n)
        others = {*model.sizes, *self.setup.growth.followers}
        return {name: x for name, (x, _) in model.enrolment.items() if len(model.enrolment) > 1 and name not in others}

    def sizes(self, n: int | None = None) -> dict[str, int]:
        with self.working():
            model = self.setup.growth.first if n is None else self.setup.growth.at(n)
        return dict(model.sizes) if sum(sized.grows for sized in model.terms) > 1 else {}

    def expected_events(self, n: int) -> dict[str, float]:
        model, rng = self.setup.growth.at(n), self.setup.rng(Stream.EVENTS)
        if self.setup.simulator or not any(sized.term.censored for sized in model.terms):
            return {}
        return expected_events(model, self.setup.prior(model).draw(4000, rng), rng)

    def prior(self) -> ModelPrior:
        return self._prior

    @cached_property
    def _prior(self) -> ModelPrior:
        model = self.setup.growth.first
        return ModelPrior(model.functions, lambda name: self.setup.prior(model).quantile_function(name))

    def about(self, criteria: Sequence[Criterion]) -> tuple[Criterion, ...]:
        with self.working():
            return super().about(criteria)

    def measure(self, n: int, criterion: Criterion) -> tuple[float, float]:
        with self.working():
            [criterion] = self.about([criterion])
            found = self.planner.measure(criterion, n)
            return found.root.results.law(criterion).with_error(criterion.achieved, found.studies.truths.group)

    def moments(self, n: int, datasets: int | None) -> np.ndarray:
        with self.working():
            return variance_moments(self.planner, n, datasets)

    def ceiling(self, criterion: Criterion) -> np.ndarray:
        if self.setup.is_misspecified:
            return np.full(len(self.labels), np.nan)
        with self.working():
            return self.planner.ceiling(criterion)

    def samples(
        self, sizes: Sequence[int], datasets: int | None, criteria: Sequence[Criterion] = ()
    ) -> list[FittedSample]:
        return self.at_looks(Looks.of_sizes(sizes), datasets, [criteria] * len(sizes))

    def at_looks(
        self, looks: Looks, datasets: int | None, criteria: Sequence[Sequence[Criterion]]
    ) -> list[FittedSample]:
        with self.working():
            criteria = list(map(self.about, criteria))
            for each in criteria[-1]:
                self.planner.refuse_discrete(each)
            return at_each_look(self.setup, looks, datasets, criteria)

    def study(self, n: int, index: int) -> xr.DataTree:
        with self.working():
            return single.study(Studies(self.setup, Plain()), n, index)

    def spread_of_truths(self, extra: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        with self.working():
            return checks.true_values(self.setup, extra)

    def limit(self) -> Limit:
        with self.working():
            if not self._limit and (screen := self.planner.screen(relative=False, will_fit=False)):
                self._limit = SimulatedLimit(self.setup, screen)
        if self._limit:
            return self._limit
        if self.setup.simulator:
            cause = "a simulator makes the data, so the model's own information does not describe them"
        elif obstacle := self.setup.ladder(self.setup.growth.first).model.obstacle:
            cause = f"JAX cannot differentiate the model ({obstacle})"
        else:
            cause = (
                "it is irregular: its support depends on a parameter, or its events are too rare to measure the score"
            )
        raise NoLimit(f"This design has no limit from the Fisher information, because {cause}. {STILL_PLANS}")
