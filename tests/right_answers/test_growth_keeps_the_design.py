"""A grown study has the model's design, and no outcome stays frozen in its likelihood."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_samplesize as pss
from small_models import design, variance_at

REAL = np.random.default_rng(0).normal(size=20)


def crossed(condition):
    who, what = np.divmod(np.arange(12 * 8), 8)
    with pm.Model(coords={"subject": range(12), "item": range(8)}) as model:
        latent = pm.Normal("u", 0, 0.6, dims="subject")[who] + pm.Normal("w", 0, 0.9, dims="item")[what]
        mean = pm.Normal("base", 0, 2) + pm.Normal("effect", 0, 2) * condition(who, what) + latent
        pm.Normal("y", mean, 1, observed=np.zeros(len(who)))
    return model


def crossed_variance(condition, subjects):
    who, what = np.divmod(np.arange(subjects * 8), 8)
    x = np.column_stack([condition(who, what), np.ones(len(who)), np.eye(subjects)[who], np.eye(8)[what]])
    return np.linalg.inv(x.T @ x + np.diag(np.r_[2, 2, [0.6] * subjects, [0.9] * 8] ** -2.0))[0, 0]


@pytest.mark.parametrize(
    "condition",
    [lambda who, what: (who + what) % 2 - 0.5, lambda who, what: (who // 6 % 2 + what // 4) % 2 - 0.5],
    ids=["alternating", "in blocks"],
)
def test_counterbalanced_lists_keep_their_shares(condition):
    grown = design(crossed(condition), grow="subject")
    assert variance_at(grown, 24) == pytest.approx(crossed_variance(condition, 24), rel=0.005)
    # Two subjects must have one list each.
    assert variance_at(grown, 2) == pytest.approx(1 / (16 / 4 + 1 / 4), rel=0.005)


def own_past():
    series = pm.Data("series", np.ones(6))
    pm.Normal("y", pm.Normal("effect", 0, 0.3) * series[:-1], 1, observed=series[1:])


def own_error():
    counts = pm.Data("counts", np.ones(5))
    pm.Normal("y", pm.Normal("effect", 100, 10), pm.math.sqrt(counts), observed=counts)


def own_error_as_an_array():
    counts = 100 + 10 * REAL
    pm.Normal("y", pm.Normal("effect", 100, 10), np.sqrt(counts), observed=counts)


@pytest.mark.parametrize("write", [own_past, own_error, own_error_as_an_array])
@pytest.mark.parametrize("as_function", [False, True])
def test_an_outcome_that_feeds_its_own_likelihood_is_refused(write, as_function):
    def build(n):
        with pm.Model() as model:
            write()
        return model

    with pytest.raises(pss.ModelError, match="'y' also feed the likelihood of 'y'"):
        design(build if as_function else build(0))


def test_columns_of_one_table_and_its_shape_are_no_feedback():
    with pm.Model() as model:
        table = pm.Data("table", np.array([[1.0, 5.0], [-1.0, 7.0]]))
        pm.Normal("y", pm.Normal("effect") * table[:, 0], 1, observed=table[:, 1], shape=table[:, 1].shape)
    assert variance_at(design(model), 99) == pytest.approx(0.01, rel=0.002)


@pytest.mark.parametrize("held", ["data", "centred data", "array"])
def test_a_mediator_held_as_data_is_simulated(held):
    """Its SD is 3 in the model, whatever the placeholders say. The outcome is written first."""
    with pm.Model() as model:
        mediator = REAL if held == "array" else pm.Data("mediator", np.zeros(20))
        predictor = mediator - mediator.mean() if held == "centred data" else mediator
        pm.Normal("y", pm.Normal("effect", 0, 100) * predictor, 1, observed=np.zeros(20))
        pm.Normal("m", pm.Normal("level", 0, 1e-3), 3, observed=mediator)
    found = design(model).precision(102, datasets=1024)["u2_mean"].item()
    assert found == pytest.approx(stats.invgamma(51).mean() / 2 / 9, rel=0.015)


def test_the_plan_says_how_the_study_was_grown():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("effect") * pm.Data("x", np.arange(12.0)), 1, observed=np.zeros(12))
    goal = pss.APVC(0.02)
    assert "Growth:    the model's 12 rows are reused" in str(design(model).sample_size(goal))
    assert design(model, covariates={"x": [1.0, 2.0]}).sample_size(goal).growth == "the 2 rows of covariates are reused"
