"""Small models with known answers, shared by the tests."""

import numpy as np
import pymc as pm

import pymc_samplesize as pss


def design(model, target="effect", **options):
    return pss.Design(model, target, **{"random_seed": 1, "progressbar": False, **options})


def linear(x, sigma=1.0, prior_sd=1.0, as_data=False):
    """A regression on x with known noise, whose posterior variance depends on x alone."""
    with pm.Model() as model:
        x_in_model = pm.Data("x", x) if as_data else np.asarray(x)
        mu = pm.Normal("base", 0, prior_sd) + pm.Normal("effect", 0, prior_sd) * x_in_model
        pm.Normal("y", mu, sigma, observed=np.zeros(len(x)))
    return model


def linear_variance(x, sigma=1.0, prior_sd=1.0):
    matrix = np.column_stack([np.ones(len(x)), x])
    return np.linalg.inv(matrix.T @ matrix / sigma**2 + np.eye(2) / prior_sd**2)[1, 1]


def variance_at(design, n):
    return design.precision(n, datasets=16)["u2_mean"].item()


def pasted(text):
    """The value of each design_prior= line in a message."""
    lines = [line.strip() for line in str(text).splitlines() if line.strip().startswith("design_prior=")]
    return [eval(line.removeprefix("design_prior=")) for line in lines]


def conjugate(family, prior):
    with pm.Model() as model:
        if family == "poisson":
            pm.Poisson("y", pm.Gamma("effect", prior["a"], prior["b"]), observed=[1, 2])
        elif family == "exponential":
            pm.Exponential("y", pm.Gamma("effect", prior["a"], prior["b"]), observed=[1.0, 2.0])
        elif family == "bernoulli":
            pm.Bernoulli("y", pm.Beta("effect", prior["a"], prior["b"]), observed=[0, 1])
        elif family == "normal_known":
            pm.Normal("y", pm.Normal("effect", 0, prior["tau"]), prior["sigma"], observed=[1.0, 2.0])
        else:
            sigma = pm.InverseGamma("variance", prior["alpha"], prior["beta"]) ** 0.5
            pm.Normal("y", pm.Normal("effect", 0, sigma / prior["lam"] ** 0.5), sigma, observed=[1.0, 2.0])
    stated = {"effect": pm.Gamma.dist(prior["da"], prior["db"])} if "da" in prior else None
    return model, stated
