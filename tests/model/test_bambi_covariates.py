"""New rows for a Bambi model reach the terms that they belong to."""

import copy
import multiprocessing
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest

import pymc_samplesize as pss
from pymc_samplesize.model.graph.tools import rebuild
from pymc_samplesize.model.read.from_bambi import BambiModel
from small_models import design, variance_at

# Here x is x², z is x + 1, and t, k, w and low are constant. None of that holds in the planned rows.
OWN = pd.DataFrame({"x": [0.0, 1] * 6, "t": 1.0, "k": 1, "w": 1.0, "low": 0.0, "y": [0, 1, 1] * 4})
OWN = OWN.assign(z=OWN["x"] + 1, g=list("ab") * 6, c=list("pqr") * 4, v=np.linspace(1, 2, 12), s="none", u=1 - OWN["y"])
RNG = np.random.default_rng(0)
NEW = OWN.assign(
    x=RNG.normal(size=12),
    z=RNG.normal(size=12),
    t=RNG.uniform(5, 9, 12),
    k=RNG.integers(3, 9, 12),
    w=RNG.uniform(1, 2, 12),
    low=RNG.uniform(size=12),
    g=list("aab") * 4,
    u=RNG.integers(1, 5, 12),
)
WIDE = {"common": bmb.Prior("Normal", mu=0, sigma=100), "Intercept": bmb.Prior("Normal", mu=0, sigma=100)}


def variance(*columns, weights=1.0):
    matrix = np.column_stack([np.ones(len(columns[0])), *columns])
    return np.linalg.inv((matrix.T * np.asarray(weights)) @ matrix / len(matrix))[1, 1]


MODELS = [
    ("y ~ x + I(x**2) + z + offset(log(t))", "poisson"),
    ("p(y, k) ~ x + g", "binomial"),
    ("p(y, k) ~ x", "beta_binomial"),
    ("p(y, k) ~ x", "zero_inflated_binomial"),
    ("v ~ x + (x + z|g) + (0 + c|g)", "gaussian"),
    (bmb.Formula("v ~ x", "sigma ~ z + (1|g) + offset(log(w))"), "t"),
    (bmb.Formula("y ~ 0 + g:v", "sigma ~ 0 + offset(log(w))"), "gaussian"),
    ("truncated(v, low) ~ x", "gaussian"),
    ("truncated(v, lb=low, ub=9) ~ x", "weibull"),
    ("censored(v, s) ~ x", "weibull"),
    ("c ~ x + g + (1|g)", "categorical"),
    ("c ~ x", "cumulative"),
    ("c ~ x", "sratio"),
    ("counts(y, u) ~ x", "multinomial"),
    ("counts(y, u) ~ x", "dirichlet_multinomial"),
    ("v ~ x", "hurdle_gamma"),
]


def log_likelihood(model, point, outcome):
    [rv] = rebuild(model.observed_RVs, {rv: pt.constant(point[rv.name]) for rv in model.free_RVs})
    return pm.logp(rv, outcome).eval(mode="FAST_COMPILE")


@pytest.mark.parametrize(("formula", "family"), MODELS)
def test_the_likelihood_is_that_of_a_bambi_model_on_the_new_rows(formula, family):
    options = {"family": family, "link": "log" if family == "hurdle_gamma" else None, "auto_scale": False}
    own = bmb.Model(formula, OWN, **options)
    converted = BambiModel(own, with_covariates=True)
    pm.set_data(converted.covariates(NEW), model=converted.model)
    direct = bmb.Model(formula, NEW, center_predictors=False, **options)
    direct.build()
    rng, reference = np.random.default_rng(1), direct.backend.model
    point = {name: np.sort(rng.uniform(0.2, 0.8, shape).ravel()).reshape(shape) for name, shape in shapes(reference)}
    outcome = reference.rvs_to_values[reference.observed_RVs[0]]
    expected = log_likelihood(reference, point, outcome)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(log_likelihood(converted.model, point, outcome), expected, rtol=1e-6)
    target = "g:v" if "g:v" in point else "x"
    planned = design(own, target, covariates=NEW[:7], grow=[own.response_term.name], design_prior=point)
    assert not planned._simulated.setup.growth.notes


def shapes(model):
    return [(rv.name, tuple(rv.shape.eval(mode="FAST_COMPILE"))) for rv in model.free_RVs]


def test_an_offset_that_is_constant_in_the_model():
    model = bmb.Model("y ~ x + offset(log(t))", OWN, family="poisson", priors=WIDE)
    planned = design(model, "x", covariates=NEW, design_prior={"Intercept": 0, "x": 0})
    assert variance_at(planned, 1200) == pytest.approx(variance(NEW["x"], weights=NEW["t"]) / 1200, rel=0.03)


