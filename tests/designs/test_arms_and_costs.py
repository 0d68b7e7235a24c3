"""Several sizes with a cost, dropout, and pilots, against formulas."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import pymc_samplesize as pss
from small_models import design, linear, linear_variance

SIGMAS, PRICES = np.array([1.0, 3.0]), np.array([1.0, 4.0])
NOTHING = {"base": 0, "effect": 0}


def two_arms(control, treated):
    with pm.Model() as model:
        base, effect = pm.Normal("base", 0, 100), pm.Normal("effect", 0, 100)
        pm.Normal("control", base, SIGMAS[0], observed=np.zeros(control))
        pm.Normal("treated", base + effect, SIGMAS[1], observed=np.zeros(treated))
    return model


def one_table():
    with pm.Model() as model:
        x = pm.Data("x", [0, 0, 0, 1])
        mean = pm.Normal("base", 0, 100) + pm.Normal("effect", 0, 100) * x
        pm.Normal("y", mean, 1 + 2 * x, observed=np.zeros(4))
    return model


FORMS = {
    "variables": lambda: (design(two_arms(2, 2)), ["control", "treated"]),
    "function": lambda: (design(two_arms), ["control", "treated"]),
    "column": lambda: (design(one_table(), arms="x"), [0, 1]),
    "labels": lambda: (design(one_table(), arms=pd.Categorical(list("aaab"))), ["a", "b"]),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_best_allocation_is_neymans(form):
    trial, names = FORMS[form]()
    cost, best = dict(zip(names, PRICES, strict=True)), SIGMAS / PRICES**0.5 * (SIGMAS @ PRICES**0.5) / 0.1**2
    plan = trial.sample_size(pss.APVC(0.1), cost=cost)
    sizes = np.array(list(plan.allocation.values()))
    assert sizes == pytest.approx(best, rel=0.025)
    assert plan.cost == sizes @ PRICES == pytest.approx(best @ PRICES, rel=0.002)
    assert (SIGMAS**2 / sizes).sum() <= 0.1**2 * 1.0001
    assert sum(plan.sizes.values()) == sizes.sum()
    within = trial.sample_size(pss.APVC(0.1), cost=cost, budget=1225)
    assert list(within.allocation.values()) == pytest.approx(best / 4, rel=0.03)
    assert within.cost <= within.budget
    assert within.achieved == pytest.approx(0.2, rel=0.003)


@pytest.mark.parametrize("budget", [None, 583])
def test_a_shared_control_follows_the_square_root_rule(budget):
    with pm.Model() as model:
        means = pm.Normal("means", 0, 100, shape=3)
        pm.Normal("y", means[pm.Data("arm", [0, 1, 2])], 1, observed=np.zeros(3))
        pm.Deterministic("effect", means[1:] - means[0])
    plan = design(model, arms="arm").sample_size(pss.APVC(0.1), cost=1, budget=budget)
    assert list(plan.arms.values()) == pytest.approx([241.4, 170.7, 170.7], rel=0.03)
    assert plan.cost == pytest.approx(583, abs=2)


def test_trials_of_one_can_be_asked_to_grow():
    with pm.Model() as model:
        p = pm.Beta("p", 1, 1, shape=2)
        pm.Binomial("x", [1, 1], p, observed=[0, 0])
        pm.Deterministic("effect", p[1] - p[0])
    trial = design(model, grow="trials", arms=["A", "B"], dropout={"B": 0.2}, design_prior={"p": [0.1, 0.3]})
    plan, spreads = trial.sample_size(pss.APVC(0.01), cost={"A": 1, "B": 9}), np.sqrt([0.09, 0.21 / 0.8])
    assert plan.cost == pytest.approx((spreads @ [1, 3]) ** 2 / 0.01**2, rel=0.01)


def test_blocks_give_the_cheapest_point_of_their_lattice():
    plan = design(two_arms(2, 2)).sample_size(pss.APVC(0.3), cost={"control": 1, "treated": 4}, multiple_of=10)
    a, b = np.meshgrid(*[np.arange(10, 400, 10)] * 2)
    assert plan.cost == (a + 4 * b)[1 / a + 9 / b < 0.09].min()
    assert not any(size % 10 for size in plan.sizes.values())
    assert plan.design.achievable(plan.n).item() == pytest.approx(plan.achieved, rel=1e-3)
    assert design(linear([0, 1], prior_sd=100)).sample_size(pss.APVC(0.195), multiple_of=8).n == 112


def clusters(sites=6, size=4, y=None):
    site = np.repeat(np.arange(sites), size)
    with pm.Model(coords={"site": range(sites)}) as model:
        offsets = pm.Normal("offset", 0, 0.3, dims="site")
        mean = pm.Normal("base", 0, 100) + pm.Normal("effect", 0, 100) * (site % 2) + offsets[site]
        pm.Normal("y", mean, 1, observed=np.zeros(len(site)) if y is None else y)
    return model


def cluster_variance(sites, size):
    """A simple trial's variance times the design effect 1 + (size - 1) ICC."""
    return 1.09 * (1 / (sites // 2) + 1 / (sites - sites // 2)) / size * (1 + (size - 1) * 0.09 / 1.09)


def test_a_cluster_trial_matches_the_design_effect():
    plan = design(clusters(), grow="site", design_prior=NOTHING).sample_size(pss.APVC(0.17), cost={"site": 90, "y": 10})
    sites, size = np.meshgrid(np.arange(2, 99), np.arange(1, 60))
    assert plan.cost == pytest.approx(
        (sites * (90 + 10 * size))[cluster_variance(sites, size) < 0.17**2].min(), rel=0.02
    )
    assert plan.allocation["size"] == pytest.approx(10, abs=2)
    assert cluster_variance(*plan.allocation.values()) < 1.01 * 0.17**2
    assert plan.sizes == {"y": plan.n * plan.allocation["size"]}


def test_looks_at_whole_clusters():
    trial = design(clusters(), grow="site", design_prior={"base": 0, "effect": 0.6})
    result = trial.sequential(pss.APVC(0.35), [6, 10, 12, 16], datasets=64)
    assert cluster_variance(10, 4) > 0.35**2 > cluster_variance(12, 4)
    assert result.stopping.sel(n=12, outcome="success") > 0.9


def test_dropout_overall_and_by_arm():
    plan = design(linear([0, 1], prior_sd=100), dropout=0.2).sample_size(pss.APVC(0.1))
    assert plan.n == pytest.approx(501, abs=3)
    assert plan.completers == {"y": pytest.approx(0.8 * plan.n)}
    plan = design(one_table(), arms="x", dropout={1: 0.5}).sample_size(pss.APVC(0.1))
    assert plan.n == pytest.approx((1 / 0.75 + 9 / 0.125) / 0.01, rel=0.005)
    assert plan.completers == pytest.approx({"x=0": 0.75 * plan.n, "x=1": 0.125 * plan.n}, abs=1)
    assert "Expect to complete" in str(plan)


@pytest.mark.parametrize("form", ["rows", "tallies", "trials", "function"])
def test_dropout_makes_the_number_of_rows_binomial(form):
    def build(n):
        with pm.Model() as model:
            p = pm.Beta("effect", 30, 30)
            pm.Binomial("y", n, p, observed=0) if form == "trials" else pm.Bernoulli("y", p, observed=np.zeros(n))
        return model

    n = 2 if form == "rows" else 100
    rows = np.arange(n + 1)
    exact = pss.BernoulliDesign(30, 30).precision(rows[1:])
    mean, sd = np.r_[1 / 244, exact["u2_mean"]], np.r_[0, exact["u2_sd"]]
    chances = stats.binom.pmf(rows, n, 0.6)
    found = design(build if form == "function" else build(1), dropout=0.4).precision(n, datasets=4096)
    assert found["u2_mean"].item() == pytest.approx(chances @ mean, rel=0.005)
    assert found["u2_sd"].item() == pytest.approx(np.sqrt(chances @ (sd**2 + mean**2) - (chances @ mean) ** 2), rel=0.1)


def fit(**draws):
    variables = {name: (("chain", "draw", *["site"] * (x.ndim - 1)), x[None]) for name, x in draws.items()}
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables)})


