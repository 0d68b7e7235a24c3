"""A design whose answers come from simulated studies."""

import dataclasses
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from pymc_samplesize.checking import simulated as checks
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.designs.base import BaseDesign
from pymc_samplesize.designs.grid import NOTHING, Grid, binomial_error
from pymc_samplesize.engines.toolbox import Rung
from pymc_samplesize.errors import ModelError, Unreachable
from pymc_samplesize.results import advice, labelled
from pymc_samplesize.results.coverage import Coverage
from pymc_samplesize.results.plan import Plan
from pymc_samplesize.results.verification import Verification
from pymc_samplesize.search import evidence
from pymc_samplesize.search.limit import SimulatedLimit
from pymc_samplesize.search.moments import variance_moments
from pymc_samplesize.search.planner import Planner
from pymc_samplesize.search.regularity import STILL_PLANS
from pymc_samplesize.search.success import success_rates
from pymc_samplesize.simulation.block import Overflow
from pymc_samplesize.simulation.choice import Choice
from pymc_samplesize.simulation.datasets import Form, simulate
from pymc_samplesize.simulation.pilot import posterior_of
from pymc_samplesize.simulation.progress import Progress
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.strata import Plain
from pymc_samplesize.simulation.studies import Studies, until_checks_pass
from pymc_samplesize.simulation.subsamples import Subsamples

_DATASETS_PER_CELL = 512


@contextmanager
def contained() -> Iterator[None]:
    """Keep numerical warnings from extreme draws to ourselves, and undo what worker threads do to filters."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning), np.errstate(all="ignore"):
        yield


class SimulatedDesign(BaseDesign):
    def __init__(self, setup: Setup, pilot_rows: int, progressbar: bool, live: Mapping[str, Any]) -> None:
        self._live = live
        self._setup, self._planner, self._progressbar = setup, Planner(setup, pilot_rows), progressbar
        self._check_that_it_simulates()

    def _check_that_it_simulates(self) -> None:
        setup = self._setup
        layout = setup.growth.at(min(setup.growth.first.n, 200)) if setup.growth.proportional else setup.growth.first
        rng = setup.rng(8)
        theta = setup.prior(layout).draw(2, rng)
        names = advice.listed([name for sized in layout.parts for name in sized.part.names])
        if setup.simulator:
            setup.simulator(layout, theta, rng)
            return
        try:
            simulate(layout, {name: x[-2:] for name, x in layout.reading.parameters.probes.items()}, Form(), rng)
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

    def _sample_size(self, criterion: Criterion, rtol: float, max_n: int) -> Plan:
        with self._working() as progress:
            plan = self._planner.plan(criterion, rtol, max_n, progress)
        choice = Choice(Rung[plan.diagnostics["method"].upper()], "")
        return dataclasses.replace(
            plan, verifier=partial(self.verify, choice), make_kl_sizes=partial(self._kl_sizes, criterion)
        )

    def verify(self, choice: Choice | None, n: int, datasets: int) -> Verification:
        from pymc_samplesize.simulation.verify import verify

        with self._working() as progress:
            return verify(self._setup, choice, n, datasets, progress)

    def _precision(self, sizes: list[int], datasets: int | None) -> xr.Dataset:
        with self._working() as progress:
            figures = [variance_moments(self._planner, n, datasets, progress) for n in sizes]
        return labelled.precision_table(sizes, self._setup.labels, np.array(figures))

    def _simulate(self, n: int, datasets: int, truth: Mapping[str, Any]) -> xr.DataTree:
        def work(studies: Studies) -> xr.DataTree:
            return evidence.simulations(studies, n, studies.checked(n, datasets))

        with self._working() as progress:
            return until_checks_pass(self._setup.varied(truth or None), Plain(), progress, work)

    def _coverage(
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

    def _kl_sizes(self, criterion: Criterion) -> dict[str, Any] | None:
        with contained():
            return checks.kl_sizes(self._setup, criterion)

    def _limit(self) -> SimulatedLimit:
        setup = self._setup
        with self._working() as progress:
            if screen := self._planner.screen(relative=False, will_fit=False):
                return SimulatedLimit(setup, screen, progress)
        toolbox = setup.toolbox(setup.growth.first)
        if setup.simulator:
            cause = "a simulator makes the data, so the model's own information does not describe them"
        elif toolbox.density is None:
            cause = f"JAX cannot differentiate the model ({toolbox.obstacle})"
        else:
            cause = (
                "it is irregular: its support depends on a parameter, or its events are too rare to measure the score"
            )
        raise ModelError(f"This design has no limit from the Fisher information, because {cause}. {STILL_PLANS}")

    def _success_rate(
        self, sizes: list[int], goals: Sequence[Criterion], truth: Any, data: Any, datasets: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        with self._working() as progress:
            setup = _under(self._setup, truth, data)
            found = [success_rates(setup, n, goals, datasets, progress) for n in sizes]
        return np.array([rates for rates, _ in found]), np.array([binomial_error(*each) for each in found])

    def _sensitivity(
        self, criterion: Criterion, grid: Grid, truth: Any, data: Any, rtol: float, max_n: int
    ) -> list[Sequence[float]]:
        with self._working() as progress:
            setups = (self._setup.set_hyperparameters(self._live, cell) for cell in grid)
            return [one_cell(setup, criterion, truth, data, rtol, max_n, progress) for setup in setups]

    def cell(self, criterion: Criterion, truth: Any, data: Any, rtol: float, max_n: int) -> Sequence[float]:
        """This design's own row of a sensitivity table."""
        with self._working() as progress:
            return one_cell(self._setup, criterion, truth, data, rtol, max_n, progress)


def _under(setup: Setup, truth: Any, data: Any) -> Setup:
    if data is None:
        return setup.varied(truth)
    subsamples = Subsamples(setup.growth, data)
    # Real data have no true values to start the fits from, so draws given all the rows stand in.
    return setup.varied(
        posterior_of(subsamples.everything(), setup.toolbox(setup.growth.first), setup.rng(9)), subsamples
    )


def one_cell(
    setup: Setup, criterion: Criterion, truth: Any, data: Any, rtol: float, max_n: int, progress: Progress
) -> Sequence[float]:
    planner = Planner(setup, pilot_rows=0)
    try:
        root = planner.size(criterion, rtol, max_n, progress)
    except Unreachable:
        return NOTHING
    except Overflow as overflow:
        raise planner.explained(overflow) from None
    under = _under(setup, truth, data)
    if isinstance(under.simulator, Subsamples) and not under.simulator.holds(setup.growth.at(root.n)):
        return root.n, root.error, np.nan, np.nan
    rates, count = success_rates(under, root.n, [criterion], _DATASETS_PER_CELL, progress)
    return root.n, root.error, rates[0], binomial_error(rates[0], count)
