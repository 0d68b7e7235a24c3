"""Normal rows with a Normal prior on the mean, and a known or an InverseGamma variance."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from pymc_samplesize.conjugate.distributions import gamma_ratio
from pymc_samplesize.conjugate.distributions.numerics import Quadrature, Values, normal_rows
from pymc_samplesize.conjugate.distributions.priors import Gamma, InverseGamma, Normal, Prior
from pymc_samplesize.conjugate.distributions.squares import squares_below_parabola
from pymc_samplesize.conjugate.families.base import Family, SufficientStatistics
from pymc_samplesize.errors import NoClosedForm
from pymc_samplesize.posteriors import exact


@dataclass(frozen=True, kw_only=True)
class NormalMean(Family):
    """The prior of the mean is centred on ``prior_mean`` and is worth ``prior_n`` rows."""

    prior_mean: float
    prior_n: float

    @property
    def mean(self) -> Normal:
        return self.design[self.target]

    def posterior_mean(self, n: Values, sample_mean: Values) -> Values:
        return self._posterior_mean(n, n * sample_mean)

    def _posterior_mean(self, n: Values, total: Values) -> Values:
        return (self.prior_n * self.prior_mean + total) / (self.prior_n + n)

    def updated(self, n: int, total: float, squares: float) -> Self:
        return replace(self, prior_mean=float(self._posterior_mean(n, total)), prior_n=self.prior_n + n)

    def total_at(self, n: np.ndarray, mean: float) -> np.ndarray:
        return mean * (self.prior_n + n) - self.prior_n * self.prior_mean

    @abstractmethod
    def _total(self, n: np.ndarray, squares: np.ndarray) -> exact.Student:
        """The law of the total over studies, given the squares."""

    def likely_totals(self, n: np.ndarray, squares: np.ndarray, count: int) -> np.ndarray:
        total = self._total(n, squares)
        return np.stack([total.quantile(p) for p in special.ndtr(np.linspace(-7, 7, count))], 1).clip(-1e100, 1e100)

    def total_at_most(self, n: np.ndarray, squares: np.ndarray, total: np.ndarray) -> np.ndarray:
        return self._total(n, squares).below(total)

    @abstractmethod
    def _sigma(self, truth: Mapping[str, np.ndarray]) -> np.ndarray: ...

    def study(self, n: int, truth: Mapping[str, np.ndarray], rng: np.random.Generator) -> SufficientStatistics:
        sigma, (for_mean, for_squares) = self._sigma(truth), rng.spawn(2)
        squares = 2 * sigma**2 * for_squares.standard_gamma((n - 1) / 2, len(sigma))
        return SufficientStatistics(truth, n, n * for_mean.normal(truth[self.target], sigma / math.sqrt(n)), squares)

    def rows(self, n: int, total: float, squares: float, rng: np.random.Generator) -> np.ndarray:
        return normal_rows(n, total / n, squares, rng)

    def predictive(self, truth: Mapping[str, np.ndarray], n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(truth[self.target][:, None] + np.zeros(n), self._sigma(truth)[:, None])

    def why_infinite(self, moments: float, relative: bool) -> str | None:
        if not (relative and moments):
            return None
        return (
            f"The posterior mean of {self.target!r} can come arbitrarily close to 0, so the average of "
            "u²/mean² over studies is infinite at every n. Use Precision(eps, relative=True), which needs "
            "no average, or give eps on the target's own scale."
        )

    def landmarks(self, relative: bool) -> np.ndarray:
        if relative and self.mean.mean:
            posterior_mean_is_zero = -self.prior_n * self.prior_mean / self.mean.mean
            return np.array([posterior_mean_is_zero])
        return np.empty(0)

    def moments(self, n: np.ndarray, relative: bool) -> tuple[np.ndarray, np.ndarray]:
        return (np.full_like(n, np.inf),) * 2 if relative else self._absolute_moments(n)

    @abstractmethod
    def _absolute_moments(self, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...


@dataclass(frozen=True, kw_only=True)
class KnownSigma(NormalMean):
    sigma: float
    label = "Normal"

    @property
    def analysis(self) -> dict[str, Prior]:
        return {self.target: Normal.of(self.prior_mean, self.sigma / math.sqrt(self.prior_n))}

    def posterior(self, n: Values, total: Values, squares: Values = 0.0) -> exact.Student:
        return exact.Student(self._posterior_mean(n, total), self.sigma**2 / (self.prior_n + n))

    def in_words(self, observed: str) -> str:
        return f"{super().in_words(observed)[:-1]}, sigma={self.sigma:.6g})"

    def widest(self, n: np.ndarray) -> Sequence[exact.Student]:
        return [self.posterior(n, 0 * n)]

    def _total(self, n: np.ndarray, squares: np.ndarray) -> exact.Student:
        return exact.Student(n * self.mean.mean, (n * self.mean.sd) ** 2 + n * self.sigma**2)

    def outcomes(self, n: np.ndarray, fineness: float) -> tuple[Quadrature, Values]:
        scores, total = np.arange(-8, 8, 0.25 / fineness**1.5), self._total(n, n)
        nodes = total.mean[:, None] + total.sd[:, None] * scores
        return Quadrature(
            np.repeat(np.arange(len(n)), len(scores)), nodes.ravel(), np.tile(np.exp(-(scores**2) / 2), len(n))
        ), 0.0

    def _sigma(self, truth: Mapping[str, np.ndarray]) -> np.ndarray:
        return np.full(len(truth[self.target]), self.sigma)

    def influential(self, relative: bool) -> list[str]:
        return [self.target] if relative else []

    def _posterior_variance(self, n: np.ndarray) -> np.ndarray:
        return self.sigma**2 / (self.prior_n + n)

    def _absolute_moments(self, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._posterior_variance(n), np.zeros_like(n)

    def chance(self, n: np.ndarray, bound: Values, relative: bool) -> np.ndarray:
        if not relative:
            return (self._posterior_variance(n) < bound).astype(float)
        needed = np.sqrt(self._posterior_variance(n) / bound)
        centre = self.posterior_mean(n, self.mean.mean)
        sd = n / (self.prior_n + n) * np.sqrt(self.mean.sd**2 + self.sigma**2 / n)
        return special.ndtr((centre - needed) / sd) + special.ndtr((-centre - needed) / sd)

    def v_moments(self) -> tuple[float, float]:
        return self.sigma**2, 0.0


@dataclass(frozen=True, kw_only=True)
class UnknownSigma(NormalMean):
    """``nuisance`` names the variance, or the precision if ``by_precision``.

    Unless a design prior is stated for it, the true mean is drawn given the true variance.
    """

    alpha: float
    beta: float
    nuisance: str
    by_precision: bool = False
    label = "Normal-InverseGamma"
    has_squares = True

    @property
    def analysis(self) -> dict[str, Prior]:
        precision = Gamma.of(self.alpha, self.beta)
        return {
            self.target: Normal.of(self.prior_mean, (precision.mean * self.prior_n) ** -0.5),
            self.nuisance: precision if self.by_precision else InverseGamma(precision),
        }

    @property
    def precision(self) -> Gamma:
        prior = self.design[self.nuisance]
        return prior if self.by_precision else prior.reciprocal

    def require_exact(self) -> None:
        if self.target in self.stated and not self.precision.fixed:
            raise NoClosedForm(
                f"There is no closed form where {self.target!r} has its own design prior while "
                f"{self.nuisance!r} is uncertain. Give {self.nuisance!r} a number too, leave "
                f"{self.target!r} out, or write the model in PyMC and use pss.Design, which simulates."
            )

    def why_infinite(self, moments: float, relative: bool) -> str | None:
        if relative or self.precision.shape > moments or not moments:
            return super().why_infinite(moments, relative)
        return (
            f"The design prior of {self.nuisance!r} has alpha={self.precision.shape:g}, so the "
            f"{'SD' if moments == 2 and self.precision.shape > 1 else 'mean'} of {'u' if moments < 1 else 'u²'} over "
            f"studies is infinite at every n. Give {self.nuisance!r} a design prior with alpha above {moments} or a "
            "fixed value, or use Precision, which needs no moments."
        )

    def influential(self, relative: bool) -> list[str]:
        return [self.target, self.nuisance] if relative or self.target in self.stated else [self.nuisance]

    def landmarks(self, relative: bool) -> np.ndarray:
        n = np.geomspace(2, 1e15, 1000)
        offset, spread = self._sample_mean(n)
        squares = (n - 1 + self._shrinkage(n) * (offset**2 + spread**2)) / self.precision.mean
        central = (2 * self.beta + squares) / self._divisor(n)
        if relative:
            central /= self.posterior_mean(n, self.mean.mean) ** 2
        peaks = (central[1:-1] > central[:-2]) & (central[1:-1] > central[2:])
        return np.concatenate([super().landmarks(relative), n[1:-1][peaks][:4]])

    # u² = (2 beta + squares) / divisor, where squares is the sum of squares about the sample mean, plus
    # shrinkage times the squared distance of the sample mean from the prior mean.
    def _divisor(self, n: Values) -> np.ndarray:
        return np.maximum(2 * self.alpha + (n - 2), 0) * (self.prior_n + n)

    def _shrinkage(self, n: Values) -> Values:
        return self.prior_n * n / (self.prior_n + n)

    def _sample_mean(self, n: np.ndarray) -> tuple[float, np.ndarray]:
        """The centre and SD of its distance from the prior mean, in units of sigma."""
        if self.target not in self.stated:
            return 0.0, np.sqrt(1 / self.prior_n + 1 / n)
        precision = self.precision.mean
        offset = (self.mean.mean - self.prior_mean) * math.sqrt(precision)
        return offset, np.sqrt(self.mean.sd**2 * precision + 1 / n)

    def _absolute_moments(self, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offset, spread = self._sample_mean(n)
        shrinkage, divisor = self._shrinkage(n), self._divisor(n)
        unit_mean = n - 1 + shrinkage * (offset**2 + spread**2)
        unit_variance = 2 * (n - 1) + 2 * (shrinkage * spread) ** 2 * (spread**2 + 2 * offset**2)
        mean, variance = InverseGamma(self.precision).moments()
        sd = np.sqrt(unit_variance * (variance + mean**2) + unit_mean**2 * variance)
        return (2 * self.beta + unit_mean * mean) / divisor, sd / divisor

    def chance(self, n: np.ndarray, bound: Values, relative: bool) -> np.ndarray:
        precision = self.precision
        allowed, prior_squares = bound * self._divisor(n) * precision.mean, 2 * self.beta * precision.mean
        if not relative and self.target not in self.stated:
            return gamma_ratio.below(n / 2, precision.shape, (allowed - prior_squares) / n)
        offset, spread = self._sample_mean(n)
        centre = self.posterior_mean(n, self.mean.mean) if relative else 1.0
        slope = n / (self.prior_n + n) * spread / math.sqrt(precision.mean) if relative else 0.0
        shrinkage = self._shrinkage(n)
        return squares_below_parabola(
            n,
            precision.shape,
            constant=allowed * centre**2 - shrinkage * offset**2 - prior_squares,
            linear=2 * (allowed * centre * slope - shrinkage * offset * spread),
            quadratic=allowed * slope**2 - shrinkage * spread**2,
        )

    def v_moments(self) -> tuple[float, float]:
        mean, variance = InverseGamma(self.precision).moments()
        return mean, math.sqrt(variance)

    def _posterior_squares(self, n: Values, total: Values, squares: Values) -> Values:
        return 2 * self.beta + squares + self._shrinkage(n) * (total / np.maximum(n, 1) - self.prior_mean) ** 2

    def posterior(self, n: Values, total: Values, squares: Values = 0.0) -> exact.Student:
        freedom = np.asarray(2 * self.alpha + n)
        squared_scale = self._posterior_squares(n, total, squares) / (freedom * (self.prior_n + n))
        return exact.Student(self._posterior_mean(n, total), squared_scale, freedom)

    def updated(self, n: int, total: float, squares: float) -> Self:
        beta = float(self._posterior_squares(n, total, squares)) / 2
        return replace(super().updated(n, total, squares), alpha=self.alpha + n / 2, beta=beta)

    def in_words(self, observed: str) -> str:
        sigma = f"1 / sqrt({self.nuisance})" if self.by_precision else f"sqrt({self.nuisance})"
        return (
            f"{self.nuisance} ~ {self.analysis[self.nuisance]}\n"
            f"{self.target} ~ Normal(mu={self.prior_mean:.6g}, sigma={sigma} / sqrt({self.prior_n:.6g}))\n"
            f"{observed} ~ Normal({self.target}, sigma={sigma})"
        )

    @property
    def turning_means(self) -> Sequence[float]:
        return [self.prior_mean]

    def squares_at(self, n: np.ndarray, score: np.ndarray) -> np.ndarray:
        ratio = gamma_ratio.quantile(np.maximum(n - 1, 1) / 2, self.precision.shape, special.ndtr(score))
        return (n - 1) / self.precision.mean * ratio.clip(max=1e100)

    def _total(self, n: np.ndarray, squares: np.ndarray) -> exact.Student:
        shape, (offset, spread) = min(self.precision.shape, gamma_ratio.ENDLESS_SHAPE), self._sample_mean(n)
        variance = (2 * shape / self.precision.mean + squares) / (2 * shape + n - 1)
        freedom = None if self.precision.fixed else 2 * shape + n - 1
        return exact.Student(n * (self.prior_mean + offset * np.sqrt(variance)), (n * spread) ** 2 * variance, freedom)

    def outcomes(self, n: np.ndarray, fineness: float) -> tuple[Quadrature, Values]:
        rule = gamma_ratio.rule(np.maximum(n - 1, 1) / 2, self.precision.shape)
        rows = n[rule.owner, None]
        squares = (rows - 1) / self.precision.mean * rule.nodes[:, None].clip(max=1e100)
        steps = np.arange(-7, 7.1, 0.28 / fineness)
        t, freedom = np.sinh(steps), 2 * min(self.precision.shape, 1e15) + rows - 1
        density = np.cosh(steps) * np.exp(-(freedom + 1) / 2 * np.log1p(t**2 / freedom))
        weights = rule.weights[:, None] * density / density.sum(axis=1, keepdims=True)
        total, kept = self._total(rows, squares), density > 1e-14
        owner, squares = (np.broadcast_to(x, kept.shape)[kept] for x in (rule.owner[:, None], squares))
        return Quadrature(owner, (total.mean + total.scale * t)[kept], weights[kept]), squares

    def true_values(self, datasets: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        for_nuisance, for_mean = rng.spawn(2)
        truth = {self.nuisance: self.design[self.nuisance].draw(for_nuisance, datasets)}
        if self.target in self.stated:
            return {self.target: self.mean.draw(for_mean, datasets)} | truth
        return {self.target: for_mean.normal(self.prior_mean, self._sigma(truth) / math.sqrt(self.prior_n))} | truth

    def _sigma(self, truth: Mapping[str, np.ndarray]) -> np.ndarray:
        return truth[self.nuisance] ** (-0.5 if self.by_precision else 0.5)
