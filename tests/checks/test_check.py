"""Credible intervals beside frequentist regions, against regions worked out independently."""

from pathlib import Path

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import optimize, stats

import pymc_samplesize as pss
from pymc_samplesize import kl

MATCHES = pd.read_csv(Path(__file__).parents[2] / "examples" / "data" / "football_2015_2019.csv")
GOALS = (MATCHES.home_score + MATCHES.away_score).to_numpy()
X = np.column_stack([np.ones(80), np.random.default_rng(0).normal(1, 1, 80)])
Y = X @ [0.5, 1.0] + np.random.default_rng(1).normal(size=80)
ESTIMATE, COVARIANCE = np.linalg.lstsq(X, Y)[0], np.linalg.inv(X.T @ X)
DELTA = np.log(40)


def posterior(**draws):
    variables = {
        name: (("chain", "draw", f"{name}_dim")[: x.ndim + 1], x.reshape(2, -1, *x.shape[1:]))
        for name, x in draws.items()
    }
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables)})


def regression(prior_sd):
    """With known noise, so that exact posterior draws need no sampler."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("base", 0, 5) + pm.Normal("slope", 0, prior_sd) * X[:, 1], 1, observed=Y)
    covariance = np.linalg.inv(X.T @ X + np.diag([5.0**-2, prior_sd**-2]))
    draws = np.random.default_rng(2).multivariate_normal(covariance @ X.T @ Y, covariance, 4000)
    return model, posterior(base=draws[:, 0], slope=draws[:, 1])


@pytest.mark.parametrize(("weight", "verdict"), [(1, "consistent"), (20, "prior-driven"), (400, "conflict")])
def test_verdicts_on_a_conjugate_model(weight, verdict):
    data, exact = [1] * 20 + [0] * 80, stats.beta(weight + 20, weight + 80)
    found = pss.BernoulliDesign(weight, weight).check(data)
    np.testing.assert_allclose(found.credible, exact.interval(0.95))
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", weight, weight), observed=data)
    sampled = pss.check(model, posterior(p=exact.rvs(4000, random_state=0)), "p")
    for each in (found, sampled):
        assert (each.verdict, each.guarantee) == (verdict, "exact")
        np.testing.assert_allclose(each.kl, kl.interval(data, "bernoulli"))
        assert ("WARNING" in str(each)) == (verdict != "consistent")


@pytest.mark.parametrize(("prior_sd", "verdict"), [(5, "consistent"), (0.2, "prior-driven"), (0.05, "conflict")])
def test_verdicts_on_a_regression(prior_sd, verdict):
    found = pss.check(*regression(prior_sd), "slope")
    assert (found.verdict, found.guarantee) == (verdict, "approximate")
    half = np.sqrt(2 * DELTA * COVARIANCE[1, 1])
    np.testing.assert_allclose(found.kl, [ESTIMATE[1] - half, ESTIMATE[1] + half], rtol=1e-4)
    np.testing.assert_allclose(found.distances, (found.credible - ESTIMATE[1]) ** 2 / (2 * COVARIANCE[1, 1]), rtol=1e-3)


def test_monitored_region_uses_the_marginal_likelihood():
    found = pss.check(*regression(5), "slope", monitored=True)
    evidence = stats.multivariate_normal(cov=np.eye(80) + 25 * X @ X.T).logpdf(Y)
    delta = stats.norm.logpdf(Y, X @ ESTIMATE).sum() - evidence + np.log(20)
    assert 1 <= np.ptp(found.kl) / (2 * np.sqrt(2 * delta * COVARIANCE[1, 1])) < 1.01


def test_two_targets_give_a_joint_region():
    region = pss.check(*regression(5), ["base", "slope"]).region
    edge = np.linalg.cholesky(COVARIANCE) @ [0.6, -0.8] * np.sqrt(2 * region.delta)
    assert region.delta == pytest.approx(7.68902619926)
    assert region.contains(ESTIMATE + 0.99 * edge)
    assert not region.contains(ESTIMATE + 1.01 * edge)


def test_overdispersion_voids_the_poisson_guarantee():
    with pm.Model() as model:
        pm.Poisson("goals", pm.Gamma("rate", 6.25, 2.5), observed=GOALS)
    draws = stats.gamma(6.25 + GOALS.sum(), scale=1 / (2.5 + len(GOALS))).rvs(2000, random_state=0)
    for found in (pss.PoissonDesign(6.25, 2.5).check(GOALS), pss.check(model, posterior(rate=draws), "rate")):
        assert (found.verdict, found.guarantee) == ("void", "none")
        assert f"{GOALS.var(ddof=1) / GOALS.mean():.2f} times" in str(found)
    assert pss.PoissonDesign(6.25, 2.5).check(np.random.default_rng(0).poisson(2.7, 4000)).verdict == "consistent"


def test_a_log_rate_with_exposures_is_exact():
    exposure, counts = np.array([1.0, 2.5, 4.0, 0.5]), np.array([3, 6, 13, 1])
    with pm.Model() as model:
        pm.Poisson("y", exposure * pm.math.exp(pm.Normal("log_rate", 0, 3)), observed=counts)
    found = pss.check(model, posterior(log_rate=np.random.default_rng(0).normal(1.04, 0.21, 2000)), "log_rate")
    assert found.guarantee == "exact"
    np.testing.assert_allclose(np.exp(found.kl), kl.Rule("poisson").bounds(8, 23))


def test_category_probabilities_get_a_simplex_region():
    with pm.Model() as model:
        pm.Multinomial("y", 100, pm.Dirichlet("p", np.ones(3)), observed=[50, 30, 20])
    found = pss.check(model, posterior(p=np.random.default_rng(0).dirichlet([51, 31, 21], 2000)), "p")
    assert (found.verdict, found.guarantee) == ("consistent", "exact")
    assert found.kl.lower[0] == pytest.approx(0.31122777767)


def test_a_groups_own_effect_has_no_region():
    with pm.Model() as model:
        effects = pm.Normal("site", pm.Normal("mean"), pm.HalfNormal("tau"), shape=8)
        pm.Normal("y", effects[np.arange(80) % 8], 1, observed=Y)
    rng = np.random.default_rng(0)
    found = pss.check(
        model, posterior(mean=rng.normal(size=400), tau=rng.gamma(2, size=400), site=rng.normal(size=(400, 8))), "site"
    )
    assert found.verdict == "not applicable"
    assert "coverage(n)" in str(found)


def test_a_fitted_bambi_model():
    frame = pd.DataFrame({"x": X[:, 1], "y": (Y > 1.5).astype(int)})
    model = bmb.Model("y ~ x", frame, family="bernoulli")
    found = pss.check(model, model.fit(500, 500, chains=2, cores=1, random_seed=1, progressbar=False), "x", kind="hdi")

    def best(slope):
        return optimize.minimize_scalar(
            lambda base: np.logaddexp(0, (1 - 2 * frame.y) * (base + slope * frame.x)).sum()
        ).fun

    peak = optimize.minimize_scalar(best, (0.5, 3)).fun
    np.testing.assert_allclose([best(end) - peak for end in found.kl], DELTA, rtol=1e-3)
    assert "highest-density" in str(found)


@pytest.mark.parametrize(("data", "cause"), [([], "at least one row"), ([1, np.nan], "missing"), ([-1], "from 0 up")])
def test_bad_data(data, cause):
    with pytest.raises(ValueError, match=cause):
        pss.PoissonDesign(1, 1).check(data)
