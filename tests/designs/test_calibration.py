"""Thresholds and largest sizes, against the R package rpact 4.4.0."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_samplesize as pss
from small_models import design, linear

CLAIM = pss.Assurance(above=0)
CASES = [
    ("pocock", [1 / 3, 2 / 3, 1], [2.289478] * 3, 0.8, 1.166386),
    ("pocock", [0.2, 0.4, 0.6, 0.8, 1], [2.41318] * 5, 0.8, 1.228573),
    # The error that the classical O'Brien-Fleming boundary has spent by each look.
    ([0.000259, 0.007160, 0.025], [1 / 3, 2 / 3, 1], [3.471091, 2.454432, 2.004036], 0.8, 1.017406),
    ("obrien-fleming", [0.3, 0.5, 0.75, 1], [3.928573, 2.965618, 2.359153, 2.014116], 0.9, 1.018296),
]


def check(study, variance, spending, fractions, z, power, inflation):
    goal = pss.Assurance(above=0, probability=power)
    plan = study.sample_size(goal, looks=fractions, alpha=0.025, spending=spending, rtol=0.006)
    result = plan.sequential
    assert (np.abs(stats.norm.ppf(result.thresholds) - z) < np.where(np.array(z) > 3, 0.15, 0.03)).all()
    assert plan.n == pytest.approx(inflation * variance * (stats.norm.ppf([0.975, power]).sum() / 0.1) ** 2, rel=0.02)
    assert result.type_one_error == pytest.approx(0.025, abs=3 * result.type_one_error_se)
    return plan


@pytest.mark.parametrize("case", CASES)
def test_a_closed_form(case):
    check(pss.NormalDesign(sigma=1, prior_sd=1000, design_prior=0.1, random_seed=1), 1, *case)


def test_two_arms_and_their_files(tmp_path):
    study = design(linear([0, 1], prior_sd=1000), design_prior={"effect": 0.1, "base": 0}, unit="patients")
    plan = check(study, 4, *CASES[0])
    assert f"n = {plan.n:,} patients at most" in str(plan)
    for result in (plan, plan.sequential):
        result.to_netcdf(tmp_path / "saved.nc")
        loaded = pss.load(tmp_path / "saved.nc")
        assert str(loaded) == str(result)
        loaded.report(tmp_path / "report.html")
        text = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert "y ~ Normal(mu=base + effect * [0, 1], sigma=1)" in text and "effect is fixed at 0.1" in text


def test_one_look_undoes_an_optimistic_prior():
    study = pss.NormalDesign(sigma=1, prior_sd=0.2, prior_mean=0.2, design_prior=0.2, random_seed=1)
    plan = study.sample_size(CLAIM, alpha=0.025)
    assert plan.n == pytest.approx((stats.norm.ppf([0.975, 0.8]).sum() / 0.2) ** 2, rel=0.02)
    assert plan.error_rates["type_one_error"][0] == pytest.approx(0.025, abs=0.002)
    assert plan.criterion.posterior_prob > 0.98


def test_a_two_sided_claim_and_stated_thresholds():
    study = pss.NormalDesign(sigma=1, prior_sd=1000, design_prior=0.1, random_seed=1)
    found = study.sequential(pss.Assurance(outside=0), [100, 200, 300], alpha=0.05, spending="pocock")
    assert stats.norm.ppf(found.thresholds) == pytest.approx([2.289] * 3, abs=0.03)
    stated = pss.Assurance(above=0, posterior_prob=[0.999741, 0.992945, 0.977467])
    assert study.sequential(stated, [100, 200, 300]).type_one_error == pytest.approx(0.025, abs=0.002)
    with pytest.raises(ValueError, match="for a study with looks"):
        study.sample_size(stated)


def test_few_counts_keep_within_alpha():
    found = pss.BernoulliDesign(1, 1, design_prior=0.4, random_seed=1).sequential(
        pss.Assurance(above=0.2), [15, 30], alpha=0.05
    )
    count = np.arange(16)
    first = stats.beta.sf(0.2, 1 + count, 16 - count) > found.thresholds[0]
    total = count[:, None] + count
    second = stats.beta.sf(0.2, 1 + total, 31 - total) > found.thresholds[1]
    chances = stats.binom.pmf(count, 15, 0.2)
    assert 0.02 < chances @ (first[:, None] | second) @ chances < 0.052


def test_the_null_of_an_element_or_of_a_difference():
    with pm.Model() as model:
        arms = pm.Normal("arms", 0, 100, shape=2)
        pm.Normal("y", arms[np.array([0, 1])], 1, observed=[0.0, 0.0])
        pm.Deterministic("effect", arms[1] - arms[0])
    options, looks = {"design_prior": {"arms": [0.2, 0.5]}}, {"looks": [200], "datasets": 2048}
    one = design(model, "arms", coords={"arms_dim_0": 1}, **options).sequential(CLAIM, **looks)
    assert one.type_one_error == pytest.approx(0.05, abs=0.015)
    study = design(model, **options)
    assert "many sets of true values" in study.sequential(CLAIM, **looks).why_no_type_one_error
    with pytest.raises(pss.ModelError, match="null="):
        study.sequential(CLAIM, alpha=0.05, **looks)
    assert study.sequential(CLAIM, null={"arms": [1, 1]}, **looks).type_one_error == pytest.approx(0.05, abs=0.015)


def test_a_loss_is_not_called_a_saving():
    result = pss.NormalDesign(sigma=1, prior_sd=10, design_prior=0.5).sequential(CLAIM, [500, 1000])
    assert "none, as the fixed plan needs only" in str(result)
