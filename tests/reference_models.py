"""Five benchmark models, each a function of n with the target "effect", and their known answers.

The regular models' answers are from Laplace fits of 60,000 data sets corrected by importance sampling, with standard
errors under 0.3% (mean) and 0.8% (SD). The cluster model's are from cluster_quadrature.py on 100,000 data sets, with
standard errors of 0.15% and 0.4%.
"""

import numpy as np
import pymc as pm

PEOPLE_PER_SITE = 10

# (model, n, mean of u², SD of u², the eps at which VPVC with k = 2 asks for this n)
ANSWERS = [
    ("logistic", 60, 0.13923, 0.01121, 0.40206),
    ("logistic", 1000, 0.020437, 0.005836, 0.17919),
    ("negbin", 400, 0.007434, 0.003218, 0.11777),
    ("robust", 400, 0.014836, 0.009465, 0.18376),
    ("weibull", 400, 0.008105, 0.004112, 0.12778),
    ("cluster", 400, 0.07677, 0.03515, 0.38351),
]


def logistic(n):
    """A yes-or-no outcome in two arms, adjusted for age."""
    with pm.Model() as model:
        base = pm.Normal("base", mu=-1, sigma=0.7)
        effect = pm.Normal("effect", mu=0.5, sigma=0.5)
        slope = pm.Normal("slope", mu=0, sigma=0.5)
        log_odds = base + effect * _arms(n) + slope * _ages(n)
        pm.Bernoulli("y", logit_p=log_odds, observed=_placeholder(n, 0))
    return model


def negbin(n):
    """Overdispersed counts in two arms, adjusted for age."""
    with pm.Model() as model:
        base = pm.Normal("base", mu=1, sigma=0.5)
        effect = pm.Normal("effect", mu=0, sigma=0.5)
        slope = pm.Normal("slope", mu=0, sigma=0.3)
        shape = pm.Gamma("shape", alpha=4, beta=1)
        rate = pm.math.exp(base + effect * _arms(n) + slope * _ages(n))
        pm.NegativeBinomial("y", mu=rate, alpha=shape, observed=_placeholder(n, 0))
    return model


def robust(n):
    """Heavy-tailed measurements in two arms, adjusted for age."""
    with pm.Model() as model:
        base = pm.Normal("base", mu=0, sigma=1)
        effect = pm.Normal("effect", mu=0, sigma=1)
        slope = pm.Normal("slope", mu=0, sigma=1)
        sigma = pm.LogNormal("sigma", mu=0, sigma=0.3)
        nu = pm.Gamma("nu", alpha=4, beta=0.5)
        centre = base + effect * _arms(n) + slope * _ages(n)
        pm.StudentT("y", nu=nu, mu=centre, sigma=sigma, observed=_placeholder(n, 0.0))
    return model


def weibull(n):
    """Survival times in two arms, with follow-up ending at time 1.5."""
    with pm.Model() as model:
        base = pm.Normal("base", mu=0, sigma=0.4)
        effect = pm.Normal("effect", mu=0, sigma=0.5)
        shape = pm.LogNormal("shape", mu=0.3, sigma=0.2)
        lifetime = pm.Weibull.dist(alpha=shape, beta=pm.math.exp(base + effect * _arms(n)))
        pm.Censored("y", lifetime, lower=None, upper=1.5, observed=_placeholder(n, 1.0))
    return model


def cluster(n):
    """A yes-or-no outcome where whole sites take turns between the arms."""
    site = np.arange(n) // PEOPLE_PER_SITE
    with pm.Model() as model:
        tau = pm.HalfNormal("tau", sigma=0.6)
        z = pm.Normal("z", mu=0, sigma=1, shape=int(site.max()) + 1)
        base = pm.Normal("base", mu=-0.5, sigma=0.5)
        effect = pm.Normal("effect", mu=0, sigma=1)
        log_odds = base + effect * (site % 2) + (tau * z)[site]
        pm.Bernoulli("y", logit_p=log_odds, observed=_placeholder(n, 0))
    return model


def _arms(n):
    return np.resize([0.0, 1.0], n)


def _ages(n):
    # The answers hold for these very ages, so the seed is part of the model.
    return np.random.default_rng(0).normal(size=n)


def _placeholder(n, value):
    # A pm.Data lets a compiled nutpie model swap the outcomes.
    return pm.Data("seen", np.full(n, value))
