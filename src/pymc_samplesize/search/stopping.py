"""Applies a stopping rule to studies that are looked at as they grow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pymc_samplesize import arguments
from pymc_samplesize.criteria.base import Criterion
from pymc_samplesize.errors import NoNull, OutsideSupport
from pymc_samplesize.laws.sample import Sample, binomial_error
from pymc_samplesize.search.solver import Solver
from pymc_samplesize.sizes import Looks


@dataclass(frozen=True)
class Stopped:
    """The studies at each look, where each stops, and why: 0 for success, 1 for futility and 2 for neither.

    ``ever_met`` is whether it would have succeeded had it gone on despite futility.
    """

    samples: Sequence[Sample]
    look: np.ndarray
    outcome: np.ndarray
    ever_met: np.ndarray

    def at_stopping(self, each_look: Sequence[np.ndarray]) -> np.ndarray:
        return np.array(each_look)[self.look, np.arange(len(self.look))]

    @property
    def success(self) -> tuple[float, float]:
        return rate_of(self.outcome == 0)


def rate_of(events: np.ndarray) -> tuple[float, float]:
    return float(events.mean()), float(binomial_error(events.mean(), len(events)))


@dataclass(frozen=True)
class StoppingRule:
    """With ``thresholds``, the first criterion that asserts something has one of them at each look."""

    criteria: tuple[Criterion, ...]
    futility: float | Criterion | None = None
    thresholds: tuple[float, ...] = ()

    @classmethod
    def of(cls, solver: Solver, criteria: Sequence[Criterion], futility: Any) -> Self:
        thresholds = next((each.thresholds for each in criteria if each.has_ceiling), ())
        single = [
            each.doubted(thresholds[-1]) if thresholds and each.thresholds == thresholds else each for each in criteria
        ]
        if isinstance(futility, Criterion):
            return cls(solver.about(single), solver.about([futility])[0], thresholds)
        rule = cls(solver.about(single), futility, thresholds)
        if futility is None:
            return rule
        if (asserting := rule.asserting) is None:
            raise ValueError(
                "A number for futility needs an Assurance, a Best or a BayesFactor, whose claim it gives up on. "
                "Give a criterion instead."
            )
        if asserting.doubted(arguments.share("futility", futility)).bound <= asserting.bound:
            raise ValueError(f"futility={futility} must be below the threshold of {asserting!r}.")
        return rule

    @property
    def asserting(self) -> Criterion | None:
        return next((each for each in self.criteria if each.has_ceiling), None)

    def at_look(self, look: int) -> tuple[Criterion, ...]:
        if not self.thresholds:
            return self.criteria
        return tuple(x.doubted(self.thresholds[look]) if x is self.asserting else x for x in self.criteria)

    def _is_futile(self, sample: Sample) -> np.ndarray:
        if isinstance(self.futility, Criterion):
            return sample.met([self.futility]).all(axis=1)
        if self.futility is None or self.asserting is None:
            return np.zeros(len(sample), bool)
        return ~sample.met([self.asserting.doubted(self.futility)]).all(axis=1)

    def run(self, solver: Solver, looks: Looks, datasets: int | None) -> Stopped:
        count, others = len(looks.at), [self.futility] if isinstance(self.futility, Criterion) else []
        if self.thresholds and len(self.thresholds) != count:
            raise ValueError(f"posterior_prob has {len(self.thresholds)} values, but there are {count} looks.")
        samples = solver.at_looks(looks, datasets, [[*self.at_look(i), *others] for i in range(count)])
        with np.errstate(all="ignore"):
            met = np.array([sample.met(self.at_look(i)).all(axis=1) for i, sample in enumerate(samples)])
            stops = met | np.array([*map(self._is_futile, samples[:-1]), np.ones(met.shape[1], bool)])
        look = stops.argmax(axis=0)
        outcome = np.where(met[look, np.arange(len(look))], 0, np.where(look < count - 1, 1, 2))
        return Stopped(samples, look, outcome, met.any(axis=0))


def under_null(solver: Solver, criterion: Criterion | None) -> Solver:
    """With the target on the threshold of the criterion's claim. Raises ``NoNull``, with the reason as a clause."""
    if criterion is None:
        raise NoNull("the goal makes no claim that could be false")
    elements, claim = np.flatnonzero(criterion.applies_to(solver.labels)), criterion.claim
    if claim is None or len(elements) > 1:
        raise NoNull("the claim is about several elements, and can be false in many ways")
    if len(claim.edges) > 1 or claim.side == "within":
        raise NoNull("the claim can be false on either side")
    try:
        return solver.with_target_at(int(elements[0]), claim.edges[0])
    except OutsideSupport:
        raise NoNull(f"{claim.edges[0]:g} is not inside the range of the target's prior") from None
