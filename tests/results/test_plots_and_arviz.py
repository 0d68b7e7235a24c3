"""Every plot draws its result, and ArviZ works on simulated studies."""

from functools import cache

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from awkward_plan import awkward_plan
from scipy import stats

import pymc_samplesize as pss
from small_models import design, linear

POISSON = pss.PoissonDesign(6.25, 2.5, random_seed=1)
GOALS = np.random.default_rng(0).poisson(2.75, 2000)
COIN = pss.BernoulliDesign(1, 1, design_prior=stats.beta(16, 24), random_seed=1)


@cache
def joint_check():
    x = np.resize([0.0, 1.0], 40)
    study = design(linear([0, 1])).study(40)
    with pm.Model() as model:
        pm.Normal(
            "y", pm.Normal("base") + pm.Normal("effect") * np.sort(x), 1, observed=study["observed_data"]["y"].values
        )
    return pss.check(model, study, ["base", "effect"])


PLOTS = {
    "curve": (lambda: POISSON.sample_size(pss.VPVC(0.1)), "curve", ["n = 447", "ñ = 248", "ε = 0.1"]),
    "assurance": (lambda: COIN.sample_size(pss.Assurance(above=0.2)), "curve", ["n = 41", "Ceiling = 99.8%"]),
    "simulated curve": (awkward_plan, "curve", ["Monte Carlo"]),
    "law": (awkward_plan, "law", ["Monte Carlo", "Goal = 0.15"]),
    "cost": (awkward_plan, "cost", ["Chosen"]),
    "calibration": (awkward_plan, "calibration", ["Monte Carlo band"]),
    "robustness": (lambda: POISSON.robustness(pss.VPVC(0.1), {"rate": [2, 4, 6]}), "", ["k* above"]),
    "transition": (lambda: POISSON.transition({"rate": 3.2}, [0.3, 0.03]), "", ["k* = 0.70"]),
    "map": (
        lambda: POISSON.sensitivity(pss.VPVC(0.1), {"prior_mean": [2, 3], "prior_sd": [0.2, 1]}, data=GOALS),
        "",
        [],
    ),
    "stopping": (
        lambda: COIN.sequential(pss.Assurance(above=0.2), 3, futility=0.4),
        "",
        ["Fixed plan = 41", "Futility"],
    ),
    "track": (lambda: POISSON.track(GOALS), "", ["valid at all times"]),
    "joint": (joint_check, "", ["Joint region"]),
    "intervals": (lambda: POISSON.check(GOALS), "", ["KL region"]),
    "simplex": (lambda: pss.kl.MultinomialRegion([5, 3, 0]), "", ["Region"]),
    "coverage": (lambda: COIN.coverage(30), "", ["Required = 92%"]),
}


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("name", PLOTS)
def test_plots_are_labelled_and_leave_settings_alone(name):
    make, kind, expected = PLOTS[name]
    result, own = make(), plt.subplots()[1]
    before = dict(plt.rcParams)
    assert pss.plot(result, kind, ax=own) is own
    ax = pss.plot(result, kind)
    ax.figure.canvas.draw()
    assert dict(plt.rcParams) == before
    assert name == "simplex" or (ax.get_xlabel() and ax.get_ylabel())
    assert all(any(words in label for label in ax.get_legend_handles_labels()[1]) for words in expected)
    if legend := ax.get_legend():
        box = legend.get_window_extent()
        assert not box.overlaps(ax.get_window_extent())
        assert not box.overlaps(ax.xaxis.label.get_window_extent())
        assert box.y0 >= 0


def test_the_joint_outline_is_the_exact_ellipse():
    check = joint_check()
    points = check.region.outline()
    offsets = points - points.mean(axis=0)
    falls = np.einsum("pi,ij,pj->p", offsets, [[40, 20], [20, 20]], offsets) / 2
    assert falls == pytest.approx(check.region.delta, rel=0.03)


def test_the_curve_and_the_transition_hold_the_right_numbers():
    curve = POISSON.sample_size(pss.APVC(0.1)).curve
    assert curve["achieved"].values == pytest.approx(np.sqrt(2.5 / (2.5 + curve["n"].values)))
    rates = POISSON.transition({"rate": 3.2}, [0.01], [0.5, 0.9])["success_rate"].values
    assert rates.round(3).tolist() == [[0, 1]]
    band = POISSON.track(GOALS).isel(t=-1)
    assert band["credible_upper"] == pytest.approx(stats.gamma(6.25 + GOALS.sum(), scale=1 / 2002.5).ppf(0.975))
    assert band["kl_upper"] == pytest.approx(pss.kl.sequence(GOALS, "poisson").upper[-1])


def counts():
    with pm.Model() as model:
        pm.Poisson("y", pm.math.exp(pm.Normal("base") + pm.Normal("effect") * pm.Data("x", [0, 1])), observed=[0, 0])
    return design(model)


@pytest.mark.parametrize(
    "make",
    [counts, lambda: design(linear([0, 1])), lambda: pss.NormalDesign(alpha=6, beta=5, prior_n=1, random_seed=1)],
)
def test_a_study_is_the_one_that_was_summarised(make):
    plan = make().sample_size(pss.APVC(0.2), rtol=0.05)
    study, summary = plan.study(131), plan.simulations["posterior_summary"].isel(chain=0, draw=131)
    found = az.summary(study, round_to="none").loc[plan.target]
    assert found["sd"] ** 2 == pytest.approx(summary["variance"].item(), rel=0.1)
    assert found["mean"] == pytest.approx(summary["mean"].item(), abs=0.15 * found["sd"])
    assert study["truth"][plan.target] == pytest.approx(summary["truth"].item())
    assert study["observed_data"]["y"].size == plan.simulations["prior"].attrs["n"]
    assert study["posterior_predictive"]["y"].mean().item() == pytest.approx(
        study["observed_data"]["y"].mean().item(), abs=0.1
    )
    az.plot_trace(study)
    (az.plot_ppc_rootogram if make is counts else az.plot_ppc_dist)(study)


def test_simulations_feed_arviz():
    tree = counts().simulate(30, datasets=500)
    assert stats.kstest(tree["prior_sbc"]["effect"].values.ravel(), "uniform").pvalue > 0.01
    assert az.summary(tree, group="prior", kind="stats", round_to="none").loc["base", "sd"] == pytest.approx(1, abs=0.1)
    az.plot_ecdf_pit(tree)
