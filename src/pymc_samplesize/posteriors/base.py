"""What can be asked of a batch of posteriors."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.special import ndtr

from pymc_samplesize.posteriors.expectations import Expectation, MarginalExpectation

KINDS = {"hdi": "highest-density", "eti": "equal-tailed"}


class Posterior(ABC):
    """The target's posterior in many studies. Every answer is an array with the shape of ``mean``."""

    mean: np.ndarray
    variance: np.ndarray

    @property
    def sd(self) -> np.ndarray:
        return np.sqrt(np.maximum(self.variance, 0))

    @abstractmethod
    def quantile(self, probability: Any) -> np.ndarray:
        """The value that has this probability below it."""

    @abstractmethod
    def below(self, value: Any) -> np.ndarray:
        """The probability below a value."""

    @abstractmethod
    def above(self, value: Any) -> np.ndarray:
        """The probability above a value."""

    @abstractmethod
    def log_density(self, value: Any) -> np.ndarray:
        """The log of the density at a value."""

    def log_density_at_kink(self, value: Any, jump: Any) -> np.ndarray:
        """The same where the slope of the log density is known to ``jump`` at that value."""
        return self.log_density(value)

    def between(self, low: Any, high: Any) -> np.ndarray:
        """The probability between two values."""
        under = self.below(low)
        return np.where(under < 0.5, self.below(high) - under, self.above(low) - self.above(high))

    def interval(self, level: float = 0.95, kind: str = "hdi") -> tuple[np.ndarray, np.ndarray]:
        """The ends of the shortest ("hdi") or the equal-tailed ("eti") interval with probability ``level``."""
        if kind not in KINDS:
            raise ValueError(f"kind must be one of {list(KINDS)}, not {kind!r}.")
        if kind == "hdi":
            return self._shortest(level)
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)

    def length(self, level: float = 0.95, kind: str = "hdi") -> np.ndarray:
        """The full length of ``interval``."""
        low, high = self.interval(level, kind)
        return high - low

    def missed(self, length: float) -> np.ndarray:
        """The probability outside the best interval of this length."""
        low = self._best_start(length)
        return self.below(low) + self.above(low + length)

    def expect(self, expectation: Expectation) -> np.ndarray:
        """The value of one of the criterion's own ``expectations``."""
        if isinstance(expectation, MarginalExpectation):
            return expectation.of(self)
        return self._average(expectation)

    def _average(self, expectation: Expectation) -> np.ndarray:
        """For a target of one element. The rule is exact for smooth functions, and puts a jump within 0.01 SD."""
        scores = np.linspace(-7, 7, 1121)
        weights = np.exp(-(scores**2) / 2)
        terms = (
            w * expectation(self.quantile(p)[..., None])[..., 0] for p, w in zip(ndtr(scores), weights, strict=True)
        )
        return sum(terms) / weights.sum()

    @abstractmethod
    def _shortest(self, level: float) -> tuple[np.ndarray, np.ndarray]: ...

    @abstractmethod
    def _best_start(self, length: float) -> np.ndarray: ...


def cornish_fisher(z: Any, skewness: Any, kurtosis: Any) -> np.ndarray:
    """The standardised quantile at the Normal score z, for a law that is nearly Normal."""
    return z + skewness * (z**2 - 1) / 6 + kurtosis * (z**3 - 3 * z) / 24 - skewness**2 * (2 * z**3 - 5 * z) / 36


def normal_score(w: Any, skewness: Any, kurtosis: Any) -> np.ndarray:
    """The inverse of ``cornish_fisher``, to the same order."""
    return w - skewness * (w**2 - 1) / 6 - kurtosis * (w**3 - 3 * w) / 24 + skewness**2 * (4 * w**3 - 7 * w) / 36
