"""With flat priors the posterior test is the t test, so Student's distributions give the right values."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_samplesize as pss
from small_models import design

EITHER = pss.Assurance(outside=0, posterior_prob=0.975)


def t_test(effect, target="effect", **options):
    with pm.Model() as model:
        mean = pm.Flat("base") + pm.Flat("effect") * np.array([0, 1])
        pm.Normal("y", mean, pm.math.exp(pm.Flat("log_sd")), observed=[0.0, 0.0])
        pm.Deterministic("ratio", pm.math.exp(model["effect"]))
    return design(model, target, design_prior={"base": 0, "effect": effect, "log_sd": 0}, **options)


def power(effect, n, tail=0.025):
    edge, law = stats.t.isf(tail, n - 2), stats.nct(n - 2, effect * np.sqrt(n / 4))
    return law.sf(edge) + np.nan_to_num(law.cdf(-edge))


@pytest.mark.parametrize(("effect", "target", "edge"), [(3, "effect", 0), (0, "effect", 0), (3, "ratio", 1)])
def test_six_observations(effect, target, edge):
    claim = pss.Assurance(outside=edge, posterior_prob=0.975)
    found = t_test(effect, target).operating_characteristics(6, claim, datasets=4096)
    assert found["assurance"].item() == pytest.approx(power(effect, 6), abs=3 * found["assurance_se"].item())


@pytest.mark.parametrize("step", [1, 2])
def test_a_huge_effect_needs_four(step):
    assert t_test(7).sample_size(EITHER, multiple_of=step, rtol=0.05).n == 4


def test_a_strict_threshold():
    goal = pss.Assurance(outside=0, posterior_prob=1 - 2.5e-8)
    plan = t_test(1.6).sample_size(goal, multiple_of=2)
    assert plan.n == pytest.approx(next(n for n in range(10, 200, 2) if power(1.6, n, 2.5e-8) > 0.8), abs=2)
    assert "exceeds 99.9999975%" in " ".join(str(plan).split())
    assert "posterior_prob=0.999999975" in repr(goal)


@pytest.mark.parametrize("level", [0.95, 0.9999])
def test_the_length_of_an_interval(level):
    found = t_test(1).achievable(10, pss.ALC(1, level))
    expected = 2 * stats.t.isf((1 - level) / 2, 8) * stats.chi(8).mean() / np.sqrt(8) * np.sqrt(4 / 10)
    assert found.item() == pytest.approx(expected, rel=0.015)


def test_a_skewed_interval_matches_the_closed_form():
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("effect", 0.5, 100), observed=[0, 0])
    plan, exact = (design(model, engine=engine).sample_size(pss.ACC(0.012)) for engine in ("importance", "exact"))
    assert plan.n_interval[0] <= exact.n <= plan.n_interval[1]
    assert plan.n == pytest.approx(exact.n, rel=0.04)


def test_chains_refuse_a_tail_that_they_cannot_see():
    with pytest.raises(pss.ModelError, match="cannot show one below"):
        t_test(1, engine="hmc").achievable(40, pss.ALC(1, 0.99999))
