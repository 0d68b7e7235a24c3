"""Each bound keeps its error level, and has the shape that it should."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

from pymc_samplesize import kl

HORIZON = 300
SEEDED = settings(max_examples=60, derandomize=True, deadline=None)


def exact_crossing(rule, p):
    """The chance that a Bernoulli stream ever leaves the region, by recursion over its total."""
    t, total = np.tril_indices(HORIZON + 1)
    lower, upper = rule.bounds(t, total)
    inside, alive = (lower <= p) & (p <= upper), np.ones(1)
    for step in range(1, HORIZON + 1):
        alive = np.convolve(alive, [1 - p, p]) * inside[t == step]
    return 1 - alive.sum()


@pytest.mark.parametrize("method", ["mixture", "peeling", "theorem1", "horizon_free", "hoeffding"])
@pytest.mark.parametrize("p", [0.02, 0.3, 0.5])
def test_bernoulli_sequences_hold(method, p):
    assert exact_crossing(kl.Rule("bernoulli", 0.05, method, HORIZON), p) <= 0.05


def test_a_watched_fixed_interval_fails():
    assert exact_crossing(kl.Rule("bernoulli"), 0.3) > 0.08
    with pytest.raises(ValueError, match="loses its guarantee"):
        kl.sequence([0, 1], "bernoulli", method="fixed")


STREAMS = {
    "poisson": ("poisson", lambda rng, size: rng.poisson(0.7, size), 0.7, {}),
    "exponential": ("exponential", lambda rng, size: rng.exponential(2, size), 2, {}),
    "gamma": ("gamma", lambda rng, size: rng.gamma(3, 0.5, size), 1.5, {"shape": 3}),
    "normal": ("normal", lambda rng, size: rng.normal(1, 2, size), 1, {"sigma": 2}),
    "student": ("normal", lambda rng, size: rng.normal(1e6, 2, size), 1e6, {}),
    "bounded": ("bounded", lambda rng, size: 1 + 4 * rng.beta(0.3, 0.9, size), 2, {"bounds": (1, 5)}),
}


@pytest.mark.parametrize("name", STREAMS)
def test_other_families_hold(name):
    family, draw, mean, options = STREAMS[name]
    data = draw(np.random.default_rng(1), (1000, 120))
    regions = [kl.interval(data, family, 0.2, **options)]
    for method in ["mixture"] if name == "student" else ["mixture", "peeling", "theorem1", "horizon_free"]:
        regions.append(kl.sequence(data, family, 0.2, method, 120, **options))
    for lower, upper in regions:
        assert ((mean < lower) | (mean > upper)).reshape(1000, -1).any(axis=1).mean() <= 0.2


@pytest.mark.parametrize("method", ["fixed", "mixture", "peeling", "equation7"])
def test_multinomial_regions_hold(method):
    p = [0.6, 0.3, 0.1]
    data = np.random.default_rng(2).choice(3, (1000, 120), p=p)
    if method == "fixed":
        held = kl.interval(data, "multinomial", 0.2, categories=3).contains(p)
    else:
        held = kl.sequence(data, "multinomial", 0.2, method, 120, categories=3).contains(p).all(axis=1)
    assert held.mean() >= 0.8


def test_skipping_by_the_past_keeps_the_guarantees():
    data = (np.random.default_rng(3).random((2000, 150)) < 0.5).astype(float)
    # Observation ceases once the mean looks extreme, which breaks the paper's discounted bound.
    extreme = np.abs(np.cumsum(data - 0.5, axis=1)) > 0.9 * np.sqrt(np.arange(1, 151))
    data[:, 1:][np.maximum.accumulate(extreme, axis=1)[:, :-1]] = np.nan
    lower, upper = kl.sequence(data, "bernoulli", n=150, skip_missing=True)
    assert ((lower > 0.5) | (upper < 0.5)).any(axis=1).mean() <= 0.05
    found = kl.discounted(data, 0.99, skip_missing=True)
    assert (np.abs(found.mean - 0.5) > found.half_width).mean() <= 0.05


def test_discounted_interval_follows_a_drifting_mean():
    means, weights = np.linspace(0.2, 0.8, 200), 0.97 ** np.arange(200)[::-1]
    found = kl.discounted(np.random.default_rng(4).random((2000, 200)) < means, 0.97, schedule="fixed")
    assert (np.abs(found.mean - weights @ means / weights.sum()) > found.half_width).mean() <= 0.05


def test_linear_bounds_match_an_optimiser():
    region, weights = kl.MultinomialRegion([12, 30, 7, 1]), np.array([1.0, -2.0, 0.5, 4.0])
    shares = region.counts / 50
    constraints = [
        {"type": "eq", "fun": lambda p: p.sum() - 1},
        {"type": "ineq", "fun": lambda p: region.delta - 50 * shares @ np.log(shares / p)},
    ]
    ends = [
        sign
        * optimize.minimize(
            lambda p, s=sign: s * weights @ p, shares, bounds=[(1e-6, 1)] * 4, constraints=constraints, tol=1e-12
        ).fun
        for sign in (1, -1)
    ]
    np.testing.assert_allclose(region.bounds(weights), ends, atol=1e-4)


@SEEDED
@given(
    family=st.sampled_from(["bernoulli", "poisson", "exponential", "normal"]),
    method=st.sampled_from(["fixed", "mixture", "peeling", "theorem1", "horizon_free"]),
    t=st.integers(0, 10**7),
    share=st.sampled_from([0.0, 1.0]) | st.floats(0, 1),
    alpha=st.floats(1e-6, 0.4),
)
def test_intervals_nest_and_hold_the_mean(family, method, t, share, alpha):
    total = round(share * t) * (1 if family == "bernoulli" else 30)
    options = ({"sigma": 3} if family == "normal" else {}) | ({"rho": 20} if method == "mixture" else {})
    rules = [kl.Rule(family, each, method, 10**7, **options) for each in (alpha, 2 * alpha)]
    wide, narrow = (rule.bounds(t, total) for rule in rules)
    low, high = rules[0].support
    assert low <= wide.lower <= narrow.lower <= narrow.upper <= wide.upper <= high
    assert narrow.lower <= total / t <= narrow.upper if t else wide == (low, high)


@SEEDED
@given(values=st.lists(st.floats(-1e3, 1e3), min_size=2, max_size=40), cut=st.integers(0, 40))
def test_batches_give_the_sequence(values, cut):
    monitor = kl.Monitor("normal", sigma=2)
    pieces = [monitor.update(batch).upper for batch in (values[:cut], values[cut:])]
    np.testing.assert_allclose(np.concatenate(pieces), kl.sequence(values, "normal", sigma=2).upper, atol=1e-8)
    assert monitor.t == len(values)


def test_a_refused_batch_changes_nothing():
    monitor = kl.Monitor("bernoulli", method="peeling", n=4)
    monitor.update([1, 0, 1])
    before = monitor.interval
    for batch, cause in (([1, 1], "horizon"), ([2], "0 or 1"), ([np.nan], "missing")):
        with pytest.raises(ValueError, match=cause):
            monitor.update(batch)
    assert monitor.interval == before


@pytest.mark.parametrize(
    "data",
    [
        [True, None, False, True],
        pd.Series([True, pd.NA, False, True], dtype="boolean"),
        pl.Series([True, None, False, True]),
        pl.DataFrame({"y": [1, None, 0, 1]}),
        pd.Series([1, None, 0, 1], dtype="category"),
        np.ma.array([1, 7, 0, 1], mask=[0, 1, 0, 0]),
    ],
)
def test_data_as_users_hold_it(data):
    assert kl.interval(data, "bernoulli", skip_missing=True) == kl.interval([1, 0, 1], "bernoulli")
    with pytest.raises(ValueError, match="1 missing"):
        kl.interval(data, "bernoulli")


def test_labels_and_empty_samples():
    region = kl.interval(pd.Series(["b", "a", "b"], dtype="category"), "multinomial", categories=["a", "b", "c"])
    assert region.counts.tolist() == [1, 2, 0]
    assert kl.interval([], "poisson") == (0, np.inf)
    assert kl.interval([], "normal") == (-np.inf, np.inf)
    with pytest.raises(ValueError, match="whole numbers"):
        kl.interval([1.5], "poisson")
