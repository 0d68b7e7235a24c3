"""Mixed models in many styles, none of them among the benchmark's. Each gives a model and the options of its design."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

ZOO = {}


def kind(target="effect", n=None, **options):
    """``n`` is the model's own size, where it is not the length of the dim that grows."""

    def register(build):
        ZOO[build.__name__] = build, target, n, options
        return build

    return register


def panel(groups, each):
    return np.repeat(np.arange(groups), each), np.tile(np.arange(each), groups)


def scale(name, mean=0.6):
    return pm.Gamma(name, mu=mean, sigma=0.3 * mean)


def centred_slopes():
    who, visit = panel(40, 5)
    with pm.Model(coords={"g": range(40), "k": range(2)}) as model:
        chol, corr, _ = pm.LKJCholeskyCov("cov", n=2, eta=2, sd_dist=pm.Gamma.dist(mu=np.ones(2), sigma=0.25))
        pm.Deterministic("rho", corr[0, 1])
        b = pm.MvNormal("b", pt.stack([pm.Normal("base"), pm.Normal("effect")]), chol=chol, dims=("g", "k"))
        pm.Normal("y", b[who, 0] + b[who, 1] * visit / 2, scale("sigma"), observed=np.zeros(200))
    return model


ZOO["multivariate_normal"] = centred_slopes, "effect", None, {"grow": "g"}
ZOO["correlation"] = centred_slopes, "rho", None, {"grow": "g"}


def binary_pairs():
    who, treated = panel(100, 2)
    with pm.Model(coords={"g": range(100)}) as model:
        level = scale("tau", 1.5) * pm.Normal("z", dims="g")[who]
        effect = pm.Normal("effect", 0, 0.8)
        pm.Deterministic("odds_ratio", pt.exp(effect / 2))
        pm.Bernoulli("y", logit_p=pm.Normal("base") + level + effect * treated, observed=np.zeros(200, int))
    return model


ZOO["binary_pairs"] = binary_pairs, "effect", None, {"grow": "g"}
ZOO["scale_of_binary_pairs"] = binary_pairs, "tau", None, {"grow": "g"}
ZOO["odds_ratio"] = binary_pairs, "odds_ratio", None, {"grow": "g"}


@kind("level", 120, coords={"g": [2]})
def one_groups_effect():
    with pm.Model(coords={"g": range(10)}) as model:
        level = pm.Normal("level", pm.Normal("base", 0.5, 0.5), pm.HalfNormal("tau", 0.5), dims="g")
        pm.Poisson("y", pt.exp(level)[np.arange(120) % 10], observed=np.zeros(120, int))
    return model


@kind(n=160)
def zero_sum():
    site, row = panel(8, 20)
    with pm.Model(coords={"g": range(8)}) as model:
        level = pm.ZeroSumNormal("level", pm.HalfNormal("tau", 0.5), dims="g")
        eta = pm.Normal("base") + level[site] + pm.Normal("effect") * (row < 4 + site)
        pm.Bernoulli("y", logit_p=eta, observed=np.zeros(160, int))
    return model


@kind(n=60)
def factor_scores():
    with pm.Model() as model:
        score = pm.Normal("effect") * (np.arange(60) % 2) + pm.Normal("score", shape=60)
        mu = pm.Normal("level", shape=3) + score[:, None] * pm.Gamma("loading", mu=1, sigma=0.25, shape=3)
        pm.Normal("y", mu, pm.Gamma("sigma", mu=0.7, sigma=0.15, shape=3), observed=np.zeros((60, 3)))
    return model


@kind(n=80)
def overdispersed_rows():
    with pm.Model() as model:
        eta = pm.Normal("base", 1, 0.5) + pm.Normal("effect", 0, 0.5) * (np.arange(80) % 2)
        pm.Poisson("y", pt.exp(eta + scale("tau") * pm.Normal("z", shape=80)), observed=np.zeros(80, int))
    return model


