"""A refusal names every obstacle, and each line that it prints for pasting gets further."""

import itertools
import re

import numpy as np
import pymc as pm
import pytest

import pymc_samplesize as pss
from small_models import design

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, 40))


def flat_prior():
    pm.Normal("y", pm.Flat("effect") * X, pm.HalfFlat("sd"), observed=X + NOISE)


def overflowing_prior():
    pm.Poisson("y", np.exp(pm.Normal("effect", 0, 1000) * X), observed=(np.abs(X + NOISE) * 2).astype(int))


def trials_or_rows_and_a_flat_prior():
    pm.Binomial("y", [20] * 4, logit_p=pm.Flat("effect") * np.arange(4), observed=[9, 12, 15, 17])


def bounds_from_outcomes_and_a_flat_prior():
    times = np.exp(NOISE)
    pm.Censored("y", pm.Exponential.dist(pm.HalfFlat("effect")), None, np.where(X > 0, times, np.inf), observed=times)


def power_prior():
    effect = pm.Normal("effect")
    pm.Potential("history", 0.5 * pm.logp(pm.Normal.dist(effect), NOISE[:7]).sum())
    pm.Normal("y", effect, 2, observed=np.zeros(2))


def data_that_do_not_grow():
    effect = pm.Normal("effect")
    pm.Normal("earlier", effect, 1, observed=NOISE[:3])
    pm.Normal("y", effect, 2, observed=X)


def choices(message):
    """The lines for each keyword are alternatives, as are collected= and fixed=."""
    lines = {}
    for name, value in re.findall(r"^    (\w+)=(.*)$", message, re.MULTILINE):
        lines.setdefault(name.replace("fixed", "collected"), []).append((name, eval(value)))
    return list(map(dict, itertools.product(*lines.values())))


@pytest.mark.parametrize(
    ("write", "options", "obstacles"),
    [
        (flat_prior, {}, 1),
        (overflowing_prior, {}, 1),
        (trials_or_rows_and_a_flat_prior, {}, 2),
        (bounds_from_outcomes_and_a_flat_prior, {}, 2),
        (power_prior, {}, 1),
        (data_that_do_not_grow, {"grow": ["y"]}, 1),
    ],
)
def test_one_refusal_is_enough(write, options, obstacles):
    with pm.Model() as model:
        write()
    with pytest.raises(pss.ModelError) as refused:
        design(model, **options).sample_size(pss.VPVC(0.1), rtol=0.05)
    remedies = choices(str(refused.value))
    assert len(remedies[0]) == obstacles
    for remedy in remedies:
        assert design(model, **options, **remedy).sample_size(pss.VPVC(0.1), rtol=0.05).converged


def test_real_data_give_a_rough_size():
    with pm.Model() as model:
        overflowing_prior()
    with pytest.raises(pss.ModelError, match="values that they suggest") as refused:
        design(model).sample_size(pss.VPVC(0.02))
    rough = float(re.search(r"n would be about ([\d,]+)", str(refused.value))[1].replace(",", ""))
    assert rough == pytest.approx(design(model, design_prior="posterior").sample_size(pss.APVC(0.02)).n, rel=0.2)


def test_a_floor_names_the_data_that_are_fixed():
    with pm.Model() as model:
        effect, base = pm.Normal("effect"), pm.Normal("base")
        pm.Normal("controls", base, 1, observed=np.zeros(5))
        pm.Normal("y", base + effect, 1, observed=np.zeros(5))
    with pytest.raises(pss.Unreachable, match=r"about 0\.378.*'controls' keep their size"):
        design(model, fixed=["controls"]).sample_size(pss.APVC(0.1))


def test_a_floor_names_the_groups_that_are_fixed():
    with pm.Model(coords={"site": range(6)}) as model:
        sites = pm.Normal("u", pm.Normal("effect"), pm.HalfNormal("spread"), dims="site")
        pm.Normal("y", sites[np.arange(24) % 6], 1, observed=np.zeros(24))
    with pytest.raises(pss.Unreachable, match=r"groups stay at 6 of 'site'.*grow=.site"):
        design(model).sample_size(pss.APVC(0.05))


@pytest.mark.parametrize("has_groups", [False, True])
def test_the_posterior_as_design_prior(has_groups):
    group = np.eye(8)[np.arange(40) % 8] * has_groups
    with pm.Model() as model:
        mean = pm.Normal("effect") * X
        if has_groups:
            mean += group @ pm.Normal("u", 0, pm.LogNormal("spread", 0, 0.01), shape=8)
        pm.Normal("y", mean, 1, observed=X + NOISE)
    weighted = np.linalg.solve(np.eye(40) + group @ group.T, X)
    drawn = design(model, design_prior="posterior").simulate(40, datasets=2048)["prior"]["effect"]
    assert drawn.mean() == pytest.approx(weighted @ (X + NOISE) / (1 + weighted @ X), abs=0.015)
    assert drawn.var() == pytest.approx(1 / (1 + weighted @ X), rel=0.12)
