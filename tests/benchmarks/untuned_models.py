"""Six models that played no part in tuning. Each is a function of n with the target "effect"."""

import numpy as np
import pymc as pm

# (model, n, the eps at which VPVC asks for about this n)
CASES = [
    ("proportions", 300, 0.08),
    ("costs", 400, 0.07),
    ("saturation", 200, 0.2),
    ("unequal_spread", 500, 0.06),
    ("probit_interaction", 1500, 0.15),
    ("three_choices", 800, 0.18),
]


def _arms(n):
    return np.arange(n) % 2


def _covariate(n):
    return np.random.default_rng(1).normal(size=n)


def proportions(n):
    """A Beta regression."""
    with pm.Model() as model:
        mean = pm.math.sigmoid(pm.Normal("base", 0, 0.4) + pm.Normal("effect", 0, 0.3) * _arms(n))
        pm.Beta("y", mu=mean, nu=pm.Gamma("nu", mu=12, sigma=2), observed=pm.Data("seen", np.full(n, 0.5)))
    return model


def costs(n):
    """A Gamma regression with a log link."""
    with pm.Model() as model:
        log_mean = pm.Normal("base", 6, 0.5) + pm.Normal("effect", 0, 0.3) * _arms(n)
        mean, shape = np.exp(log_mean + pm.Normal("age", 0, 0.2) * _covariate(n)), pm.Gamma("shape", mu=3, sigma=0.5)
        pm.Gamma("y", shape, shape / mean, observed=pm.Data("seen", np.ones(n)))
    return model


def saturation(n):
    """A Michaelis-Menten curve, whose plateau is the target."""
    dose = np.resize([0.25, 0.5, 1, 2, 4, 8], n)
    with pm.Model() as model:
        mean = pm.Normal("effect", 10, 2) * dose / (pm.LogNormal("half", 0, 0.3) + dose)
        pm.Normal("y", mean, pm.LogNormal("sigma", 0, 0.15), observed=pm.Data("seen", np.zeros(n)))
    return model


def unequal_spread(n):
    """A line whose scatter grows with the covariate."""
    x = _covariate(n)
    with pm.Model() as model:
        sigma = np.exp(pm.Normal("log_sigma", 0, 0.15) + pm.Normal("growth", 0.3, 0.1) * x)
        pm.Normal("y", pm.Normal("base") + pm.Normal("effect") * x, sigma, observed=pm.Data("seen", np.zeros(n)))
    return model


def probit_interaction(n):
    """Whether a treatment works better in one of two strata."""
    arm, stratum = _arms(n), np.arange(n) // 2 % 2
    with pm.Model() as model:
        main = pm.Normal("main", 0, 0.4, shape=3)
        score = main[0] + main[1] * arm + main[2] * stratum + pm.Normal("effect", 0, 0.4) * arm * stratum
        pm.Bernoulli("y", pm.math.invprobit(score), observed=pm.Data("seen", np.zeros(n, int)))
    return model


def three_choices(n):
    """A multinomial logit, in which a treatment favours the last choice."""
    x = _covariate(n)
    with pm.Model() as model:
        base, slope = pm.Normal("base", 0, 0.4, shape=2), pm.Normal("slope", 0, 0.3, shape=2)
        last = base[1] + slope[1] * x + pm.Normal("effect", 0, 0.5) * _arms(n)
        scores = pm.math.stack([0 * x, base[0] + slope[0] * x, last], axis=1)
        pm.Categorical("y", logit_p=scores, observed=pm.Data("seen", np.zeros(n, int)))
    return model
