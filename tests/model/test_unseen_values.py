"""Discrete latent values and missing ones, against the Fisher information of the likelihood without them."""

import itertools

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit

import pymc_samplesize as pss
from small_models import design

pytestmark = pytest.mark.filterwarnings("ignore:Data in .* contains missing values")
N = 20_000


def limit_of(chances, truth):
    """n u² for the first parameter, from the chance of each outcome of one unit."""
    steps = 1e-5 * np.eye(len(truth))
    slopes = np.array([np.ravel(chances(*(truth + x))) - np.ravel(chances(*(truth - x))) for x in steps]) / 2e-5
    return np.linalg.inv(slopes / np.ravel(chances(*truth)) @ slopes.T)[0, 0]


def check(model, truth, expected, n=N, **options):
    simulated = design(model, design_prior=truth, **options).simulate(n, datasets=128)
    assert set(simulated["sample_stats"]["engine"].values.flat) == {"importance"}
    assert n * simulated["posterior_summary"]["variance"].mean().item() == pytest.approx(expected, rel=0.04)


def test_latent_classes():
    with pm.Model() as model:
        knows = pm.Bernoulli("knows", pm.Beta("share", 2, 2), shape=6)
        pm.Binomial("y", 8, 0.25 + knows * pm.Uniform("effect", 0, 0.75), observed=[2] * 6)

    def chances(effect, share):
        return [1 - share, share] @ stats.binom.pmf(range(9), 8, [[0.25], [0.25 + effect]])

    check(model, {"effect": 0.4, "share": 0.3}, limit_of(chances, np.array([0.4, 0.3])))


def test_occupancy_with_a_stack_of_covariates():
    sites, visits = 5, np.column_stack([np.ones(3), [-1, 0, 1]])
    with pm.Model(coords={"site": range(sites)}) as model:
        present = pm.Bernoulli("present", logit_p=pm.Normal("effect", 0, 2), dims="site")
        slopes = pm.Normal("slopes", 0, 2, shape=2)
        seen = pm.math.invlogit(pm.math.dot(np.tile(visits, (sites, 1, 1)), slopes))
        pm.Bernoulli("y", present[:, None] * seen, observed=np.zeros((sites, 3), int))

    def chances(effect, *slopes):
        patterns = np.array(list(itertools.product([0, 1], repeat=3)))
        if_present = stats.bernoulli.pmf(patterns, expit(visits @ slopes)).prod(axis=1)
        return expit(effect) * if_present + expit(-effect) * ~patterns.any(axis=1)

    expected = limit_of(chances, np.array([-0.3, 0.5, 0.6]))
    check(model, {"effect": -0.3, "slopes": [0.5, 0.6]}, expected, n=2000, grow="site")


def test_missing_outcomes_keep_their_rate():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("effect"), 2, observed=[0.1, np.nan, 0.3, 0.2])
    check(model, {"effect": 0}, 4 / 0.75)


def test_a_missing_predictor_in_a_linear_model():
    with pm.Model() as model:
        x = pm.Normal("x", 0, 1, observed=[0.1, np.nan, np.nan, 0.2])
        pm.Normal("y", pm.Normal("effect", 0, 5) * x, 1, observed=np.zeros(4))
    # A complete row has information 1. Without x, y is Normal with variance 1 + effect².
    check(model, {"effect": 1.5}, 1 / (0.5 + 0.5 * 2 * (1.5 / (1 + 1.5**2)) ** 2))


def test_a_missing_predictor_in_a_logistic_model():
    with pm.Model() as model:
        x = pm.Normal("x", 1, 1, observed=[0.1, np.nan, np.nan, 0.2])
        pm.Bernoulli("y", logit_p=pm.Normal("effect", 0, 5) * x, observed=[0] * 4)
    x, weights = stats.norm.ppf((np.arange(4000) + 0.5) / 4000, 1), np.full(4000, 1 / 4000)

    def chances(effect):
        p = expit(effect * x)
        return np.r_[weights * p, weights * (1 - p), weights @ p, 1 - weights @ p] / 2

    check(model, {"effect": 0.8}, limit_of(chances, np.array([0.8])), n=2000)


@pytest.mark.parametrize("kind", ["hurdle", "truncated"])
def test_counts_without_zeros(kind):
    with pm.Model() as model:
        mean, shape = pm.LogNormal("effect"), pm.LogNormal("shape")
        if kind == "hurdle":
            pm.HurdleNegativeBinomial("y", 0.6, mean, shape, observed=[0, 1])
        else:
            pm.Truncated("y", pm.NegativeBinomial.dist(mean, shape), lower=1, observed=[1, 1])

    def chances(mean, shape):
        law = stats.nbinom(shape, shape / (shape + mean))
        return law.pmf(range(1, 80)) / law.sf(0) * (0.6 if kind == "hurdle" else 1)

    check(model, {"effect": 2, "shape": 3}, limit_of(chances, np.array([2.0, 3])))


def test_the_plan_says_what_is_missing():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("effect", 0, 100), 1, observed=[0.1, np.nan, 0.3, 0.2])
    plan = design(model).sample_size(pss.APVC(0.1))
    assert plan.n == pytest.approx(100 / 0.75, abs=2)
    assert "25% of 'y' is missing" in plan.growth


@pytest.mark.parametrize("pair", ["beta", "gamma"])
def test_a_conjugate_value_for_each_row(pair):
    with pm.Model() as model:
        a, b = pm.LogNormal("effect"), pm.LogNormal("b")
        if pair == "beta":
            pm.Binomial("y", 9, pm.Beta("own", a, b, shape=3), observed=[1, 2, 3])
        else:
            pm.Poisson("y", 3 * pm.Gamma("own", a, b, shape=3), observed=[1, 2, 3])

    def chances(a, b):
        return (
            stats.betabinom.pmf(range(10), 9, a, b) if pair == "beta" else stats.nbinom.pmf(range(60), a, b / (b + 3))
        )

    check(model, {"effect": 2, "b": 4}, limit_of(chances, np.array([2.0, 4])), grow=["y"] if pair == "beta" else None)


@pytest.mark.parametrize("layout", ["table", "long"])
def test_a_latent_value_that_makes_a_chance_exactly_zero(layout):
    with pm.Model() as model:
        present = pm.Bernoulli("present", pm.Beta("effect", 1, 1), shape=4)
        by_row = present[:, None] * np.ones(3) if layout == "table" else present[np.repeat(range(4), 3)]
        pm.Bernoulli("y", by_row * pm.Beta("seen", 1, 1), observed=np.zeros(by_row.type.shape, int))

    def chances(effect, seen):
        return effect * stats.binom.pmf(range(4), 3, seen) + (1 - effect) * np.eye(4)[0]

    study = design(model, design_prior={"effect": 0.6, "seen": 0.5}, grow="present" if layout == "long" else None)
    expected = limit_of(chances, np.array([0.6, 0.5])) / 0.02**2
    assert study.sample_size(pss.APVC(0.02), rtol=0.03).n == pytest.approx(expected, rel=0.04)
