"""Refits fresh data sets with plain ``pm.sample``."""

import numpy as np
import pymc as pm
import xarray as xr

from pymc_samplesize.engines.mcmc.chains import arviz_diagnostics
from pymc_samplesize.engines.mcmc.pymc_samplers import quietly
from pymc_samplesize.engines.mcmc.swappable import SwappableModel
from pymc_samplesize.results.verification import Verification
from pymc_samplesize.simulation.choice import Choice
from pymc_samplesize.simulation.execution.progress import Progress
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
        fits = block.fit_sample(sample, choice.rungs, progress.tick)
        for i in range(len(sample.positions)):
            progress.update("Refitting with pm.sample", len(rows), datasets)
            pm.set_data(model.data(sample.data, i, sample.start[i]), model=frozen)
            with quietly():
                trace = pm.sample(
                    model=frozen,
                    chains=2,
                    cores=1,
                    init="adapt_diag",
                    nuts_sampler="pymc",
                    initvals=model.initial_values(sample.start[i]),
                    random_seed=int(sample.keys[i]) % 2**31,
                    progressbar=False,
                    compute_convergence_checks=False,
                )
            draws = functions.target(model.to_z(trace["posterior"], sample.start[i]))[..., :elements]
            diverging = int(trace["sample_stats"].get("diverging", np.zeros(1)).sum())
            rows.append(
                (
                    fits.variance[i, :elements],
                    draws.var(axis=(0, 1), ddof=1),
                    *arviz_diagnostics(draws),
                    diverging,
                )
            )
    columns = dict(
        zip(
            ("u2", "u2_reference", "r_hat", "ess", "divergences"),
            map(np.array, zip(*rows, strict=True)),
            strict=True,
        )
    )
    table = xr.Dataset(
        {name: (("dataset", "target")[: x.ndim], x) for name, x in columns.items()}, {"target": setup.labels}
    )
    return Verification(n, choice.rung.engine, table)