def test_more_rows_after_a_pilot():
    x, rng = np.r_[np.zeros(30), np.ones(10)], np.random.default_rng(0)
    idata = fit(base=rng.normal(0, 0.2, 500), effect=rng.normal(0, 0.3, 500))
    plan = pss.Design.from_pilot(linear(x), idata, "effect", random_seed=1).sample_size(pss.APVC(0.2))
    assert (
        linear_variance(np.resize([0, 0, 1, 0], 40 + plan.n))
        < 0.04
        < linear_variance(np.resize([0, 0, 1, 0], 36 + plan.n))
    )
    assert plan.unit == "more rows of y"


@pytest.mark.parametrize("engine", ["exact", "importance"])
def test_the_pilots_outcomes_stay_in_the_analysis(engine):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("effect", 2, 1), observed=[4, 6, 3, 5, 7] * 4)
    idata = fit(effect=np.random.default_rng(0).gamma(102, 1 / 21, 20_000))
    after, updated = (
        pss.Design.from_pilot(model, idata, "effect", engine=engine, random_seed=1),
        pss.PoissonDesign(102, 21),
    )
    assert after.sample_size(pss.VPVC(0.2)).n == pytest.approx(updated.sample_size(pss.VPVC(0.2)).n, abs=2)
    claim = pss.Assurance(above=4.2)
    assert after.achievable(20, claim).item() == pytest.approx(updated.achievable(20, claim).item(), abs=0.03)


def test_more_groups_after_a_pilot():
    rng, y = np.random.default_rng(0), np.repeat(np.arange(6) % 2 * 5.0, 4)
    idata = fit(base=np.zeros(99), effect=np.zeros(99), offset=rng.normal(0, 0.1, (99, 6)))
    after = pss.Design.from_pilot(clusters(y=y), idata, "effect", grow="site", random_seed=1)
    summary = after.simulate(12, datasets=256)["posterior_summary"]
    assert summary["variance"].mean().item() == pytest.approx(cluster_variance(18, 4), rel=0.01)
    assert summary["mean"].mean().item() == pytest.approx(5 / 3, abs=0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: design(linear([0, 1]), dropout=20), "90% as 0.9"),
        (lambda: design(linear([0, 1]), dropout={"treated": 0.1}), "arms="),
        (lambda: design(linear([0, 1]), arms=["a", "b", "c"]), "3 labels"),
        (lambda: design(one_table(), arms=[0, None, 1, 1]), "none missing"),
        (lambda: design(two_arms(2, 2)).sample_size(pss.APVC(1), cost={"control": 1}), "lacks"),
        (lambda: design(two_arms(2, 2)).sample_size(pss.APVC(1), cost={"control": 1, "treated": 0}), "greater than 0"),
        (lambda: design(two_arms).sample_size(pss.APVC(1)), "several sizes"),
    ],
)
def test_requests_that_cannot_be_met(call, message):
    with pytest.raises(ValueError, match=message):
        call()
