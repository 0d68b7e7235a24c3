"""What the public calls of every design share."""

from collections.abc import Mapping, Sequence
from typing import Any

from pymc_samplesize.criteria import Criterion
from pymc_samplesize.search.solver import Solver

type Criteria = Criterion | Sequence[Criterion]


def one(criterion: Any) -> Criterion:
    if not isinstance(criterion, Criterion):
        raise TypeError(f"criterion must be one criterion, such as pss.VPVC(eps=0.1), not {criterion!r}.")
    return criterion


def several(criteria: Any) -> tuple[Criterion, ...]:
    if isinstance(criteria, list | tuple) and criteria:
        return tuple(dict.fromkeys(map(one, criteria)))
    return (one(criteria),)


class Calls:
    _solver: Solver

    def _given(self, truth: Any) -> Solver:
        """The solver for these true values."""
        if truth is None or (isinstance(truth, dict) and not truth):
            return self._solver
        if not isinstance(truth, Mapping):
            raise TypeError(f"truth must be a dict from variable names to values, not {truth!r}.")
        return self._solver.given(truth)
