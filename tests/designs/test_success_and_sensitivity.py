"""Success rates under a prior, a truth or real data, and their maps over hyperparameters."""

from pathlib import Path

import bambi as bmb
import jax
import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
from scipy import stats

import pymc_samplesize as pss
from small_models import conjugate, design, linear, linear_variance

MATCHES = pd.read_csv(Path(__file__).parents[2] / "examples" / "data" / "football_2015_2019.csv")
GOALS = MATCHES.home_score + MATCHES.away_score
ENGINES = pytest.mark.parametrize("engine", ["exact", "importance"])


def goals_design(engine):
    return design(conjugate("poisson", {"a": 6.25, "b": 2.5})[0], engine=engine)


def most_goals(n, eps):
    """The largest total at which the posterior SD is still below eps."""
    return np.ceil(np.square(eps) * (2.5 + np.asarray(n)) ** 2 - 6.25) - 1


@ENGINES
def test_under_the_prior_and_under_a_truth(engine):
    planned, n, eps = goals_design(engine), np.array([250, 280]), [0.1, 0.101, 0.21]
    totals = most_goals(n[:, None], eps)
    for truth, exact in [
        (None, stats.nbinom.cdf(totals, 6.25, 2.5 / (2.5 + n[:, None]))),
        ({"effect": 2.75}, stats.poisson.cdf(totals, 2.75 * n[:, None])),
    ]:
        rates = planned.success_rate(n, eps, truth=truth)
        assert rates.dims == ("n", "eps")
        assert (abs(rates - exact) <= 3.5 * rates["se"] + 1e-9).all()
    assert planned.success_rate(250, 0.1).dims == ()


@ENGINES
@pytest.mark.parametrize("holder", [list, lambda x: pl.DataFrame({"y": x.to_numpy()})], ids=["list", "polars"])
def test_on_subsamples_of_real_data(engine, holder):
    rng = np.random.default_rng(5)
    totals = np.array([rng.permutation(GOALS.to_numpy())[:280].sum() for _ in range(10_000)])
    rate = goals_design(engine).success_rate(280, 0.1, data=holder(GOALS))
    assert 0.3 < rate < 0.9
    assert rate.item() == pytest.approx(np.mean(totals <= most_goals(280, 0.1)), abs=4 * rate["se"].item())


def test_normal_subsamples_keep_their_digits():
    values = 1e9 + np.random.default_rng(0).normal(size=30)
    variance = (2 * 2 + values.var() * 30 + 30 / 31 * (values.mean() - 1e9) ** 2) / (34 * 31)
    planned = pss.NormalDesign(alpha=3, beta=2, prior_n=1, prior_mean=1e9)
    assert planned.success_rate(30, np.sqrt(variance) * np.array([0.999, 1.001]), data=values).values.tolist() == [0, 1]


@pytest.mark.parametrize("kind", ["pm.Data", "own rows", "bambi"])
def test_subsamples_keep_rows_together(kind):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.exponential(size=200), "y": rng.normal(size=200)})
    variances = [linear_variance(rng.permutation(frame["x"])[:40], prior_sd=100) for _ in range(4000)]
    if kind == "bambi":
        priors = {"x": bmb.Prior("Normal", mu=0, sigma=100), "Intercept": bmb.Prior("Flat"), "sigma": 1}
        planned = design(bmb.Model("y ~ x", frame[:20], priors=priors), "x", design_prior={"Intercept": 0})
    else:
        planned = design(linear([0.0, 1.0], 1, 100, as_data=True) if kind == "pm.Data" else linear(frame["x"], 1, 100))
    rate = planned.success_rate(
        40, np.sqrt(np.quantile(variances, 0.7)), data=frame["y"] if kind == "own rows" else frame
    )
    assert rate.item() == pytest.approx(0.7, abs=0.035)


@ENGINES
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": [1, 2, np.nan] * 9}, "missing"),
        ({"data": [1, 2, -1] * 9}, "-1"),
        ({"data": [1, 2.5] * 9}, "whole numbers"),
        ({"data": [1, 2]}, "10 rows cannot be drawn from the 2"),
        ({"data": {"a": [1], "b": [2]}}, "columns"),
        ({"data": [1] * 20, "truth": {"effect": 1}}, "not both"),
    ],
)
def test_bad_data(engine, options, message):
    with pytest.raises(ValueError, match=message):
        goals_design(engine).success_rate(10, 0.3, **options)


def test_covariates_must_come_with_the_data():
    with pytest.raises(pss.ModelError, match="every covariate"):
        design(linear([0.0, 1.0])).success_rate(10, 0.3, data=np.zeros(50))


