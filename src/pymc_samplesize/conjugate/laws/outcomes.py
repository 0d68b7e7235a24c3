"""The exact law of any statistic of a conjugate posterior, from the law of the rows' total and squares."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr

from pymc_samplesize.conjugate.distributions.numerics import Values
from pymc_samplesize.conjugate.families.base import CountFamily, Family
from pymc_samplesize.conjugate.laws.variance import bisected_quantile
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.laws.sample import TIE

# Nine even points on a panel carry two rules. Where they disagree by more than this, the panel is split.
_TOLERANCE = 2e-7
_NINTHS = np.linspace(0, 1, 9)
_SIMPSON = np.array([1, 4, 2, 4, 2, 4, 2, 4, 1])
_BOOLE = np.array([7, 32, 12, 32, 14, 32, 12, 32, 7])
_FIRST_PANELS = np.array([-6.5, -4, -2.6, -1.3, 0, 1.3, 2.6, 4, 6.5])


@dataclass(frozen=True)
class Crossings:
    """The totals at which a study stops (``sign`` 1) or starts (-1) meeting the goal, for each ``owner``."""

    owner: np.ndarray
    total: np.ndarray
    sign: np.ndarray
    met_at_top: np.ndarray


@dataclass(frozen=True)
class OutcomeLaw:
    """The law of a criterion's statistic at each size in ``n``. Satisfies ``criteria.Law``.

    With ``luck`` of -1 or 1, ``below`` gives a smooth floor or ceiling of the sawtooth that counts make.
    """

    family: Family
    n: np.ndarray
    criterion: Criterion
    luck: int = 0

    def _statistic(self, n: Any, total: Any, squares: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.criterion.statistic(self.family.posterior(n, total, squares))

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(all="ignore"):
            rule, squares = self.family.outcomes(self.n, 16 if self.criterion.located else 1)
            return rule.moments(self._statistic(self.n[rule.owner], rule.nodes, squares))

    def mean(self) -> np.ndarray:
        return self._moments[0]

    def sd(self) -> np.ndarray:
        return self._moments[1]

    def quantile(self, probability: float) -> np.ndarray:
        if probability == 1:
            return np.max([self.criterion.statistic(each) for each in self.family.widest(self.n)], axis=0)
        return bisected_quantile(self.below, probability, len(self.n), tolerance=1e-8)

    def below(self, bound: Values) -> np.ndarray:
        bounds = np.broadcast_to(bound * (1 - TIE), self.n.shape)
        with np.errstate(all="ignore"):
            if self.family.has_squares:
                return self._over_squares(bounds)
            return self._given(self.n, 0 * self.n, bounds)

    def teeth(self, bound: float) -> np.ndarray:
        """A number that stays the same along one tooth of the sawtooth, where the chance is smooth."""
        bounds = np.full_like(self.n, bound * (1 - TIE))
        with np.errstate(all="ignore"):
            found = self._crossings(self.n, 0 * self.n, bounds)
            n, last = self.n[found.owner], self._last_counts(self.n, found, bounds)
        # Where nearly every trial succeeds, it is the number of failures that stays put.
        steady = np.where((last > n / 2) & bool(self.family.turning_means), last - n, last)
        return np.bincount(found.owner, (steady + 0.5) * (np.pi + found.sign), len(self.n)) + found.met_at_top

    def _given(self, n: np.ndarray, squares: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        found = self._crossings(n, squares, bounds)
        totals = found.total
        if isinstance(self.family, CountFamily):
            totals = totals - (found.sign != self.luck) if self.luck else self._last_counts(n, found, bounds)
        under = self.family.total_at_most(n[found.owner], squares[found.owner], totals)
        return (found.met_at_top + np.bincount(found.owner, found.sign * under, len(n))).clip(0, 1)

    def _last_counts(self, n: np.ndarray, found: Crossings, bounds: np.ndarray) -> np.ndarray:
        """The last whole count before each crossing. The nearest is tried, so that rounding cannot decide."""
        nearest = np.round(found.total)
        is_met = self._statistic(n[found.owner], nearest, 0.0) < bounds[found.owner]
        is_tied = np.abs(found.total - nearest) < 1e-6
        return np.where(is_tied, nearest - (is_met != (found.sign > 0)), np.floor(found.total))

    def _crossings(self, n: np.ndarray, squares: np.ndarray, bounds: np.ndarray) -> Crossings:
        # SciPy's optimisers take a quarter of a second to import, which the variance criteria do without.
        from scipy.optimize.elementwise import find_root

        def excess(total: np.ndarray, n: np.ndarray, squares: np.ndarray, bound: np.ndarray) -> np.ndarray:
            return np.log((self._statistic(n, total, squares) / bound).clip(1e-300, 1e300))

        family, landmarks = self.family, self.criterion.landmarks
        grid = family.likely_totals(n, squares, 65 if landmarks is None else 5)
        marks = [family.total_at(n, mean) for mean in (*(landmarks or ()), *family.turning_means)]
        grid = np.sort(np.column_stack([grid, *(x.clip(grid.min(axis=1), grid.max(axis=1)) for x in marks)]))
        met = excess(grid, n[:, None], squares[:, None], bounds[:, None]) < 0
        owner, step = np.nonzero(met[:, 1:] != met[:, :-1])
        ends, given = (grid[owner, step], grid[owner, step + 1]), (n[owner], squares[owner], bounds[owner])
        totals = find_root(excess, ends, args=given, tolerances={"fatol": 1e-11}).x if len(owner) else ends[0]
        return Crossings(owner, totals, np.where(met[owner, step], 1, -1), met[:, -1])

    def _over_squares(self, bounds: np.ndarray) -> np.ndarray:
        """Integrate over the Normal score of the squares, splitting the panels in which the chance turns sharply."""
        owner = np.repeat(np.arange(len(self.n)), len(_FIRST_PANELS) - 1)
        start, width = np.tile(_FIRST_PANELS[:-1], len(self.n)), np.tile(np.diff(_FIRST_PANELS), len(self.n))
        chance = np.zeros(len(self.n))
        while len(owner):
            scores, at = start[:, None] + width[:, None] * _NINTHS, np.repeat(owner, len(_NINTHS))
            given = self._given(self.n[at], self.family.squares_at(self.n[at], scores.ravel()), bounds[at])
            density, mass = np.exp(-(scores**2) / 2), ndtr(start + width) - ndtr(start)
            rough, fine = (
                mass * (density * given.reshape(scores.shape) @ w) / (density @ w) for w in (_SIMPSON, _BOOLE)
            )
            split = np.abs(fine - rough) > _TOLERANCE
            chance += np.bincount(owner[~split], fine[~split], len(chance))
            start = (start[split, None] + width[split, None] * _NINTHS[:-1]).ravel()
            owner, width = np.repeat(owner[split], 8), np.repeat(width[split] / 8, 8)
        return chance / (ndtr(_FIRST_PANELS[-1]) - ndtr(_FIRST_PANELS[0]))
