"""Normal rows with a Normal prior on the mean, and a known or an InverseGamma variance."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from pymc_samplesize.conjugate import gamma_ratio
from pymc_samplesize.conjugate.family import Family, Studies
from pymc_samplesize.conjugate.numerics import Values
from pymc_samplesize.conjugate.priors import Gamma, InverseGamma, Normal, Prior
from pymc_samplesize.conjugate.squares import squares_below_parabola
from pymc_samplesize.errors import ModelError


@dataclass(frozen=True, kw_only=True)
class NormalMean(Family):
    """The prior of the mean is centred on ``prior_mean`` and is worth ``prior_n`` rows."""

    prior_mean: float
    prior_n: float

    @property
    def mean(self) -> Normal:
        return self.design[self.target]

    def posterior_mean(self, n: Values, sample_mean: Values) -> Values:
        return (self.prior_n * self.prior_mean + n * sample_mean) / (self.prior_n + n)

    def why_infinite(self, moments: int, relative: bool) -> str | None:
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

    def before_data(self) -> tuple[Values, Values]:
        return self.prior_mean, self.sigma**2 / self.prior_n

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

    def draw(self, n: int, datasets: int, streams: Sequence[np.random.Generator]) -> Studies:
        mean = self.mean.draw(streams[0], datasets)
        sample_mean = streams[1].normal(mean, self.sigma / math.sqrt(n))
        return Studies({self.target: mean}, *self.posterior(n, sample_mean, 0.0))

    def posterior(self, n: Values, sample_mean: np.ndarray, squares: Values) -> tuple[np.ndarray, np.ndarray]:
        variance = self._posterior_variance(n + np.zeros_like(sample_mean))
        return np.asarray(self.posterior_mean(n, sample_mean)), variance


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
            raise ModelError(
                f"There is no closed form where {self.target!r} has its own design prior while "
                f"{self.nuisance!r} is uncertain. Give {self.nuisance!r} a number too, leave "
                f"{self.target!r} out, or write the model in PyMC and use pss.Design, which simulates."
            )

    def why_infinite(self, moments: int, relative: bool) -> str | None:
        if relative or self.precision.shape > moments or not moments:
            return super().why_infinite(moments, relative)
        return (
            f"The design prior of {self.nuisance!r} has alpha={self.precision.shape:g}, so the "
            f"{'mean' if self.precision.shape <= 1 else 'SD'} of u² over studies is infinite at every n. "
            f"Give {self.nuisance!r} a design prior with alpha above {moments} or a fixed value, or use "
            "Precision, which needs no moments."
        )

    def before_data(self) -> tuple[Values, Values]:
        return self.prior_mean, self.beta / ((self.alpha - 1) * self.prior_n) if self.alpha > 1 else math.inf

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

    def draw(self, n: int, datasets: int, streams: Sequence[np.random.Generator]) -> Studies:
        nuisance = self.design[self.nuisance].draw(streams[0], datasets)
        variance = 1 / nuisance if self.by_precision else nuisance
        if self.target in self.stated:
            mean = self.mean.draw(streams[1], datasets)
        else:
            mean = streams[1].normal(self.prior_mean, np.sqrt(variance / self.prior_n))
        sample_mean = streams[2].normal(mean, np.sqrt(variance / n))
        squares = 2 * variance * streams[3].standard_gamma((n - 1) / 2, datasets)
        return Studies({self.target: mean, self.nuisance: nuisance}, *self.posterior(n, sample_mean, squares))

    def posterior(self, n: Values, sample_mean: np.ndarray, squares: Values) -> tuple[np.ndarray, np.ndarray]:
        """Given the sum of squares about the sample mean."""
        squares = squares + self._shrinkage(n) * (sample_mean - self.prior_mean) ** 2
        return np.asarray(self.posterior_mean(n, sample_mean)), (2 * self.beta + squares) / self._divisor(n * 1.0)
