"""Nested and crossed growth, attrition, limits and checks. The scales are known, so each has an exact answer."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import mixed_models
import pymc_samplesize as pss
from pymc_samplesize.data.nesting import Axis, Copies
from pymc_samplesize.kl import thresholds
from small_models import design


def known(name, value):
    return pm.LogNormal(name, np.log(value), 0.001)


def variance_at(planned, n):
    return planned.simulate(n, datasets=128)["posterior_summary"]["variance"].mean().item()


def three_levels(centred=False):
    room = np.arange(96) // 4
    with pm.Model(coords={"school": range(8), "room": range(24)}) as model:
        schools = pm.Normal("u", pm.Normal("effect", 0, 100), known("a", 0.5), dims="school")
        if centred:
            level = pm.Normal("v", schools[np.arange(24) // 3], known("b", 0.8), dims="room")[room]
        else:
            level = schools[room // 3] + known("b", 0.8) * pm.Normal("v", dims="room")[room]
        pm.Normal("y", level, 1, observed=np.zeros(96))
    return model


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize(("grow", "n", "schools", "rooms"), [("school", 21, 21, 63), ("room", 80, 8, 80)])
def test_either_level_grows(centred, grow, n, schools, rooms):
    expected = 0.25 / schools + (0.64 + 1 / 4) / rooms
    assert variance_at(design(three_levels(centred), grow=grow), n) == pytest.approx(expected, rel=0.002)


def test_schools_and_their_rooms_have_a_cheapest_mix():
    plan = design(three_levels(), grow=["school", "room"]).sample_size(pss.APVC(0.1), cost={"school": 100, "room": 10})
    least = min(np.ceil(100 * (0.25 + 0.89 / size)) * (100 + 10 * size) for size in range(1, 30))
    schools, size = plan.allocation.values()
    assert (0.25 + 0.89 / size) / schools < 0.01003
    assert plan.cost == pytest.approx(least, rel=0.03)


def crossed(subjects=8, items=4):
    who, what = np.repeat(np.arange(subjects), items), np.tile(np.arange(items), subjects)
    with pm.Model(coords={"subject": range(subjects), "item": range(items)}) as model:
        by_subject = pm.Normal("u", 0, known("a", 0.6), dims="subject")[who]
        slope = pm.Normal("effect", 0, 100) + by_subject + pm.Normal("w", 0, known("b", 0.3), dims="item")[what]
        pm.Normal("y", slope * (2 * ((who + what) % 2) - 1), 1, observed=np.zeros(len(who)))
    return model


def crossed_variance(subjects, items):
    return 0.36 / subjects + 0.09 / items + 1 / (subjects * items)


@pytest.mark.parametrize("items", [4, 8])
def test_subjects_and_items_grow_together(items):
    plan = design(crossed(8, items), grow=["subject", "item"]).sample_size(pss.APVC(0.15), multiple_of=2)
    expected = next(n for n in range(2, 99, 2) if crossed_variance(n, n * items // 8) < 0.0225)
    assert plan.allocation == {"subject": expected, "item": expected * items // 8}
    assert plan.sizes == {"y": expected**2 * items // 8}
    assert f"item = {expected * items // 8}" in str(plan)


def test_subjects_and_items_have_a_cheapest_mix():
    plan = design(crossed(), grow=["subject", "item"]).sample_size(pss.APVC(0.15), cost={"subject": 10, "item": 2})
    sizes = [(a, b) for a in range(1, 200) for b in range(1, 200) if crossed_variance(a, b) < 0.0225]
    assert crossed_variance(*plan.allocation.values()) < 0.0226
    assert plan.cost == pytest.approx(min(10 * a + 2 * b for a, b in sizes), rel=0.04)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**30))
def test_copies_meet_where_their_originals_did(seed):
    rng = np.random.default_rng(seed)
    subjects, items, rows = Axis(5), Axis(3), Axis(11)
    chosen = {axis: rng.integers(axis.length, size=rng.integers(1, 9)) for axis in (subjects, items)}
    for axis in chosen:
        rows.lies_within(axis, rng.integers(axis.length, size=11))
    copies = Copies([subjects, items, rows], chosen, dict.fromkeys(chosen, 0))
    expected = [
        (row, a, b)
        for row in range(11)
        for a in np.flatnonzero(chosen[subjects] == rows.parents[subjects][row])
        for b in np.flatnonzero(chosen[items] == rows.parents[items][row])
    ]
    assert (
        sorted(zip(copies.entries(rows), copies.groups(rows, subjects), copies.groups(rows, items), strict=True))
        == expected
    )


def test_a_stepped_wedge_keeps_its_sequences():
    [sized] = design(mixed_models.stepped_wedge(8), grow="cluster")._solver.setup.growth.at(28).terms
    [treated] = [x for x in sized.source.columns if x.mean() == 0.5]
    assert np.bincount(treated.reshape(28, 5).sum(axis=1).astype(int)).tolist() == [0, 7, 7, 7, 7]


def longitudinal(form):
    who, week = np.repeat(np.arange(6), 4), np.tile([2, 0, 1, 3], 6)
    if form == "bambi":
        frame = pd.DataFrame({"subject": who, "week": week, "arm": who % 2, "y": np.arange(24.0)})
        sd = bmb.Prior("LogNormal", mu=0, sigma=0.001)
        priors = {
            "week": bmb.Prior("Normal", mu=0, sigma=100),
            "1|subject": bmb.Prior("Normal", mu=0, sigma=sd),
            "sigma": sd,
        }
        return bmb.Model("y ~ 0 + week + (1|subject)", frame, priors=priors)
    with pm.Model(coords={"subject": range(6), "visit": range(4)}) as model:
        level, effect = pm.Normal("level", 0, known("a", 1), dims="subject"), pm.Normal("effect", 0, 100)
        if form == "table":
            pm.Data("arm", np.arange(6) % 2, dims="subject")
            pm.Normal(
                "y", level[:, None] + effect * np.arange(4), 1, observed=np.zeros((6, 4)), dims=("subject", "visit")
            )
        else:
            pm.Data("arm", who % 2)
            pm.Normal("y", level[who] + effect * pm.Data("week", week), 1, observed=np.zeros(24))
    return model


def information_of_a_subject(rate):
    attended = (1 - rate) ** np.arange(4) * [rate, rate, rate, 1]
    return sum(p * (np.sum(np.arange(k) ** 2) - np.arange(k).sum() ** 2 / (k + 1)) for k, p in enumerate(attended, 1))


@pytest.mark.parametrize(("form", "time"), [("long", "week"), ("table", "visit"), ("bambi", "week")])
def test_a_subject_who_leaves_misses_every_later_visit(form, time):
    dropout, target = pss.Attrition({0: 0.1, 1: 0.4}, time=time), "week" if form == "bambi" else "effect"
    plan = design(longitudinal(form), target, grow="subject", arms="arm", dropout=dropout).sample_size(pss.APVC(0.03))
    assert plan.n == pytest.approx(
        2 / 0.03**2 / (information_of_a_subject(0.1) + information_of_a_subject(0.4)), rel=0.015
    )
    assert sum(plan.arms.values()) == plan.n
    assert list(plan.completers.values()) == pytest.approx([0.9**3 * plan.n / 2, 0.6**3 * plan.n / 2], rel=0.01)
    assert "miss all later ones" in plan.growth


def test_plain_dropout_says_that_it_loses_single_rows():
    planned = design(longitudinal("long"), grow="subject", dropout=0.2)
    assert "single rows or trials are lost at random, at a rate of 20%" in planned.sample_size(pss.APVC(0.1)).growth


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dropout": pss.Attrition(0.1, time="week")}, "each row's subject"),
        ({"dropout": pss.Attrition(0.1, time="day"), "grow": "subject"}, "neither a pm.Data"),
        ({"dropout": pss.Attrition(0.1, time=[1, 2]), "grow": "subject"}, "there are 24 rows"),
        ({"dropout": pss.Attrition(0.1, time=list("abcd") * 6), "grow": "subject"}, "ordered categorical"),
        ({"dropout": pss.Attrition(0.1, time="arm"), "grow": "subject"}, "no later visit"),
        ({"grow": ["subject", "clinic"]}, "no free variable lies along 'clinic'"),
    ],
)
def test_what_cannot_be_meant_is_refused(options, message):
    with pytest.raises(pss.ModelError, match=message):
        design(longitudinal("long"), **options)


@pytest.mark.parametrize(
    ("model", "grow", "expected"),
    [(three_levels, "school", 0.25 + 0.89 / 3), (crossed, ["subject", "item"], 0.36 + 0.18)],
)
def test_the_limit_is_that_of_the_integrated_likelihood(model, grow, expected):
    assert design(model(), grow=grow).asymptotics().mean == pytest.approx(expected, rel=0.02)


def test_items_that_do_not_grow_leave_no_limit():
    with pytest.raises(pss.ModelError, match="not identified"):
        design(crossed(), grow="subject").asymptotics()


def test_the_check_profiles_the_integrated_likelihood():
    rng, group = np.random.default_rng(0), np.arange(90) // 3
    y = rng.normal(size=30)[group] + rng.normal(size=90)
    with pm.Model() as model:
        level = pm.Normal("level", pm.Normal("effect", 0, 10), pm.HalfNormal("tau", 2), shape=30)
        pm.Normal("y", level[group], 1, observed=y)
    means = y.reshape(30, 3).mean(axis=1)
    draws = {
        "effect": (("chain", "draw"), rng.normal(means.mean(), means.std() / 30**0.5, (2, 2000))),
        "tau": (("chain", "draw"), rng.lognormal(0, 0.15, (2, 2000))),
        "level": (("chain", "draw", "group"), rng.normal(means, 0.5, (2, 2000, 30))),
    }
    found = pss.check(model, xr.DataTree.from_dict({"posterior": xr.Dataset(draws)}), "effect")

    reach = optimize.brentq(
        lambda gap: 30 * np.log1p(gap**2 / means.var()) - 2 * thresholds.threshold("fixed", 0.05), 0, 2
    )
    assert found.kl == pytest.approx((means.mean() - reach, means.mean() + reach), abs=1e-4)
    assert "'level' integrated out" in found.method


def test_regions_with_one_cluster_each_do_not_grow_with_the_clusters():
    row = np.arange(12) // 4
    with pm.Model(coords={"region": list("NSW"), "cluster": range(3)}) as model:
        level = (
            pm.Normal("r", 0, known("a", 1), dims="region")[row]
            + pm.Normal("c", 0, known("b", 0.5), dims="cluster")[row]
        )
        pm.Normal("y", pm.Normal("effect", 0, 100) + level, 1, observed=np.zeros(12))
    for grow in ("cluster", "c"):
        assert variance_at(design(model, grow=grow), 30) == pytest.approx(1 / 3 + 0.5 / 30, rel=0.002)


def test_a_second_outcome_may_list_the_groups_in_any_order():
    order, errors = np.array([2, 0, 3, 1]), np.array([0.3, 0.5, 1, 2])
    with pm.Model(coords={"g": range(4)}) as model:
        level = pm.Normal("level", pm.Normal("effect", 0, 100), known("a", 1), dims="g")
        pm.Normal("y", level[[0, 0, 0, 1, 1, 2, 3]], 1, observed=np.zeros(7))
        pm.Normal("second", level[order], errors, observed=np.zeros(4))
    precisions = np.array([3, 2, 1, 1])[order] + errors**-2
    assert variance_at(design(model, grow="g"), 12) == pytest.approx(1 / (3 / (1 + 1 / precisions)).sum(), rel=0.002)


def test_patients_leave_sites_that_grow():
    patient, week = np.repeat(np.arange(12), 4), pd.Categorical(np.tile(list("dcba"), 12), list("dcba"), ordered=True)
    with pm.Model(coords={"site": range(4), "patient": range(12)}) as model:
        level = pm.Normal("u", 0, known("a", 0.001), dims="site")[patient // 3]
        level += pm.Normal("v", 0, known("b", 1), dims="patient")[patient]
        pm.Normal("y", level + pm.Normal("effect", 0, 100) * week.codes, 1, observed=np.zeros(48))
    with pytest.raises(pss.ModelError, match="say who leaves"):
        design(model, grow="site", dropout=pss.Attrition(0.3, time=week))
    plan = design(model, grow="site", dropout=pss.Attrition(0.3, time=week, subject="patient")).sample_size(
        pss.APVC(0.04)
    )
    assert plan.n == pytest.approx(1 / 0.04**2 / 3 / information_of_a_subject(0.3), rel=0.02)
    assert plan.completers == pytest.approx({"patient": 3 * plan.n * 0.7**3})


def test_the_limit_for_a_large_scale_of_binary_pairs():
    with pm.Model(coords={"g": range(50)}) as model:
        level = pm.Normal("level", pm.Normal("base"), pm.HalfNormal("tau", 5), dims="g")
        pm.Bernoulli("y", logit_p=level[np.arange(100) // 2], observed=np.zeros(100, int))
    x = np.linspace(-9, 9, 4001)
    p = special.expit(-2 + 3 * x)
    chances = stats.binom.pmf(np.arange(3)[:, None], 2, p) * stats.norm.pdf(x) * (x[1] - x[0])
    slopes = (chances * (np.arange(3)[:, None] - 2 * p)) @ np.column_stack([1 + 0 * x, x])
    expected = np.linalg.inv(slopes.T / chances.sum(axis=1) @ slopes)[1, 1]
    limit = design(model, "tau", grow="g", design_prior={"base": -2, "tau": 3}).asymptotics()
    assert limit.mean == pytest.approx(expected, rel=0.015)


def test_the_limit_with_effects_that_can_be_all_but_zero():
    with pm.Model(coords={"g": range(20)}) as model:
        rate = pm.Gamma("rate", 0.7, 0.7 / pm.LogNormal("effect"), dims="g")
        pm.Poisson("y", rate[np.arange(40) // 2], observed=np.zeros(40, int))
    assert design(model, grow="g", design_prior={"effect": 1}).asymptotics().mean == pytest.approx(
        1 / 0.7 + 0.5, rel=0.02
    )
