"""Properties of the even reuse of rows, and of the NumPy form of graphs."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pymc_samplesize.data.row_sampling import Sampling
from pymc_samplesize.data.table import RowTable
from pymc_samplesize.model.graph.to_numpy import PYTHON, Formula
from pymc_samplesize.sizes import apportion

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
arm_sizes = st.lists(st.integers(1, 60), min_size=1, max_size=4)


@quick
@given(st.integers(0, 10**9), arm_sizes)
def test_apportion_adds_up_and_is_within_one(total, shares):
    shares = np.array(shares)
    counts = apportion(total, shares)
    assert counts.sum() == total
    assert np.abs(counts - total * shares / shares.sum()).max() <= 1 + 1e-6


@quick
@given(arm_sizes, st.integers(1, 500))
def test_sorted_arms_keep_their_shares(sizes, n):
    arm = np.repeat(np.arange(len(sizes)), sizes)
    at = RowTable([arm, np.random.default_rng(0).normal(size=len(arm))], len(arm)).positions(n)
    assert len(at) == n
    assert np.ptp(np.bincount(at, minlength=len(arm))) <= 1
    assert np.abs(np.bincount(arm[at], minlength=len(sizes)) - n * np.array(sizes) / len(arm)).max() < 2


def test_a_few_rows_have_the_moments_of_the_table():
    x = np.sort(np.random.default_rng(0).lognormal(0, 0.5, 3000))
    chosen = x[RowTable([x], 3000).positions(200)]
    assert chosen.mean() == pytest.approx(x.mean(), rel=0.01)
    assert chosen.var() == pytest.approx(x.var(), rel=0.03)


def test_weighted_rows_do_not_miss_a_rare_level():
    rare, x = np.arange(20_000) < 2, np.random.default_rng(0).normal(size=20_000)
    table, rng = RowTable([rare, x], 20_000), np.random.default_rng(1)
    (level, _), weights = table.weighted(10**6, 256, np.arange(50), rng, Sampling.REPEATED)
    np.testing.assert_allclose((level * weights).sum(axis=1), 100, rtol=0.1)


@pytest.mark.parametrize(
    "operation",
    [
        lambda x: pt.clip(x, 0, x),
        lambda x: pt.clip(x, x, 1),
        lambda x: pt.softplus(30 * x),
        lambda x: pt.log1mexp(-(x**2)),
        lambda x: pt.second(x, 2.0),
        lambda x: x.astype("int64"),
    ],
)
def test_fast_operations_match_pytensors_own(operation):
    x, values = pt.dvector(), np.linspace(-2.5, 2.5, 10)
    expected = pytensor.function([x], operation(x), mode=PYTHON)(values)
    np.testing.assert_allclose(Formula([x], [operation(x)])(values)[0], expected)
