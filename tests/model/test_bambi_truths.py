"""True values in the terms that Bambi reports."""

import pickle

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import pymc_samplesize as pss
from pymc_samplesize.model.read.from_bambi import BambiModel
from small_models import design, variance_at

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": [2.0, 3.0] * 20, "g": np.repeat(list("pqrst"), 8), "y": RNG.normal(size=40)})
ROWS["hit"] = [0, 0, 1, 1] * 10
UNIFORM = bmb.Prior("Uniform", lower=-9, upper=9)


def posterior(**values):
    draws = {name: (("chain", "draw"), np.full((1, 4), value)) for name, value in values.items()}
    return xr.DataTree.from_dict({"posterior": xr.Dataset(draws)})


def as_model(**values):
    with pm.Model() as model:
        for name, value in values.items():
            pm.Normal(name, value, 1e-6)
    return model


@pytest.mark.parametrize("form", [dict, posterior, as_model])
@pytest.mark.parametrize("prior", [UNIFORM, bmb.Prior("SkewNormal", mu=0, sigma=9, alpha=1)], ids=["uniform", "skew"])
def test_the_intercept_is_the_reported_one_under_any_prior(prior, form):
    priors = {"Intercept": prior, "x": bmb.Prior("Normal", mu=0, sigma=9)}
    model = bmb.Model("hit ~ x", ROWS, family="poisson", priors=priors)
    planned = design(model, "Intercept", design_prior=form(Intercept=-1.0, x=1.0))
    matrix = np.array([[1, 2], [1, 3]])
    information = 4000 * (matrix.T * np.exp(matrix @ [-1, 1])) @ matrix / 2
    assert variance_at(planned, 4000) == pytest.approx(np.linalg.inv(information)[0, 0], rel=0.03)


def test_a_bounded_prior_still_holds_for_the_centred_intercept():
    priors = {"Intercept": bmb.Prior("Gamma", alpha=3, beta=2), "x": bmb.Prior("Normal", mu=0, sigma=1), "sigma": 1}
    model = BambiModel(bmb.Model("y ~ x", ROWS, priors=priors), with_covariates=False).model
    found = model.compile_logp(vars=[model["Intercept"]], mode="FAST_COMPILE")({"x": 0.4, "Intercept_shifted__": 0.3})
    assert found == pytest.approx(stats.gamma(3, scale=0.5).logpdf(np.exp(0.3)) + 0.3)
    intercept, slope = pm.draw([model["Intercept"], model["x"]], 4000, random_seed=1, mode="FAST_COMPILE")
    assert stats.kstest(intercept + 2.5 * slope, stats.gamma(3, scale=0.5).cdf).pvalue > 0.01


@pytest.fixture(scope="module")
def aliased():
    model = bmb.Model("y ~ x + (x|g)", ROWS, priors={"Intercept": UNIFORM})
    model.set_alias({"Intercept": "base", "x": "slope", "1|g": "level", "x|g": "tilt", "sigma": "sd"})
    options = {"draws": 50, "tune": 50, "chains": 1, "random_seed": 1, "progressbar": False}
    return model, model.fit(omit_offsets=False, compute_convergence_checks=False, **options)


def without(idata, *names):
    return xr.DataTree.from_dict({"posterior": idata["posterior"].to_dataset().drop_vars(names)})


def test_every_free_variable_is_restored(aliased):
    model, idata = aliased
    converted = BambiModel(model, with_covariates=False)
    restored = converted.design_prior(without(idata, "level_offset", "tilt_offset"))
    assert set(restored.data_vars) == {rv.name for rv in converted.model.free_RVs}
    for name, draws in restored.data_vars.items():
        np.testing.assert_allclose(draws, idata["posterior"][name])


def test_a_design_from_a_fitted_model_can_be_pickled(aliased):
    model, idata = aliased
    planned = design(model, "slope", design_prior=idata, covariates=ROWS[::3])
    ours, theirs = (x._simulated.setup.growth.first for x in (planned, pickle.loads(pickle.dumps(planned))))
    assert theirs.functions.parameters.shapes == ours.functions.parameters.shapes
    assert model.built


def test_a_posterior_that_cannot_be_restored_is_refused(aliased):
    model, idata = aliased
    with pytest.raises(pss.ModelError, match=r"'level'.*cannot be used"):
        design(model, "slope", design_prior=without(idata, "level_offset", "level_sd"))
    with pytest.raises(pss.ModelError, match=r"'x'.*cannot be used"):
        design(model, "slope", design_prior=posterior(x=1.0, sd=1.0))


@pytest.mark.parametrize("grow", ["g", "level", "tilt"])
def test_the_aliased_terms_of_a_column_grow_together(aliased, grow):
    planned = design(aliased[0], "slope", grow=grow, design_prior={"sd": 1, "base": 0, "slope": 0})
    study = planned._simulated.setup.growth.at(7)
    shapes = study.functions.parameters.shapes
    assert (study.sizes["y"], shapes["level_offset"], shapes["tilt_offset"]) == (56, (7,), (7,))


def test_non_centred_effects_are_used_or_refused():
    model, effects = bmb.Model("y ~ x + (1|g)", ROWS), np.array([-2.0, -1, 0, 1, 2])
    stated = {"Intercept": 0, "x": 0, "sigma": 0.1, "1|g": effects, "1|g_sigma": 4}
    tree = design(model, "1|g", design_prior=stated).simulate(400, datasets=4)
    np.testing.assert_allclose(tree["posterior_summary"]["truth"].values.reshape(4, 5), [effects] * 4, atol=1e-12)
    for prior in ({"1|g": effects}, as_model(**{"1|g": 0.0, "x": 0.0})):
        with pytest.raises(pss.ModelError, match=r"'1\|g' is not a free variable: Bambi"):
            design(model, "x", design_prior=prior)


def test_a_pilot_and_its_check_keep_a_bounded_intercept():
    rows = pd.concat([ROWS] * 10).assign(x=lambda frame: frame["x"] - 2)
    priors = {"Intercept": bmb.Prior("Uniform", lower=-4, upper=4), "x": bmb.Prior("Normal", mu=0, sigma=100)}
    model = bmb.Model("hit ~ x", rows, family="bernoulli", priors=priors)
    # Half of each arm of 200 are hits, so each arm's log odds has a variance of 4 / 200.
    first, second = np.random.default_rng(1).normal(0, 0.02**0.5, (2, 2, 2000))
    draws = xr.Dataset({"Intercept": (("chain", "draw"), first), "x": (("chain", "draw"), second - first)})
    pilot = xr.DataTree.from_dict({"posterior": draws})
    more = pss.Design.from_pilot(model, pilot, "x", random_seed=1, progressbar=False)
    assert variance_at(more, 1200) == pytest.approx(16 / 1600, rel=0.03)
    credible = np.ravel(pss.check(model, pilot, "Intercept", prob=0.9).credible)
    np.testing.assert_allclose(credible, np.quantile(first, [0.05, 0.95]), atol=0.01)
