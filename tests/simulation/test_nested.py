"""Group effects integrated out, against closed forms and quadrature."""

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import pymc_samplesize as pss
import reference_models
from cluster_quadrature import effect_variances
from pymc_samplesize.simulation.datasets.draw import Compression, observed_data, simulate
from pymc_samplesize.simulation.execution.block import Block
from pymc_samplesize.simulation.truths.strata import Plain
from small_models import design

SITES = 20
EVENTS = np.random.default_rng(0).binomial(3, 0.4, SITES)


def block_of(model, n, target="effect", **options):
    setup = design(model, target, **options)._solver.setup
    return Block(setup, setup.growth.at(n), Plain(), 0)


def log_marginal(block, points, nodes):
    start, points = np.zeros((1, SITES)), np.array([points], float)
    return block.ladder["nested"].integral(points, observed_data(block.model), start, np.array([nodes]))[0][0]


def sites(log_odds):
    with pm.Model(coords={"site": range(SITES)}) as model:
        level = pm.Normal("level", pm.Normal("effect"), pm.math.exp(pm.Normal("log_scale")), dims="site")
        pm.Binomial("y", 3, logit_p=log_odds(level), observed=EVENTS, dims="site")
    return block_of(model, 3 * SITES, grow="trials")


@pytest.fixture(scope="module")
def separate_sites():
    return sites(lambda level: level)


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.floats(-3, 3), st.floats(-5, 1))
def test_the_integral_matches_quadrature(separate_sites, mean, log_scale):
    def chances(x):
        return stats.binom.pmf(np.arange(4), 3, special.expit(mean + np.exp(log_scale) * x)) * stats.norm.pdf(x)

    expected = np.log(integrate.quad_vec(chances, -9, 9)[0][EVENTS]).sum() + stats.norm.logpdf([mean, log_scale]).sum()
    assert log_marginal(separate_sites, [[mean, log_scale]], 33) == pytest.approx([expected], abs=1e-4)


def test_an_outcome_that_depends_on_two_effects_is_not_integrated():
    rivals = sites(lambda level: level - level[np.roll(np.arange(SITES), 1)])
    assert np.isnan(log_marginal(rivals, [[0.3, -0.5]], 5)).all()


@pytest.mark.parametrize(("rung", "noise"), [("nested", 0.12), ("nested_thorough", 0.05)])
def test_a_cluster_trial_matches_a_grid(rung, noise):
    block = block_of(reference_models.cluster, 400)
    data = simulate(block.model, block.theta, Compression(), np.random.default_rng(0))[0]
    events = data.terms[0].by_row[-1].reshape(len(data), -1)[:, :400].reshape(-1, 40, 10).sum(axis=2)
    fits = block.ladder[rung].fit(block.job(data))
    ratios = (fits.variance[:, 0] / effect_variances(events))[fits.ok]
    assert len(ratios) >= 125
    assert ratios.std() < noise
    assert ratios.mean() == pytest.approx(1, abs=3 * noise / np.sqrt(len(ratios)))


@pytest.mark.parametrize("grow", ["site", None])
def test_plans_use_it_for_more_groups_or_more_rows(grow):
    """With a known scale the variance has a closed form. A tight prior on the scale stands for that."""
    site = np.repeat(np.arange(40), 3)
    with pm.Model(coords={"site": range(40)}) as model:
        level = pm.Normal("level", 0, pm.LogNormal("scale", np.log(0.5), 0.002), dims="site")
        pm.Normal("y", level[site] + pm.Normal("effect", 0, 10), 1, observed=np.zeros(120))
    plan = design(model, grow=grow).sample_size(pss.APVC(0.1), rtol=0.02)
    expected = (0.25 + 1 / 3) * 99.99 if grow else 40 / (40 / 99.99 - 0.25)
    assert plan.n == pytest.approx(expected, rel=0.02, abs=1)
    assert plan.engine == "importance"
    assert plan.diagnostics["method"].startswith("nested") == bool(grow)
    # More rows leave the parameters as they are, so the whole posterior is sampled. Its integral must still agree.
    block = block_of(model, plan.n, grow=grow)
    fits = block.fit("nested", 16)
    assert (fits.engine == "importance").all()
    assert fits.variance.mean() == pytest.approx(0.01, rel=0.03)


def test_a_scale_as_the_target_gets_the_most_points():
    site = np.repeat(np.arange(40), 4)
    with pm.Model(coords={"site": range(40)}) as model:
        level = pm.Normal("level", 0, pm.Gamma("scale", mu=0.5, sigma=0.25), dims="site")
        pm.Normal("y", level[site], 1, observed=np.zeros(160))
    tree = design(model, "scale", grow="site", design_prior={"scale": 0.4}).simulate(40, datasets=256)

    scales = np.linspace(0.002, 2, 500)
    squares = (0.4**2 + 1 / 4) * stats.chi2.ppf((np.arange(500) + 0.5) / 500, 40)[:, None]
    spread = scales**2 + 1 / 4
    weights = special.softmax(
        stats.gamma.logpdf(scales, 4, scale=1 / 8) - 20 * np.log(spread) - squares / spread / 2, 1
    )
    expected = (weights @ scales**2 - (weights @ scales) ** 2).mean()
    assert tree["posterior_summary"]["variance"].mean().item() == pytest.approx(expected, rel=0.015)


def test_a_second_mode_sends_the_work_to_chains():
    site = np.repeat(np.arange(40), 4)
    with pm.Model(coords={"site": range(40)}) as model:
        level = pm.Normal("level", pm.Normal("effect") ** 2, pm.Gamma("scale", mu=0.5, sigma=0.05), dims="site")
        pm.Normal("y", level[site], 1, observed=np.zeros(160))
    with pytest.raises(pss.ModelError, match="several modes"):
        design(model, grow="site", design_prior={"effect": 1.5}).precision(40, datasets=16)
