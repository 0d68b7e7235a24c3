"""Poisson counts with a Gamma prior on the rate."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pymc_samplesize.conjugate.distributions import counts
from pymc_samplesize.conjugate.distributions.numerics import Quadrature, Values
from pymc_samplesize.conjugate.distributions.priors import Gamma, Prior
from pymc_samplesize.conjugate.families.base import CountFamily, SufficientStatistics
from pymc_samplesize.posteriors import exact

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

    def posterior(self, n: Values, total: Values, squares: Values = 0.0) -> exact.GammaPosterior:
        return exact.GammaPosterior(self.alpha + total, self.beta + n)

    def updated(self, n: int, total: float, squares: float) -> Self:
        return replace(self, alpha=self.alpha + total, beta=self.beta + n)

    def outcomes(self, n: np.ndarray, fineness: float) -> tuple[Quadrature, Values]:
        return counts.events_rule(self.rate, n, fineness), 0.0

    def likely_totals(self, n: np.ndarray, squares: np.ndarray, count: int) -> np.ndarray:
        mean = n * self.rate.mean
        return counts.likely_counts(mean, mean * (1 + mean / self.rate.shape), np.full_like(n, np.inf), count)

    def total_at(self, n: np.ndarray, mean: float) -> np.ndarray:
        return mean * (self.beta + n) - self.alpha

    def total_at_most(self, n: np.ndarray, squares: np.ndarray, total: np.ndarray) -> np.ndarray:
        return counts.events_at_most(self.rate, n, total)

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

    def study(self, n: int, truth: Mapping[str, np.ndarray], rng: np.random.Generator) -> SufficientStatistics:
        expected, (small, large) = float(n) * truth[self.target], rng.spawn(2)
        drawn = small.poisson(np.minimum(expected, LARGEST_DRAWN_MEAN))
        return SufficientStatistics(
            truth, n, np.where(expected < LARGEST_DRAWN_MEAN, drawn, large.normal(expected, expected**0.5))
        )

    def rows(self, n: int, total: float, squares: float, rng: np.random.Generator) -> np.ndarray:
        return rng.multinomial(int(total), np.full(n, 1 / n))

    def predictive(self, truth: Mapping[str, np.ndarray], n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(truth[self.target][:, None] + np.zeros(n))
