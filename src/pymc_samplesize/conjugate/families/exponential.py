"""Exponential waiting times with a Gamma prior on the rate."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from pymc_samplesize.conjugate.distributions import gamma_ratio
from pymc_samplesize.conjugate.distributions.numerics import Quadrature, Values
from pymc_samplesize.conjugate.distributions.priors import Gamma, Prior
from pymc_samplesize.conjugate.families.base import Family, SufficientStatistics
from pymc_samplesize.posteriors import exact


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

    def posterior(self, n: Values, total: Values, squares: Values = 0.0) -> exact.GammaPosterior:
        return exact.GammaPosterior(self.alpha + n, self.beta + total)

    def updated(self, n: int, total: float, squares: float) -> Self:
        return replace(self, alpha=self.alpha + n, beta=self.beta + total)

    def outcomes(self, n: np.ndarray, fineness: float) -> tuple[Quadrature, Values]:
        time = n / self.rate.mean
        depth, flat_from = 4 * np.log1p(time / self.beta), np.log1p(self.beta / time) + 8
        rule = gamma_ratio.rule(n, self.rate.shape, depth, flat_from, fineness)
        return replace(rule, nodes=time[rule.owner] * rule.nodes), 0.0

    def likely_totals(self, n: np.ndarray, squares: np.ndarray, count: int) -> np.ndarray:
        ratios = gamma_ratio.quantile(n[:, None], self.rate.shape, special.ndtr(np.linspace(-7, 7, count)))
        return n[:, None] / self.rate.mean * ratios.clip(max=1e100)

    def total_at(self, n: np.ndarray, mean: float) -> np.ndarray:
        return (self.alpha + n) / max(mean, 1e-100) - self.beta

    def total_at_most(self, n: np.ndarray, squares: np.ndarray, total: np.ndarray) -> np.ndarray:
        return gamma_ratio.below(n, self.rate.shape, total * self.rate.mean / n)

    def influential(self, relative: bool) -> list[str]:
        return [] if relative else [self.target]

    def landmarks(self, relative: bool) -> np.ndarray:
        return np.array([self.beta * self.rate.mean - 2 * self.alpha])

    def moments(self, n: np.ndarray, relative: bool) -> tuple[np.ndarray, np.ndarray]:
        if relative:
            return 1 / (self.alpha + n), np.zeros_like(n)
        rule = self.outcomes(n, 1)[0]
        return rule.moments(self.posterior(n[rule.owner], rule.nodes).variance)

    def chance(self, n: np.ndarray, bound: Values, relative: bool) -> np.ndarray:
        if relative:
            return (1 / (self.alpha + n) < bound).astype(float)
        return 1 - self.total_at_most(n, n, np.sqrt((self.alpha + n) / bound) - self.beta)

    def v_moments(self) -> tuple[float, float]:
        shape = self.rate.shape
        mean = self.rate.mean**2 * (1 + 1 / shape)
        return mean, mean * math.sqrt((4 + 6 / shape) / (shape + 1))

    def study(self, n: int, truth: Mapping[str, np.ndarray], rng: np.random.Generator) -> SufficientStatistics:
        return SufficientStatistics(truth, n, rng.standard_gamma(n, len(truth[self.target])) / truth[self.target])

    def rows(self, n: int, total: float, squares: float, rng: np.random.Generator) -> np.ndarray:
        return total * rng.dirichlet(np.ones(n))

    def predictive(self, truth: Mapping[str, np.ndarray], n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.exponential(1 / truth[self.target][:, None] + np.zeros(n))
