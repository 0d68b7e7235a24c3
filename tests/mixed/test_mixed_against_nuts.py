"""The benchmark's mixed models against long NUTS runs on the same data sets."""

from dataclasses import replace

import numpy as np
import nutpie
import pytest

import mixed_models
from pymc_samplesize.engines.base import Trial
from pymc_samplesize.engines.fits import FitJob, Fits
from pymc_samplesize.engines.ladder import EngineLadder
from pymc_samplesize.model.grow.choice import as_observed
from pymc_samplesize.model.read.design_prior import DesignPrior
from pymc_samplesize.simulation.datasets.draw import Compression, simulate
from pymc_samplesize.simulation.execution.contained import contained

DATASETS, REPEATS = 32, 8
SCALES = {"crossed_binary": "subject_sd", "three_levels": "school_sd"}


def our_fits(model, target):
    """Of the model's own rows, by the engine that auto picks, each several times."""
    rng = np.random.default_rng(1)
    with contained():
        sized = as_observed(model, target, None)
        functions, ladder = sized.functions, EngineLadder(sized.functions)
        theta = DesignPrior(functions.parameters, []).draw(DATASETS, rng)
        data, z = simulate(sized, theta, Compression(), rng)[0], functions.parameters.to_z(theta)
        job = FitJob(data, z, rng.integers(2**62, size=DATASETS), functions.target(z), np.ones(DATASETS), 1)
        method = ladder.choose(
            Trial(lambda count: job.take(slice(count)), ladder.__getitem__, 1, "auto", True), None
        ).method
        fits = Fits.join([ladder.fit(replace(job, keys=job.keys + key), method) for key in range(REPEATS)])
    assert method.startswith("mixed")
    return data.terms[0].by_row[-1][:, : sized.terms[0].rows], fits


@pytest.mark.slow
@pytest.mark.parametrize(("name", "target"), [*((name, "effect") for name in mixed_models.GROW), *SCALES.items()])
def test_the_mean_and_sd_of_the_variance(name, target):
    model = getattr(mixed_models, name)()
    outcomes, fits = our_fits(model, target)
    compiled, chains = nutpie.compile_pymc_model(model, var_names=[target]), []
    for seed, y in enumerate(outcomes):
        seen = compiled.with_data(seen=y.astype(model["seen"].dtype))
        trace = nutpie.sample(seen, draws=4000, chains=2, seed=seed, target_accept=0.9, progress_bar=False)
        chains.append(trace["posterior"][target].values.var(axis=1))
    theirs, noise = np.mean(chains, axis=1), np.var(chains, axis=1)

    mean = fits.variance.mean() / theirs.mean()
    sd = np.sqrt((fits.variance.var() - fits.noise.mean()) / (theirs.var() - noise.mean()))
    error = np.std(fits.variance.reshape(REPEATS, -1).mean(axis=0) - theirs) / np.sqrt(DATASETS) / theirs.mean()
    print(f"{name}, {target}: mean {mean - 1:+.1%} ± {error:.1%}, SD {sd - 1:+.1%}")
    assert mean == pytest.approx(1, abs=0.02)
    assert sd == pytest.approx(1, abs=0.06)
