"""A design whose answers come from simulated studies."""

import dataclasses
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from pymc_samplesize.criteria import Criterion
from pymc_samplesize.designs.base import BaseDesign
from pymc_samplesize.engines.toolbox import Rung
from pymc_samplesize.errors import ModelError
from pymc_samplesize.results import advice, labelled
from pymc_samplesize.results.plan import Plan
from pymc_samplesize.results.verification import Verification
from pymc_samplesize.search import evidence
from pymc_samplesize.search.moments import variance_moments
from pymc_samplesize.search.planner import Planner
from pymc_samplesize.simulation.block import Overflow
from pymc_samplesize.simulation.choice import Choice
from pymc_samplesize.simulation.custom import simulate_with
from pymc_samplesize.simulation.datasets import Form, simulate
from pymc_samplesize.simulation.progress import Progress
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.strata import Plain
from pymc_samplesize.simulation.studies import Studies, until_checks_pass


@contextmanager
def contained() -> Iterator[None]:
    """Keep numerical warnings from extreme draws to ourselves, and undo what worker threads do to filters."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning), np.errstate(all="ignore"):
        yield


class SimulatedDesign(BaseDesign):
    def __init__(self, setup: Setup, pilot_rows: int, progressbar: bool) -> None:
        self._setup, self._planner, self._progressbar = setup, Planner(setup, pilot_rows), progressbar
        self._check_that_it_simulates()

    def _check_that_it_simulates(self) -> None:
        setup = self._setup
        layout = setup.growth.at(min(setup.growth.first.n, 200)) if setup.growth.proportional else setup.growth.first
        rng = setup.rng(8)
        theta = setup.prior(layout).draw(2, rng)
        names = advice.listed([name for sized in layout.parts for name in sized.part.names])
        if setup.simulator:
            simulate_with(setup.simulator, layout, theta, rng)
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
        return dataclasses.replace(plan, verifier=partial(self.verify, choice))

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
            studies.check_engine(n)
            results = studies.run(n, datasets)
            studies.check_results(n, results)
            return evidence.simulations(studies, n, results)

        with self._working() as progress:
            return until_checks_pass(self._setup.with_truth(truth) if truth else self._setup, Plain(), progress, work)