@pytest.mark.parametrize("given", [["x", "k"], ["x"]])
def test_trials_are_the_planned_ones_or_else_the_models(given):
    model = bmb.Model("p(y, k) ~ x", OWN.assign(k=2), family="binomial", priors=WIDE)
    planned = design(model, "x", covariates=NEW[given], grow=["y"], design_prior={"Intercept": 0, "x": 0})
    trials = NEW["k"] if "k" in given else 2
    assert variance_at(planned, 1200) == pytest.approx(variance(NEW["x"], weights=trials / 4) / 1200, rel=0.03)


def test_a_censored_weibull():
    rows = OWN.assign(s=["none", "none", "right"] * 4)
    model = bmb.Model("censored(v, s) ~ x", rows, family="weibull", priors=WIDE | {"alpha": 1.0})
    planned = design(model, "x", covariates=NEW[["x"]], censoring=1.0, design_prior={"Intercept": 0, "x": 0})
    assert variance_at(planned, 4800) == pytest.approx(variance(NEW["x"], weights=1 - np.exp(-1)) / 4800, rel=0.03)
    with pytest.raises(pss.ModelError, match="censoring bounds"):
        design(model, "x", covariates=NEW[["x"]])


@pytest.mark.parametrize("arms", ["g", list("ab") * 7])
@pytest.mark.parametrize("with_covariates", [False, True])
def test_dropna(arms, with_covariates):
    rows = pd.concat([OWN.assign(x=NEW["x"]), OWN[:2].assign(x=np.nan)])
    model = bmb.Model("v ~ x", rows, priors=WIDE | {"sigma": 1}, dropna=True)
    planned = design(model, "x", arms=arms, covariates=rows.assign(v=np.nan) if with_covariates else None)
    assert variance_at(planned, 1200) == pytest.approx(variance(NEW["x"]) / 1200, rel=0.02)


def test_infinite_covariates_are_named():
    with pytest.raises(pss.ModelError, match=r"'offset\(log\(x\)\)' has infinite"), np.errstate(divide="ignore"):
        design(bmb.Model("y ~ z + offset(log(x))", OWN, family="poisson"), "z")
    with pytest.raises(pss.ModelError, match="'x' has infinite"):
        design(bmb.Model("v ~ x", OWN), "x", covariates=lambda n, rng: {"x": np.full(n, np.inf)})


def test_a_variable_does_not_stand_in_for_a_column():
    t = NEW["t"]  # noqa: F841
    with pytest.raises(pss.ModelError, match="Bambi cannot read"):
        design(bmb.Model("y ~ x + offset(np.log(t))", OWN, family="poisson"), "x", covariates=NEW[["x"]])


def with_functions():
    lock, power = threading.Lock(), 2  # noqa: F841

    def raised(values, to):
        return values**to

    priors = {"common": WIDE["common"], "Intercept": bmb.Prior("Uniform", lower=-900, upper=900), "sigma": 1}
    return bmb.Model("v ~ x + np.log(z**2) + raised(x, to=power)", OWN, priors=priors)


def new_rows(n, rng):
    return NEW.iloc[np.arange(n) % len(NEW)]


@pytest.mark.parametrize("covariates", [NEW, new_rows], ids=["frame", "function"])
def test_copies(covariates):
    model = with_functions()
    model.build()
    backend = model.backend
    planned = design(model, "x", covariates=covariates, design_prior={"Intercept": 0, "x": 0})
    assert model.backend is backend
    model.set_alias({"x": "changed"})
    expected = variance(NEW["x"], np.log(NEW["z"] ** 2), NEW["x"] ** 2) / 1200
    for twin in (copy.deepcopy(planned), pickle.loads(pickle.dumps(planned))):
        found = twin.simulate(1200, datasets=64, truth={"x": 1})["posterior_summary"]["variance"].mean().item()
        assert found == pytest.approx(expected, rel=0.02)


def test_another_process():
    options = {
        "design_prior": {"Intercept": 0, "x": 0},
        "covariates": lambda n, rng: {"x": rng.normal(size=n), "z": rng.normal(size=n)},
    }
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        there = design(with_functions(), "x", executor=pool, **options).precision(600, datasets=256)
    here = design(with_functions(), "x", **options).precision(600, datasets=256)
    assert there["u2_mean"].item() == pytest.approx(here["u2_mean"].item())


def test_the_users_priors_are_not_changed():
    model = bmb.Model("c ~ g + x", OWN, family="categorical")
    before = str(model)
    BambiModel(model, with_covariates=True)
    assert str(model) == before


def test_real_data_with_trials():
    model = bmb.Model("p(y, k) ~ x", OWN, family="binomial")
    rows = BambiModel(model, with_covariates=True).data(NEW)
    np.testing.assert_array_equal([rows["p(y, k)"], rows["the trials"]], [NEW["y"], NEW["k"]])
