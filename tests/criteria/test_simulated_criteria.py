"""Interval and assurance criteria on the engines, against closed forms and quadrature."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_samplesize as pss
from pymc_samplesize.simulation.execution.block import Block
from small_models import conjugate, design, linear

SKEWED = conjugate("exponential", {"a": 4, "b": 4})[0]


@pytest.mark.parametrize(
    ("engine", "n"), [("importance", 2), ("importance", 15), ("importance", 60), ("hmc", 4), ("hmc", 60)]
)
def test_few_draws_give_unbiased_lengths_and_tails(engine, n):
    simulated, exact = design(SKEWED, engine=engine), design(SKEWED)
    length = exact.achievable(n, pss.ALC).item()
    for criterion in (pss.ALC(1), pss.ALC(1, 0.8), pss.ALC(1, kind="eti"), pss.WOC(1, probability=0.8)):
        found = simulated.achievable(n, criterion)
        assert found.item() == pytest.approx(
            exact.achievable(n, criterion).item(), rel=0.012, abs=3 * found["se"].item()
        )
    assert simulated.achievable(n, pss.ACC(length)).item() == pytest.approx(
        exact.achievable(n, pss.ACC(length)).item(), abs=0.004
    )
    found, expected = (
        x.operating_characteristics(n, pss.Assurance(above=0.5), truth={"effect": 0.5}, datasets=4096)
        for x in (simulated, exact)
    )
    assert abs(found["false_positive_rate"] - expected["false_positive_rate"]) < 3 * found["false_positive_rate_se"]


def test_assurance_of_two_arms_and_its_ceiling():
    trial = design(linear([0, 1], prior_sd=100), design_prior={"base": 0, "effect": stats.norm(0.4, 0.15)})
    plan = trial.sample_size(pss.Assurance(above=0, posterior_prob=0.975))
    n = np.arange(2, 2000)
    assurance = stats.norm.cdf((0.4 - 1.96 * 2 / np.sqrt(n)) / np.sqrt(0.15**2 + 4 / n))
    assert plan.n == pytest.approx(n[assurance >= 0.8][0], rel=0.03)
    assert plan.success_probability == pytest.approx(0.8, abs=0.01)
    assert plan.ceiling == pytest.approx(stats.norm.cdf(0.4 / 0.15), abs=0.001)
    with pytest.raises(pss.Unreachable, match=r"ceiling is 7[45]\.\d%"):
        trial.sample_size(pss.Assurance(above=0.3))


def test_a_simulator_with_no_effect_is_refused_at_its_ceiling():
    trial = design(
        linear([0, 1], as_data=True),
        simulator=lambda v, n, rng: rng.normal(v["effect"] * v["x"]),
        design_prior={"effect": 0},
    )
    with pytest.raises(pss.Unreachable, match=r"ceiling is 5\.0%"):
        trial.sample_size(pss.Assurance(above=0))


def test_a_sceptical_prior_keeps_its_pull_in_a_thinned_study():
    with pm.Model() as model:
        pm.Logistic("y", pm.Normal("effect", 0, 0.01), 1, observed=[0.0])
    n, effect = 60_000, 0.02
    found = design(model).operating_characteristics(n, pss.Assurance(above=0), truth={"effect": effect}, datasets=1024)
    precision = n / 3 + 1e4
    assert found["bias"].item() == pytest.approx(-effect * 1e4 / precision, rel=0.08)
    assert found["power"].item() == pytest.approx(
        stats.norm.cdf((effect * n / 3 - 1.645 * precision**0.5) / (n / 3) ** 0.5), abs=0.04
    )


def test_criteria_on_different_targets():
    both = design(linear([0, 1], prior_sd=100), ["base", "effect"], design_prior={"base": 0, "effect": 0})
    goals = [pss.ALC(0.3, target="base"), pss.APVC(0.1501, target="effect")]
    plan = both.sample_size(goals)
    assert plan.n == pytest.approx(2 * (3.92 / 0.3) ** 2, abs=2)
    assert plan.n_by_criterion[1] == pytest.approx(4 / 0.1501**2, abs=2)
    assert (plan.criterion, plan.binding_target, plan.success_probability) == (goals[0], "base", pytest.approx(1))


def test_another_criterion_reuses_the_fits_and_changes_nothing(monkeypatch):
    fresh, used = design(SKEWED, engine="importance"), design(SKEWED, engine="importance")
    expected = fresh.sample_size(pss.WOC(0.392, probability=0.7), rtol=0.03)
    used.sample_size(pss.Precision(0.1, 0.7), rtol=0.01)
    monkeypatch.setattr(Block, "fit", None)
    assert used.sample_size(pss.WOC(0.392, probability=0.7), rtol=0.03) == expected


def test_a_ratio_with_no_variance_still_has_an_interval():
    with pm.Model() as model:
        top, bottom = pm.Normal("top", 1, 100), pm.Normal("bottom", 1, 100)
        pm.Normal("y", top * np.array([1, 0]) + bottom * np.array([0, 1]), 1, observed=[0.0, 0.0])
        pm.Deterministic("effect", top / bottom)
    rng = np.random.default_rng(0)
    top, bottom = 1 + (rng.normal(size=(2, 2000, 1)) + rng.normal(size=(2, 2000, 2000))) / 5
    expected = np.quantile(np.ptp(np.quantile(top / bottom, [0.1, 0.9], axis=1), axis=0), 0.8)
    found = design(model, design_prior={"top": 1, "bottom": 1}).achievable(50, pss.WOC(1, 0.8, 0.8, kind="eti"))
    assert found.item() == pytest.approx(expected, rel=0.05)


def test_a_discrete_target_has_no_interval():
    model = linear([0, 1])
    with pytest.raises(pss.ModelError, match="discrete"):
        design(model, lambda m: m["effect"] > 0).sample_size(pss.ALC(0.5))
