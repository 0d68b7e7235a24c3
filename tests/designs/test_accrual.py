"""Trials in calendar time, against the R package rpact 4.4.0 and a plain simulation."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_samplesize as pss
from small_models import design

CONTROL = np.log(np.log(2) / 12)


def trial(borrowed=0):
    with pm.Model() as model:
        treated = pm.Data("treated", [0, 1])
        log_hazard, log_hr = pm.Normal("log_hazard", -3, 10), pm.Normal("log_hr", 0, 10)
        pm.Deterministic("hr", pm.math.exp(log_hr))
        if borrowed:
            pm.Potential("earlier", borrowed * (log_hazard - pm.math.exp(log_hazard - CONTROL)))
        pm.Censored(
            "months", pm.Exponential.dist(pm.math.exp(log_hazard + log_hr * treated)), None, 36, observed=[9.0, 9]
        )
    return model


def planned(hr, median, accrual, target="hr", **options):
    truth = {"hr": hr, "log_hazard": np.log(np.log(2) / median)}
    return design(trial(), target, design_prior=truth, accrual=accrual, **options)


@pytest.mark.parametrize(
    ("hr", "margin", "median", "follow_up", "lost", "events", "subjects"),
    [(0.7, 1, 12, 12, 0.05, 246.8, 385.3), pytest.param(1, 1.3, 18, 18, 0, 456.1, 677.0, marks=pytest.mark.slow)],
)
def test_a_fixed_size(hr, margin, median, follow_up, lost, events, subjects):
    accrual = pss.Accrual(24, follow_up=follow_up, loss_rate=-np.log1p(-lost) / 12)
    plan = planned(hr, median, accrual, arms="treated").sample_size(pss.Assurance(below=margin, posterior_prob=0.975))
    assert (plan.n, plan.expected_events["months"]) == pytest.approx((subjects, events), rel=0.04)
    assert plan.duration == 24 + follow_up


@pytest.mark.slow
def test_three_looks_by_events():
    study = planned(0.75, 10, pss.Accrual(18, follow_up=12, loss_rate=-np.log(0.95) / 12))
    plan = study.sample_size(pss.Assurance(below=1), looks=[0.5, 0.75, 1], alpha=0.025, max_time=None)
    looks = plan.sequential.stopping
    assert (plan.n, looks["events"][-1].item()) == pytest.approx((571.2, 386.8), rel=0.04)
    assert looks["mean_time"].values == pytest.approx([16.771, 22.048, 30], rel=0.04)


def plain_success(thresholds, events, hr, log_hazard, borrowed, n=300, count=8000):
    """Under flat priors on their logs, the two hazards have Gamma posteriors, and their ratio an F."""
    rng, arm = np.random.default_rng(0), np.arange(n) % 2
    entry, loss = rng.uniform(0, 24, (count, n)), rng.exponential(200, (count, n))
    life = rng.exponential(np.exp(-log_hazard) / hr**arm, (count, n))
    dates, won = np.sort(np.where(life < loss, entry + life, np.inf)), np.zeros(count, bool)
    for threshold, needed in zip(thresholds, events, strict=True):
        follow_up = np.minimum(dates[:, [needed - 1]] + 1e-9 - entry, loss).clip(0)
        deaths, exposure = (
            x.reshape(count, -1, 2).sum(axis=1) for x in (1.0 * (life < follow_up), np.minimum(life, follow_up))
        )
        deaths, exposure = deaths + np.array([borrowed, 0]), exposure + np.array([borrowed * np.exp(-CONTROL), 0])
        won |= stats.beta.cdf(exposure[:, 1] / exposure.sum(axis=1), deaths[:, 1], deaths[:, 0]) > threshold
    return won.mean()


def test_a_calibrated_trial_that_borrows(tmp_path):
    accrual, events = pss.Accrual(24, follow_up=12, loss_rate=1 / 200), [95, 140, 190]
    study = design(
        trial(40), "hr", design_prior={"hr": 0.7, "log_hazard": CONTROL}, collected=["earlier"], accrual=accrual
    )
    scenarios = {"hoped": {}, "drift": {"hr": 1, "log_hazard": CONTROL - 0.2}}
    result = study.sequential(pss.Assurance(below=1), events, n=300, alpha=0.025, truth=scenarios)
    plain = [
        plain_success(result.thresholds, events, *x, 40) for x in ((1, CONTROL), (0.7, CONTROL), (1, CONTROL - 0.2))
    ]
    assert [plain[0], result.type_one_error] == pytest.approx([0.025] * 2, abs=0.006)
    assert result.scenarios["assurance"].values == pytest.approx(plain[1:], abs=0.02)
    result.report(tmp_path / "trial.html")
    text = (tmp_path / "trial.html").read_text(encoding="utf-8")
    assert all(
        x in text
        for x in ("Operating characteristics", "hr is fixed at 0.7", "enter evenly until time 24", "190 events")
    )
    assert not any(x in text for x in ("&lt;constant", "&lt;shared", "lambda&gt;", "0.35667"))


def test_looks_by_date_at_a_piecewise_rate():
    study = planned(1, 12, pss.Accrual(rate={0: 5, 10: 15}, follow_up=6), "log_hr")
    looks = study.sequential(pss.APVC(0.01), [10, 20], by="time", n=200, datasets=256).stopping
    entry = np.r_[np.linspace(0, 10, 500), np.linspace(10, 20, 1500)]
    assert looks["mean_subjects"].values == pytest.approx([50, 200], rel=0.03)
    assert looks["mean_events"][1] == pytest.approx(200 * np.mean(1 - 0.5 ** ((20 - entry) / 12)), rel=0.03)


def test_a_large_trial_has_the_variance_of_its_events():
    found = planned(1, 120, pss.Accrual(24, follow_up=12), "log_hr").precision(200_000, datasets=128)
    events = 200_000 * np.mean(1 - 0.5 ** (np.linspace(12, 36, 999) / 120))
    assert found["u2_mean"] == pytest.approx(4 / events, rel=0.02)


def test_censored_looks_must_say_how_subjects_arrive():
    study, goal = design(trial(), "log_hr", design_prior={"hr": 0.7, "log_hazard": -3}), pss.APVC(0.01)
    with pytest.raises(pss.ModelError, match="accrual="):
        study.sequential(goal, [100, 200])
    assert study.sequential(goal, [100, 200], by="rows", datasets=16).expected_n == 200


def test_a_strict_threshold_means_the_same_on_either_scale():
    accrual = pss.Accrual(24, follow_up=12)
    goals = {
        "hr": pss.Assurance(below=1, posterior_prob=0.9995),
        "log_hr": pss.Assurance(below=0, posterior_prob=0.9995),
    }
    ratio, log = (
        planned(0.5, 12, accrual, name).operating_characteristics(160, x)["assurance"] for name, x in goals.items()
    )
    assert 0.3 < log < 0.7 and ratio == pytest.approx(log.item(), abs=0.005)
