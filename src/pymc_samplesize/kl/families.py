"""The divergence and the mixture of each exponential family, as functions of u: the log, or log odds, of the mean."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special
from scipy.special import gammaln, xlogy


@dataclass(frozen=True)
class Poisson:
    """``log_e`` is the log of marginal likelihood over likelihood, under the conjugate prior (a, b)."""

    support: ClassVar = (0.0, np.inf)
    # How far up u may go before the divergence overflows.
    reach: ClassVar = 100.0

    def link(self, mean: Any) -> np.ndarray:
        return np.log(mean)

    def mean(self, u: Any) -> np.ndarray:
        return np.exp(u)

    def information(self, x: np.ndarray) -> np.ndarray:
        """About u, in one observation."""
        return x

    def divergence(self, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        gap = u - np.log(x)
        return np.where(x > 0, x * (np.expm1(gap) - gap), np.exp(u))

    def log_e(self, t: np.ndarray, s: np.ndarray, u: np.ndarray, a: Any, b: Any) -> np.ndarray:
        rest = t * np.exp(u) - np.where(s > 0, s * (np.log(b + t) + u), 0)
        return gammaln(a + s) - gammaln(a) - a * np.log1p(t / b) + rest

    def centred(self, u: np.ndarray, rho: float) -> tuple[Any, Any]:
        return rho * np.exp(u), rho


@dataclass(frozen=True)
class GammaFamily(Poisson):
    shape: float = 1.0
    reach: ClassVar = 600.0

    def information(self, x: np.ndarray) -> np.ndarray:
        return np.full_like(x, self.shape)

    def divergence(self, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        gap = np.log(x) - u
        return self.shape * (np.expm1(gap) - gap)

    def log_e(self, t: np.ndarray, s: np.ndarray, u: np.ndarray, a: Any, b: Any) -> np.ndarray:
        k = self.shape
        rest = k * s * np.exp(-u) - k * t * (np.log(k * b) - u)
        return gammaln(a + k * t) - gammaln(a) - (a + k * t) * np.log1p(s / b) + rest

    def centred(self, u: np.ndarray, rho: float) -> tuple[Any, Any]:
        return rho * self.shape, rho * np.exp(u)


@dataclass(frozen=True)
class Bernoulli(Poisson):
    support: ClassVar = (0.0, 1.0)
    reach: ClassVar = 600.0

    def link(self, mean: Any) -> np.ndarray:
        return special.logit(mean)

    def mean(self, u: Any) -> np.ndarray:
        return special.expit(u)

    def information(self, x: np.ndarray) -> np.ndarray:
        return x * (1 - x)

    def divergence(self, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        return xlogy(x, x) + special.xlog1py(1 - x, -x) - self._log_likelihood(1.0, x, u)

    def _log_likelihood(self, t: Any, s: np.ndarray, u: np.ndarray) -> np.ndarray:
        away = np.where(u > 0, t - s, s)
        return -t * np.log1p(np.exp(-np.abs(u))) - np.where(away > 0, away * np.abs(u), 0)

    def log_e(self, t: np.ndarray, s: np.ndarray, u: np.ndarray, a: Any, b: Any) -> np.ndarray:
        rising = gammaln(a + s) - gammaln(a) + gammaln(b + (t - s)) - gammaln(b)
        return rising - gammaln(a + b + t) + gammaln(a + b) - self._log_likelihood(t, s, u)

    def centred(self, u: np.ndarray, rho: float) -> tuple[Any, Any]:
        odds = np.exp(u)
        b = rho / (1 + odds)
        return b * odds, b


type Family = Poisson | GammaFamily | Bernoulli