def test_closed_form_map():
    grid = {"prior_mean": [1.0, 2.5, 90], "prior_sd": [0.2, 1.0]}
    table = pss.PoissonDesign(1, 1, random_seed=0).sensitivity(pss.VPVC(0.1), grid, data=GOALS)
    assert table["n"].dims == ("prior_mean", "prior_sd")
    assert table["n"].sel(prior_mean=2.5, prior_sd=1) == 447
    assert table["success_rate"].sel(prior_mean=2.5, prior_sd=1) == 1
    assert table["success_rate"].sel(prior_mean=1, prior_sd=0.2) == 0
    assert table["success_rate"].sel(prior_mean=90).isnull().all()


@pytest.mark.parametrize(
    ("planned", "cell", "same"),
    [
        (pss.BernoulliDesign(1, 1), {"prior_mean": 0.4, "prior_sd": 0.2}, pss.BernoulliDesign(2, 3)),
        (pss.ExponentialDesign(1, 10), {"alpha": 5}, pss.ExponentialDesign(5, 10)),
        (pss.NormalDesign(sigma=1, prior_sd=0.1), {"sigma": 3}, pss.NormalDesign(sigma=3, prior_sd=0.1)),
        (
            pss.NormalDesign(alpha=3, beta=1, prior_n=1),
            {"variance_mean": 10, "variance_sd": 5},
            pss.NormalDesign(alpha=6, beta=50, prior_n=1),
        ),
    ],
)
def test_each_family_takes_its_hyperparameters(planned, cell, same):
    found, plan = planned.sensitivity(pss.VPVC(0.033), cell), same.sample_size(pss.VPVC(0.033))
    assert (found["n"].item(), found["success_rate"].item()) == (plan.n, pytest.approx(plan.success_probability))


def test_impossible_cells_and_unknown_names():
    assert pss.BernoulliDesign(1, 1).sensitivity(pss.VPVC(0.05), {"prior_sd": [0.6]})["n"].isnull()
    with pytest.raises(ValueError, match="not a hyperparameter"):
        pss.BernoulliDesign(1, 1).sensitivity(pss.VPVC(0.05), {"width": [0.6]})
    with pytest.raises(pss.ModelError, match=r"not a pm\.Data"):
        goals_design("auto").sensitivity(pss.VPVC(0.05), {"width": [0.6]})


def rate_model(n=2, mean=None):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("effect", mu=mean or pm.Data("mean", 5.0), sigma=1), observed=np.ones(n, int))
    return model


@pytest.mark.parametrize("engine", ["auto", "importance"])
@pytest.mark.parametrize("form", ["pm.Data", "function"])
def test_map_of_a_model_matches_the_closed_form(engine, form):
    model = rate_model() if form == "pm.Data" else lambda n, mean=5.0: rate_model(n, mean)
    found = design(model, engine=engine).sensitivity(pss.APVC(0.1), {"mean": [2, 3]}, truth={"effect": 2.75})
    exact = pss.PoissonDesign(25, 5).sensitivity(pss.APVC(0.1), {"prior_mean": [2, 3]}, truth={"rate": 2.75})
    np.testing.assert_allclose(found["n"], exact["n"], rtol=0 if engine == "auto" else 0.02)
    np.testing.assert_allclose(found["success_rate"], exact["success_rate"], atol=0.03)
    assert form == "function" or model["mean"].get_value() == 5


@pytest.mark.parametrize("engine", ["importance", "hmc"])
def test_data_hyperparameters_compile_once(engine):
    with pm.Model() as model:
        effect = pm.Normal("effect", 0, pm.Data("width", 1))
        pm.Normal("y", effect * np.array([1.0, 3.0]), pm.Data("noise", 1.0), observed=[0, 0])
    compiled = []

    def listen(event, duration, **_):
        compiled.append(event.endswith("backend_compile_duration"))

    def run(grid):
        compiled.clear()
        return design(model, engine=engine).sensitivity(pss.APVC(0.05), grid), sum(compiled)

    jax.monitoring.register_event_duration_secs_listener(listen)
    _, for_one = run({"width": [1], "noise": [4]})
    table, for_four = run({"width": [0.07, 1], "noise": [2, 4]})
    assert 0 < for_four <= for_one
    exact = (400 - 1 / table["width"] ** 2) * table["noise"] ** 2 / 5
    np.testing.assert_allclose(table["n"], exact, rtol=0.01 if engine == "importance" else 0.06)
