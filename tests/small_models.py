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
