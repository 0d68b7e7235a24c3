"""Applies a stopping rule to studies that are looked at as they grow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pymc_samplesize import arguments
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.errors import OutsideSupport
from pymc_samplesize.laws.sample import Sample
from pymc_samplesize.search.solver import Solver


@dataclass(frozen=True)
class StoppingRule:
    criteria: tuple[Criterion, ...]
    futility: float | Criterion | None
    prob: float
    datasets: int | None

    def __post_init__(self) -> None:
        if self.futility is None or isinstance(self.futility, Criterion):
            return
        if (asserting := self._asserting) is None:
            raise ValueError(
                "A number for futility needs an Assurance, a Best or a BayesFactor, whose claim it gives up on. "
                "Give a criterion instead."
            )
        if asserting.doubted(arguments.share("futility", self.futility)).bound <= asserting.bound:
            raise ValueError(f"futility={self.futility} must be below the threshold of {asserting!r}.")

    @property
    def _asserting(self) -> Criterion | None:
        return next((each for each in self.criteria if each.has_ceiling), None)

    def about(self, solver: Solver) -> "StoppingRule":
        futility = solver.about([self.futility])[0] if isinstance(self.futility, Criterion) else self.futility
        return replace(self, criteria=solver.about(self.criteria), futility=futility)

    def _is_futile(self, sample: Sample) -> np.ndarray:
        if isinstance(self.futility, Criterion):
            return sample.met([self.futility]).all(axis=1)
        if self.futility is None or (asserting := self._asserting) is None:
            return np.zeros(len(sample), bool)
        return ~sample.met([asserting.doubted(self.futility)]).all(axis=1)

    def run(self, solver: Solver, sizes: Sequence[int]) -> tuple[Sequence[Sample], np.ndarray, np.ndarray]:
        """The studies at each look, where each stops, and why: 0 for success, 1 for futility and 2 for neither."""
        judged = [*self.criteria, *([self.futility] if isinstance(self.futility, Criterion) else [])]
        samples = solver.samples(sizes, self.datasets, judged)
        met = np.array([sample.met(self.criteria).all(axis=1) for sample in samples])
        stops = met | np.array([*map(self._is_futile, samples[:-1]), np.ones(met.shape[1], bool)])
        look = stops.argmax(axis=0)
        return samples, look, np.where(met[look, np.arange(len(look))], 0, np.where(look < len(sizes) - 1, 1, 2))


def type_one_error(
    given: Callable[[Any], Solver], rule: StoppingRule, sizes: list[int], truth: Mapping[str, Any] | None
) -> float | None:
    solver, claim = given(None), next((each.claim for each in rule.criteria if each.claim), None)
    name = solver.scalar_named(solver.labels[0])
    if (
        claim is None
        or name is None
        or len(claim.edges) > 1
        or len(solver.labels) > 1
        or not isinstance(truth, dict | None)
    ):
        return None
    try:
        return float(np.mean(rule.run(given({**(truth or {}), name: claim.edges[0]}), sizes)[2] == 0))
    # The threshold lies on the edge of the support, or beyond it.
    except OutsideSupport:
        return None
