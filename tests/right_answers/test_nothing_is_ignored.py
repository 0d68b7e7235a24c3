"""Every name in a design prior, a pilot or a frame is used or refused, and data in hand keep their real values."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import pymc_samplesize as pss
from small_models import design, variance_at

ARMS = np.array([0.0, 1.0])


def trial():
    with pm.Model() as model:
        sigma = pm.Deterministic("sigma", pm.math.exp(pm.Normal("log_sigma", 0, 0.3)))
        mean = (
            pm.Normal("base") + pm.Normal("effect") * pm.Data("arm", ARMS) + pm.Normal("b") * pm.Data("age", ARMS[::-1])
        )
        pm.Normal("y", mean, sigma, observed=[0.0, 0.0])
    return model


def as_model(*names):
    with pm.Model() as model:
        for name in names:
            pm.LogNormal(name)
    return model


def as_pilot(*names):
    return xr.DataTree.from_dict({"posterior": xr.Dataset(dict.fromkeys(names, (("chain", "draw"), np.ones((1, 9)))))})


@pytest.mark.parametrize("form", [as_model, as_pilot, lambda *names: dict.fromkeys(names, stats.lognorm(0.3))])
@pytest.mark.parametrize(("name", "message"), [("sigma", "Give 'log_sigma' instead"), ("Base", "'Base'")])
def test_a_name_that_would_be_ignored_is_refused(form, name, message):
    with pytest.raises(pss.ModelError, match=message):
        design(trial(), design_prior=form("effect", name))


def test_a_deterministic_beside_its_free_variable_is_fine():
    stated = as_pilot("log_sigma", "sigma", "base", "effect", "b")
    assert variance_at(design(trial(), design_prior=stated), 100) > 0


def test_a_pilot_must_have_every_free_variable():
    with pytest.raises(pss.ModelError, match="lacks 'b'"):
        pss.Design.from_pilot(trial(), as_pilot("log_sigma", "base", "effect"), "effect")


def test_a_misspelt_column():
    with pytest.raises(pss.ModelError, match=r"has 'Age'.*lacks 'age'"):
        design(trial(), covariates=pd.DataFrame({"arm": ARMS, "Age": ARMS}))


def survey(counts_as_priors=False):
    with pm.Model() as model:
        shapes = [(1, 1), (104, 20), (400, 3)] if counts_as_priors else [(1, 1)] * 3
        prevalence, hit, clear = (pm.Beta(name, *x) for name, x in zip(("effect", "hit", "clear"), shapes, strict=True))
        pm.Binomial("positive", 1000, prevalence * hit + (1 - prevalence) * (1 - clear), observed=60)
        if not counts_as_priors:
            pm.Binomial("true_positive", 122, hit, observed=103)
            pm.Binomial("true_negative", 401, clear, observed=399)
    return model


def test_what_does_not_grow_must_be_explained_and_both_lines_work():
    with pytest.raises(pss.ModelError, match="not grow") as refusal:
        design(survey(), grow=["positive"])
    lines = [line.strip() for line in str(refusal.value).splitlines() if line.startswith(" ")]
    assert len(lines) == 2
    for line in lines:
        options = eval(f"dict({line})")
        assert variance_at(design(survey(), grow=["positive"], design_prior={"effect": 0.3}, **options), 500) < 0.1


def test_collected_counts_are_the_same_as_priors():
    goal, truth = pss.ALC(0.035, kind="eti"), {"effect": 0.05}
    collected = design(survey(), collected=["true_positive", "true_negative"], design_prior=truth).sample_size(goal)
    assert collected.n == pytest.approx(design(survey(True), design_prior=truth).sample_size(goal).n, rel=0.04)
    assert "the real data of 'true_positive' and 'true_negative' are kept" in collected.growth


def with_history(n, weight=None):
    history = np.full(40, 3.0)
    with pm.Model(coords={"site": range(n)}) as model:
        base = pm.Flat("base")
        if weight:
            pm.Potential("history", weight * pm.logp(pm.Normal.dist(base, 1), history))
        else:
            pm.Normal("history", base, 1, observed=history)
        pm.Normal("y", base + pm.Normal("effect") + pm.Normal("u", 0, 1e-3, dims="site"), 1, observed=np.zeros(n))
    return model


@pytest.mark.parametrize("weight", [None, 0.5])
@pytest.mark.parametrize("growth", ["groups", "function"])
def test_true_values_and_fits_both_use_the_data_in_hand(growth, weight):
    model, options = (
        (with_history(2, weight), {"grow": "site"}) if growth == "groups" else (lambda n: with_history(n, weight), {})
    )
    tree = design(model, collected=["history"], **options).simulate(10, datasets=512)
    known = 40 * (weight or 1)
    assert stats.kstest(tree["prior"]["base"].values.ravel(), stats.norm(3, known**-0.5).cdf).pvalue > 0.001
    assert tree["posterior_summary"]["variance"].mean().item() == pytest.approx(
        1 / (1 + 1 / (0.1 + 1 / known)), rel=0.005
    )


def test_a_function_must_explain_what_it_does_not_grow():
    with pytest.raises(pss.ModelError, match=r'fixed=\["history"\]'):
        design(with_history, design_prior={"base": 0})
    with pytest.raises(pss.ModelError, match="'y' is named in fixed="):
        design(with_history, design_prior={"base": 0}, fixed=["history", "y"])
