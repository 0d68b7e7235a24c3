"""A positive target near 0 has a long tail on the log scale, where the engines work."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

from pymc_samplesize.simulation.datasets.draw import Compression, simulate
from pymc_samplesize.simulation.execution.block import Block
from pymc_samplesize.simulation.truths.strata import Plain
from small_models import design

N = 100


def fitted_and_exact(rung, blocks):
    with pm.Model() as model:
        pm.Normal("y", pm.HalfNormal("effect"), 1, observed=np.zeros(10))
        pm.Normal("other", pm.Normal("nuisance", shape=3).sum(), 1, observed=np.zeros(10))
    setup = design(model, design_prior={"effect": 0.2})._solver.setup
    block = Block(setup, setup.growth.at(N), Plain(), *range(blocks))
    data = simulate(block.model, block.theta, Compression(), np.random.default_rng(0))[0]
    rows = data.terms[0].by_row
    mean, sd = (rows[0] * rows[-1]).sum(axis=1) / (N + 1), (N + 1) ** -0.5
    fits = block.ladder[rung].fit(block.job(data))
    assert fits.ok.mean() > 0.95
    return fits[fits.ok], stats.truncnorm.var(-mean / sd, np.inf, mean, sd)[fits.ok]


def test_importance_sampling_reaches_the_tail():
    fits, exact = fitted_and_exact("thorough", 4)
    assert fits.variance.mean() == pytest.approx(exact.mean(), rel=0.006)


def test_short_chains_know_their_own_noise():
    fits, exact = fitted_and_exact("short_chains", 24)
    assert fits.noise.mean() == pytest.approx(np.var(fits.variance[:, 0] - exact), rel=0.15)
