"""Independent rows are planned, or refused for their real cause."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import pymc_samplesize as pss
from small_models import design, linear, variance_at

X = np.array([0.0, 1, 0.5, 2, 1.5, 0.2])
Y = np.array([1, 1, 2, 2, 1, 3])


def model_of(observe):
    with pm.Model() as model:
        observe(pm.Normal("effect", 0, 0.3))
    return model


def normal(mu, size=None):
    return pm.Normal.dist(mu, 1, size=size)


def poisson(mu, size=None):
    return pm.Poisson.dist(pt.exp(mu), size=size)


def custom(function):
    def logcdf(value, mu):
        return pm.logcdf(function(mu), value)

    return lambda mu: pm.CustomDist.dist(mu, dist=function, logcdf=logcdf)


def test_a_mixture_of_custom_distributions():
    model = model_of(lambda b: pm.Mixture("y", [0.5, 0.5], [custom(normal)(b), custom(normal)(b)], observed=X))
    assert variance_at(design(model), 100) == pytest.approx(1 / (100 + 1 / 0.3**2), rel=0.02)


WRAPPERS = {
    "mixture": (normal, lambda part: pm.Mixture("y", [0.7, 0.3], [part, pm.Normal.dist(0, 2)], observed=Y * 1.0), {}),
    "censored": (normal, lambda part: pm.Censored("y", part, None, 4, observed=Y * 1.0), {"censoring": 0.5}),
    "truncated": (normal, lambda part: pm.Truncated("y", part, lower=-1, observed=Y * 1.0), {}),
    "zero-inflated": (poisson, lambda part: pm.Mixture("y", [0.3, 0.7], [pm.DiracDelta.dist(0), part], observed=Y), {}),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_wrapped_custom_distribution_plans_as_the_built_in_one(name):
    function, wrap, options = WRAPPERS[name]
    found, expected = (
        variance_at(design(model_of(lambda b, f=f: wrap(f(b * X))), design_prior={"effect": 0.2}, **options), 1200)
        for f in (custom(function), function)
    )
    assert found == pytest.approx(expected, rel=0.03)


COMPOSITE = {
    "weibull": lambda mu, size=None: pm.Weibull.dist(2, pt.exp(mu), size=size),
    "censored": lambda mu, size=None: pm.Censored.dist(normal(mu), None, 3, size=size),
    "mixture": lambda mu, size=None: pm.Mixture.dist([0.7, 0.3], [normal(mu), normal(0)], size=size),
}


@pytest.mark.parametrize("name", COMPOSITE)
def test_a_custom_distribution_made_of_a_composite_one(name):
    function = COMPOSITE[name]
    wrapped = model_of(lambda b: pm.CustomDist("y", b * X, dist=function, observed=X + 0.5))
    plain = model_of(lambda b: pm.modelcontext(None).register_rv(function(b * X, 6), "y", observed=X + 0.5))
    found, expected = (variance_at(design(each, design_prior={"effect": 0.2}), 1200) for each in (wrapped, plain))
    assert found == pytest.approx(expected, rel=0.03)


def test_a_custom_distribution_of_one_number():
    model = model_of(lambda b: pm.CustomDist("y", b, dist=normal, observed=1.0))
    assert variance_at(design(model), 100) == pytest.approx(1 / (100 + 1 / 0.3**2), rel=0.02)


def minibatch(effect):
    x, y = pm.Minibatch(X, X + 1, batch_size=3)
    pm.Normal("y", effect * x, observed=y, total_size=6)


def draw(mu, rng=None, size=None):
    return rng.normal(mu, size=size)


INFINITE = np.r_[X[:-1], np.inf]
REFUSED = {
    "total_size": (lambda b: pm.Normal("y", b, observed=X, total_size=100), "'y' has total_size="),
    "minibatch": (minibatch, "'y' uses pm.Minibatch"),
    "infinite": (lambda b: pm.Normal("y", b * pm.Data("x", INFINITE), observed=X), "infinite values, from 'x'"),
    "unnamed": (lambda b: pm.Bernoulli("y", logit_p=b * INFINITE, observed=Y > 1), "of 'y' has infinite"),
    "log of 0": (lambda b: pm.Poisson("y", pt.exp(b + pt.log(pm.Data("t", X))), observed=Y), "infinite.*'t'"),
    "only draws": (lambda b: pm.CustomDist("y", b, random=draw, observed=X), "'y' has no log density"),
    "underivable": (
        lambda b: pm.CustomDist("y", b, dist=lambda mu, size: pt.sin(normal(mu, size)), observed=X / 3),
        "'y' has no log density",
    ),
    "repeat": (lambda b: pm.Normal("y", pt.repeat(pt.stack([b, -b]), 3), observed=X), r"means\[arm\]"),
    "concatenate": (lambda b: pm.Normal("y", pt.concatenate([b * X[:3], -b * X[3:]]), observed=X), r"means\[arm\]"),
    "mask": (lambda b: pm.Normal("y", (b * X)[Y > 1], observed=X[Y > 1]), r"means\[arm\]"),
    "closure": (
        lambda b: pm.CustomDist("y", b, dist=lambda mu, size: normal(mu * X, size), observed=X),
        "pass that array",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_its_cause(name):
    observe, message = REFUSED[name]
    with pytest.raises(pss.ModelError, match=message):
        design(model_of(observe))


@pytest.mark.parametrize("rows", [{"x": INFINITE}, lambda n, rng: {"x": np.full(n, -np.inf)}])
def test_infinite_planned_covariates(rows):
    with pytest.raises(pss.ModelError, match=r"infinite.*'x'"):
        design(linear(X, as_data=True), covariates=rows)


def test_infinite_bounds_are_legal():
    bounds = [50, np.inf] * 3
    model = model_of(lambda b: pm.Censored("y", normal(b), None, pm.Data("end", bounds), observed=X))
    planned = design(model, covariates={"end": [np.inf, np.inf, 40]})
    assert variance_at(planned, 100) == pytest.approx(1 / (100 + 1 / 0.3**2), rel=0.02)


@pytest.mark.parametrize("trials", [9, 500])
def test_planned_rows_with_more_trials_than_the_models(trials):
    model = model_of(lambda b: pm.Binomial("y", pm.Data("k", [2, 2, 2]), logit_p=b, observed=[0, 1, 2]))
    planned = design(model, grow=["y"], covariates={"k": [trials, 3]}, design_prior={"effect": 0})
    assert variance_at(planned, 1200) == pytest.approx(1 / (600 * (trials + 3) / 4 + 1 / 0.3**2), rel=0.02)
