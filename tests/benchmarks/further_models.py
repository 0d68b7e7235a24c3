"""Six more models for the benchmark. Each is a function of n with the target "effect"."""

import numpy as np
import pymc as pm

# (model, n, the eps at which VPVC asks for about this n)
CASES = [
    ("many_predictors", 1000, 0.17),
    ("many_clusters", 1000, 0.105),
    ("mixture", 500, 0.19),
    ("ab_test", 4_000_000, 0.0082),
    ("ordinal", 600, 0.15),
    ("zero_inflated", 500, 0.11),
]


def many_predictors(n):
    """A logistic regression on an arm and 50 covariates."""
    x = np.random.default_rng(0).normal(size=(n, 50))
    with pm.Model() as model:
        log_odds = (
            pm.Normal("base", 0, 0.5)
            + pm.Normal("effect", 0, 0.5) * _arms(n)
            + x @ pm.Normal("slopes", 0, 0.15, shape=50)
        )
        pm.Bernoulli("y", logit_p=log_odds, observed=pm.Data("seen", np.zeros(n, int)))
    return model


def many_clusters(n):
    """Measurements in clusters of five, with centred effects. 1,000 rows make 200 clusters."""
    site = np.arange(n) // 5
    with pm.Model() as model:
        level = pm.Normal("level", pm.Normal("base"), pm.Gamma("tau", mu=0.4, sigma=0.1), shape=int(site.max()) + 1)
        mean = level[site] + pm.Normal("effect") * (site % 2)
        pm.Normal("y", mean, pm.LogNormal("sigma", 0, 0.15), observed=pm.Data("seen", np.zeros(n)))
    return model


def mixture(n):
    """Responders and others, whose means lie ``effect`` apart."""
    with pm.Model() as model:
        base, effect, share = pm.Normal("base"), pm.Gamma("effect", mu=3.5, sigma=0.4), pm.Beta("share", 8, 12)
        means, sigma = pm.math.stack([base, base + effect]), pm.LogNormal("sigma", 0, 0.1)
        pm.NormalMixture("y", pm.math.stack([1 - share, share]), means, sigma, observed=pm.Data("seen", np.zeros(n)))
    return model


def ab_test(n):
    """Rare conversions in two arms, as counts, which is how anyone would give them to NUTS."""
    with pm.Model() as model:
        log_odds = pm.Normal("base", -3.7, 0.2) + pm.Normal("effect", 0, 0.05) * np.array([0, 1])
        pm.Binomial("y", np.array([n // 2, n - n // 2]), logit_p=log_odds, observed=pm.Data("seen", np.zeros(2, int)))
    return model


def ordinal(n):
    """Four ordered grades in two arms, adjusted for age."""
    with pm.Model() as model:
        first, gaps = pm.Normal("first", -1, 0.3), pm.Gamma("gaps", mu=1, sigma=0.2, shape=2)
        cuts = first + pm.math.concatenate([[0], gaps.cumsum()])
        eta = pm.Normal("effect", 0, 0.5) * _arms(n) + pm.Normal("slope", 0, 0.3) * _ages(n)
        pm.OrderedLogistic("y", eta, cuts, compute_p=False, observed=pm.Data("seen", np.zeros(n, int)))
    return model


def zero_inflated(n):
    """Counts with extra zeros in two arms, adjusted for age."""
    with pm.Model() as model:
        eta = pm.Normal("base", 1, 0.3) + pm.Normal("effect", 0, 0.3) * _arms(n) + pm.Normal("slope", 0, 0.2) * _ages(n)
        pm.ZeroInflatedPoisson("y", pm.Beta("psi", 14, 6), pm.math.exp(eta), observed=pm.Data("seen", np.zeros(n, int)))
    return model


def _arms(n):
    return np.resize([0.0, 1.0], n)


def _ages(n):
    return np.random.default_rng(1).normal(size=n)
