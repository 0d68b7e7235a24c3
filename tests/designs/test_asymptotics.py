"""The limit v of n u², k*, and the theory that links them to sample sizes."""

import json
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import pymc_samplesize as pss
from small_models import conjugate, design

CASES = json.loads((Path(__file__).parents[1] / "reference" / "closed_forms.json").read_text())["cases"]


@pytest.mark.parametrize("case", CASES[2:], ids=lambda case: f"{case['family']}-{case['n_vpvc_k2']}")
@pytest.mark.parametrize(("engine", "tolerance"), [("exact", 1e-9), ("importance", 0.02)])
def test_reference_values(case, engine, tolerance):
    model, stated = conjugate(case["family"], case["prior"])
    limit = design(model, design_prior=stated, engine=engine).asymptotics()
    found = [limit.mean, limit.gamma, limit.n(case["eps"])]
    assert found == pytest.approx([case["mean_v"], case["gamma"], case["n_asymptotic_k2"]], rel=tolerance)
    assert limit.mean_se <= 0.005 * limit.mean
    assert limit.gamma_se <= 0.01 * max(limit.gamma, 1e-6)


@pytest.mark.parametrize(("engine", "tolerance"), [("exact", 1e-9), ("importance", 0.04)])
def test_k_star_of_a_poisson_rate(engine, tolerance):
    limit = design(conjugate("poisson", {"a": 6.25, "b": 2.5})[0], engine=engine).asymptotics()
    draws = np.random.default_rng(0).normal(2.9, 0.1, (2, 500))
    pilot = xr.DataTree.from_dict({"posterior": xr.Dataset({"effect": (("chain", "draw"), draws)})})
    found = [
        limit.k_star({"effect": 2.7541}),
        limit.k_star({"effect": 1}),
        limit.k_star_bound(sd=1),
        limit.k_star_bound(sd=2),
        limit.k_star_bound(region={"effect": (-1, 3.2)}),
        limit.k_for(0.9),
        limit.k_star(pilot),
        *limit.k_star(pilot).interval,
    ]
    expected = [0.2541, 0, 1, 2, 0.7, stats.gamma(6.25, scale=0.4).ppf(0.9) - 2.5, draws.mean() - 2.5]
    assert found == pytest.approx([*expected, *(np.quantile(draws, [0.025, 0.975]) - 2.5)], abs=tolerance)


@pytest.mark.parametrize(("engine", "tolerance"), [("exact", 1e-9), ("importance", 0.02)])
def test_the_worst_probability_lies_inside_the_region(engine, tolerance):
    limit = design(conjugate("bernoulli", {"a": 2, "b": 3})[0], engine=engine).asymptotics()
    sd = np.sqrt(stats.beta(2, 3).expect(lambda p: (p * (1 - p)) ** 2) - 0.2**2)
    assert limit.k_star_bound(sd=3) == pytest.approx(0.05 / sd, abs=tolerance)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from([pss.PoissonDesign, pss.ExponentialDesign, pss.BernoulliDesign]),
    st.floats(0.5, 30),
    st.floats(0.5, 30),
    st.floats(0.55, 0.99),
)
def test_k_for_gives_that_probability_of_success(family, alpha, beta, probability):
    planned = family(alpha, beta)
    limit = planned.asymptotics()
    eps = np.sqrt((limit.mean + limit.k_for(probability) * limit.sd) / 1e12)
    assert planned.success_rate(10**12, eps).item() == pytest.approx(probability, abs=0.002)


def test_correlated_predictors_go_through_the_full_inverse():
    x = np.random.default_rng(0).multivariate_normal([1, 0], [[1, 0.9], [0.9, 1]], 50)
    matrix = np.column_stack([np.ones(50), x])
    with pm.Model() as model:
        beta = pm.Normal("beta", shape=3)
        pm.StudentT("y", nu=5, mu=matrix @ beta, sigma=pm.LogNormal("sigma", 0, 0.1), observed=np.zeros(50))
        pm.Deterministic("effect", 2 * beta[1])
    limit = design(model).asymptotics()
    information = matrix.T @ matrix / 50 * 6 / 8
    assert limit.mean == pytest.approx(4 * np.linalg.inv(information)[1, 1] * np.exp(0.02), rel=0.015)
    assert limit.mean > 5 * 4 / information[1, 1]
    # Each estimate of the information is noisier than this whole spread.
    assert limit.gamma == pytest.approx(np.sqrt(np.expm1(0.04)), rel=0.03)


def test_a_constant_limit_has_no_spread():
    with pm.Model() as model:
        pm.Laplace("y", pm.Normal("base") + pm.Normal("effect") * np.array([0, 1]), 1.5, observed=[0, 0])
    limit = design(model).asymptotics()
    assert limit.mean == pytest.approx(9, rel=0.01)
    assert limit.gamma < 0.01
    assert limit.k_star({"effect": 2}) == 0


def test_censoring_with_rare_events():
    with pm.Model() as model:
        times = pm.Exponential.dist(pm.math.exp(pm.Normal("effect", -4, 0.5)))
        pm.Censored("y", times, lower=None, upper=1, observed=[0.5])
    exact = stats.norm(-4, 0.5).expect(lambda x: -1 / np.expm1(-np.exp(x)), lb=-9, ub=1)
    assert design(model).asymptotics().mean == pytest.approx(exact, rel=0.02)


def test_rare_counts():
    with pm.Model() as model:
        pm.Poisson("y", pm.math.exp(pm.Normal("effect", -9, 0.3)), observed=[0])
    assert design(model).asymptotics().mean == pytest.approx(np.exp(9.045), rel=0.01)


def overparametrised():
    with pm.Model() as model:
        arms = pm.Normal("arms", shape=2)
        pm.Normal("y", pm.Normal("base") + arms[np.array([0, 1])], 3, observed=[0, 0])
    return model


