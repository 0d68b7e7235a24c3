"""The law over data sets, with noise in each fit."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pymc_samplesize.laws.simulated import SimulatedLaw, standard_error


def noisy_law(spread, noise, size=40_000):
    rng = np.random.default_rng(0)
    halves = rng.lognormal(0, spread, (size, 1)) * rng.gamma(0.5 / noise**2, 2 * noise**2, (size, 2))
    return SimulatedLaw(halves.mean(axis=1, keepdims=True), np.diff(halves) ** 2 / 4, np.ones(size))


@pytest.mark.parametrize("spread", [0.1, 0.4])
def test_noise_is_taken_out_of_the_sd_and_the_quantiles(spread):
    law, exact = noisy_law(spread, 0.15), stats.lognorm(spread)
    assert law.sd().item() == pytest.approx(exact.std(), rel=0.03)
    assert law.quantile(0.9).item() == pytest.approx(exact.ppf(0.9), rel=0.02)
    assert law.below(exact.ppf(0.9)).item() == pytest.approx(0.9, abs=0.025)


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(st.floats(0.01, 100), st.integers(1, 5)), min_size=2, max_size=30),
    st.floats(0.01, 0.99),
)
def test_weights_act_as_repeats(pairs, probability):
    values, counts = map(np.array, zip(*pairs, strict=True))
    law = SimulatedLaw(values[:, None], np.zeros((len(values), 1)), counts * 1.0)
    repeated = np.repeat(values, counts)
    assert law.mean().item() == pytest.approx(repeated.mean())
    assert law.quantile(probability).item() == np.quantile(repeated, probability - 1e-10, method="inverted_cdf")


def test_standard_error_respects_groups():
    values = np.repeat(np.random.default_rng(0).normal(size=100), 32)
    error, freedom = standard_error(lambda factors: np.average(values, weights=factors), len(values), 32)
    assert error == pytest.approx(values.std() / 10, rel=0.12)
    assert freedom == 99
