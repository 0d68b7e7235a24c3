"""Tallied and thinned data sets have the same law of u² as those simulated row by row."""

import numpy as np
import pymc as pm
import pytest

from pymc_samplesize.simulation.datasets.draw import Compression
from small_models import design

X = np.array([-1.0, 0.0, 0.0, 2.0])


def regression(outcome):
    with pm.Model() as model:
        outcome(pm.Normal("base") + pm.Normal("effect") * X, pm.HalfNormal("scale"))
    return model


@pytest.mark.parametrize(
    ("outcome", "base", "n"),
    [
        (lambda eta, scale: pm.Normal("y", eta, scale, observed=0 * X), 0, 60),
        (lambda eta, scale: pm.Bernoulli("y", logit_p=eta, observed=0 * X), -3, 400),
        (lambda eta, scale: pm.Poisson("y", pm.math.exp(eta), observed=0 * X), -3, 400),
        (lambda eta, scale: pm.Logistic("y", eta, scale, observed=0 * X), 0, 4400),
    ],
    ids=["normal", "binary", "counts", "thinned"],
)
def test_same_mean_and_spread(outcome, base, n, monkeypatch):
    def precision():
        truth = {"base": base, "effect": 0.3, "scale": 1}
        return design(regression(outcome), design_prior=truth).precision(n, datasets=1024)

    short = precision()
    monkeypatch.setattr("pymc_samplesize.simulation.setup.forms", lambda *_: [Compression()])
    plain = precision()
    assert not short.equals(plain)
    for name in ("u2_mean", "u2_sd"):
        error = np.hypot(short[f"{name}_se"], plain[f"{name}_se"]).item()
        assert short[name].item() == pytest.approx(plain[name].item(), abs=3.5 * error)


def test_a_sample_of_the_covariates_adds_no_spread():
    """With known noise and fixed covariates, u² is the same in every study."""
    x = np.exp(0.5 * np.random.default_rng(0).normal(size=(20_000, 3)))
    with pm.Model() as model:
        mean = pm.Normal("base") + pm.Normal("effect") * x[:, 0] + x[:, 1:] @ pm.Normal("slopes", shape=2)
        pm.Normal("y", mean, 1, observed=np.zeros(len(x)))
    matrix = np.column_stack([np.ones(len(x)), x])
    expected = np.linalg.inv(50 * matrix.T @ matrix + np.eye(4))[1, 1]
    found = design(model).precision(10**6, datasets=64)
    assert found["u2_mean"].item() == pytest.approx(expected, rel=0.001)
    assert found["u2_sd"].item() < 0.002 * expected
