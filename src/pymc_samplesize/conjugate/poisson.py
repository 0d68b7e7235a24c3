"""Poisson counts with a Gamma prior on the rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pymc_samplesize.conjugate import counts
from pymc_samplesize.conjugate.family import CountFamily, Studies
from pymc_samplesize.conjugate.numerics import Values
from pymc_samplesize.conjugate.priors import Gamma, Prior

# NumPy draws counts as 64-bit integers. Past this mean a count is Normal to nine figures.
LARGEST_DRAWN_MEAN = 1e18


@dataclass(frozen=True, kw_only=True)
class Poisson(CountFamily):
    alpha: float
    beta: float
    label = "Poisson-Gamma"

    @property
    def analysis(self) -> dict[str, Prior]:
        return {self.target: Gamma.of(self.alpha, self.beta)}

    @property
    def rate(self) -> Gamma:
        return self.design[self.target]

    def posterior(self, n: Values, total: Values) -> tuple[Values, Values]:
        mean = (self.alpha + total) / (self.beta + n)
        return mean, mean / (self.beta + n)

    def before_data(self) -> tuple[Values, Values]:
        return self.posterior(0, 0)

    def moments(self, n: np.ndarray, relative: bool) -> tuple[np.ndarray, np.ndarray]:
        if relative:
            rule = counts.events_rule(self.rate, n)
            return rule.moments(1 / (self.alpha + rule.nodes))
        total, scale = n * self.rate.mean, (self.beta + n) ** -2
        return (self.alpha + total) * scale, np.sqrt(total * (1 + total / self.rate.shape)) * scale

    def chance_limit(self, near: np.ndarray, far: np.ndarray, bound: Values, relative: bool) -> np.ndarray:
        if relative:
            return 1 - counts.events_at_most(self.rate, near, np.floor(1 / bound - self.alpha))
        return counts.events_at_most(self.rate, far, np.ceil(bound * (self.beta + near) ** 2 - self.alpha) - 1)

    def v_moments(self) -> tuple[float, float]:
        return self.rate.mean, self.rate.mean / math.sqrt(self.rate.shape)

    def draw(self, n: int, datasets: int, streams: Sequence[np.random.Generator]) -> Studies:
        rate = self.rate.draw(streams[0], datasets)
        expected = float(n) * rate
        total = np.where(
            expected < LARGEST_DRAWN_MEAN,
            streams[1].poisson(np.minimum(expected, LARGEST_DRAWN_MEAN)),
            streams[2].normal(expected, np.sqrt(expected)),
        )
        return Studies({self.target: rate}, *np.array(self.posterior(n, total)))