def test_a_singular_matrix_with_an_identified_target():
    assert design(overparametrised(), lambda m: m["arms"][1] - m["arms"][0]).asymptotics().mean == pytest.approx(36)


def test_several_elements_of_a_simplex():
    with pm.Model() as model:
        pm.Categorical("y", pm.Dirichlet("effect", [2, 3, 5]), observed=[0])
    limit = design(model).asymptotics()
    np.testing.assert_allclose(limit.mean, np.array([16, 21, 25]) / 110, rtol=0.01)
    assert limit.n(0.1, k=0) == pytest.approx(2500 / 110, rel=0.01)
    assert limit.k_star_bound(sd=1) == pytest.approx(((0.25 - limit.mean) / limit.sd).min(), abs=0.05)


@pytest.mark.parametrize("centred", [False, True])
def test_the_unit_is_a_cluster(centred):
    with pm.Model(coords={"site": range(4)}) as model:
        effect, tau = pm.Normal("effect"), pm.Gamma("tau", 10, 10)
        level = pm.Normal("level", effect, tau, dims="site") if centred else effect + tau * pm.Normal("z", dims="site")
        pm.Normal("y", level[np.arange(20) // 5], 2, observed=np.zeros(20))
    limit = design(model, grow="site").asymptotics()
    assert limit.mean == pytest.approx(1.1 + 4 / 5, rel=0.015)
    assert limit.sd == pytest.approx(np.sqrt(stats.gamma(10, scale=0.1).moment(4) - 1.1**2), rel=0.05)


def test_clusters_of_binary_rows():
    with pm.Model(coords={"site": range(4)}) as model:
        level = pm.Normal("level", pm.Normal("effect"), 1.5, dims="site")
        pm.Bernoulli("y", logit_p=level[np.arange(12) // 3], observed=np.zeros(12))

    def chances(mean):
        def density(x):
            return stats.binom.pmf(np.arange(4), 3, special.expit(x)) * stats.norm.pdf(x, mean, 1.5)

        return integrate.quad_vec(density, -15, 15)[0]

    exact = 1 / np.sum(((chances(-0.999) - chances(-1.001)) / 0.002) ** 2 / chances(-1))
    assert design(model, grow="site", design_prior={"effect": -1}).asymptotics().mean == pytest.approx(exact, rel=0.015)


def awkward(kind):
    with pm.Model() as model:
        if kind == "irregular":
            pm.Uniform("y", 0, pm.Pareto("effect", 30, 1), observed=[0.5])
        elif kind == "sign":
            pm.Normal("y", pm.Normal("effect", 0, 1) ** 2, 1, observed=[0.0])
        else:
            pm.Normal("y", pm.Normal("effect"), pm.HalfStudentT("sigma", 4, 1), observed=[0.0])
    return model


@pytest.mark.parametrize(
    ("model", "target", "message"),
    [
        (overparametrised, "base", "not identified"),
        (lambda: awkward("sign"), "effect", "not identified"),
        (lambda: awkward("irregular"), "effect", "irregular"),
        (lambda: awkward("heavy"), "effect", "'sigma', the SD of v is infinite"),
    ],
)
def test_models_without_a_limit_are_refused(model, target, message):
    with pytest.raises(pss.ModelError, match=message):
        design(model(), target).asymptotics()


@pytest.mark.parametrize("kind", ["irregular", "heavy"])
def test_their_plans_still_print(kind):
    plan = design(awkward(kind)).sample_size(pss.Precision(0.02 if kind == "irregular" else 0.2), rtol=0.05)
    assert "Sample size" in str(plan)
    assert plan.protection is None


@pytest.mark.parametrize("engine", ["exact", "importance"])
def test_a_plan_says_what_its_margin_protects_against(engine):
    plan = design(conjugate("poisson", {"a": 6.25, "b": 2.5})[0], engine=engine).sample_size(pss.VPVC(0.1))
    text = plan.protection
    assert (text if engine == "exact" else "plan.protection") in " ".join(str(plan).split())
    for part in ("gamma = 0.40", "k* = 1,", "within 2 SD, 2;", "k = 2.", "fails where effect is above 4."):
        assert part in text
    assert float(plan.protection.split("above ")[1]) == pytest.approx(4.5, abs=0.1)


def log_rate():
    """v = exp(-effect) is log-normal, so all of its figures are known."""
    with pm.Model() as model:
        pm.Poisson("y", pm.math.exp(pm.Normal("effect", 0, 0.4)), observed=[1])
    v = stats.lognorm(0.4)
    return design(model), v.mean(), v.std(), {"effect": -0.5}, np.exp(0.5)


def gamma_rate():
    return pss.PoissonDesign(6.25, 2.5), 2.5, 1.0, {"rate": 3.3}, 3.3


@pytest.mark.parametrize("example", [gamma_rate, log_rate])
def test_the_size_tends_to_its_limit_and_success_jumps_at_k_star(example):
    planned, mean, sd, truth, v = example()
    errors = [planned.sample_size(pss.VPVC(eps), rtol=0.004).n * eps**2 / (mean + 2 * sd) - 1 for eps in (0.3, 0.003)]
    assert abs(errors[1]) < 0.012 < abs(errors[0])
    k_star = planned.asymptotics().k_star(truth)
    assert k_star == pytest.approx((v - mean) / sd, abs=0.03)

    def success(k, eps):
        return planned.success_rate(planned.sample_size(pss.VPVC(eps, k), rtol=0.004).n, eps, truth=truth).item()

    assert success(k_star - 0.1, 0.003) < 0.01 < success(k_star - 0.1, 0.1)
    assert success(k_star + 0.1, 0.003) > 0.99 > success(k_star + 0.1, 0.1)
