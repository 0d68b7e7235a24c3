"""The exact limit v of n u² in each conjugate family."""

import math
from typing import Any

import numpy as np
from scipy import special

from pymc_samplesize.conjugate.distributions.priors import Beta, Gamma, InverseGamma, Prior
from pymc_samplesize.conjugate.families.base import Family
from pymc_samplesize.conjugate.families.bernoulli import Bernoulli
from pymc_samplesize.conjugate.families.exponential import Exponential
from pymc_samplesize.conjugate.families.normal import KnownSigma, UnknownSigma
from pymc_samplesize.conjugate.laws.variance import bisected_quantile
from pymc_samplesize.errors import NoLimit
from pymc_samplesize.laws.limit import Region


class ExactLimit:
    """Satisfies ``asymptotics.Limit``, and is its own law. v is p(1 - p), a constant, or a power of one parameter."""

    errors = np.zeros((3, 1))

    def __init__(self, family: Family) -> None:
        if reason := family.why_infinite(2, relative=False):
            raise NoLimit(f"v has no finite SD, so gamma and k* do not exist. {reason}")
        self._family, self.labels, self.law = family, [family.target], self
        self._name = family.nuisance if isinstance(family, UnknownSigma) else family.target
        self._prior = family.design[self._name]
        by_precision = isinstance(family, UnknownSigma) and family.by_precision
        self._power = -1 if by_precision else 2 if isinstance(family, Exponential) else 1

    def mean(self) -> np.ndarray:
        return np.array(self._family.v_moments()[:1])

    def sd(self) -> np.ndarray:
        return np.array(self._family.v_moments()[1:])

    def below(self, bound: Any) -> np.ndarray:
        if not self.sd():
            return (self.mean() < bound).astype(float)
        [(_, low, high)] = self.above(float(np.squeeze(bound))) or [("", 0.0, 0.0)]
        return np.array([1 - (_below(self._prior, high) - _below(self._prior, low))])

    def quantile(self, probability: float) -> np.ndarray:
        return bisected_quantile(self.below, probability, 1) if self.sd() else self.mean()

    def _v(self, x: np.ndarray) -> np.ndarray:
        if isinstance(self._family, KnownSigma):
            return np.full(len(x), self._family.sigma**2)
        top = 1 if isinstance(self._family, Bernoulli) else math.inf
        if not ((x >= 0) & (x <= top)).all():
            raise ValueError(f"{self._name!r} must lie between 0 and {top}, with no missing values.")
        with np.errstate(divide="ignore"):
            return x * (1 - x) if top == 1 else x**self._power

    def at(self, truth: Any) -> np.ndarray:
        values = truth["posterior"] if "posterior" in getattr(truth, "children", ()) else truth
        if hasattr(values, "keys"):
            if self._name not in values and not isinstance(self._family, KnownSigma):
                raise ValueError(f"truth must give {self._name!r}, on which the precision depends.")
            values = values.get(self._name, 0.0)
        return self._v(np.asarray(values, dtype=float).ravel())

    def around_prior_mean(self, sd: float) -> Region:
        box = {}
        for name, prior in self._family.design.items():
            mean, variance = prior.moments()
            box[name] = (mean - sd * math.sqrt(variance), mean + sd * math.sqrt(variance)) if sd else (mean, mean)
        return box

    def highest(self, region: Region) -> float:
        top = 1 if isinstance(self._family, Bernoulli) else math.inf
        low, high = np.clip(region[self._name], 0, top)
        return float(self._v(np.array([low, high, np.clip(0.5, low, high)])).max())

    def above(self, threshold: float) -> list[tuple[str, float, float]]:
        if isinstance(self._family, Bernoulli):
            edge = 2 * threshold / (1 + math.sqrt(max(1 - 4 * threshold, 0)))
            return [(self._name, edge, 1 - edge)] if threshold < 0.25 else []
        edge = threshold ** (1 / self._power)
        return [(self._name, edge, math.inf) if self._power > 0 else (self._name, -math.inf, edge)]


def _below(prior: Prior, x: float) -> float:
    if x <= 0 or x == math.inf:
        return float(x > 0)
    if isinstance(prior, InverseGamma):
        return 1 - _below(prior.reciprocal, 1 / x)
    if isinstance(prior, Beta):
        return float(special.betainc(*prior.shapes, min(x, 1)))
    assert isinstance(prior, Gamma)
    return float(special.gammainc(prior.shape, x * prior.shape / prior.mean))
