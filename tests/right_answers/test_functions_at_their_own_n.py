"""Functions that give covariates or censoring bounds are called at the study's n, and afresh for other studies."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_samplesize as pss
from small_models import design, linear, linear_variance

MODEL = linear([0.0, 1.0], as_data=True)


def test_a_continuing_trend():
    with pm.Model() as model:
        mean = pm.Normal("base", 0, 10) + pm.Normal("effect") * pm.Data("year", np.arange(5.0))
        pm.StudentT("y", nu=5, mu=mean, sigma=np.sqrt(0.75), observed=np.zeros(5))
    daily = design(model, covariates=lambda n, rng: {"year": np.arange(n) / 365})
    assert daily.sample_size(pss.APVC(365 * np.sqrt(12 / 8000**3))).n == pytest.approx(8000, rel=0.01)


def test_ten_recruits_a_day():
    with pm.Model() as model:
        time = pm.Exponential.dist(pm.math.exp(pm.Normal("effect", -8, 2)))
        pm.Censored("y", time, lower=None, upper=365.0, observed=[10.0, 365.0])
    options = {"design_prior": {"effect": np.log(2e-4)}, "censoring": lambda n, rng: 30 + np.arange(n) / 10}
    plan = design(model, **options).sample_size(pss.APVC(0.1))
    # The variance of a log rate is about 1 / (events - 1.25) on average, under this prior.
    assert -np.expm1(-2e-4 * (30 + np.arange(plan.n) / 10)).sum() == pytest.approx(101.25, rel=0.02)


def test_a_rare_exposure_varies_between_studies():
    rare = design(MODEL, covariates=lambda n, rng: {"x": 1.0 * (rng.random(n) < 1e-3)})
    exposed = np.arange(200)
    variances = 1 / (1 + exposed * (1 - exposed / 50_000))
    chances = stats.binom.pmf(exposed, 50_000, 1e-3)
    found = rare.precision(50_000, datasets=1024)
    assert found["u2_mean"].item() == pytest.approx(chances @ variances, rel=0.025)
    assert found["u2_sd"].item() == pytest.approx(np.sqrt(np.cov(variances, aweights=chances, ddof=0)), rel=0.12)


def test_looks_follow_a_trend():
    trend = design(MODEL, covariates=lambda n, rng: {"x": np.arange(n) / 100})
    eps = 1.01 * np.sqrt(linear_variance(np.arange(200) / 100))
    assert trend.sequential(pss.APVC(eps), [100, 195, 200, 300], datasets=16).expected_n == 200


def test_a_function_of_whole_blocks():
    blocks = design(MODEL, covariates=lambda n, rng: {"x": np.repeat([0.0, 1.0, 2.0], n // 3)})
    n = blocks.sample_size(pss.APVC(0.05), multiple_of=3).n
    below, above = (linear_variance(np.repeat([0.0, 1.0, 2.0], size // 3)) for size in (n - 3, n))
    assert below > 0.05**2 > above
    with pytest.raises(pss.ModelError, match="multiple_of"):
        blocks.precision(100)


def test_a_model_function_with_a_rare_level_is_built_at_n():
    def exposure(n):
        return 1.0 * (np.random.default_rng(1).random(n) < 1e-4)

    found = design(lambda n: linear(exposure(n))).precision(600_000, datasets=16)["u2_mean"].item()
    assert found == pytest.approx(linear_variance(exposure(600_000)), rel=0.002)


def test_a_rare_kind_of_study_is_not_missed_at_a_large_n():
    def exposed(n, rng):
        return {"x": 1.0 * (rng.random(n) < (0.1 if rng.random() < 0.1 else 0.5))}

    low, high = design(MODEL, covariates=exposed).sample_size(pss.APVC(0.02)).n_interval
    right = (0.9 * linear_variance(np.arange(10**4) % 2) + 0.1 * linear_variance(np.arange(10**4) % 10 == 0)) / 4e-8
    assert 0.9 * right < low < right < high < 1.1 * right
