"""Curves that are not smooth, priors whose tails have no density of their own, and shares far from the model's."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_samplesize as pss
from small_models import design, linear, linear_variance


def test_the_last_tooth_of_a_sawtooth():
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("effect", 1, 1), observed=2)
    goal = pss.Assurance(above=0.2, posterior_prob=0.95, probability=0.8)
    exact, plan = (
        design(model, engine=x, design_prior={"effect": 0.4}).sample_size(goal) for x in ("exact", "importance")
    )
    assert "first holds" in exact.notes[0]
    assert plan.n == exact.n


def test_two_rare_proportions():
    with pm.Model() as model:
        a, b = pm.Beta("a", 1, 1), pm.Beta("b", 1, 1)
        pm.Deterministic("effect", a - b)
        pm.Binomial("ya", 100, a, observed=2)
        pm.Binomial("yb", 100, b, observed=0)
    plan = design(model, design_prior={"a": 0.022, "b": 0.001}).sample_size(pss.Assurance(above=0))

    def assurance(n):
        first, second = np.ogrid[:30, :8]
        grid = (np.arange(4000)[:, None, None] + 0.5) / 4000
        sure = stats.beta.cdf(stats.beta.ppf(grid, 1 + first, 1 + n - first), 1 + second, 1 + n - second).mean(axis=0)
        return (stats.binom.pmf(first, n, 0.022) * stats.binom.pmf(second, n, 0.001) * (sure > 0.95)).sum()

    assert assurance(287) < 0.8 < assurance(288)
    assert plan.n_interval[0] <= 288 <= plan.n_interval[1]
    assert plan.n == pytest.approx(288, rel=0.02)


def test_a_rare_row_makes_steps():
    x = 1.0 * (np.arange(500) == 0)
    plan = design(linear(x)).sample_size(pss.APVC(np.sqrt(1 / 7.6)))
    # The seventh exposed row decides it. It comes halfway through the seventh pass, to keep its share even.
    assert linear_variance(np.resize(x, 3000)) > 1 / 7.6 > linear_variance(np.resize(x, 3500))
    assert plan.n == pytest.approx(3250, rel=0.015)
    assert plan.n_interval[0] <= 3251 <= plan.n_interval[1] + 1


@pytest.mark.parametrize("where", ["parent", "design model"])
def test_a_heavy_tail_with_no_density_of_its_own(where):
    with pm.Model() as model:
        log_sd = pm.Normal("log_sd", pm.Normal("centre", 0, 0.01), 1)
        pm.Normal("y", pm.Normal("effect", 0, 1000), pm.math.exp(log_sd), observed=np.zeros(4))
    with pm.Model() as expected:
        pm.Deterministic("log_sd", pm.math.log(pm.LogNormal("sd", 0, 1)))
    plan = design(model, design_prior=expected if where == "design model" else None).sample_size(pss.VPVC(0.1))
    law = stats.lognorm(2)
    assert plan.n == pytest.approx(100 * (law.mean() + 2 * law.std()), rel=0.03)


def test_the_cheapest_doses():
    with pm.Model() as model:
        dose, ed50 = pm.Data("dose", [0, 5, 15, 50, 100.0]), pm.LogNormal("ed50", np.log(20), 1)
        pm.Deterministic("effect", pm.math.log(ed50))
        mean = pm.Normal("base", 0, 10) + pm.Normal("emax", 0, 10) * dose / (ed50 + dose)
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=np.zeros(5))
    truth = {"base": 0, "emax": 5, "ed50": 15, "sigma": 4}
    plan = design(model, arms="dose", design_prior=truth).sample_size(pss.APVC(0.4), cost=1)
    # A quarter at each end and half at the ED50 is the classical optimum.
    classical = design(model, covariates={"dose": [0, 15, 15, 100.0]}, design_prior=truth).sample_size(pss.APVC(0.4))
    assert plan.cost < 1.03 * classical.n


def test_a_tooth_narrower_than_the_stride():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("effect", 11, 57.81), observed=[0])
    goal = pss.Assurance(within=(0.0566, 0.1874), posterior_prob=0.975, probability=0.67)
    n, events = np.arange(200, 500)[:, None], np.arange(200)
    posterior = stats.gamma(11 + events, scale=1 / (57.81 + n))
    chance = (stats.poisson.pmf(events, 0.128 * n) * (posterior.cdf(0.1874) - posterior.cdf(0.0566) > 0.975)).sum(1)
    plan = design(model, design_prior={"effect": 0.128}, engine="importance").sample_size(goal)
    assert plan.n == pytest.approx(n[chance < 0.67].max() + 1, rel=0.01)


def test_the_cheapest_arms_within_max_n():
    arms = design(linear([0.0, 1.0], as_data=True), arms="x")
    plan = arms.sample_size(pss.APVC(0.1), cost={0: 1, 1: 400}, max_n=1000)
    assert 900 < plan.n <= 1000
    assert linear_variance(np.repeat([0, 1], list(plan.allocation.values()))) == pytest.approx(0.01, rel=0.02)
