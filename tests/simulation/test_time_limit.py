"""Calls end at max_time, and carry on from there. The clock is a fake, which moves only when studies are fitted."""

import itertools
from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytest

import pymc_samplesize as pss
from pymc_samplesize import progress
from pymc_samplesize.simulation.execution.scheduler import Work
from small_models import design

GOAL = pss.Precision(0.25)


def logistic(rows=(0, 0)):
    with pm.Model() as model:
        x = np.resize([0, 1], len(rows))
        pm.Bernoulli("y", logit_p=pm.Normal("base", -1, 0.7) + pm.Normal("effect", 0.5, 0.5) * x, observed=rows)
    return model


@pytest.fixture
def second_per_block(monkeypatch):
    now, fit = [0.0], Work.fit

    def timed_fit(work, bundle):
        fitted = fit(work, bundle)
        now[0] += len(bundle)
        return fitted

    monkeypatch.setattr(Work, "fit", timed_fit)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now[0]))


@pytest.fixture(scope="module")
def finished():
    return design(logistic()).sample_size(GOAL, rtol=0.005, max_time=None)


def test_an_unfinished_plan_says_so_and_calling_again_finishes_it(second_per_block, finished, tmp_path):
    study = design(logistic())
    plan = study.sample_size(GOAL, rtol=0.005, max_time=30)
    assert not plan.converged and "unfinished" in str(plan).splitlines()[0]
    assert plan.n_interval[0] <= finished.n <= plan.n_interval[1]
    assert np.ptp(plan.n_interval) > np.ptp(finished.n_interval)
    plan.to_netcdf(tmp_path / "plan.nc")
    assert not pss.load(tmp_path / "plan.nc").converged
    again = (study.sample_size(GOAL, rtol=0.005, max_time=30) for _ in range(50))
    plan = next(each for each in again if each.converged)
    assert (plan.n, plan.n_interval) == (finished.n, finished.n_interval)


def test_with_no_bracket_it_gives_the_prediction_and_what_is_slow(second_per_block, finished):
    with pytest.raises(pss.OutOfTime, match=r"slowest part.*fitting studies") as raised:
        design(logistic()).sample_size(GOAL, max_time=0.5)
    predicted = float(str(raised.value).partition("predicts n of about ")[2].partition(", ")[0])
    assert predicted == pytest.approx(finished.n, rel=0.25)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.precision(100, max_time=1),
        lambda x: x.simulate(100, max_time=1),
        lambda x: x.operating_characteristics(100, GOAL, max_time=1),
        lambda x: x.sequential(GOAL, [50, 100], max_time=1),
        lambda x: x.success_rate(100, 0.3, max_time=1),
        lambda x: x.coverage(100, max_time=1),
    ],
)
def test_other_calls_have_the_limit(call, second_per_block):
    with pytest.raises(pss.OutOfTime):
        call(design(logistic()))


@pytest.mark.parametrize(
    ("options", "stage"), [({}, "Fisher information"), ({"design_prior": "posterior"}, "one data set in full")]
)
def test_the_limit_holds_before_any_study_is_fitted(options, stage, monkeypatch):
    study, now, begin = design(logistic([0, 1, 1, 0] * 10), **options), itertools.repeat(0), progress._Display.begin

    def begun(display, name, *others):
        nonlocal now
        begin(display, name, *others)
        if stage in name:
            now = itertools.count()

    monkeypatch.setattr(progress._Display, "begin", begun)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(now)))
    with pytest.raises(pss.OutOfTime, match=stage):
        study.sample_size(GOAL, max_time=3)


def test_the_bar_shows_the_estimate_and_the_time_left(second_per_block, monkeypatch):
    shown = []

    class Bar:
        __enter__, __exit__ = lambda self: self, lambda *_: None
        add_task = update = lambda *_, description="", **others: shown.append(description)

    monkeypatch.setattr("pymc.progress_bar.create_simple_progress", Bar)
    design(logistic(), progressbar=True).sample_size(GOAL, max_time=1000)
    assert any("So far n = " in text and " to " in text and "s left" in text for text in shown)
