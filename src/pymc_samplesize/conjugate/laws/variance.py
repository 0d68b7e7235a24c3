"""Exact laws of the posterior variance, in the form that criteria reduce."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pymc_samplesize.conjugate.distributions.numerics import Values
from pymc_samplesize.conjugate.families.base import Family
from pymc_samplesize.laws.sample import TIE

QUANTILE_RANGE = (1e-100, 1e100)


@dataclass(frozen=True)
class ExactLaw:
    """The law of a family's statistic at each size in ``n``."""

    family: Family
    n: np.ndarray
    relative: bool = False

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(all="ignore"):
            return self.family.moments(self.n, self.relative)

    def mean(self) -> np.ndarray:
        return self._moments[0]

    def sd(self) -> np.ndarray:
        return self._moments[1]

    def below(self, bound: Values) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.family.chance(self.n, bound * (1 - TIE), self.relative)

    def quantile(self, probability: float) -> np.ndarray:
        return bisected_quantile(self.below, probability, len(self.n))


def bisected_quantile(
    below: Callable[[np.ndarray], np.ndarray], probability: float, size: int, tolerance: float = TIE
) -> np.ndarray:
    low, high = (np.full(size, end) for end in QUANTILE_RANGE)
    while np.any(high > low * (1 + tolerance)):
        middle = np.sqrt(low * high)
        reached = below(middle) >= probability - TIE
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return np.where(high < QUANTILE_RANGE[1], high, np.inf)


@dataclass(frozen=True)
class SameChance:
    """The uniform law from 0 that has a given ``chance`` of falling below ``bound``.

    Its quantiles lie on the same side of the bound as those of any law with that chance, so it settles a
    criterion without moments at the cost of one probability, where a true quantile would cost fifty.
    """

    chance: np.ndarray
    bound: float

    @property
    def _width(self) -> np.ndarray:
        return self.bound / (self.chance + TIE)

    def mean(self) -> np.ndarray:
        return self._width / 2

    def sd(self) -> np.ndarray:
        return self._width / np.sqrt(12)

    def quantile(self, probability: float) -> np.ndarray:
        return self._width * probability

    def below(self, bound: float) -> np.ndarray:
        return np.minimum(bound / self._width, 1)
