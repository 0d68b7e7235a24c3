"""Design's arguments, errors and results, as a user meets them."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import preliz as pz
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import pymc_samplesize as pss
from small_models import design, linear, linear_variance, variance_at

ARMS = np.array([0.0, 1.0])


def unknown_noise():
    with pm.Model(coords={"term": ["base", "arm"]}) as model:
        beta = pm.Normal("beta", 0, 10, dims="term")
        pm.Normal("y", beta[0] + beta[1] * ARMS, pm.Gamma("sigma", 10, 10), observed=[0.1, 0.4])
    return model


@pytest.fixture(scope="module")
def noisy():
    return design(unknown_noise(), "beta", coords={"term": "arm"})


def test_plan_reads_as_an_answer(noisy):
    plan = noisy.sample_size(pss.VPVC(0.1))
    text = " ".join(str(plan).split())
    low, high = plan.n_interval
    assert low <= plan.n <= high
    assert isinstance(plan.n, int)
    assert plan.sizes == {"y": plan.n}
    # v = 4 sigma², and the moments of sigma are those of a Gamma.
    second, fourth = (stats.gamma(10, scale=0.1).moment(k) for k in (2, 4))
    assert plan.n == pytest.approx(400 * (second + 2 * np.sqrt(fourth - second**2)), rel=0.03)
    assert plan.n_apvc == pytest.approx(400 * second, rel=0.03)
    for part in (
        f"n = {plan.n:,} rows of y",
        f"{low:,} to {high:,}",
        "beta[arm]",
        "plan.n_apvc",
        "importance",
    ):
        assert part in text
    assert f"{plan.success_probability:.1%}" in text
    assert plan.simulations["prior"]["beta"].dims == ("chain", "draw", "term")
    assert plan.simulations["sample_stats"].sizes["draw"] == plan.diagnostics["datasets"]


def test_same_seed_same_plan_whatever_came_before(noisy):
    noisy.precision(50, datasets=200)
    again = design(unknown_noise(), "beta", coords={"term": "arm"})
    assert str(again.sample_size(pss.Precision(0.2))) == str(noisy.sample_size(pss.Precision(0.2)))


def test_data_sets_do_not_depend_on_how_many_are_asked_for(noisy):
    few, many = (noisy.simulate(30, datasets=count)["posterior_summary"]["variance"] for count in (10, 300))
    np.testing.assert_allclose(few, many[:, :10], rtol=1e-9)
    assert noisy.precision(30, datasets=300)["u2_mean"].item() == pytest.approx(many.mean().item())


def test_truth_fixes_some_values_and_draws_the_rest(noisy):
    prior = noisy.simulate(30, datasets=50, truth={"sigma": 2})["prior"]
    assert (prior["sigma"] == 2).all()
    assert prior["beta"].std() > 5


def test_smaller_rtol_narrows_the_interval(noisy):
    rough, fine = (noisy.sample_size(pss.VPVC(0.3), rtol=rtol) for rtol in (0.03, 0.004))
    assert np.ptp(fine.n_interval) <= 4.2 * 0.004 * fine.n + 1
    assert fine.diagnostics["datasets"] > rough.diagnostics["datasets"]


def test_each_element_must_meet_the_goal():
    plan = design(linear(ARMS), ["base", "effect"]).sample_size(pss.APVC(0.11))
    assert plan.n == min(n for n in range(2, 400, 2) if linear_variance(np.resize(ARMS, n)) < 0.11**2)
    assert plan.simulations["posterior_summary"]["target"].values.tolist() == ["base", "effect"]


def test_a_prior_that_is_enough_is_reported():
    plan = design(linear(ARMS, prior_sd=0.1)).sample_size(pss.VPVC(0.5))
    assert plan.n == 1
    assert "prior alone" in str(plan)


def sigma_model():
    with pm.Model() as model:
        pm.Deterministic("sigma", 2 * pm.Gamma("half", 50, 50))
    return model


def sigma_draws():
    draws = stats.gamma(50, scale=0.04).rvs((4, 2000), random_state=0)
    return xr.DataTree.from_dict({"posterior": xr.Dataset({"sigma": (("chain", "draw"), draws)})})


@pytest.mark.parametrize(
    "stated",
    [
        lambda: {"sigma": pm.Gamma.dist(50, 25)},
        lambda: {"sigma": stats.gamma(50, scale=0.04)},
        lambda: {"sigma": pz.Gamma(50, 25)},
        sigma_model,
        sigma_draws,
    ],
)
def test_design_prior_in_each_form(stated):
    truth = design(unknown_noise(), "beta", design_prior=stated()).simulate(200, datasets=512)["prior"]
    assert stats.kstest(truth["sigma"][0], stats.gamma(50, scale=0.04).cdf).pvalue > 0.001
    assert truth["beta"].std().item() == pytest.approx(10, rel=0.1)


def test_own_posterior_as_design_prior_is_joint():
    x = np.linspace(1, 3, 40)
    y = 1 + 2 * x + np.random.default_rng(0).normal(size=40)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("base", 0, 10) + pm.Normal("effect", 0, 10) * x, 1, observed=y)
    prior = design(model, design_prior="posterior").simulate(10, datasets=2000)["prior"]
    matrix = np.column_stack([np.ones(40), x])
    covariance = np.linalg.inv(matrix.T @ matrix + np.eye(2) / 100)
    draws = np.array([prior["base"][0], prior["effect"][0]])
    np.testing.assert_allclose(draws.mean(axis=1), covariance @ matrix.T @ y, atol=0.05)
    np.testing.assert_allclose(np.cov(draws), covariance, rtol=0.12)


WIDE = [-3, 0, 0, 5]


@pytest.mark.parametrize(
    "frame",
    [
        {"x": WIDE},
        pd.DataFrame({"x": WIDE, "note": list("abcd")}, index=[9, 3, 1, 7]),
        pd.DataFrame({"x": pd.array(WIDE, dtype="Int64")}),
        pd.DataFrame({"x": pd.Categorical(WIDE)}),
        pl.DataFrame({"x": WIDE}),
        lambda n, rng: {"x": np.resize(WIDE, n)},
    ],
    ids=["dict", "pandas", "nullable", "categorical", "polars", "function"],
)
def test_covariates_as_users_hold_them(frame):
    planned = design(linear(ARMS, as_data=True), covariates=frame)
    assert variance_at(planned, 40) == pytest.approx(linear_variance(np.resize(WIDE, 40)), rel=1e-6)


def test_random_covariates_vary_between_studies():
    planned = design(linear([0.0], as_data=True), covariates=lambda n, rng: {"x": rng.normal(size=n)})
    expected = [linear_variance(x) for x in np.random.default_rng(0).normal(size=(20_000, 30))]
    found = planned.precision(30, datasets=4096)
    assert found["u2_mean"].item() == pytest.approx(np.mean(expected), rel=0.02)
    assert found["u2_sd"].item() == pytest.approx(np.std(expected), rel=0.06)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"target": "efect"}, pss.ModelError, "Did you mean 'effect'"),
        ({"target": "y"}, pss.ModelError, "observed variable"),
        ({"target": 3}, TypeError, "target must be"),
        ({"coords": {"site": "a"}}, pss.ModelError, "does not have"),
        ({"engine": "fast"}, ValueError, "engine must be"),
        ({"engine": "exact"}, pss.ModelError, "no closed form"),
        ({"grow": "people"}, pss.ModelError, "Name a dim"),
        ({"design_prior": {"slope": 1}}, pss.ModelError, "not a free variable"),
        ({"design_prior": {"effect": [1, 2]}}, pss.ModelError, "shape"),
        ({"design_prior": {"effect": np.nan}}, pss.ModelError, "missing"),
        ({"design_prior": "pilot"}, TypeError, "design_prior must be"),
        ({"covariates": {"z": [1, 2]}}, pss.ModelError, r"pm.Data are \['x'\]"),
        ({"covariates": {"x": [1, None]}}, pss.ModelError, "1 missing"),
        ({"covariates": {"x": ["a", "b"]}}, pss.ModelError, "labels"),
        ({"covariates": {"x": []}}, pss.ModelError, "at least one"),
        ({"covariates": lambda n, rng: {"x": [1.0]}}, pss.ModelError, "asked for"),
        ({"censoring": 3}, pss.ModelError, "pm.Censored"),
    ],
)
def test_bad_arguments_are_refused_at_once(options, error, message):
    with pytest.raises(error, match=message):
        design(linear(ARMS, as_data=True), **options)


def test_values_outside_the_support_are_refused():
    with pytest.raises(pss.ModelError, match="'sigma' the value -1"):
        design(unknown_noise(), "beta", design_prior={"sigma": -1})


def test_a_model_without_observations_is_refused():
    with pytest.raises(pss.ModelError, match="no observed variable"):
        design(sigma_model(), "sigma")


@pytest.mark.parametrize("max_n", [50, 300])
def test_past_max_n(max_n):
    with pytest.raises(pss.Unreachable, match=f"about 3[23]0, which is past max_n={max_n}"):
        design(linear(ARMS)).sample_size(pss.APVC(0.11), max_n=max_n)


def test_the_model_is_left_as_found_and_may_change_afterwards():
    model = linear(ARMS, as_data=True)
    streams = [rv.owner.inputs[0].get_value().bit_generator.state for rv in model.basic_RVs]
    names = list(model.named_vars)
    with model:
        planned = design(model)
        planned.simulate(20, datasets=4)
    assert list(model.named_vars) == names
    assert [rv.owner.inputs[0].get_value().bit_generator.state for rv in model.basic_RVs] == streams
    pm.set_data({"x": [5.0, 9.0]}, model=model)
    assert variance_at(planned, 20) == pytest.approx(linear_variance(np.resize(ARMS, 20)))


def test_global_settings_are_left_as_found():
    code = """
import os, jax, numpy as np, pymc as pm, pymc_samplesize as pss
before = (dict(os.environ), np.geterr(), np.random.get_state()[1].tolist())
with pm.Model() as model:
    pm.Poisson("y", pm.LogNormal("rate", 0, 0.3), observed=[1])
pss.Design(model, "rate", progressbar=False).sample_size(pss.APVC(0.2))
assert jax.numpy.ones(1).dtype == "float32"
assert before == (dict(os.environ), np.geterr(), np.random.get_state()[1].tolist())
assert model.compile_logp(mode="JAX")(model.initial_point()).dtype == "float64"
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_progress_bar_shows_only_when_asked(monkeypatch):
    monkeypatch.setattr("pymc.progress_bar.rich_progress.stderr", screen := io.StringIO())
    monkeypatch.setattr("pymc_samplesize.progress._PATIENCE", 0)
    for show in (False, True):
        design(linear(ARMS), progressbar=show).simulate(20, datasets=4)
        assert ("n = 20" in screen.getvalue()) == show
