"""Inputs that would give a wrong n to a careless simulation."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, optimize, special, stats

import pymc_samplesize as pss
from small_models import design, linear, linear_variance, pasted, variance_at


def logistic(prior_sd):
    rng = np.random.default_rng(0)
    x = rng.lognormal(0.3, 0.6, 300)
    with pm.Model() as model:
        eta = pm.Normal("base", 0, prior_sd) + pm.Normal("effect", 0, prior_sd) * x
        pm.Bernoulli("y", logit_p=eta, observed=rng.random(300) < special.expit(0.4 * x - 0.5))
    return model, x


def test_vague_prior_is_explained_and_each_pasted_line_works():
    model, x = logistic(10)
    with pytest.raises(pss.Unreachable, match=r"The prior of .*'effect'.* drives n") as refusal:
        design(model).sample_size(pss.Precision(0.05))
    from_data, typical = pasted(refusal.value)
    at_zero = 4 / x.var() / 0.05**2
    assert design(model, design_prior=typical).sample_size(pss.Precision(0.05)).n == pytest.approx(at_zero, rel=0.05)
    assert at_zero < design(model, design_prior=from_data).sample_size(pss.Precision(0.05)).n < 3 * at_zero


def test_moderately_vague_prior_is_explained_in_the_plan():
    model, x = logistic(2.5)
    plan = design(model).sample_size(pss.Precision(0.05), rtol=0.05)
    matrix = np.column_stack([np.ones_like(x), x])
    p = special.expit(np.random.default_rng(1).normal(0, 2.5, (40_000, 2)) @ matrix.T)
    v = np.linalg.inv(np.einsum("br,ri,rj->bij", p * (1 - p) / 300, matrix, matrix))[:, 1, 1]
    assert plan.n == pytest.approx(np.quantile(v, 0.9) / 0.05**2, rel=0.15)
    assert "drives n" in str(plan)
    assert len(pasted(plan)) == 2


def test_pasted_line_works_on_a_recognised_model():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("effect", 0.3, 0.01), observed=[1, 1])
    [*_, typical] = pasted(design(model).sample_size(pss.VPVC(0.1)))
    plan = design(model, design_prior=typical).sample_size(pss.VPVC(0.1))
    assert plan.n == pytest.approx(typical["effect"] / 0.01, rel=0.05)


def heavy_tailed(prior):
    with pm.Model() as model:
        pm.Normal("y", prior("effect"), pm.HalfCauchy("sigma", 1), observed=np.zeros(5))
    return model


def test_heavy_tail_is_oversampled():
    def mean_variance(n):
        return integrate.quad(lambda t: stats.halfcauchy.pdf(np.exp(t)) * np.exp(t) / (1 + n / np.exp(2 * t)), -20, 40)[
            0
        ]

    plan = design(heavy_tailed(pm.Normal)).sample_size(pss.APVC(0.1))
    assert plan.n == pytest.approx(optimize.brentq(lambda n: mean_variance(n) - 0.01, 10, 1e6), rel=0.03)
    text = " ".join(str(plan).split())
    assert "tail of the prior of 'sigma'" in text
    assert "Precision(eps=0.1, probability=0.9)" in text


@pytest.mark.parametrize("criterion", [pss.APVC(0.1), pss.VPVC(0.1)], ids=str)
def test_heavy_tail_with_nothing_to_bound_it(criterion):
    planned = design(heavy_tailed(pm.Flat), design_prior={"effect": 0})
    with pytest.raises(pss.Unreachable, match=r"'sigma'.*infinite"):
        planned.sample_size(criterion)
    assert np.isinf(planned.precision(100, datasets=64)["u2_mean"].item())


def ratio_model(denominator_mean):
    with pm.Model() as model:
        top, bottom = pm.Normal("top", 2, 0.5), pm.Normal("bottom", denominator_mean, 0.5)
        pm.Normal("a", top, 1, observed=[0.0])
        pm.Normal("b", bottom, 1, observed=[0.0])
        pm.Deterministic("effect", top / bottom)
    return model


def test_ratio_without_a_variance():
    with pytest.raises(pss.ModelError, match=r"denominator.*log scale.*ALC"):
        design(ratio_model(0.3)).sample_size(pss.VPVC(0.2))


def test_ratio_clear_of_zero_is_planned():
    top, bottom = np.random.default_rng(0).normal([2, 5], 0.5, (200_000, 2)).T
    expected = np.mean(1 / bottom**2 + top**2 / bottom**4) / 0.01**2 - 4
    assert design(ratio_model(5)).sample_size(pss.APVC(0.01)).n == pytest.approx(expected, rel=0.03)


def floor_in(refusal):
    return float(str(refusal.value).split("reached is about ")[1].split(". ")[0])


def test_unidentified_target():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("effect") + pm.Normal("other"), 1, observed=[0.0])
    with pytest.raises(pss.Unreachable) as refusal:
        design(model).sample_size(pss.VPVC(0.1))
    assert floor_in(refusal) == pytest.approx(np.sqrt(0.5), rel=0.02)
    total = design(model, lambda m: m["effect"] + m["other"]).sample_size(pss.APVC(0.1))
    assert total.n == 100


def test_no_data_bear_on_the_target():
    with pm.Model() as model:
        pm.Normal("effect", 0, 2)
        pm.Normal("y", pm.Normal("other"), 1, observed=[0.0])
    with pytest.raises(pss.Unreachable) as refusal:
        design(model).sample_size(pss.APVC(0.1))
    assert floor_in(refusal) == pytest.approx(2, rel=0.02)


def test_hyper_mean_with_a_fixed_number_of_groups():
    with pm.Model() as model:
        levels = pm.Normal("levels", pm.Normal("effect", 0, 5), pm.Gamma("tau", 20, 20), shape=4)
        pm.Normal("y", levels[np.arange(8) % 4], 1, observed=np.zeros(8))
    with pytest.raises(pss.Unreachable, match="grow=") as refusal:
        design(model).sample_size(pss.APVC(0.1))
    assert floor_in(refusal) == pytest.approx(np.sqrt(1.05 / 4), rel=0.06)


def squared(mean):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("effect", mean, 1) ** 2, 1, observed=[0.0])
    return model


@pytest.mark.parametrize("mean", [0.0, 1.0])
def test_both_modes_count(mean):
    rng, grid, n = np.random.default_rng(0), np.linspace(-6, 7, 5001), 50
    averages = rng.normal(mean, 1, 4000) ** 2 + rng.normal(size=4000) / np.sqrt(n)
    weights = special.softmax(-((grid - mean) ** 2) / 2 - n * (averages[:, None] - grid**2) ** 2 / 2, axis=1)
    exact = weights @ grid**2 - (weights @ grid) ** 2
    found = design(squared(mean)).precision(n, datasets=768)
    assert found["u2_mean"].item() == pytest.approx(exact.mean(), abs=3.5 * exact.std() * np.sqrt(1 / 768 + 1 / 4000))
    assert found["u2_sd"].item() == pytest.approx(exact.std(), rel=0.2)


def test_an_unidentified_sign_is_unreachable():
    with pytest.raises(pss.Unreachable) as refusal:
        design(squared(0.0), design_prior={"effect": 2}).sample_size(pss.APVC(0.1))
    assert floor_in(refusal) == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize("flat", [pm.Flat, pm.HalfFlat])
def test_flat_prior_needs_a_design_prior(flat):
    with pm.Model() as model:
        pm.Normal("y", flat("effect"), 2, observed=[0.0])
    with pytest.raises(pss.ModelError, match=r'design_prior=\{"effect"'):
        design(model)
    assert design(model, design_prior={"effect": 30}).sample_size(pss.APVC(0.21)).n == 91


def test_potential_on_the_prior():
    with pm.Model() as model:
        effect = pm.Normal("effect")
        pm.Potential("shrink", -4.5 * effect**2)
        pm.Normal("y", effect, 1, observed=[0.0])
    with pytest.raises(pss.ModelError, match="Potential 'shrink'"):
        design(model)
    assert variance_at(design(model, design_prior={"effect": 0.1}), 10) == pytest.approx(1 / 20)


def test_potential_that_holds_data():
    with pm.Model() as model:
        rate = pm.Gamma("effect", 2, 2)
        pm.Exponential("y", rate, observed=[1.0, 2.0])
        pm.Potential("censored", pm.logccdf(pm.Exponential.dist(rate), np.array([3.0, 3.0, 4.0])))
    with pytest.raises(pss.ModelError, match=r"'censored' holds data"):
        design(model, design_prior={"effect": 1})


@pytest.mark.parametrize("means", [[0, 0], [0.5, 0]])
def test_ordered_prior_is_drawn_as_constrained(means):
    with pm.Model() as model:
        pair = pm.Normal("effect", means, transform=pm.distributions.transforms.ordered, initval=[0, 1])
        pm.Normal("y", pair[np.array([0, 1, 0, 1])], 0.2, observed=np.zeros(4))
    gaps = design(model).simulate(40, datasets=512)["prior"]["effect"].diff("effect_dim_0").values.ravel()
    centre = means[1] - means[0]
    exact = stats.truncnorm(-centre / np.sqrt(2), np.inf, centre, np.sqrt(2))
    assert stats.kstest(gaps, exact.cdf).pvalue > 0.001


def test_interval_transform_is_respected():
    with pm.Model() as model:
        effect = pm.Normal("effect", transform=pm.distributions.transforms.Interval(0.5, None), initval=1)
        pm.Normal("y", effect, 1, observed=[0.0])
    truth = design(model).simulate(400, datasets=256)["prior"]["effect"]
    assert stats.kstest(truth[0], stats.truncnorm(0.5, np.inf).cdf).pvalue > 0.001


def test_likelihood_that_cannot_draw():
    with pm.Model() as model:
        mu = pm.Normal("effect") * pm.Data("x", [1.0, 3.0])
        pm.CustomDist("y", mu, logp=lambda y, mu: -((y - mu) ** 2) / 2, observed=[0.0, 0.0])
    with pytest.raises(pss.ModelError, match=r"'y' cannot draw.*simulator"):
        design(model)
    planned = design(model, simulator=lambda values, n, rng: rng.normal(values["effect"] * values["x"]))
    summary = planned.simulate(21, datasets=256)["posterior_summary"]
    assert summary["variance"].mean().item() in (pytest.approx(1 / 102), pytest.approx(1 / 110))
    assert (summary["mean"] - summary["truth"]).std().item() == pytest.approx(0.097, rel=0.15)


def test_column_of_observations_against_a_vector_of_means():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("effect") * pm.Data("x", np.arange(5.0)), 1, observed=np.zeros((5, 1)))
    with pytest.raises(pss.ModelError, match=r"'y', of shape \(5, 1\).*ravel"):
        design(model)


def survival(free):
    rng = np.random.default_rng(0)
    time, event = rng.exponential(size=30), rng.random(30) < 0.6
    with pm.Model() as model:
        times = pm.Exponential.dist(pm.math.exp(pm.Normal("effect", 0, 3)))
        pm.Censored("y", times, lower=None, upper=np.where(event, free(time), time), observed=time)
    return model


@pytest.mark.parametrize("free", [lambda t: np.inf, lambda t: 1e6, lambda t: t + 1, lambda t: 2 * t])
def test_censoring_bounds_made_from_outcomes(free):
    with pytest.raises(pss.ModelError, match="censoring="):
        design(survival(free))


@pytest.mark.parametrize(
    ("censoring", "share"),
    [(0.5, 1 - np.exp(-0.5)), ((None, 2), 1 - np.exp(-2)), (lambda n, rng: rng.exponential(size=n), 0.5)],
)
def test_planned_censoring_replaces_the_models(censoring, share):
    planned = design(survival(lambda t: np.inf), censoring=censoring, design_prior={"effect": 0})
    plan = planned.sample_size(pss.APVC(0.05))
    assert plan.n == pytest.approx(400 / share, rel=0.02)
    assert plan.expected_events["y"] == pytest.approx(plan.n * share, rel=0.01)


def test_sorted_rows_and_a_rare_level_keep_their_shares():
    planned = design(linear(np.r_[np.zeros(980), np.ones(20)]))
    for n in (100, 350, 1250, 10**6):
        x = np.arange(n) < n // 50
        assert variance_at(planned, n) == pytest.approx(linear_variance(x), rel=0.01)


def test_missing_covariates():
    with pytest.raises(pss.ModelError, match="missing"):
        design(linear([0.0, np.nan, 1.0]))


@pytest.mark.parametrize("kind", ["too large", "too small"])
def test_draws_that_overflow(kind):
    with pm.Model() as model:
        if kind == "too large":
            pm.Poisson("y", pm.math.exp(pm.Normal("effect", 0, 100)), observed=[1])
        else:
            pm.Normal("y", pm.Normal("mean"), tau=pm.Gamma("effect", 0.001, 0.001), observed=[1.0])
    with pytest.raises(pss.ModelError, match="prior of 'effect'") as refusal:
        design(model).sample_size(pss.VPVC(0.1))
    assert 50 < design(model, design_prior=pasted(refusal.value)[0]).sample_size(pss.VPVC(0.1)).n < 500


def test_exposure_is_not_mistaken_for_the_closed_form():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("effect", 6.25, 2.5) * np.array([1.0, 3.0]), observed=[1, 2])
    plan = design(model).sample_size(pss.VPVC(0.1))
    assert plan.engine == "importance"
    assert plan.n == pytest.approx(447 / 2, rel=0.03)


def test_irregular_model_is_not_judged_by_its_fisher_information():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Pareto("effect", 5, 1), observed=[0.5])
    found = design(model).precision(30, datasets=128)["u2_mean"].item()
    top = np.maximum(1, stats.pareto(5).rvs(10**6, random_state=0) * stats.beta(30, 1).rvs(10**6, random_state=1))
    assert found == pytest.approx(np.mean(top**2) * 35 / 34**2 / 33, rel=0.2)


def test_discrete_target():
    with pm.Model() as model:
        pm.Normal("y", 0.5 * pm.Bernoulli("effect", 0.5), 1, observed=[0.0])
    tree = design(model).simulate(16, datasets=24)
    summary = tree["posterior_summary"]
    assert (tree["sample_stats"]["engine"] == "pymc").all()
    np.testing.assert_allclose(summary["variance"], summary["mean"] * (1 - summary["mean"]), atol=0.003)
    # Averaged over data, the posterior probability of the true value is E[expit(L)] with L ~ Normal(2, 2).
    right = np.where(summary["truth"] == 1, summary["mean"], 1 - summary["mean"])
    assert right.mean() == pytest.approx(stats.norm(2, 2).expect(special.expit), abs=0.15)


@pytest.mark.parametrize("engine", ["auto", "pymc"])
def test_black_box_likelihood(engine):
    import pytensor

    @pytensor.wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])
    def doubled(x):
        return np.asarray(2 * x)

    with pm.Model() as model:
        pm.Normal("y", doubled(pm.Normal("effect")), 1, observed=[0.0])
    tree = design(model, engine=engine).simulate(25, datasets=8)
    assert (tree["sample_stats"]["engine"] == engine.replace("auto", "importance")).all()
    assert tree["posterior_summary"]["variance"].mean().item() == pytest.approx(1 / 101, rel=0.06)