@kind(grow="g")
def gamma_frailty():
    who, treated = panel(40, 4)
    with pm.Model(coords={"g": range(40)}) as model:
        shape = pm.Gamma("shape", mu=4, sigma=1)
        rate = pm.Gamma("frailty", shape, shape, dims="g")[who] * pt.exp(pm.Normal("effect", 0, 0.5) * (treated % 2))
        pm.Censored("y", pm.Exponential.dist(rate), None, 2.0, observed=np.ones(160))
    return model


@kind(grow="g")
def heavy_tails():
    who, _ = panel(40, 5)
    with pm.Model(coords={"g": range(40)}) as model:
        level = pm.StudentT("level", nu=5, mu=pm.Normal("base"), sigma=scale("tau"), dims="g")
        mu = level[who] + pm.StudentT("effect", nu=4) * (who % 2)
        pm.StudentT("y", nu=5, mu=mu, sigma=scale("sigma"), observed=np.zeros(200))
    return model


@kind(grow="g")
def ordinal():
    who, _ = panel(40, 6)
    with pm.Model(coords={"g": range(40)}) as model:
        eta = scale("tau") * pm.Normal("z", dims="g")[who] + pm.Normal("effect") * (who % 2)
        cuts = pm.Normal("first", -1, 0.3) + pt.concatenate([[0], pm.Gamma("gaps", mu=1, sigma=0.2, shape=2).cumsum()])
        pm.OrderedLogistic("y", eta, cuts, compute_p=False, observed=np.zeros(240, int))
    return model


@kind(grow="g")
def decay_curves():
    who, visit = panel(30, 5)
    with pm.Model(coords={"g": range(30)}) as model:
        height = pt.exp(pm.Normal("base", 2, 0.2) + scale("tau", 0.3) * pm.Normal("a", dims="g"))
        speed = pm.Normal("b", pm.Normal("effect", -1, 0.2), scale("omega", 0.3), dims="g")
        pm.Normal("y", height[who] * pt.exp(-pt.exp(speed[who]) * visit), scale("sigma", 0.4), observed=np.zeros(150))
    return model


@kind(n=150)
def random_walk_spline():
    x = np.linspace(0, 1, 150)
    basis = np.maximum(0, 1 - 19 * np.abs(x[:, None] - np.linspace(0, 1, 20)))
    with pm.Model() as model:
        knots = pm.GaussianRandomWalk("knots", sigma=scale("tau", 0.3), init_dist=pm.Normal.dist(), shape=20)
        mu = pt.dot(basis, knots) + pm.Normal("effect") * (x > 0.5)
        pm.Normal("y", mu, scale("sigma"), observed=np.zeros(150))
    return model


@kind(grow="school")
def nested_binary():
    room, _ = panel(60, 8)
    with pm.Model(coords={"school": range(20), "room": range(60)}) as model:
        level = scale("a") * pm.Normal("u", dims="school")[room // 3] + scale("b") * pm.Normal("v", dims="room")[room]
        eta = pm.Normal("base") + level + pm.Normal("effect") * (room // 3 % 2)
        pm.Bernoulli("y", logit_p=eta, observed=np.zeros(480, int))
    return model


@kind(grow="g")
def negative_binomial():
    who, visit = panel(40, 4)
    covariates = np.random.default_rng(0).normal(size=(160, 3))
    with pm.Model(coords={"g": range(40)}) as model:
        eta = pm.Normal("level", pm.Normal("base", 1, 0.3), scale("tau"), dims="g")[who]
        eta += covariates @ pm.Normal("beta", 0, 0.2, shape=3) + pm.Normal("effect", 0, 0.4) * (visit > 1)
        pm.NegativeBinomial("y", mu=pt.exp(eta), alpha=scale("alpha", 4), observed=np.zeros(160, int))
    return model


@kind(
    "x",
    30,
    grow="subject",
    design_prior={"sigma": 1.0, "1|subject_sigma": 0.5, "x|subject_sigma": 0.3, "1|item_sigma": 0.4},
)
def bambi_crossed():
    import bambi as bmb

    subject, item = panel(30, 12)
    frame = pd.DataFrame({"subject": subject, "item": item, "x": (subject + item) % 2 - 0.5})
    frame["y"] = np.random.default_rng(0).normal(size=len(frame))
    return bmb.Model("y ~ x + (x|subject) + (1|item)", frame)
