"""The allocator on shortfalls with a known optimum."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pymc_samplesize.search.allocation import Allocator
from pymc_samplesize.sizes import Costing

SEEDED = settings(max_examples=20, deadline=None, derandomize=True, database=None)
NUMBERS = st.floats(1, 30)


def cheapest(variances, prices, budget=None):
    names = [f"arm{i}" for i in range(len(prices))]
    costing = Costing(dict(zip(names, prices, strict=True)), 1, names)

    def shortfalls(point):
        return np.array([sum(v / point[name] for v, name in zip(variances, names, strict=True))])

    allocator = Allocator(shortfalls, costing, budget, 10**8, 1.5)
    point = allocator.rounded(allocator.settle(dict.fromkeys(names, 10), names), names)
    return costing(point), shortfalls(point)[0]


@SEEDED
@given(st.lists(st.tuples(NUMBERS, NUMBERS), min_size=2, max_size=4))
def test_neyman_allocation(arms):
    variances, prices = np.transpose(arms) * [[100], [1]]
    least = np.sqrt(variances * prices).sum() ** 2
    cost, shortfall = cheapest(variances, prices)
    assert shortfall <= 1 + 1e-9
    assert cost == pytest.approx(least, rel=0.01)
    cost, shortfall = cheapest(variances, prices, budget=least / 2)
    assert cost <= least / 2 + 1e-9
    assert shortfall == pytest.approx(2, rel=0.02)
