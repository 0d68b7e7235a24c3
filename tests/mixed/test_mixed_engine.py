"""Latent effects integrated out, against closed forms and quadrature."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import mixed_models
import mixed_zoo
import pair_quadrature
import pymc_samplesize as pss
import reference_models
from cluster_quadrature import effect_variances
from pymc_samplesize.engines.density import Kernel, NotDifferentiable
from pymc_samplesize.engines.fits import Fits
from pymc_samplesize.engines.mixed.elimination import Factor, Pattern
from pymc_samplesize.engines.mixed.integral import Integral
from pymc_samplesize.engines.mixed.rules import LEVELS
from pymc_samplesize.simulation.datasets.draw import Compression, observed_data, simulate
from pymc_samplesize.simulation.execution.block import Block
from pymc_samplesize.simulation.truths.strata import Plain
from small_models import design

SITES = 20
EVENTS = np.random.default_rng(0).binomial(3, 0.4, SITES)


def block_of(model, n, target="effect", **options):
    setup = design(model, target, **options)._solver.setup
    return Block(setup, setup.growth.at(n), Plain(), 0)


def log_marginal(block, points, level):
    """Up to a constant, with only the sites' effects integrated out."""
    integral = Integral(block.ladder.model, ["effect", "log_scale"])
    [(at, marginal)] = integral.marginals(observed_data(block.model), np.zeros((1, SITES + 2)), 1e-9)
    return marginal(np.array([points], float), at, level).log_density[0]


def sites(log_odds):
    with pm.Model(coords={"site": range(SITES)}) as model:
        level = pm.Normal("level", pm.Normal("effect"), pm.math.exp(pm.Normal("log_scale")), dims="site")
        pm.Binomial("y", 3, logit_p=log_odds(level), observed=EVENTS, dims="site")
    return block_of(model, 3 * SITES, grow="trials")


@pytest.fixture(scope="module")
def separate_sites():
    return sites(lambda level: level)


@settings(max_examples=6, deadline=None, derandomize=True, database=None)
@given(st.floats(-3, 3), st.floats(-5, 1))
def test_the_integral_matches_quadrature(separate_sites, mean, log_scale):
    def expected(mean, log_scale):
        def chances(x):
            return stats.binom.pmf(np.arange(4), 3, special.expit(mean + np.exp(log_scale) * x)) * stats.norm.pdf(x)

        return np.log(integrate.quad_vec(chances, -9, 9)[0][EVENTS]).sum() + stats.norm.logpdf([mean, log_scale]).sum()

    found = log_marginal(separate_sites, [[0, 0], [mean, log_scale]], LEVELS - 1)
    assert found[1] - found[0] == pytest.approx(expected(mean, log_scale) - expected(0, 0), abs=1e-4)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 90), st.floats(0, 2), st.integers(0, 3), st.integers(0, 2**30))
def test_elimination_matches_dense_algebra(size, links, hubs, seed):
    rng = np.random.default_rng(seed)
    linked = np.triu(rng.random((size + 1, size + 1)) < links / size, 1) | np.eye(size + 1, dtype=bool)
    linked[: 1 + hubs] = True
    first, second = np.nonzero(np.triu(linked))
    matrix = np.zeros(linked.shape)
    matrix[first, second] = matrix[second, first] = rng.normal(size=len(first))
    matrix += np.diag(np.abs(matrix).sum(axis=1) + 1)
    pattern = Pattern(first, second, np.arange(size).clip(max=hubs), np.zeros(size, bool))
    entries = np.zeros((pattern.slots, 1))
    entries[pattern.slot(first, second), 0] = matrix[first, second]

    factor, mode = Factor(pattern, entries), -np.linalg.solve(matrix[1:, 1:], matrix[0, 1:])
    height = -(matrix[0, 0] + mode @ matrix[0, 1:]) / 2
    assert factor.log_integral == pytest.approx(height - np.linalg.slogdet(matrix[1:, 1:])[1] / 2)
    assert factor.mode_given(factor.peak)[pattern.place[1:], 0] == pytest.approx(mode)


def test_a_form_that_misses_the_density_is_not_used(monkeypatch):
    monkeypatch.setattr("pymc_samplesize.model.read.mixed.log_size", lambda sd: 0 * sd)
    block = block_of(mixed_models.slopes(8), 8, grow="subject")
    with pytest.raises(NotDifferentiable, match="could not be reproduced"):
        block.ladder["mixed"].fit(block.sample(4).job)


@pytest.mark.parametrize(("rung", "noise"), [("mixed_quick", 0.06), ("mixed_thorough", 0.03)])
def test_a_cluster_trial_matches_a_grid(rung, noise):
    block = block_of(reference_models.cluster, 400)
    data = simulate(block.model, block.theta, Compression(), np.random.default_rng(0))[0]
    events = data.terms[0].by_row[-1].reshape(len(data), -1)[:, :400].reshape(-1, 40, 10).sum(axis=2)
    fits = block.ladder[rung].fit(block.job(data))
    ratios = fits.variance[:, 0] / effect_variances(events)
    assert fits.ok.all()
    assert ratios.std() < noise
    assert ratios.mean() == pytest.approx(1, abs=3 * noise / np.sqrt(len(ratios)))


