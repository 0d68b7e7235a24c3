"""Design priors. A fixed value is the limit of its family, so that one formula serves both."""

import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy import special

from pymc_samplesize import arguments

# Below this shape the two quartiles lie more than four orders of magnitude apart, and the median is a
# value that nobody expects. The mean then stands in as the typical value.
DIFFUSE_SHAPE = 0.1
# Advice prints four figures, and a probability that it rounded to 1 could not be pasted back.
HIGHEST_TYPICAL_SHARE = 0.9999


@dataclass(frozen=True)
class Gamma:
    shape: float
    mean: float
    label: ClassVar[str] = "Gamma"

    @classmethod
    def of(cls, alpha: float, beta: float) -> Self:
        return cls(arguments.positive("alpha", alpha), alpha / arguments.positive("beta", beta))

    @classmethod
    def at(cls, name: str, value: float) -> Self:
        return cls(math.inf, arguments.positive(name, value))

    @property
    def fixed(self) -> bool:
        return self.shape == math.inf

    @property
    def diffuse(self) -> bool:
        return self.shape < DIFFUSE_SHAPE

    @property
    def typical(self) -> float:
        if self.fixed or self.diffuse:
            return self.mean
        return float(special.gammaincinv(self.shape, 0.5) * self.mean / self.shape)

    def moments(self) -> tuple[float, float]:
        return self.mean, self.mean**2 / self.shape

    def draw(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return np.full(size, self.mean) if self.fixed else rng.gamma(self.shape, self.mean / self.shape, size)

    def __str__(self) -> str:
        return _in_words(self, alpha=self.shape, beta=self.shape / self.mean)


@dataclass(frozen=True)
class InverseGamma:
    reciprocal: Gamma
    label: ClassVar[str] = "InverseGamma"

    @classmethod
    def of(cls, alpha: float, beta: float) -> Self:
        return cls(Gamma.of(alpha, beta))

    @classmethod
    def at(cls, name: str, value: float) -> Self:
        return cls(Gamma.at(name, 1 / arguments.positive(name, value)))

    @property
    def fixed(self) -> bool:
        return self.reciprocal.fixed

    @property
    def diffuse(self) -> bool:
        return self.reciprocal.diffuse

    @property
    def typical(self) -> float:
        return 1 / self.reciprocal.typical

    def moments(self) -> tuple[float, float]:
        """The mean and the variance, which may be infinite."""
        shape = self.reciprocal.shape
        mean = 1 / (self.reciprocal.mean * (1 - 1 / shape)) if shape > 1 else math.inf
        return mean, mean**2 / (shape - 2) if shape > 2 else math.inf

    def draw(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return 1 / self.reciprocal.draw(rng, size)

    def __str__(self) -> str:
        return _in_words(self, alpha=self.reciprocal.shape, beta=self.reciprocal.shape / self.reciprocal.mean)


@dataclass(frozen=True)
class Beta:
    """Beta(weight * mean, weight * rest). ``rest`` is 1 - mean, kept for its digits near 1."""

    mean: float
    rest: float
    weight: float
    label: ClassVar[str] = "Beta"

    @classmethod
    def of(cls, alpha: float, beta: float) -> Self:
        weight = arguments.positive("alpha", alpha) + arguments.positive("beta", beta)
        return cls(alpha / weight, beta / weight, weight)

    @classmethod
    def at(cls, name: str, value: float) -> Self:
        return cls(arguments.share(name, value), 1 - value, math.inf)

    @property
    def shapes(self) -> tuple[float, float]:
        return self.weight * self.mean, self.weight * self.rest

    @property
    def fixed(self) -> bool:
        return self.weight == math.inf

    @property
    def diffuse(self) -> bool:
        return min(self.shapes) < DIFFUSE_SHAPE

    @property
    def typical(self) -> float:
        centre = self.mean if self.fixed or self.diffuse else float(special.betaincinv(*self.shapes, 0.5))
        return min(centre, HIGHEST_TYPICAL_SHARE)

    def moments(self) -> tuple[float, float]:
        return self.mean, self.mean * self.rest / (self.weight + 1)

    def mirrored(self) -> "Beta":
        return Beta(self.rest, self.mean, self.weight)

    def draw(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return np.full(size, self.mean) if self.fixed else rng.beta(*self.shapes, size)

    def __str__(self) -> str:
        return _in_words(self, alpha=self.shapes[0], beta=self.shapes[1])


@dataclass(frozen=True)
class Normal:
    mean: float
    sd: float
    label: ClassVar[str] = "Normal"
    diffuse: ClassVar[bool] = False

    @classmethod
    def of(cls, mu: float, sigma: float) -> Self:
        return cls(arguments.finite("mu", mu), arguments.positive("sigma", sigma))

    @classmethod
    def at(cls, name: str, value: float) -> Self:
        return cls(arguments.finite(name, value), 0.0)

    @property
    def fixed(self) -> bool:
        return self.sd == 0

    @property
    def typical(self) -> float:
        return self.mean

    def moments(self) -> tuple[float, float]:
        return self.mean, self.sd**2

    def draw(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return rng.normal(self.mean, self.sd, size)

    def __str__(self) -> str:
        return _in_words(self, mu=self.mean, sigma=self.sd)


type Prior = Gamma | InverseGamma | Beta | Normal


def _in_words(prior: Prior, **parameters: float) -> str:
    if prior.fixed:
        return f"exactly {prior.moments()[0]:.6g}"
    return f"{prior.label}({', '.join(f'{name}={value:.6g}' for name, value in parameters.items())})"
