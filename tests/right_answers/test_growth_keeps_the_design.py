"""A grown study has the model's design, and no outcome stays frozen in its likelihood."""

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import pymc_samplesize as pss
from pymc_samplesize.model.read.traces import is_lagged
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


def mediated(predictors):
    """The mediator is N(x / 2, 1), and its values in the model are three times as spread."""
    x, m = np.tile([0.0, 1.0], 20), 3 * np.random.default_rng(1).normal(size=40)
    columns = np.column_stack([np.ones(40), *predictors(m, x)])
    with pm.Model() as model:
        pm.Normal("m", pm.Normal("a") * x, 1, observed=m)
        slopes = pm.Normal("slopes", 0, 10, shape=columns.shape[1])
        pm.Deterministic("effect", slopes[-1])
        pm.Normal("y", pm.math.dot(columns, slopes), 1, observed=np.zeros(40))
    return design(model, design_prior={"a": 0.5})


@pytest.mark.parametrize(
    "predictors",
    [
        lambda m, x: [x, m],
        lambda m, x: [m, (m - 1) ** 2],
        lambda m, x: [x, m, m * x],
        lambda m, x: [x, (m - 1) * (x - 0.5)],
        lambda m, x: [2 * np.abs(m)],
    ],
    ids=["column", "square", "interaction", "centred interaction", "absolute"],
)
def test_a_mediator_transformed_in_numpy_is_simulated(predictors):
    x = np.tile([0.0, 1.0], 500_000)
    columns = np.column_stack([np.ones(len(x)), *predictors(np.random.default_rng(2).normal(x / 2), x)])
    per_row = np.linalg.inv(columns.T @ columns / len(x))[-1, -1]
    found = mediated(predictors).precision(2000, datasets=256)["u2_mean"].item()
    assert found == pytest.approx(per_row / 2000, rel=0.03)


@pytest.mark.parametrize("transform", [lambda m: m > 0, np.tanh, stats.rankdata])
def test_another_transform_of_a_mediator_is_refused(transform):
    with pytest.raises(pss.ModelError, match="computed from the observed values of 'm'"):
        mediated(lambda m, x: [transform(m)])


def test_a_mask_beside_two_outcomes():
    with pm.Model() as model:
        pm.Normal("m", pm.Normal("a"), 1, observed=REAL)
        pm.Normal("y", pm.math.where(np.arange(20) % 2 == 0, pm.Normal("effect"), 0), 1, observed=np.zeros(20))
    assert variance_at(design(model), 200) == pytest.approx(1 / 101, rel=0.01)


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize(
    "layout", [lambda x: x, np.ravel, lambda x: x.T.ravel()], ids=["wide", "by subject", "by time"]
)
def test_a_lagged_outcome_in_a_panel_is_refused(layout, is_binary):
    waves = np.random.default_rng(3).normal(size=(40, 5))
    waves = 1.0 * (waves > 0) if is_binary else waves
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("effect") * layout(waves[:, :-1] - 0.3), 1, observed=layout(waves[:, 1:]))
    with pytest.raises(pss.ModelError, match="earlier row"):
        design(model)


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.integers(16, 300), st.sampled_from([1, 4, 20]), st.floats(0, 3), st.booleans())
def test_true_covariates_are_not_taken_for_lags(seed, rows, cluster, effect, is_binary):
    rng = np.random.default_rng(seed)
    columns = np.repeat(np.c_[rng.random(rows) < 0.5, rng.normal(size=rows).round()], cluster, axis=0)[:rows]
    y = rng.normal(effect * (columns[:, 0] - 0.5))
    assert not is_lagged(columns, 1.0 * (y > 0) if is_binary else y.round())