@pytest.mark.parametrize("target", ["effect", "tau"])
def test_binary_pairs_match_a_grid(target):
    """Two binary rows in a group are where Laplace's approximation is worst."""
    block = block_of(mixed_zoo.binary_pairs(), 100, target, grow="g")
    job = block.sample(128).job
    method = block.ladder.choose(block.trial(), None).method
    fits = Fits.join([block.ladder.fit(replace(job, keys=job.keys + key), method) for key in range(24)])
    exact = pair_quadrature.variances(job.data.terms[0].by_row[-1][:, :200].reshape(-1, 100, 2))[int(target == "tau")]
    assert method.startswith("mixed")
    assert fits.variance.mean() == pytest.approx(exact.mean(), rel=0.02)
    assert np.sqrt(fits.variance.var() - fits.noise.mean()) == pytest.approx(exact.std(), rel=0.06)


@pytest.mark.parametrize("form", ["centred", "scaled after indexing", "dummies"])
def test_crossed_and_nested_effects_with_known_scales_are_exact(form):
    rng = np.random.default_rng(0)
    room, item, x = np.arange(150) % 30, rng.integers(7, size=150), rng.normal(size=150)
    with pm.Model() as model:
        if form == "centred":
            schools = pm.Normal("school", pm.Normal("base"), 0.4, shape=10)
            level = pm.Normal("room", schools[np.arange(30) // 3], 0.3, shape=30)[room]
        elif form == "dummies":
            level = np.eye(10)[room // 3] @ pm.Normal("school", pm.Normal("base"), 0.4, shape=10)
            level += pm.math.dot(np.eye(30)[room], pm.Normal("room", 0, 0.3, shape=30))
        else:
            level = pm.Normal("base") + pm.Normal("school", shape=10)[room // 3] * 0.4
            level += 0.3 * pm.Normal("room", shape=30)[room]
        slope = pm.Normal("effect") + pm.ZeroSumNormal("item", 0.5, shape=7)[item]
        pm.Normal("y", level + slope * x, 1 + room % 2, observed=np.zeros(150))
    same = [each[:, None] == each for each in (room // 3, room, item)]
    noise = (
        1 + 0.16 * same[0] + 0.09 * same[1] + 0.25 * (same[2] - 1 / 7) * np.outer(x, x) + np.diag((1.0 + room % 2) ** 2)
    )
    variance = 1 / (1 + x @ np.linalg.solve(noise, x))

    block = block_of(model, 150)
    job = block.sample(8).job
    fits = block.ladder["mixed_lean"].fit(job)
    assert fits.variance[:, 0] == pytest.approx(variance, rel=1e-9)
    assert fits.mean[:, 0] == pytest.approx(
        variance * job.data.terms[0].by_row[-1][job.data.index, :150] @ np.linalg.solve(noise, x)
    )
    assert fits.posterior().length(0.95, "eti") == pytest.approx(3.919928 * np.sqrt(variance), rel=1e-5)


@pytest.mark.parametrize("tail", [0.025, 1e-4, stats.norm.cdf(-5)])
def test_tails_with_few_groups_are_those_of_a_t(tail):
    """One row in each group, whose effect is all of its noise, leaves the mean a t with known degrees of freedom."""
    with pm.Model() as model:
        sd = pm.InverseGamma("variance", 3, 3) ** 0.5
        pm.Normal("y", pm.Normal("level", pm.Normal("effect", 0, sd), sd, shape=6), 1e-3, observed=np.zeros(6))
    block = block_of(model, 6)
    fits = block.ladder["mixed_thorough"].fit(replace(block.sample(16).job, depth=min(tail, 1e-4)))
    found = (fits.mean - fits.posterior().quantile(tail)) / np.sqrt(fits.variance)
    assert found.mean() == pytest.approx(stats.t.isf(tail, 12) / stats.t.std(12), rel=0.01)


def test_one_compilation_serves_every_number_of_groups(monkeypatch):
    planned = design(mixed_models.slopes_binary(8), grow="subject")._solver.setup

    def fit(n):
        block = Block(planned, planned.growth.at(n), Plain(), 0)
        return block.ladder["mixed_lean"].fit(block.sample(4).job)

    assert fit(40).ok.all()
    monkeypatch.setattr(Kernel, "__init__", lambda *_: pytest.fail("It compiled again."))
    assert fit(57).ok.all()
    assert fit(700).ok.all()


def test_too_many_groups_are_refused():
    with pytest.raises(pss.ModelError, match="the limit is 60,000"):
        design(mixed_models.slopes(8), grow="subject").precision(100_000)


@pytest.mark.parametrize("name", mixed_zoo.ZOO)
def test_models_in_many_styles_are_integrated_and_calibrated(name):
    build, target, n, options = mixed_zoo.ZOO[name]
    model = build()
    block = block_of(model, n or len(model.coords[options["grow"]]), target, **options)
    job = block.sample(128).job
    fits = block.ladder["mixed_quick"].fit(job)
    assert fits.ok.all()
    assert stats.kstest(fits.rank[:, 0], "uniform").pvalue > 0.002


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
    assert plan.diagnostics["method"].startswith("mixed")


def test_a_scale_as_the_target_matches_a_grid():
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
