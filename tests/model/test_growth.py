"""How models grow, against posterior variances known exactly."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr

import pymc_samplesize as pss
from small_models import design, linear, linear_variance, variance_at


def test_as_many_rows_as_groups_and_predictors():
    x, group = np.random.default_rng(0).normal(size=(3, 3)), np.array([0, 0, 2])
    with pm.Model() as model:
        slopes = pm.Normal("effect", shape=3)
        pm.Normal("y", x @ (slopes * np.array([1, 2, 3])) + pm.Normal("g", shape=3)[group], 1, observed=np.zeros(3))
    matrix = np.column_stack([x * [1, 2, 3], np.eye(3)[group]])
    exact = np.diag(np.linalg.inv(10 * matrix.T @ matrix + np.eye(6)))[:3]
    np.testing.assert_allclose(design(model).precision(30, datasets=8)["u2_mean"][0], exact, rtol=1e-6)


def test_function_whose_prior_and_covariates_depend_on_n():
    planned = design(lambda n: linear(np.arange(n) / 10, prior_sd=1 / np.sqrt(n)))
    for n in (20, 150):
        assert variance_at(planned, n) == pytest.approx(linear_variance(np.arange(n) / 10, prior_sd=n**-0.5))


def test_function_with_a_time_trend_is_not_refused_as_too_large():
    plan = design(lambda n: linear(np.arange(n) * 1.0)).sample_size(pss.APVC(2e-6))
    assert plan.n == pytest.approx((12 / 2e-6**2) ** (1 / 3), rel=0.02)


def test_function_past_the_largest_model_built():
    plan = design(lambda n: linear(np.arange(n) % 2)).sample_size(pss.APVC(1e-3))
    assert plan.n == pytest.approx(4e6, rel=0.01)


def test_function_of_a_conjugate_model_is_exact():
    def build(n):
        with pm.Model() as model:
            pm.Poisson("y", pm.Gamma("effect", 6.25, 2.5), observed=np.zeros(n, int))
        return model

    plan = design(build).sample_size(pss.VPVC(0.1))
    assert (plan.engine, plan.n) == ("exact", 447)


def two_samples():
    with pm.Model() as model:
        effect = pm.Normal("effect")
        pm.Normal("a", effect, 1, observed=np.zeros(2))
        pm.Normal("b", effect, 2, observed=np.zeros(8))
    return model


@pytest.mark.parametrize(
    ("fixed", "sizes"), [(None, {"a": 41, "b": 164}), (["b"], {"a": 80, "b": 8}), (["a"], {"a": 2, "b": 319})]
)
def test_several_observed_variables(fixed, sizes):
    plan = design(two_samples(), fixed=fixed).sample_size(pss.APVC(0.11))
    assert plan.sizes == sizes
    assert all(f"{name}: {size}" in str(plan) for name, size in sizes.items())


def arms(counts):
    with pm.Model() as model:
        p = pm.Beta("p", 2, 2, shape=2)
        pm.Binomial("y", counts(), p, observed=[1, 2])
    return model


def test_trials_or_rows_must_be_said():
    with pytest.raises(pss.ModelError, match=r'(?s)grow="seen".*grow=\["y"\]'):
        design(arms(lambda: pm.Data("seen", [10, 30])), "p")


@pytest.mark.parametrize(
    ("counts", "grow"), [(lambda: pm.Data("seen", [10, 30]), "seen"), (lambda: [10, 30], "trials")]
)
def test_trials_by_arm(counts, grow):
    plan = design(arms(counts), "p", grow=grow).sample_size(pss.APVC(0.02))
    assert plan.n == pytest.approx(4 * pss.BernoulliDesign(2, 2).sample_size(pss.APVC(0.02)).n, rel=0.02)
    assert sum(plan.sizes.values()) == plan.n
    assert plan.sizes["y[0]"] == pytest.approx(plan.n / 4, abs=1)


def test_growing_an_exposure():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("effect", 6.25, 2.5) * pm.Data("years", [0.5, 2.0]), observed=[1, 2])
    assert design(model, grow="years").sample_size(pss.VPVC(0.1)).n == pytest.approx(447, rel=0.03)


def sites(form):
    """Every variance is known, so u² of the mean is exact: each site weighs 1 / (1/4 + 1/its rows)."""
    with pm.Model(coords={"site": range(4), "visit": range(3)}) as model:
        effect = pm.Normal("effect")
        levels = pm.Normal("levels", effect, 0.5, dims="site")
        if form == "long":
            pm.Normal("y", levels[np.array([3, 0, 1, 2, 2, 3, 3, 2])], 1, observed=np.zeros(8))
        else:
            pm.Normal("y", levels[:, None], 1, observed=np.zeros((4, 3)), dims=("site", "visit"))
    return model


@pytest.mark.parametrize(
    ("form", "grow", "rows"),
    [
        ("long", "site", [1, 3] * 5),
        ("long", "levels", [1, 3] * 5),
        ("table", None, [3] * 10),
        ("table", "visit", [10] * 4),
    ],
)
def test_groups_or_the_rows_within_them(form, grow, rows):
    exact = 1 / (1 + np.sum(1 / (0.25 + 1 / np.array(rows))))
    assert variance_at(design(sites(form), grow=grow), 10) == pytest.approx(exact, rel=1e-6)


def test_a_target_among_the_growing_groups_is_refused():
    with pytest.raises(pss.ModelError, match="particular elements"):
        design(sites("long"), "levels", coords={"site": 1}, grow="site")


def test_groups_that_the_pilot_lacked_get_new_effects():
    draws = {
        "effect": (("chain", "draw"), np.full((1, 5), 3.0)),
        "levels": (("chain", "draw", "site"), np.full((1, 5, 2), 9.0)),
    }
    pilot = xr.DataTree.from_dict({"posterior": xr.Dataset(draws, coords={"site": [2, 0]})})
    levels = design(sites("long"), design_prior=pilot).simulate(8, datasets=256)["prior"]["levels"]
    assert (levels.sel(site=[0, 2]) == 9).all()
    assert levels.sel(site=[1, 3]).mean().item() == pytest.approx(3, abs=0.1)
    grown = design(sites("long"), design_prior=pilot, grow="site").simulate(6, datasets=256)["prior"]["levels"]
    assert grown.mean().item() == pytest.approx(3, abs=0.1)


def coupled(kind):
    series = np.random.default_rng(0).normal(size=20).cumsum()
    with pm.Model() as model:
        effect = pm.Normal("effect", 0, 0.3)
        if kind == "lagged":
            pm.Normal("y", effect * series[:-1], observed=series[1:])
        elif kind == "cumulative":
            pm.Normal("y", pt.cumsum(pt.exp(effect * np.ones(20))), observed=np.zeros(20))
        else:
            pm.MvNormal("y", effect * np.ones(20), np.eye(20) + 0.5, observed=series)
    return model


@pytest.mark.parametrize("kind", ["lagged", "cumulative", "process"])
def test_dependent_rows_need_the_function_form(kind):
    with pytest.raises(pss.ModelError, match="function from n"):
        design(coupled(kind))
