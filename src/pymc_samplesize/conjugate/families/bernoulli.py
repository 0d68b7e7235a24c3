"""Bernoulli rows, or a Binomial's trials, with a Beta prior on the probability."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pymc_samplesize.conjugate.distributions import counts
from pymc_samplesize.conjugate.distributions.numerics import Quadrature, Values
from pymc_samplesize.conjugate.distributions.priors import Beta, Prior
from pymc_samplesize.conjugate.families.base import CountFamily, SufficientStatistics
from pymc_samplesize.posteriors import exact


@dataclass(frozen=True, kw_only=True)
class Bernoulli(CountFamily):
    alpha: float
    beta: float
    label = "Beta-Bernoulli"

    @property
    def analysis(self) -> dict[str, Prior]:
        return {self.target: Beta.of(self.alpha, self.beta)}

    @property
    def p(self) -> Beta:
        return self.design[self.target]

    def posterior(self, n: Values, total: Values, squares: Values = 0.0) -> exact.BetaPosterior:
        return exact.BetaPosterior(self.alpha + total, self.beta + (n - total))

    def updated(self, n: int, total: float, squares: float) -> Self:
        return replace(self, alpha=self.alpha + total, beta=self.beta + n - total)

    def widest(self, n: np.ndarray) -> list[exact.BetaPosterior]:
        even = self.total_at(n, 0.5).clip(0, n)
        return [self.posterior(n, np.floor(even)), self.posterior(n, np.ceil(even))]

    def outcomes(self, n: np.ndarray, fineness: float) -> tuple[Quadrature, Values]:
        return counts.successes_rule(self.p, n, fineness)[0], 0.0

    def likely_totals(self, n: np.ndarray, squares: np.ndarray, count: int) -> np.ndarray:
        return counts.likely_counts(n * self.p.mean, counts.successes_variance(self.p, n), n, count)

    def total_at(self, n: np.ndarray, mean: float) -> np.ndarray:
        return mean * (self.alpha + self.beta + n) - self.alpha

    def total_at_most(self, n: np.ndarray, squares: np.ndarray, total: np.ndarray) -> np.ndarray:
        return counts.successes_at_most(self.p, n, total)

    @property
    def turning_means(self) -> Sequence[float]:
        return [0.5]

    def moments(self, n: np.ndarray, relative: bool) -> tuple[np.ndarray, np.ndarray]:
        weight = self.alpha + self.beta + n
        if relative:
            rule, failures = counts.successes_rule(self.p, n)
            return rule.moments((self.beta + failures) / ((self.alpha + rule.nodes) * (weight[rule.owner] + 1)))
        # (alpha + S)(beta + n - S) is a quadratic in S. In the polynomials orthogonal under the law of S
        # its variance is a sum of two positive terms, where raw moments would cancel.
        p, q, rho = self.p.mean, self.p.rest, 1 / self.p.weight
        mean = self.alpha * self.beta + n * (self.alpha * q + self.beta * p + (n - 1) * self.v_moments()[0])
        slope = self.beta - self.alpha + (q - p) * (n - 1) / (1 + 2 * rho)
        curvature = (n - 1) * (1 + (n + 1) * rho) * self._curvature()
        scale = weight**2 * (weight + 1)
        return mean / scale, np.sqrt(counts.successes_variance(self.p, n) * (slope**2 + curvature)) / scale

    def _curvature(self) -> float:
        p, q, rho = self.p.mean, self.p.rest, 1 / self.p.weight
        return 2 * (p + rho) * (q + rho) / ((1 + rho) * (1 + 2 * rho) ** 2 * (1 + 3 * rho))

    def v_moments(self) -> tuple[float, float]:
        p, q, rho = self.p.mean, self.p.rest, 1 / self.p.weight
        mean = p * q / (1 + rho)
        return mean, math.sqrt(mean * rho * (((q - p) / (1 + 2 * rho)) ** 2 + rho * self._curvature()))

    def chance_limit(self, near: np.ndarray, far: np.ndarray, bound: Values, relative: bool) -> np.ndarray:
        if relative:
            return self._relative_chance_limit(near, far, bound)
        # A study succeeds if its posterior mean is within `margin` of 0 or of 1.
        weight = self.alpha + self.beta + near
        product = bound * (weight + 1)
        margin = 2 * product / (1 + np.sqrt(np.maximum(1 - 4 * product, 0)))
        enough = np.where(4 * product > 1, np.inf, weight * margin)
        few_successes = counts.successes_at_most(self.p, far, np.ceil(enough - self.alpha) - 1)
        few_failures = counts.successes_at_most(self.p.mirrored(), far, np.ceil(enough - self.beta) - 1)
        return np.minimum(few_successes + few_failures, 1)

    def _relative_chance_limit(self, near: np.ndarray, far: np.ndarray, bound: Values) -> np.ndarray:
        def too_few_successes(n: np.ndarray) -> np.ndarray:
            weight = self.alpha + self.beta + n
            return np.floor(weight / (1 + bound * (weight + 1)) - self.alpha)

        # Either count gives a limit, and the rarer outcome gives the tight one.
        by_successes = too_few_successes(far) < far / 2
        rows = np.where(by_successes, near, far)
        too_few = np.where(by_successes, too_few_successes(far), too_few_successes(near) + (far - near))
        return 1 - counts.successes_at_most(self.p, rows, too_few)

    def study(self, n: int, truth: Mapping[str, np.ndarray], rng: np.random.Generator) -> SufficientStatistics:
        return SufficientStatistics(truth, n, rng.binomial(n, truth[self.target]) * 1.0)

    def rows(self, n: int, total: float, squares: float, rng: np.random.Generator) -> np.ndarray:
        return (rng.permutation(n) < total).astype(int)

    def predictive(self, truth: Mapping[str, np.ndarray], n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.binomial(1, truth[self.target][:, None] + np.zeros(n))
