"""Refits fresh data sets with plain ``pm.sample``."""

from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_samplesize.engines.base import Choice
from pymc_samplesize.engines.ladder import rung
from pymc_samplesize.engines.mcmc.chains import arviz_diagnostics
from pymc_samplesize.engines.mcmc.pymc_samplers import quietly
from pymc_samplesize.engines.mcmc.swappable import SwappableModel
from pymc_samplesize.results.verification import Verification
from pymc_samplesize.simulation.execution.progress import Progress
from pymc_samplesize.simulation.execution.workers import on_all_cores
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.studies import Studies
from pymc_samplesize.simulation.truths.strata import Plain

_FRESH_BLOCKS = 2**40
_AT_ONCE = 16


def verify(setup: Setup, choice: Choice | None, n: int, datasets: int, progress: Progress) -> Verification:
    studies, elements = Studies(setup, Plain(), progress), len(setup.labels)
    choice = choice or studies.choice(n)
    functions = setup.growth.at(n).functions
    model = SwappableModel(functions)
    rows: list[tuple] = []
    frozen = model.for_repeated_sampling()
    for index in range(_FRESH_BLOCKS, _FRESH_BLOCKS + datasets):
        if len(rows) == datasets:
            break
        block = studies.block(n, index)
        sample = block.sample(min(_AT_ONCE, datasets - len(rows)))
        job, fits = sample.job, block.ladder.fit(sample.job, choice.method)
        for i in range(len(sample.positions)):
            progress.update("Refitting with pm.sample", len(rows), datasets)
            pm.set_data(model.data(job.data, i, job.start[i]), model=frozen)
            refit = partial(_refit, frozen, model.initial_values(job.start[i]), progress)
            # pm.sample swallows Ctrl-C, which never reaches it in a worker thread.
            [trace] = on_all_cores(refit, [int(job.keys[i]) % 2**31], progress)
            draws = functions.target(model.to_z(trace["posterior"], job.start[i]))[..., :elements]
            diverging = int(trace["sample_stats"].get("diverging", np.zeros(1)).sum())
            r_hat, ess = arviz_diagnostics(draws)
            rows.append((fits.variance[i, :elements], draws.var(axis=(0, 1), ddof=1), r_hat, ess, diverging))
    names = "u2", "u2_reference", "r_hat", "ess", "divergences"
    columns = dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
    table = xr.Dataset(
        {name: (("dataset", "target")[: x.ndim], x) for name, x in columns.items()}, {"target": setup.labels}
    )
    return Verification(n, rung(choice.method).name, table)


def _refit(model: pm.Model, start: dict[str, np.ndarray], progress: Progress, seed: int) -> Any:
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
