"""Bayes factors and information gain, against closed forms and the R package BayesFactor 0.9.12."""

import numpy as np
import pymc as pm
import pytest
from scipy import optimize, special, stats

import pymc_samplesize as pss
from small_models import design, linear


def two_groups():
    with pm.Model() as model:
        sd = np.exp(pm.Flat("log_sd"))
        shift = pm.Cauchy("effect", 0, 0.7071) * sd * np.array([-0.5, 0.5])
        pm.Normal("y", pm.Flat("mean") + shift, sd, observed=[0.0, 0.0])
    return model


@pytest.mark.parametrize(("effect", "threshold", "per_arm"), [(0.5, 10, 120), (0.8, 3, 34), (0, 3, 100)])
def test_the_sizes_of_the_two_sample_test(effect, threshold, per_arm):
    study = design(two_groups(), design_prior={"effect": effect, "mean": 0, "log_sd": 0})
    goal = pss.BayesFactor(threshold, favouring="alternative" if effect else "null")
    assert study.sample_size(goal, multiple_of=2).n == pytest.approx(2 * per_arm, rel=0.03)


def chance_above(log_threshold, n, truth):
    """For a Normal mean with unit noise and a standard Normal prior."""
    edge = np.sqrt(max(2 * log_threshold + np.log1p(n), 0) * (1 + 1 / n))
    return special.ndtr(truth * n**0.5 - edge) + special.ndtr(-truth * n**0.5 - edge)


@pytest.mark.parametrize("engine", ["exact", "importance"])
@pytest.mark.parametrize("threshold", [6, 1e6])
def test_a_null_far_in_the_tail(engine, threshold):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("effect"), 1, observed=[0.0])
    plan = design(model, design_prior={"effect": 0.2}, engine=engine).sample_size(pss.BayesFactor(threshold))
    right = optimize.brentq(lambda n: chance_above(np.log(threshold), n, 0.2) - 0.8, 10, 1e5)
    assert plan.n == pytest.approx(right + 0.5, abs=0.5 if engine == "exact" else 0.03 * right)


def test_a_skewed_posterior_on_any_scale():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[0])
        pm.Deterministic("effect", 1 / model["rate"])
    total = np.arange(600)

    def chance(n):
        log_factor = stats.gamma.logpdf(1, 2) - stats.gamma.logpdf(1, 2 + total, scale=1 / (1 + n))
        return stats.poisson.pmf(total, 2 * n) @ (log_factor > np.log(1e4))

    right = 1 + max(n for n in range(1, 200) if chance(n) < 0.8)
    assert pss.PoissonDesign(2, 1, design_prior=2).sample_size(pss.BayesFactor(1e4, null=1)).n == right
    found = design(model, design_prior={"rate": 2}).operating_characteristics(30, pss.BayesFactor(1e4, null=1))
    assert found["assurance"] == pytest.approx(chance(30), abs=0.025)


def test_misleading_evidence():
    found = pss.NormalDesign(sigma=1, prior_sd=1, random_seed=1).operating_characteristics(
        20, pss.BayesFactor(3), truth={"mean": 0.2}
    )
    assert found["misleading_evidence"] == pytest.approx(1 - chance_above(-np.log(3), 20, 0.2), abs=0.005)


