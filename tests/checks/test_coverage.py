"""Coverage of credible intervals, and what a plan says about intervals."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_samplesize as pss
from small_models import design, linear


def test_exact_coverage_is_a_sum_over_counts():
    found, totals = pss.PoissonDesign(3, 1).coverage(12), np.arange(400)
    lower, upper = stats.gamma(3 + totals, scale=1 / 13).interval(0.95)
    expected = [stats.poisson(12 * x).pmf(totals) @ ((lower <= x) & (x <= upper)) for x in found.truth]
    np.testing.assert_allclose(found.truth, stats.gamma(3).ppf([0.1, 0.3, 0.5, 0.7, 0.9]))
    np.testing.assert_allclose(found.coverage, expected)
    assert found.exact


def test_each_verdict():
    assert pss.BernoulliDesign(1, 1).coverage(200).verdict == "pass"
    assert pss.BernoulliDesign(20, 20).coverage(30, truth={"p": 0.3}).verdict == "fail"
    assert pss.NormalDesign(sigma=1, prior_sd=1, random_seed=1).coverage(50, datasets=100).verdict == "inconclusive"


def test_watching_matches_direct_simulation():
    found = pss.BernoulliDesign(1, 1).coverage(60, monitored=True)
    totals = (np.random.default_rng(0).random((5000, 60)) < found.truth[1]).cumsum(axis=1)
    below = stats.beta(1 + totals, 1 + np.arange(1, 61) - totals).cdf(found.truth[1])
    assert found.coverage[1] == pytest.approx((np.abs(below - 0.5) <= 0.475).all(axis=1).mean(), abs=0.02)
    assert found.verdict == "fail"


@pytest.mark.parametrize(("prior_sd", "verdict"), [(3, "pass"), (0.15, "fail")])
def test_coverage_of_a_regression(prior_sd, verdict):
    found = design(linear([-1.0, 1.0], prior_sd=prior_sd)).coverage(40, truth={"effect": 0.4}, datasets=4000)
    precision = 40 + prior_sd**-2
    error = stats.norm(-found.truth / prior_sd**2 / precision, 40**0.5 / precision)
    expected = error.cdf(1.96 / precision**0.5) - error.cdf(-1.96 / precision**0.5)
    assert ((found.lower <= expected) & (expected <= found.upper)).all()
    assert found.verdict == verdict


def test_watched_coverage_of_a_simulated_design():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("effect", 0, 10), 1, observed=[0.0])
    found = design(model, engine="importance", design_prior={"effect": 0.2}).coverage(100, monitored=True, looks=5)
    # Five equally spaced looks at a nominal 5% have an error of 14.2% (Armitage, McPherson and Rowe 1969).
    assert found.lower[0] < 0.858 < found.upper[0]


@pytest.mark.parametrize("engine", ["exact", "importance"])
def test_a_plan_gives_the_length_and_the_kl_sizes(engine):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("effect", 0, 100), 2, observed=[0.0, 1.0])
    plan = design(model, engine=engine).sample_size(pss.APVC(0.05))
    assert plan.interval_length == pytest.approx(2 * 1.96 * 0.05, rel=0.005)
    ratios = [plan.kl_sizes[name] / plan.n for name in ("fixed", "monitored")]
    np.testing.assert_allclose(ratios, [1.92, 2.40], atol=0.01)
    assert ("plan.kl_sizes" if engine == "exact" else "if the data are watched") in " ".join(str(plan).split())
