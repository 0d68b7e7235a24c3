"""Refits fresh data sets with plain ``pm.sample``."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_samplesize import progress
from pymc_samplesize.engines.base import Choice
from pymc_samplesize.engines.ladder import rung
from pymc_samplesize.engines.mcmc.chains import arviz_diagnostics
from pymc_samplesize.engines.mcmc.pymc_samplers import quietly
from pymc_samplesize.engines.mcmc.swappable import SwappableModel
from pymc_samplesize.progress import TimeUp
from pymc_samplesize.results.verification import Verification
from pymc_samplesize.simulation.execution.workers import on_all_cores
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.studies import Studies
from pymc_samplesize.simulation.truths.strata import Plain

_FRESH_BLOCKS = 2**40
_AT_ONCE = 16


def verify(setup: Setup, choice: Choice | None, n: int, datasets: int) -> Verification:
    studies = Studies(setup, Plain())
    choice = choice or studies.choice(n)
    rows: list[tuple] = []
    try:
        for row in _refits(studies, choice, n, datasets):
            rows.append(row)
    except TimeUp:
        if len(rows) < 2:
            raise
    names = "u2", "u2_reference", "r_hat", "ess", "divergences"
    columns = dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
    table = xr.Dataset(
        {name: (("dataset", "target")[: x.ndim], x) for name, x in columns.items()}, {"target": setup.labels}
    )
    return Verification(n, rung(choice.method).name, table)


def _refits(studies: Studies, choice: Choice, n: int, datasets: int) -> Iterator[tuple]:
    functions, elements = studies.setup.growth.at(n).functions, len(studies.setup.labels)
    model, done = SwappableModel(functions), 0
    frozen = model.for_repeated_sampling()
    for index in itertools.count(_FRESH_BLOCKS):
        if done == datasets:
            return
        block = studies.block(n, index)
        sample = block.sample(min(_AT_ONCE, datasets - done))
        job, fits = sample.job, block.ladder.fit(sample.job, choice.method)
        for i in range(len(sample.positions)):
            progress.update("refitting with pm.sample", done, datasets)
            pm.set_data(model.data(job.data, i, job.start[i]), model=frozen)
            refit = partial(_refit, frozen, model.initial_values(job.start[i]))
            # pm.sample swallows Ctrl-C, which never reaches it in a worker thread.
            [trace] = on_all_cores(refit, [int(job.keys[i]) % 2**31])
            draws = functions.target(model.to_z(trace["posterior"], job.start[i]))[..., :elements]
            diverging = int(trace["sample_stats"].get("diverging", np.zeros(1)).sum())
            yield fits.variance[i, :elements], draws.var(axis=(0, 1), ddof=1), *arviz_diagnostics(draws), diverging
            done += 1


def _refit(model: pm.Model, start: dict[str, np.ndarray], seed: int) -> Any:
    with quietly():
        return pm.sample(
            model=model,
            chains=2,
            cores=1,
            init="adapt_diag",
            nuts_sampler="pymc",
            initvals=start,
            random_seed=seed,
            progressbar=False,
            compute_convergence_checks=False,
            callback=lambda **_: progress.tick(),
        )
