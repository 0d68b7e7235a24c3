"""Best, ExpectedLoss and joint statistics, against quadrature over the arms' exact posteriors."""

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import pymc_samplesize as pss
from pymc_samplesize.posteriors.rivalry import Beaten
from small_models import design

GRID = np.linspace(-7, 7, 141)
TRUTH = np.array([0.0, 0.15, 0.3])


def normal_arms():
    with pm.Model(coords={"arm": ["A", "B", "C"]}) as model:
        arm = pm.Data("which", [0, 1, 2])
        pm.Normal("y", pm.Normal("effect", 0, 100, dims="arm")[arm], 1, observed=np.zeros(3))
    return model


def chance_and_loss(below, x):
    """For each arm, from the arms' distribution functions (..., arms, points) on a grid."""
    steps, middle = np.diff(below), (below[..., 1:] + below[..., :-1]) / 2
    best = np.stack(
        [(steps[..., i, :] * np.delete(middle, i, -2).prod(-2)).sum(-1) for i in range(below.shape[-2])], -1
    )
    centres = (x[1:] + x[:-1]) / 2
    return best, (np.diff(below.prod(-2)) @ centres)[..., None] - steps @ centres


def normal_posteriors(per_arm, truth=TRUTH):
    scores = truth * per_arm**0.5 + stats.norm.ppf(stats.qmc.Sobol(3, rng=0).random(4096))
    x = np.linspace(-8, 8, 321)
    best, loss = chance_and_loss(special.ndtr(x - (scores - scores.max(1, keepdims=True))[..., None]), x)
    return best, loss / per_arm**0.5


@pytest.fixture(scope="module")
def arms():
    return design(normal_arms(), design_prior={"effect": TRUTH}, arms="which")


def test_the_best_normal_arm(arms, tmp_path):
    plan = arms.sample_size(pss.Best(0.9), rtol=0.01)
    right = optimize.brentq(lambda m: np.quantile(normal_posteriors(m)[0].max(1), 0.2) - 0.9, 100, 900, xtol=0.5)
    assert plan.n == pytest.approx(3 * right, rel=0.03)
    assert list(plan.arms) == ["A", "B", "C"]
    assert "not the best" in str(plan) and plan.error_rates["wrong_choice"][0] < 0.005
    plan.to_netcdf(tmp_path / "plan.nc")
    assert pss.load(tmp_path / "plan.nc") == plan
    pss.load(tmp_path / "plan.nc").report(tmp_path / "plan.html")


def test_the_expected_loss_and_the_real_one(arms):
    plan = arms.sample_size(pss.ExpectedLoss(0.02), rtol=0.01)
    right = optimize.brentq(lambda m: np.quantile(normal_posteriors(m)[1].min(1), 0.8) - 0.02, 50, 900, xtol=0.5)
    assert plan.n == pytest.approx(3 * right, rel=0.03)
    found, loss = arms.operating_characteristics(150, pss.ExpectedLoss(0.02)), normal_posteriors(50)[1]
    chosen = loss.argmin(1)[loss.min(1) < 0.02]
    assert found["wrong_choice"] == pytest.approx(np.mean(chosen != 2), abs=3 * found["wrong_choice_se"].item())
    assert found["mean_loss"] == pytest.approx(np.mean(0.3 - TRUTH[chosen]), abs=3 * found["mean_loss_se"].item())


@pytest.mark.parametrize("engine", ["auto", "hmc"])
def test_beta_arms(engine):
    with pm.Model() as model:
        pm.Binomial("y", [1, 1], pm.Beta("effect", 1, 1, shape=2), observed=[0, 0])
    study, count = design(model, grow="trials", design_prior={"effect": [0.2, 0.35]}, engine=engine), np.arange(61)
    x = np.linspace(0, 1, 801)
    below = stats.beta.cdf(x, 1 + count[:, None], 61 - count[:, None])
    best, loss = chance_and_loss(np.stack(np.broadcast_arrays(below[:, None], below), -2), x)
    weights = np.outer(*stats.binom.pmf(count, 60, [[0.2], [0.35]]))
    for goal, met in (
        (pss.Best(0.9, smallest=True), best.max(-1) > 0.9),
        (pss.ExpectedLoss(0.004), loss.min(-1) < 0.004),
    ):
        found = study.operating_characteristics(120, goal).isel(target=0)
        assert found["assurance"] == pytest.approx(weights[met].sum(), abs=3.5 * found["assurance_se"].item())


def test_a_rule_about_two_metrics(arms):
    def doubt(posterior):
        return 1 - posterior.probability(lambda x: (x["effect[B]"] > 0) & (x["effect"][..., 2] > 0.2))

    scores = stats.norm.ppf(stats.qmc.Sobol(2, rng=0).random(2**14)) + np.array([0.15, 0.1]) * 20
    found = arms.operating_characteristics(1200, pss.Statistic(doubt, 0.1, probability=0.8))
    assert found["assurance"][0] == pytest.approx(np.mean(special.ndtr(scores).prod(1) > 0.9), abs=0.025)


def test_stopping_when_any_arm_wins(arms):
    result = arms.sequential(pss.Best(0.9), [300, 1200], truth={"effect": [0, 0, 0]})
    first = np.mean(normal_posteriors(100, 0 * TRUTH)[0].max(1) > 0.9)
    assert result.stopping.sel(outcome="success")[0] == pytest.approx(first, abs=0.015)


def test_refusals(arms):
    with pytest.raises(pss.ModelError, match="has only one"):
        pss.BernoulliDesign(1, 1).sample_size(pss.Best())
    with pytest.raises(pss.Unreachable, match="ceiling"):
        design(normal_arms(), design_prior={"effect": [0, 1, 1]}).sample_size(pss.Best())
    with pytest.raises(ValueError, match="must not use the posterior itself"):
        arms.sample_size(pss.Statistic(lambda p: p.probability(lambda x: x["effect[A]"] > p.mean.max()), 0.1))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.floats(2, 6), min_size=2, max_size=5))
def test_the_smooth_form_for_any_normal_arms_that_are_seldom_best(gaps):
    mean, x = np.array([0, *(-g for g in gaps)]), np.linspace(-14, 9, 4001)
    best, loss = chance_and_loss(special.ndtr(x - mean[:, None]), x)
    for by_how_much, right in ((False, 1 - best[0]), (True, loss[0])):
        found = Beaten(tuple(range(len(mean))), 1, by_how_much).of_normal(mean, np.eye(len(mean)))[0]
        assert found == pytest.approx(right, rel=0.04)
