"""Weighted strata give unbiased averages, however poorly they predict."""

import numpy as np
import pymc as pm
import pytest

from pymc_samplesize.simulation.truths.strata import Stratified
from small_models import design


@pytest.fixture(scope="module")
def prior():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("effect"), pm.LogNormal("sigma", 0, 0.5), observed=[0.0])
    setup = design(model)._solver.setup
    return setup.prior(setup.growth.first)


def group_means(prior, guide):
    rng = np.random.default_rng(0)
    theta = prior.draw(2000, rng)
    strata = Stratified(theta, np.ones(2000), guide(theta), ["effect", "sigma"], moments=1)
    drawn, weights = strata.draw(prior, 200 * strata.group, rng)
    np.testing.assert_allclose(weights.reshape(200, -1).mean(axis=1), 1)
    return (weights * drawn["sigma"] ** 2).reshape(200, -1).mean(axis=1)


@pytest.mark.parametrize("guide", [lambda x: x["sigma"] ** 2, lambda x: np.exp(x["effect"]), lambda x: 1 / x["sigma"]])
def test_any_guide_is_unbiased(prior, guide):
    means = group_means(prior, guide)
    assert means.mean() == pytest.approx(np.exp(0.5), abs=3.5 * means.std() / np.sqrt(len(means)))


def test_a_good_guide_cuts_the_variance(prior):
    plain = (np.exp(1) - 1) * np.exp(1) / 32
    assert group_means(prior, lambda x: x["sigma"] ** 2).var() < plain / 10