@pytest.mark.parametrize("engine", ["exact", "importance"])
@pytest.mark.parametrize(("null", "favouring"), [((-0.2, 0.2), "null"), ((-np.inf, 0), "alternative")])
def test_an_interval_null(null, favouring, engine):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("effect", 0.3, 1), 1, observed=[0.0])
    means = (0.3 + 100 * stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000, 0.1, 0.1)) / 101
    inside, before = (
        np.diff(stats.norm.cdf(np.array(null)[:, None], m, s), axis=0) for m, s in ((means, 101**-0.5), (0.3, 1))
    )
    factor = (inside / (1 - inside) * (1 - before) / before) ** (1 if favouring == "null" else -1)
    study = design(model, design_prior={"effect": 0.1}, engine=engine)
    found = study.operating_characteristics(100, pss.BayesFactor(10, null=null, favouring=favouring))
    assert found["assurance"] == pytest.approx(np.mean(factor > 10), abs=1e-3 + 3 * found["assurance_se"].item())


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (lambda sd: pm.Flat("effect"), "is flat"),
        (lambda sd: pm.HalfNormal("effect"), "ends at 0"),
        (lambda sd: pm.Normal("effect", 0, sd), "depends on 'sd'"),
        (lambda sd: pm.Normal("effect", 0, pm.HalfCauchy("own", 1)), "infinite"),
        (lambda sd: pm.Deterministic("effect", pm.Beta("a", 1, 1) - pm.Beta("b", 1, 1)), "not one free variable"),
    ],
)
def test_where_the_density_ratio_is_no_bayes_factor(prior, message):
    with pm.Model() as model:
        sd = pm.LogNormal("sd")
        pm.Normal("y", prior(sd), sd, observed=[0.0])
    stated = {"effect": 0.5} if "effect" in [x.name for x in model.free_RVs] else None
    with pytest.raises(pss.ModelError, match=message):
        design(model, design_prior=stated).sample_size(pss.BayesFactor(3))


@pytest.mark.parametrize(("target", "nats"), [("effect", 2), (["base", "effect"], 4)])
def test_information_in_a_linear_model(target, nats):
    def gain(n):
        covariance = np.linalg.inv(np.eye(2) + n * np.array([[1, 0.5], [0.5, 0.5]]))
        return -np.log(covariance[1, 1] if target == "effect" else np.linalg.det(covariance)) / 2

    plan = design(linear([0, 1]), target).sample_size(pss.InformationGain(nats))
    assert plan.n == pytest.approx(optimize.brentq(lambda n: gain(n) - nats, 1, 1e5), rel=0.03)


def test_information_under_a_correlated_prior():
    prior = np.array([[1, 0.8], [0.8, 1]])
    with pm.Model() as model:
        pm.Normal("y", pm.MvNormal("effect", [0, 0], prior)[np.array([0, 1])], 1, observed=[0.0, 0.0])
    found = design(model).achievable(100, pss.InformationGain)
    assert found == pytest.approx(np.linalg.slogdet(np.eye(2) + 50 * prior)[1] / 2, abs=0.03)


def test_information_about_a_proportion():
    count = np.arange(41)
    right = np.mean(-stats.beta(1 + count, 41 - count).entropy())
    assert pss.BernoulliDesign(1, 1).achievable(40, pss.InformationGain) == pytest.approx(right, abs=0.005)


def test_information_under_a_prior_with_two_modes():
    with pm.Model() as model:
        pm.Normal("y", pm.NormalMixture("effect", [0.5, 0.5], [-1, 1], 0.05), 1, observed=[0.0])
    found = design(model).achievable(1600, pss.InformationGain)
    assert found == pytest.approx(np.log(2) + np.log1p(1600 * 0.05**2) / 2, abs=0.02)


def test_a_prior_with_a_kink_at_the_null():
    with pm.Model() as model:
        pm.Normal("y", pm.Laplace("effect", 0, 0.1), 1, observed=[0.0])

    def factor(n):
        """For the null, at the mean that 80% of studies stay within."""
        z, rate = stats.norm.ppf(0.9), 10 / n**0.5
        return 2 / rate / (special.erfcx((rate - z) / 2**0.5) + special.erfcx((rate + z) / 2**0.5)) / (np.pi / 2) ** 0.5

    plan = design(model, design_prior={"effect": 0}).sample_size(pss.BayesFactor(2, favouring="null"), rtol=0.02)
    assert plan.n == pytest.approx(optimize.brentq(lambda n: factor(n) - 2, 100, 1e5), rel=0.05)
