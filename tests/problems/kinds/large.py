"""Studies so large that the posterior is Normal with the inverse Fisher information, to terms of order 1 / n.

The information observed in one study varies by order 1 / sqrt(n). That shifts VPVC, Precision and WOC at first order
unless the design prior varies u far more, so those criteria come only with such a prior.
"""

import numpy as np
import pymc as pm
from scipy import special

from problems.drafts import Draft, draw_size, log_uniform, pick, tidy
from problems.goals import WIDTHS, draw_goal
from problems.posteriors import Symmetric
from problems.studies import Gridded, scores

Z = scores(721)[0]
ARMS = np.array([0, 1])


def draw_doubt(rng, goal, choices):
    return pick(rng, choices if goal.name in ("VPVC", "Precision", "WOC") else [0, *choices])


def normal_limit(goal, unit_sd, effect):
    """Studies with u = unit_sd(z) / sqrt(n) for a standard Normal z, and an estimate that is N(effect, u**2)."""

    def studies(n):
        if not goal.claims:
            return Gridded(Symmetric(0, unit_sd(Z) / np.sqrt(n)), len(Z))
        z, weights = scores(73)
        u = unit_sd(z)[:, None] / np.sqrt(n)
        return Gridded(Symmetric(effect + u * Z, u), len(Z), weights)

    return studies


def robust_regression(rng):
    """A row's information on its location is (nu + 1) / (nu + 3) / s**2 for t errors, and 1 / (3 s**2) for logistic."""
    goal, scale, nu = draw_goal(rng), log_uniform(rng, 0.1, 100), pick(rng, [3, 5, 10, None, None])
    x = np.array(pick(rng, [[0, 1], [0, 1, 1], [-1, 0, 1]]))
    size, doubt = draw_size(rng, 2e4, 1e7, len(x)), draw_doubt(rng, goal, [0.2, 0.4])
    unit = scale / np.sqrt(np.var(x) * ((nu + 1) / (nu + 3) if nu else 1 / 3))
    effect = goal.effect(unit / np.sqrt(size)) if goal.claims else tidy(0.3 * scale)

    def build():
        with pm.Model() as model:
            mean = pm.Normal("base", 0, 10 * scale) + pm.Normal("effect", 0, 10 * scale) * x
            s = pm.HalfNormal("scale", 5 * scale)
            if nu:
                pm.StudentT("y", nu=nu, mu=mean, sigma=s, observed=np.zeros(len(x)))
            else:
                pm.Logistic("y", mean, s, observed=np.zeros(len(x)))
        return model

    truth = {"base": scale, "effect": effect, "scale": ("LogNormal", float(np.log(scale)), doubt) if doubt else scale}
    studies = normal_limit(goal, lambda z: unit * np.exp(doubt * z), effect)
    about = f"Regression on {x.tolist()} with {f't({nu})' if nu else 'logistic'} errors"
    return Draft(about, build, "effect", goal, studies, size, len(x), 1, truth)


def generalised_linear(rng):
    """Two equal arms. On the link scale a row has information p (1 - p), the Poisson mean, or the Gamma shape."""
    size, goal, family = draw_size(rng, 1e5, 1e7, 2), draw_goal(rng), pick(rng, ["Bernoulli", "Poisson", "Gamma"])
    doubt = draw_doubt(rng, goal, [0.3, 0.5])
    centre = tidy(rng.uniform(*{"Bernoulli": (-2, -1.2), "Poisson": (-1.5, 2), "Gamma": (0.3, 1.5)}[family]))

    def unit_sd(z, effect):
        etas = [centre + doubt * z + effect * arm * (family != "Gamma") for arm in ARMS]
        weights = [special.expit(eta) * special.expit(-eta) if family == "Bernoulli" else np.exp(eta) for eta in etas]
        return np.sqrt(2 / weights[0] + 2 / weights[1])

    effect = goal.effect(unit_sd(0, 0) / np.sqrt(size)) if goal.claims else tidy(rng.uniform(-0.5, 0.3))

    def build():
        with pm.Model() as model:
            eta = pm.Normal("base", 0, 2.5) + pm.Normal("effect", 0, 2.5) * ARMS
            if family == "Bernoulli":
                pm.Bernoulli("y", logit_p=eta, observed=[0, 1])
            elif family == "Poisson":
                pm.Poisson("y", pm.math.exp(eta), observed=[0, 1])
            else:
                shape = pm.math.exp(pm.Normal("log_shape", 0, 2))
                pm.Gamma("y", shape, shape / pm.math.exp(eta), observed=[1.0, 1.0])
        return model

    varied = ("Normal", centre, doubt) if doubt else centre
    truth = {"effect": effect} | ({"base": 1.0, "log_shape": varied} if family == "Gamma" else {"base": varied})
    studies = normal_limit(goal, lambda z: unit_sd(z, effect), effect)
    return Draft(f"{family} regression on two arms", build, "effect", goal, studies, size, 2, 2, truth)


def prior_with_a_parent(rng):
    """u is sigma / sqrt(n), and log sigma is Normal with the variances of its prior and its parent added."""
    size, goal, centre = draw_size(rng, 1e4, 1e7), draw_goal(rng, WIDTHS), tidy(rng.uniform(-1, 2))
    upper, lower = pick(rng, [0.05, 0.2, 0.4]), pick(rng, [0.2, 0.4, 0.6])
    logged, family = rng.random() < 0.5, pick(rng, ["Normal", "Normal", "LogNormal"])
    centre, stated = centre - 2 * (family == "LogNormal"), rng.random() < 0.3

    def build():
        with pm.Model() as model:
            parent = pm.Normal("centre", 0, 3) if stated else pm.Normal("centre", centre, upper)
            sd = pm.math.exp(pm.Normal("log_sd", parent, lower)) if logged else pm.LogNormal("sd", parent, lower)
            getattr(pm, family)("y", pm.Normal("mean", 0, tidy(10 * np.exp(centre))), sd, observed=np.ones(4))
        return model

    studies = normal_limit(goal, lambda z: np.exp(centre + np.hypot(upper, lower) * z), 0)
    about = f"{family} whose {'log SD' if logged else 'SD'} has spread {lower} about a parent with spread {upper}"
    return Draft(
        about, build, "mean", goal, studies, size, 1, 1, {"centre": ("Normal", centre, upper)} if stated else {}
    )
