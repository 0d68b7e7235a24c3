"""The posteriors of the conjugate families."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from pymc_samplesize.posteriors.base import Posterior, cornish_fisher, normal_score
from pymc_samplesize.posteriors.expectations import Expectation

# From this shape on, SciPy's incomplete functions grow slow, and a Cornish-Fisher series is right to eight figures.
_LARGE_SHAPE = 1e5


class Student(Posterior):
    """A Student law, which is Normal by default."""

    def __init__(self, centre: Any, squared_scale: Any, freedom: Any = None) -> None:
        self.mean, self._squared_scale = np.broadcast_arrays(centre, squared_scale)
        self._freedom = freedom
        self.variance = self._squared_scale if freedom is None else self._squared_scale / np.maximum(1 - 2 / freedom, 0)

    @cached_property
    def scale(self) -> np.ndarray:
        return np.sqrt(self._squared_scale)

    def _standard_below(self, t: np.ndarray) -> np.ndarray:
        return special.ndtr(t) if self._freedom is None else special.stdtr(self._freedom, t)

    def quantile(self, probability: Any) -> np.ndarray:
        if self._freedom is None:
            return self.mean + self.scale * special.ndtri(probability)
        if np.ndim(probability):
            return self.mean + self.scale * special.stdtrit(self._freedom, probability)
        distinct, at = np.unique(self._freedom, return_inverse=True)
        return self.mean + self.scale * special.stdtrit(distinct, probability)[at]

    def below(self, value: Any) -> np.ndarray:
        return self._standard_below((value - self.mean) / self.scale)

    def above(self, value: Any) -> np.ndarray:
        return self._standard_below((self.mean - value) / self.scale)

    def log_density(self, value: Any) -> np.ndarray:
        square, freedom = (value - self.mean) ** 2 / self._squared_scale, self._freedom
        if freedom is None:
            return -(square + np.log(2 * np.pi * self._squared_scale)) / 2
        peak = -special.betaln(0.5, freedom / 2) - np.log(freedom * self._squared_scale) / 2
        return peak - (freedom + 1) / 2 * np.log1p(square / freedom)

    def _shortest(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        return self.interval(level, "eti")

    def _best_start(self, length: float) -> np.ndarray:
        return self.mean - length / 2


class JointNormal(Student):
    """The elements, along the last axis, are ``mean + standard normal @ root``."""

    def __init__(self, mean: np.ndarray, root: np.ndarray) -> None:
        super().__init__(mean, (root**2).sum(axis=-2))
        self._root = root

    def _average(self, expectation: Expectation) -> np.ndarray:
        return expectation.of_normal(self.mean, self._root)


class _Skewed(Posterior):
    """A law on the positive numbers with the parameters a and b, and one peak."""

    def __init__(self, a: Any, b: Any) -> None:
        self.a, self.b = np.broadcast_arrays(np.asarray(a, dtype=float), np.asarray(b, dtype=float))

    @property
    @abstractmethod
    def _shapes(self) -> tuple[np.ndarray, np.ndarray]:
        """One more than the power at which the density vanishes, at the lower end and at the upper."""

    @property
    @abstractmethod
    def _skewness_and_kurtosis(self) -> tuple[np.ndarray, np.ndarray]: ...

    @abstractmethod
    def _rise(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The log density at ``high`` less that at ``low``."""

    def _either(self, series: np.ndarray, exact: Callable[..., np.ndarray], argument: Any) -> np.ndarray:
        a, b, argument, small = np.broadcast_arrays(self.a, self.b, argument, np.minimum(*self._shapes) < _LARGE_SHAPE)
        found = np.array(series)
        found[small] = exact(a[small], b[small], argument[small])
        return found

    def _quantile(self, exact: Callable[..., np.ndarray], probability: Any) -> np.ndarray:
        score = np.clip(special.ndtri(probability), -40, 40)
        series = self.mean + self.sd * cornish_fisher(score, *self._skewness_and_kurtosis)
        return self._either(series, exact, probability)

    def _score(self, value: Any) -> np.ndarray:
        return normal_score(np.clip((value - self.mean) / self.sd, -40, 40), *self._skewness_and_kurtosis)

    def _shortest(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """The density is equal at both ends. Its log ratio is nearly straight in the log odds of the two tails."""
        lower, upper = (np.ravel(shape) for shape in self._shapes)
        odds = np.where(np.minimum(lower, upper) > 1, 0.0, np.where(lower <= upper, -np.inf, np.inf))
        ends, slope = np.empty((2, odds.size)), np.full(odds.size, 0.84)
        last_odds, last_rise = np.full((2, odds.size), np.nan)
        at = np.arange(odds.size)
        for _ in range(40):
            some, tail = type(self)(self.a.flat[at], self.b.flat[at]), (1 - level) * special.expit(odds[at])
            ends[:, at] = some.quantile(tail), some.quantile(np.minimum(tail + level, 1))
            with np.errstate(all="ignore"):
                rise = some._rise(*ends[:, at])
                secant = (last_rise[at] - rise) / (odds[at] - last_odds[at])
            slope[at] = np.where(secant > 0, secant, slope[at])
            last_odds[at], last_rise[at] = odds[at], rise
            step = np.clip(rise / slope[at], -4, 4)
            odds[at] += np.nan_to_num(step)
            # Where the tails are this nearly right, or one of them this small, the length has ten figures.
            unsettled = (np.abs(step) > 2e-5) & (np.abs(odds[at]) < 28) & (np.minimum(lower, upper)[at] < 1e10)
            if not len(at := at[unsettled]):
                break
        return ends[0].reshape(self.a.shape), ends[1].reshape(self.a.shape)


class GammaPosterior(_Skewed):
    """With shape a and rate b."""

    def __init__(self, a: Any, b: Any) -> None:
        super().__init__(a, b)
        self.mean = self.a / self.b
        self.variance = self.mean / self.b

    @property
    def _shapes(self) -> tuple[np.ndarray, np.ndarray]:
        return self.a, np.full(self.a.shape, np.inf)

    @property
    def _skewness_and_kurtosis(self) -> tuple[np.ndarray, np.ndarray]:
        return 2 / np.sqrt(self.a), 6 / self.a

    def _rise(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return (self.a - 1) * np.log1p((high - low) / low) - self.b * (high - low)

    def quantile(self, probability: Any) -> np.ndarray:
        return self._quantile(lambda a, b, p: special.gammaincinv(a, p) / b, probability)

    def below(self, value: Any) -> np.ndarray:
        return self._either(special.ndtr(self._score(value)), lambda a, b, x: special.gammainc(a, b * x.clip(0)), value)

    def above(self, value: Any) -> np.ndarray:
        series = special.ndtr(-self._score(value))
        return self._either(series, lambda a, b, x: special.gammaincc(a, b * x.clip(0)), value)

    def log_density(self, value: Any) -> np.ndarray:
        return special.xlogy(self.a - 1, self.b * value) + np.log(self.b) - self.b * value - special.gammaln(self.a)

    def _best_start(self, length: float) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.where(self.a > 1, length / np.expm1(length * self.b / (self.a - 1)), 0.0)


class BetaPosterior(_Skewed):
    def __init__(self, a: Any, b: Any) -> None:
        super().__init__(a, b)
        weight = self.a + self.b
        self.mean = self.a / weight
        self.variance = self.mean * self.b / (weight * (weight + 1))

    @property
    def _shapes(self) -> tuple[np.ndarray, np.ndarray]:
        return self.a, self.b

    @property
    def _skewness_and_kurtosis(self) -> tuple[np.ndarray, np.ndarray]:
        weight = self.a + self.b
        skewness = 2 * (self.b - self.a) / (weight + 2) * np.sqrt((weight + 1) / (self.a * self.b))
        return skewness, (1.5 * skewness**2 * (weight + 2) - 6) / (weight + 3)

    def _rise(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return (self.a - 1) * np.log1p((high - low) / low) + (self.b - 1) * np.log1p((low - high) / (1 - low))

    def quantile(self, probability: Any) -> np.ndarray:
        return self._quantile(special.betaincinv, probability)

    def below(self, value: Any) -> np.ndarray:
        return self._either(special.ndtr(self._score(value)), special.betainc, np.clip(value, 0, 1))

    def above(self, value: Any) -> np.ndarray:
        series = special.ndtr(-self._score(value))
        return self._either(series, lambda a, b, x: special.betainc(b, a, 1 - x), np.clip(value, 0, 1))

    def log_density(self, value: Any) -> np.ndarray:
        return special.xlogy(self.a - 1, value) + special.xlog1py(self.b - 1, -value) - special.betaln(self.a, self.b)

    def _best_start(self, length: float) -> np.ndarray:
        if length >= 1:
            return np.zeros(self.a.shape)
        mode = np.where(
            np.minimum(self.a, self.b) > 1, (self.a - 1) / np.maximum(self.a + self.b - 2, 1e-9), self.a > self.b
        )
        # SciPy's optimisers take a quarter of a second to import, which the variance criteria do without.
        from scipy.optimize.elementwise import find_root

        def rise(start: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
            return np.nan_to_num(np.arctan(BetaPosterior(a, b)._rise(start, start + length)))

        low, high = np.clip(mode - length, 0, 1 - length), np.minimum(mode, 1 - length)
        with np.errstate(all="ignore"):
            found = find_root(rise, (low, high), args=(self.a, self.b), tolerances={"xatol": 1e-9 * length})
        return np.where(found.success, found.x, np.where(found.f_bracket[1] > 0, high, low))
