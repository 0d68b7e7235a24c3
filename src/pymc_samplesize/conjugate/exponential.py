"""Exponential waiting times with a Gamma prior on the rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pymc_samplesize.conjugate import gamma_ratio
from pymc_samplesize.conjugate.family import Family, Studies
from pymc_samplesize.conjugate.numerics import Values
from pymc_samplesize.conjugate.priors import Gamma, Prior


@dataclass(frozen=True, kw_only=True)
class Exponential(Family):
    """The total time is n / E[rate] times a Gamma ratio. The relative statistic is 1 / (alpha + n)."""

    alpha: float
    beta: float
    label = "Exponential-Gamma"

    @property
    def analysis(self) -> dict[str, Prior]:
        return {self.target: Gamma.of(self.alpha, self.beta)}

    @property
    def rate(self) -> Gamma:
        return self.design[self.target]

    def posterior(self, n: Values, time: Values) -> tuple[Values, Values]:
        mean = (self.alpha + n) / (self.beta + time)
        return mean, mean / (self.beta + time)

    def before_data(self) -> tuple[Values, Values]:
        return self.posterior(0, 0)

    def influential(self, relative: bool) -> list[str]:
        return [] if relative else [self.target]

    def landmarks(self, relative: bool) -> np.ndarray:
        return np.array([self.beta * self.rate.mean - 2 * self.alpha])

    def moments(self, n: np.ndarray, relative: bool) -> tuple[np.ndarray, np.ndarray]:
        if relative:
            return 1 / (self.alpha + n), np.zeros_like(n)
        time = n / self.rate.mean
        rule = gamma_ratio.rule(
            n,
            self.rate.shape,
            extra_depth=4 * np.log1p(time / self.beta),
            flat_from=np.log1p(self.beta / time) + 8,
        )
        return rule.moments(np.asarray(self.posterior(n[rule.owner], time[rule.owner] * rule.nodes)[1]))

    def chance(self, n: np.ndarray, bound: Values, relative: bool) -> np.ndarray:
        if relative:
            return (1 / (self.alpha + n) < bound).astype(float)
        time_needed = np.sqrt((self.alpha + n) / bound) - self.beta
        return 1 - gamma_ratio.below(n, self.rate.shape, time_needed * self.rate.mean / n)

    def v_moments(self) -> tuple[float, float]:
        shape = self.rate.shape
        mean = self.rate.mean**2 * (1 + 1 / shape)
        return mean, mean * math.sqrt((4 + 6 / shape) / (shape + 1))

    def draw(self, n: int, datasets: int, streams: Sequence[np.random.Generator]) -> Studies:
        rate = self.rate.draw(streams[0], datasets)
        time = streams[1].standard_gamma(n, datasets) / rate
        return Studies({self.target: rate}, *np.array(self.posterior(n, time)))
