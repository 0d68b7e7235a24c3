"""Models as analysts write them. Each function gives the model at n rows, with covariates of period 12."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt

ARM = np.arange(12) % 2
AGE = np.array([-1.6, 0.3, 0.9, -0.4, 1.8, -1.1, 0.1, 0.6, -0.8, 1.2, -0.2, -0.8])
SITE = np.arange(12) % 4


@dataclass
class Case:
    """``template`` is the size of the model that Design sees, or None to give it the function."""

    build: Callable
    n: int = 60
    template: int | None = 12
    target: object = "effect"
    engine: str = "importance"
    options: dict = field(default_factory=dict)
    in_order_of: object = None


CASES: dict[str, Case] = {}


def case(**settings):
    def register(build):
        CASES[build.__name__] = Case(build, **settings)
        return build

    return register


def arm_age(n):
    return np.resize(ARM, n), np.resize(AGE, n)


def predictor(n, base=0.0, scale=0.5):
    arm, age = arm_age(n)
    return pm.Normal("base", base, scale) + pm.Normal("effect", 0, scale) * arm + pm.Normal("slope", 0, 0.3) * age


@case()
def linear_vague(n):
    design = np.column_stack([np.ones(n), *arm_age(n)])
    with pm.Model(coords={"term": ["base", "arm", "age"]}) as model:
        beta = pm.Normal("beta", 0, 100, dims="term")
        pm.Deterministic("effect", beta[1])
        pm.Normal("y", design @ beta, pm.HalfNormal("sigma", 10, initval=2.0), observed=np.zeros(n))
    return model


@case()
def linear_half_cauchy(n):
    with pm.Model() as model:
        pm.Normal("y", predictor(n, scale=1), pm.HalfCauchy("sigma", 1), observed=np.zeros(n))
    return model


@case()
def flat_priors(n):
    with pm.Model() as model:
        mu = pm.Flat("base") + pm.Flat("effect") * arm_age(n)[1]
        pm.Normal("y", mu, pm.HalfFlat("sigma"), observed=np.zeros(n))
    return model


CASES["flat_priors"].options = {"design_prior": {"base": 1, "effect": 0.3, "sigma": pm.Gamma.dist(8, 4)}}


@case(n=120, target="odds_ratio")
def logistic_with_data_and_dims(n):
    frame = pd.DataFrame(dict(zip(["arm", "age"], arm_age(n), strict=True)))
    with pm.Model(coords={"person": frame.index}) as model:
        arm = pm.Data("arm", frame["arm"].astype(bool), dims="person")
        age = pm.Data("age", 50 + 10 * frame["age"], dims="person")
        effect = pm.Normal("effect", 0.3, 0.4)
        eta = pm.StudentT("base", nu=7, sigma=0.7) + effect * arm + pm.Normal("slope", 0, 0.3) * (age - age.mean()) / 10
        p = pm.Deterministic("p", pm.math.invlogit(eta), dims="person")
        pm.Deterministic("odds_ratio", pm.math.exp(effect))
        pm.Bernoulli("y", p, observed=np.zeros(n, int), dims="person")
    return model


@case()
def probit(n):
    with pm.Model() as model:
        pm.Bernoulli("y", pm.math.invprobit(predictor(n)), observed=np.zeros(n, int))
    return model


@case()
def poisson_with_exposure(n):
    with pm.Model() as model:
        years = np.resize([0.5, 1.0, 4.0], n)
        pm.Poisson("y", pm.math.exp(predictor(n) + np.log(years)), observed=np.zeros(n, int))
    return model


@case(n=120)
def zero_inflated_poisson(n):
    with pm.Model() as model:
        mu = pm.math.exp(predictor(n, 1))
        pm.ZeroInflatedPoisson("y", psi=pm.Beta("psi", 6, 3), mu=mu, observed=np.zeros(n, int))
    return model


@case(n=120)
def hurdle_lognormal(n):
    with pm.Model() as model:
        sigma = pm.Gamma("sigma", 6, 8)
        pm.HurdleLogNormal("y", psi=pm.Beta("psi", 6, 3), mu=predictor(n), sigma=sigma, observed=np.ones(n))
    return model


@case(n=120)
def hurdle_poisson(n):
    with pm.Model() as model:
        mu = pm.math.exp(predictor(n, 1, 0.3))
        pm.HurdlePoisson("y", psi=pm.Beta("psi", 6, 3), mu=mu, observed=np.ones(n, int))
    return model


@case()
def tobit(n):
    with pm.Model() as model:
        latent = pm.Normal.dist(predictor(n, 0.5), pm.LogNormal("sigma", 0, 0.3))
        pm.Censored("y", latent, lower=0, upper=None, observed=np.ones(n))
    return model


@case()
def survival_with_known_follow_up(n):
    with pm.Model() as model:
        time = pm.Exponential.dist(pm.math.exp(predictor(n)))
        pm.Censored("y", time, lower=None, upper=np.resize([1.0, 1.5, 2.0], n), observed=np.full(n, 0.7))
    return model


@case(engine="pymc")
def censored_gamma_with_free_shape(n):
    with pm.Model() as model:
        shape = pm.Gamma("shape", 8, 4)
        time = pm.Gamma.dist(shape, shape / pm.math.exp(predictor(n, scale=0.3)))
        pm.Censored("y", time, lower=None, upper=2.0, observed=np.ones(n))
    return model


@case()
def truncated_normal(n):
    with pm.Model() as model:
        pm.TruncatedNormal("y", predictor(n, 1.5), pm.LogNormal("sigma", -0.3, 0.2), lower=0, observed=np.ones(n))
    return model


@case()
def truncated_exponential(n):
    with pm.Model() as model:
        pm.Truncated("y", pm.Exponential.dist(pm.math.exp(predictor(n))), upper=3.0, observed=np.ones(n))
    return model


@case(n=120, target="means")
def ordered_mixture(n):
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        means = pm.Normal("means", [-2, 2], 0.7, transform=ordered, initval=[-1, 1])
        pm.NormalMixture("y", pm.Dirichlet("w", [6, 6]), means, pm.LogNormal("sigma", 0, 0.2), observed=np.zeros(n))
    return model


@case(n=120)
def ordinal(n):
    arm, age = arm_age(n)
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        cuts = pm.Normal("cuts", [-1, 0, 1], 0.5, transform=ordered, initval=[-1, 0, 1])
        eta = pm.Normal("effect") * arm + pm.Normal("slope", 0, 0.5) * age
        pm.OrderedLogistic("y", eta=eta, cutpoints=cuts, observed=np.zeros(n, int))
    return model


@case(n=120)
def categorical(n):
    with pm.Model() as model:
        scores = pm.Normal("base", 0, 0.5, shape=2) + pm.Normal("effect", 0, 0.7, shape=2) * arm_age(n)[1][:, None]
        p = pm.math.softmax(pt.concatenate([pt.zeros((n, 1)), scores], axis=1), axis=1)
        pm.Categorical("y", p=p, observed=np.zeros(n, int))
    return model


@case()
def multivariate_normal(n):
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=3, sd_dist=pm.Gamma.dist(8, 8))
        mu = pm.Normal("base", shape=2) + pm.Normal("effect", shape=2) * arm_age(n)[0][:, None]
        pm.MvNormal("y", mu, chol=chol, observed=np.zeros((n, 2)))
    return model


@case()
def beta_regression(n):
    with pm.Model() as model:
        mu = pm.math.invlogit(predictor(n))
        pm.Beta("y", mu=mu, nu=pm.Gamma("nu", 10, 0.5), observed=np.full(n, 0.5))
    return model


@case()
def custom_from_a_graph(n):
    def shifted_log(mu, sigma, size):
        return pt.exp(pm.Normal.dist(mu, sigma, size=size))

    with pm.Model() as model:
        pm.CustomDist("y", predictor(n), pm.LogNormal("sigma", 0, 0.3), dist=shifted_log, observed=np.ones(n))
    return model


@case()
def custom_logp_and_random(n):
    def logp(value, mu):
        return -(value - mu) - pt.exp(-(value - mu))

    def random(mu, rng=None, size=None):
        return rng.gumbel(mu, size=size)

    with pm.Model() as model:
        pm.CustomDist("y", predictor(n), logp=logp, random=random, observed=np.zeros(n))
    return model


@case(engine="hmc")
def median_regression(n):
    with pm.Model() as model:
        pm.Laplace("y", predictor(n, scale=1), pm.LogNormal("b", 0, 0.3), observed=np.zeros(n))
    return model


@case(target=lambda model: model["trial::treated"] - model["trial::control"])
def two_arms_of_unequal_size(n):
    with pm.Model(name="trial") as model:
        sigma = pm.Exponential("sigma", 1)
        pm.Normal("y_control", pm.Normal("control", 0, 10), sigma, observed=np.zeros(n))
        pm.Normal("y_treated", pm.Normal("treated", 0, 10), sigma, observed=np.zeros(n // 2))
    return model


@case()
def mediation(n):
    with pm.Model() as model:
        a, b = pm.Normal("a", 0.5, 0.3), pm.Normal("b", 0.5, 0.3)
        mediator = pm.Normal("m", a * arm_age(n)[0], 1, observed=np.zeros(n))
        pm.Normal("y", b * mediator, pm.LogNormal("sigma", 0, 0.3), observed=np.zeros(n))
        pm.Deterministic("effect", a * b)
    return model


@case(options={"fixed": ["history"]})
def with_history_held_fixed(n):
    with pm.Model() as model:
        base, effect = pm.Normal("base"), pm.Normal("effect")
        pm.Poisson("history", pm.math.exp(base), observed=np.ones(25, int))
        pm.Poisson("y", pm.math.exp(base + 0.3 * effect * arm_age(n)[0]), observed=np.ones(n, int))
    return model


@case(n=400, template=100)
def ab_test_in_two_binomials(n):
    with pm.Model() as model:
        a, b = pm.Beta("a", 2, 18), pm.Beta("b", 2, 18)
        pm.Binomial("y_a", n=n, p=a, observed=3)
        pm.Binomial("y_b", n=n // 2, p=b, observed=2)
        pm.Deterministic("effect", b - a)
    return model


@case(n=120, template=40, options={"grow": "animals"})
def dose_response_by_trials(n):
    with pm.Model() as model:
        eta = pm.Normal("base") + pm.Normal("effect", 1, 0.7) * np.array([-1, -0.3, 0.3, 1])
        pm.Binomial("y", n=pm.Data("animals", np.full(4, n // 4)), logit_p=eta, observed=[0, 1, 3, 5])
    return model


@case(options={"grow": ["y"]})
def beta_binomial_by_rows(n):
    with pm.Model() as model:
        mean, kappa = pm.math.invlogit(predictor(n)), pm.Gamma("kappa", 6, 1)
        trials = np.resize([5, 10, 20], n)
        pm.BetaBinomial("y", n=trials, alpha=mean * kappa, beta=(1 - mean) * kappa, observed=np.zeros(n, int))
    return model


@case()
def written_with_pymc_dims(n):
    with pm.Model(coords={"row": range(n), "term": ["arm", "age"]}) as model:
        x = pmd.Data("x", np.column_stack(arm_age(n)), dims=("row", "term"))
        effect = pmd.Normal("effect", 0, 1, dims="term")
        mu = pmd.Normal("base") + (x * effect).sum("term")
        y = pmd.as_xtensor(np.zeros(n), dims=("row",))
        pmd.Normal("y", mu, pmd.HalfNormal("sigma", 2), observed=y)
    return model


@case(target="ed50", n=120)
def emax_curve(n):
    with pm.Model() as model:
        dose = np.resize([0.0, 1, 3, 10], n)
        mu = pm.Normal("emax", 2, 0.4) * dose / (dose + pm.LogNormal("ed50", 0.7, 0.4))
        pm.Normal("y", mu, pm.Gamma("sigma", 10, 20), observed=np.zeros(n))
    return model


@case(n=48)
def rows_within_centred_groups(n):
    with pm.Model(coords={"site": list("abcd")}) as model:
        level = pm.Normal("level", pm.Normal("effect"), pm.HalfNormal("tau", 1), dims="site")
        pm.Normal("y", level[np.resize(SITE, n)], pm.LogNormal("sigma", 0.3, 0.2), observed=np.zeros(n))
    return model


@case(n=12, template=4, options={"grow": "site"})
def growing_sites_in_long_form(n):
    # NUTS gets the outcomes by position, so the sites must come in the order in which the design adds them.
    sizes = np.resize([8, 4, 4, 8], n)
    site = np.repeat(np.arange(n), sizes)
    with pm.Model(coords={"site": range(n)}) as model:
        offsets = pm.Normal("z", dims="site") * pm.Exponential("tau", 2)
        eta = pm.Normal("base", 1, 0.5) + pm.Normal("effect") * (site % 2) + offsets[site]
        pm.Poisson("y", pm.math.exp(eta), observed=np.ones(len(site), int))
    return model


@case(n=12, template=4, options={"grow": "site"})
def growing_centred_sites_in_a_table(n):
    with pm.Model(coords={"site": range(n), "visit": range(5)}) as model:
        centre = pm.Normal("base") + pm.Normal("effect") * (np.arange(n) % 2)
        level = pm.Normal("level", centre, pm.HalfStudentT("tau", 4, 0.5), dims="site")
        pm.Normal("y", level[:, None], pm.Gamma("sigma", 8, 8), observed=np.zeros((n, 5)), dims=("site", "visit"))
    return model


# Groups are copied in any order, so their outcomes are matched to the analyst's rows by their standard errors.
@case(n=16, template=8, in_order_of=np.resize([0.5, 1, 1.5, 2], 16))
def meta_analysis(n):
    with pm.Model() as model:
        study = pm.Normal("effect", 0, 5) + pm.HalfCauchy("tau", 0.5) * pm.Normal("z", shape=n)
        pm.Normal("y", study, np.resize([0.5, 1, 1.5, 2], n), observed=np.zeros(n))
    return model


@case(template=None)
def autoregression(n):
    with pm.Model() as model:
        rho = pm.Uniform("effect", -0.8, 0.8)
        pm.AR(
            "y",
            rho=[rho],
            sigma=pm.LogNormal("sigma", 0, 0.3),
            init_dist=pm.Normal.dist(),
            observed=np.zeros(n),
        )
    return model


@case(template=None, n=24)
def gaussian_process(n):
    x = np.arange(n)[:, None] / 2
    with pm.Model() as model:
        covariance = pm.gp.cov.Matern32(1, ls=pm.LogNormal("length", 0, 0.3))
        gp = pm.gp.Marginal(mean_func=pm.gp.mean.Constant(pm.Normal("effect")), cov_func=covariance)
        gp.marginal_likelihood("y", x, np.zeros(n), sigma=pm.LogNormal("sigma", -0.7, 0.2))
    return model
