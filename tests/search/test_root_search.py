"""The search for n on made-up studies, whose crossing is known."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pymc_samplesize as pss
from pymc_samplesize.engines.ladder import rung
from pymc_samplesize.laws.sample import ExactSample
from pymc_samplesize.posteriors.exact import Student
from pymc_samplesize.search.approach import OutOfReach
from pymc_samplesize.search.root import RootSearch
from pymc_samplesize.simulation.witness import Bias


class Sample(ExactSample):
    def first(self, count):
        posterior = Student(0, self.exact.variance[:count])
        return Sample(labels=["x"], truth=self.truth[:count], weights=self.weights[:count], exact=posterior)


class MadeUpStudies:
    """Their mean variance is ``curve(n)``, and each is as far from that at every size."""

    setup = SimpleNamespace(compiles_once=True, labels=["x"])
    truths = SimpleNamespace(group=1)

    def __init__(self, curve, seed, spread=0.3):
        self._curve, self._seed, self._spread, self.sizes = curve, seed, spread, set()

    def run(self, n, count):
        self.sizes.add(n)
        luck = np.random.default_rng(self._seed).normal(-(self._spread**2) / 2, self._spread, (count, 1))
        return Sample(labels=["x"], truth=luck, weights=np.ones(count), exact=Student(0, self._curve(n) * np.exp(luck)))

    def engine(self, n):
        return rung("quick")

    def rows_per_dataset(self, n):
        return 1

    def refuse_unbounded(self, n, criterion): ...

    def is_improper(self, n):
        return False

    def confirm(self, *_):
        return Bias()

    def findings(self, n):
        return {}

    def check_engine(self, n): ...

    def check_results(self, n, results): ...


def search(studies, start, max_n=10**9, settled=np.inf):
    return RootSearch(studies, pss.APVC(1.0), max_n, settled).find(start, 0.01)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.floats(0.6, 7), st.floats(0, 7), st.floats(0.5, 3))
def test_any_power_from_any_start(log_n, log_start, power):
    crossing = 10**log_n
    studies = MadeUpStudies(lambda n: (crossing / n) ** power, seed=0, spread=0)
    found = search(studies, 10**log_start)
    assert found.n == pytest.approx(crossing + 0.5, rel=0.02, abs=0.51)
    assert min(abs(size - found.n) for size in studies.sizes) <= max(1, 0.2 * found.n)


def test_the_interval_covers():
    intervals = [search(MadeUpStudies(lambda n: 5000.5 / n, seed), 3000).interval for seed in range(100)]
    assert 0.89 <= np.mean([low <= 5001 <= high for low, high in intervals]) < 1


def test_a_floor_and_a_limit_are_told_apart():
    with pytest.raises(OutOfReach) as floor:
        search(MadeUpStudies(lambda n: 1.5 + 100 / n, 0, 0), 100, settled=1000)
    assert floor.value.floor == pytest.approx(1.5, rel=0.01)
    with pytest.raises(OutOfReach) as limit:
        search(MadeUpStudies(lambda n: 1e5 / n, 0, 0), 100, max_n=1000)
    assert (limit.value.floor, limit.value.needed) == (None, pytest.approx(1e5))
