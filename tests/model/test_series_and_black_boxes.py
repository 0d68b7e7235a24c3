"""Series that grow along their time axis, and Ops that only Python can run."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

import pymc_samplesize as pss
from small_models import design, linear_variance, variance_at


def mean_variance(study, n):
    return study.precision(n, datasets=128)["u2_mean"].item()


def test_an_autoregression():
    with pm.Model() as model:
        pm.AR("y", pm.Normal("effect", shape=1), sigma=2, init_dist=pm.Normal.dist(0, 2.5), observed=np.zeros(30))
    study = design(model, design_prior={"effect": [0.6]})
    assert mean_variance(study, 2000) == pytest.approx((1 - 0.6**2) / 2000, rel=0.03)


def test_the_drift_of_a_random_walk():
    with pm.Model() as model:
        pm.GaussianRandomWalk("y", pm.Normal("effect"), 2, init_dist=pm.Normal.dist(), observed=np.zeros(30))
    plan = design(model).sample_size(pss.APVC(0.1001))
    assert (plan.n, plan.unit) == (pytest.approx(397, abs=2), "time points of y")


def test_a_latent_walk_with_a_seasonal_covariate():
    with pm.Model() as model:
        level = pm.GaussianRandomWalk("level", 0, 0.3, init_dist=pm.Normal.dist(), shape=12)
        pm.Normal("y", level + pm.Normal("effect") * np.resize([1, 0, 0], 12), 1, observed=np.zeros(12))
    x, times = np.resize([1, 0, 0], 60), np.arange(60)
    covariance = 1 + 0.09 * np.minimum.outer(times, times) + np.eye(60)
    assert variance_at(design(model), 60) == pytest.approx(1 / (1 + x @ np.linalg.solve(covariance, x)), rel=0.02)


def test_a_trend_cannot_be_continued():
    with pm.Model() as model:
        level = pm.GaussianRandomWalk("level", 0, 0.3, init_dist=pm.Normal.dist(), shape=12)
        pm.Normal("y", level + pm.Normal("effect") * np.arange(12) ** 2, 1, observed=np.zeros(12))
    with pytest.raises(pss.ModelError, match="neither stays constant nor repeats"):
        design(model)


def test_a_black_box_of_unknown_shape():
    def build(n):
        x = np.linspace(0, 1, n)
        line = pytensor.wrap_py(itypes=[pt.dvector], otypes=[pt.dvector])(lambda v: v[0] + v[1] * x)
        with pm.Model() as model:
            pm.Normal("y", line(pt.stack([pm.Normal("base"), pm.Normal("effect")])), 1, observed=np.zeros(n))
        return model

    simulated = design(build).simulate(50, datasets=32)
    assert set(simulated["sample_stats"]["engine"].values.flat) == {"importance"}
    assert simulated["posterior_summary"]["variance"].mean() == pytest.approx(
        linear_variance(np.linspace(0, 1, 50)), rel=0.01
    )
