"""The worth of a prior, and what borrowing does where the truth has drifted."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_samplesize as pss
from small_models import design


def test_closed_forms():
    assert pss.BernoulliDesign(4, 16).prior_ess() == 20
    assert pss.PoissonDesign(6, 2.5).prior_ess() == 2.5
    assert pss.NormalDesign(sigma=2, prior_sd=0.5).prior_ess() == pytest.approx(16)
    assert pss.NormalDesign(alpha=500, beta=9, prior_n=3).prior_ess() == pytest.approx(3, rel=0.01)
    with pytest.raises(pss.ModelError, match="no finite worth"):
        pss.BernoulliDesign(0.5, 0.5).prior_ess()


def test_collected_controls_count_in_full():
    with pm.Model() as model:
        rate = pm.Beta("effect", 1, 1)
        pm.Binomial("earlier", 60, rate, observed=15)
        pm.Bernoulli("y", rate, observed=[0, 1])
    assert design(model, collected=["earlier"]).prior_ess() == pytest.approx(62, rel=0.01)


def test_a_robust_mixture():
    with pm.Model() as model:
        pm.Normal("y", pm.NormalMixture("effect", [0.8, 0.2], [0, 0], [0.2, 2]), 2, observed=[0.0])
    x = np.linspace(-14, 14, 40_001)
    density = stats.norm.pdf(x[:, None], 0, [0.2, 2]) @ [0.8, 0.2]
    assert design(model).prior_ess() == pytest.approx(
        4 * np.trapezoid(np.gradient(density, x) ** 2 / density, x), rel=0.01
    )


def test_a_difference():
    with pm.Model() as model:
        arms = pm.Normal("arms", 0, 0.25, shape=2)
        pm.Normal("y", arms[np.array([0, 1])], 1, observed=[0.0, 0.0])
    assert design(model, lambda m: m["arms"][1] - m["arms"][0]).prior_ess() == pytest.approx(32, rel=0.05)


def test_drift_and_scenarios():
    with pm.Model() as model:
        base = pm.Normal("base", 0, 0.1)
        pm.Normal("y", base + pm.Normal("effect", 0, 1000) * np.array([0, 1]), 1, observed=[0.0, 0.0])
    study, goal = design(model, design_prior={"base": 0, "effect": 0.3}), pss.Assurance(above=0)
    table = study.drift(200, goal, {"base": [-0.1, 0, 0.2]})

    def chance(effect):
        """The prior counts as 100 more controls, whose mean is 0."""
        return stats.norm.sf((1.645 * 0.015**0.5 - effect - table["drift"].values / 2) / 0.0125**0.5)

    assert table["type_one_error"].values == pytest.approx(chance(0), abs=0.015)
    assert table["power"].values == pytest.approx(chance(0.3), abs=0.025)
    assert "Drift of the true base" in pss.plot(table).get_xlabel()
    found = study.operating_characteristics(200, goal, truth={"null": {"effect": 0}, "drift": {"base": 0.2}})
    assert found["assurance"].sel(scenario="drift") == table["power"][2]


def test_drift_of_one_of_two_rates_keeps_them_equal_under_the_null():
    with pm.Model() as model:
        control, treated = pm.Beta("control", 31, 71), pm.Beta("treated", 1, 1)
        pm.Deterministic("difference", treated - control)
        pm.Bernoulli("y", pm.math.switch(pm.Data("arm", [0, 1]), treated, control), observed=[0, 0])
    truth, claim = {"control": 0.3, "difference": 0.15}, pss.Assurance(above=0, posterior_prob=0.975)
    design, drifting = pss.Design(model, "difference", design_prior=truth, random_seed=1), {"control": [0.2, 0.4]}

    rng = np.random.default_rng(0)
    old, new = rng.binomial(150, 0.4, (2, 4000, 1))
    wins = rng.beta(1 + new, 151 - new, (4000, 2000)) > rng.beta(31 + old, 221 - old, (4000, 2000))
    found = design.drift(300, claim, drifting, null={"difference": 0}, datasets=2048)["type_one_error"].values
    assert found[0] < 0.005 and found[1] == pytest.approx((wins.mean(axis=1) > 0.975).mean(), abs=0.025)
    with pytest.raises(ValueError, match="the variable that drifts"):
        design.drift(300, claim, drifting, null={"control": 0.3, "treated": 0.3})
    with pytest.raises(ValueError, match="claim is true under the null"):
        design.drift(300, claim, drifting, null={"treated": 0.3}, datasets=256)


def test_a_report_states_the_null_the_sizes_and_a_power_prior(tmp_path):
    with pm.Model() as model:
        control, treated = pm.Beta("control", 1, 1), pm.Beta("treated", 1, 1)
        pm.Potential("history", 0.5 * pm.logp(pm.Binomial.dist(200, control), 60))
        pm.Deterministic("difference", treated - control)
        pm.Bernoulli("old", control, observed=[0])
        pm.Bernoulli("new", treated, observed=[0, 0])
    options = {"design_prior": {"control": 0.3, "treated": 0.45}, "collected": "history", "unit": "patients"}
    design = pss.Design(model, "difference", random_seed=1, **options)
    result = design.sequential(pss.Assurance(above=0), [10, 20], null={"control": 0.3, "difference": 0}, datasets=256)
    result.report(tmp_path / "trial.html")
    page = (tmp_path / "trial.html").read_text()

    assert result.sizes == {"old": 20, "new": 40}
    for words in ("20 patients with old", "where control = 0.3", "60 * log(control) + 140 * log(1 - control)"):
        assert words in page
    assert "not comparable" in str(result)
