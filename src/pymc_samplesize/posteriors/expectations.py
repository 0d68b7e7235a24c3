"""Posterior expectations that a criterion asks for, and that an engine takes while its draws exist."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtr, ndtri

from pymc_samplesize import tuning

if TYPE_CHECKING:
    from pymc_samplesize.posteriors.base import Posterior


_EVEN_DRAWS = 256


class Expectation(ABC):
    """The posterior mean of a function of the target. Subclass it as a frozen dataclass, as it keys stored fits."""

    @property
    def width(self) -> int:
        """How many values it has for each element. Several lie along a further axis."""
        return 1

    @abstractmethod
    def __call__(self, draws: np.ndarray) -> np.ndarray:
        """One value for each element, along the last axis. Each may depend on all the elements."""

    def of_normal(self, mean: np.ndarray, root: np.ndarray) -> np.ndarray:
        """Roughly, where the elements are ``mean + standard normal @ root``."""
        half = np.random.default_rng(0).normal(size=(_EVEN_DRAWS // 2, root.shape[-2]))
        return sum(self(mean + normal @ root) for normal in (*half, *-half)) / np.array(_EVEN_DRAWS)

    def estimate(self, draws: np.ndarray, weights: np.ndarray, marginal: "Posterior") -> np.ndarray:
        """From draws (data sets, draws, elements), whose weights add up to 1 in each data set."""
        return (weights[:, None] @ self(draws))[:, 0]


class MarginalExpectation(Expectation):
    """One that follows from each element's own distribution, so that it needs no draws."""

    @abstractmethod
    def of(self, marginal: "Posterior") -> np.ndarray: ...


@dataclass(frozen=True)
class Probability(MarginalExpectation):
    """That an element lies between two values, either of which may be infinite, or else ``outside`` them."""

    low: float
    high: float
    outside: bool = False

    def __call__(self, draws: np.ndarray) -> np.ndarray:
        return 1.0 * (((draws > self.low) & (draws < self.high)) != self.outside)

    def of(self, marginal: "Posterior") -> np.ndarray:
        if self.outside:
            return marginal.below(self.low) + marginal.above(self.high)
        if self.low == -np.inf:
            return marginal.below(self.high)
        if self.high == np.inf:
            return marginal.above(self.low)
        return marginal.between(self.low, self.high)

    def estimate(self, draws: np.ndarray, weights: np.ndarray, marginal: "Posterior") -> np.ndarray:
        hits = weights[..., None] * self(draws)
        counted, trust = hits.sum(axis=1), trust_in(hits)
        return blended(counted, self.of(marginal), trust)


def trust_in(hits: np.ndarray) -> np.ndarray:
    """From 0 to 1, for a sum along axis 1. A count of very few draws is too coarse, so a smooth form takes over."""
    effective = hits.sum(axis=1).clip(0) ** 2 / (hits**2).sum(axis=1).clip(1e-300)
    return (effective / tuning.DRAWS_IN_A_TAIL - 1).clip(0, 1)


def blended(counted: np.ndarray, smooth: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Of two estimates of a probability."""
    scores = [ndtri(x.clip(1e-300, 1 - 1e-15)) for x in (counted, smooth)]
    return ndtr(trust * scores[0] + (1 - trust) * scores[1])


def columns_of_each(expectations: Sequence[Expectation]) -> dict[Expectation, int | slice]:
    """Where each lies, once they are put side by side."""
    columns: dict[Expectation, int | slice] = {}
    start = 0
    for each in expectations:
        columns[each] = start if each.width == 1 else slice(start, start + each.width)
        start += each.width
    return columns
