"""Posterior expectations that a criterion asks for, and that an engine takes while its draws exist."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtr, ndtri

from pymc_samplesize import tuning

if TYPE_CHECKING:
    from pymc_samplesize.posteriors.base import Posterior


class Expectation(ABC):
    """The posterior mean of a function of the target. Subclass it as a frozen dataclass, as it keys stored fits."""

    @abstractmethod
    def __call__(self, draws: np.ndarray) -> np.ndarray:
        """One value for each element, along the last axis. Each may depend on all the elements."""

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
        """A count of very few draws is too coarse, so there the smooth marginal takes over."""
        hits = weights[..., None] * self(draws)
        counted = hits.sum(axis=1)
        effective = counted**2 / (hits**2).sum(axis=1).clip(1e-300)
        trust = (effective / tuning.DRAWS_IN_A_TAIL - 1).clip(0, 1)
        scores = [ndtri(x.clip(1e-300, 1 - 1e-15)) for x in (counted, self.of(marginal))]
        return ndtr(trust * scores[0] + (1 - trust) * scores[1])
