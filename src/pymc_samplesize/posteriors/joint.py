"""Lets a user's statistic ask about several elements at once."""

import itertools
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pymc_samplesize.posteriors.base import Posterior
from pymc_samplesize.posteriors.expectations import Expectation

type OfDraws = Callable[[Mapping[str, np.ndarray]], Any]


class _ByName(dict):
    def __missing__(self, name: str) -> None:
        raise ValueError(f"The statistic asks for {name!r}, but the design's targets are {list(self)}.")


@dataclass(frozen=True)
class OwnExpectation(Expectation):
    """The function is held pickled, so that equal ones share their fits and can go to workers."""

    packed: bytes
    labels: tuple[str, ...]

    @cached_property
    def _function(self) -> OfDraws:
        return pickle.loads(self.packed)

    def __call__(self, draws: np.ndarray) -> np.ndarray:
        named = _ByName(zip(self.labels, np.moveaxis(draws, -1, 0), strict=True))
        for name in {label.partition("[")[0] for label in self.labels} - set(named):
            named[name] = draws[..., [label.partition("[")[0] == name for label in self.labels]]
        values = np.asarray(self._function(named), dtype=float)
        if values.shape != draws.shape[:-1]:
            raise ValueError(
                "A function of the draws must give one value for each. A vector's elements are its last axis."
            )
        return np.broadcast_to(values[..., None], draws.shape)


class Joint:
    """A batch of posteriors, as a ``Statistic`` gets it. ``answer`` takes a function, and how many came before it."""

    def __init__(self, posterior: Posterior, answer: Callable[[OfDraws, int], np.ndarray]) -> None:
        self._posterior, self._answer, self._count = posterior, answer, itertools.count()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_posterior"), name)

    def expect(self, function: OfDraws) -> np.ndarray:
        """The posterior mean of a function of the draws, which it gets by name."""
        return self._answer(function, next(self._count))

    def probability(self, event: OfDraws) -> np.ndarray:
        """The posterior probability that a function of the draws is true."""
        return self.expect(event).clip(0, 1)
