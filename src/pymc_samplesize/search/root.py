"""Finds where a criterion's shortfall, here called its level, crosses 1, then adds data sets until n is sure."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from pymc_samplesize import tuning
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.laws.simulated import standard_error
from pymc_samplesize.simulation.execution.block import BLOCK
from pymc_samplesize.simulation.fitted import FittedSample
from pymc_samplesize.simulation.studies import Studies

_MOST_ROWS = 6 * 10**7
_LONGEST_STEP = 16
_LEAST_PAIRED = 1 / 6
_MOST_VALUES = 2 * 10**6
# Sizes from here on are taken from a ladder, so that searches can share studies and compiled code.
_LADDER_FROM = 20


@dataclass
class SizeEstimate:
    """``crossing`` is where the level meets the bound, as a real number, and ``error`` its standard error."""

    crossing: float
    error: float
    freedom: int
    anchor: int
    neighbour: int
    results: FittedSample
    paired: FittedSample
    final: bool = False
    sure: bool = False

    @classmethod
    def at(cls, n: int, results: FittedSample) -> "SizeEstimate":
        """A size that was given, and not searched for."""
        return cls(n - 0.5, 0.0, 1, n, n, results, results, final=True, sure=True)

    @property
    def n(self) -> int:
        return max(1, math.floor(self.crossing) + 1)

    @property
    def interval(self) -> tuple[int, int]:
        reach = stdtrit(max(self.freedom, 1), 0.975) * self.error / max(self.crossing, 1)
        low, high = (max(1, math.floor(self.crossing * math.exp(min(x, 30))) + 1) for x in (-reach, reach))
        return low, high


@dataclass
class OutOfReach(Exception):
    """The goal is still missed at ``n``. ``floor`` is where the level is heading, if it has stopped falling."""

    n: int
    needed: float
    floor: float | None = None


def crossing(a: float, level_a: float, b: float, level_b: float) -> float:
    """Where the level, as a share of the bound, is 1. Its inverse is taken as linear in n, as a precision is."""
    slope = (1 / level_b - 1 / level_a) / (b - a)
    return a + (1 - 1 / level_a) / max(slope, 0.01 / (a * level_a)) if np.isfinite(level_a) else b


def crossing_level(a: float, level_a: float, b: float, level_b: float, n: float) -> float:
    """The level at n, on the same line."""
    return 1 / (1 / level_a + (1 / level_b - 1 / level_a) * (n - a) / (b - a))


class RootSearch:
    """``settled`` is a size beyond which a level that has stopped falling will not fall again."""

    def __init__(self, studies: Studies, criterion: Criterion, max_n: int, settled: float) -> None:
        self._studies, self._criterion, self._max_n, self._settled = studies, criterion, max_n, settled
        self.levels: dict[int, float] = {}
        # Where each size costs a compilation, interpolate further rather than try another.
        self._reach = 1 if studies.setup.compiles_once else 2.5

    def find(self, start: float, rtol: float, *, checked: bool = True) -> SizeEstimate:
        anchor, visited = self._approach(self._inside(start)), []
        while True:
            visited.append(anchor)
            root = self._refine(anchor, rtol, checked, may_move=len(visited) < 8 and visited.count(anchor) == 1)
            if root.n > self._max_n and (root.final or anchor == self._max_n):
                raise OutOfReach(self._max_n, root.crossing)
            if root.final:
                return root
            anchor = self._inside(np.clip(root.crossing, anchor / 3, anchor * 3))

    def _inside(self, n: float) -> int:
        if n >= _LADDER_FROM:
            step = math.log1p(1.8 * tuning.NEAR * self._reach)
            n = 2 * round(math.exp(round(math.log(min(n, 1e30)) / step) * step) / 2) if n < self._max_n else n
        return int(np.clip(np.ceil(n), 1, self._max_n))

    def _datasets(self, n: int) -> tuple[int, int, int]:
        budget = self._studies.engine(n).budget
        more = budget.located if self._criterion.located else 1
        return (
            budget.first_look * more,
            budget.least * more,
            min(budget.most, _MOST_VALUES // len(self._studies.setup.labels)),
        )

    def level_of(self, results: FittedSample) -> float:
        return max(float(self._criterion.shortfall(results.law(self._criterion)).max()), 1e-300)

    def _level(self, n: int) -> float:
        if n not in self.levels:
            self.levels[n] = self.level_of(self._studies.run(n, self._datasets(n)[0]))
            self._studies.refuse_unbounded(n, self._criterion)
        return self.levels[n]

    def _approach(self, n: int) -> int:
        """Walk to a size whose level is about at the bound, past any size that fails."""
        for _ in range(24):
            self._level(n)
            failing = max((size for size, level in self.levels.items() if level >= 1), default=0)
            passing = min((size for size, level in self.levels.items() if level < 1 and size > failing), default=0)
            if failing and passing:
                guess = self._inside(self._between(failing, passing))
            elif failing:
                guess = self._upward(failing)
            elif passing > 1:
                guess = self._inside(self._extrapolated(passing))
            elif (guess := self._past_hump()) == 1:
                return 1
            nearest = min(self.levels, key=lambda size: abs(math.log(size / guess)))
            if abs(math.log(nearest / guess)) < 0.8 * tuning.NEAR * self._reach and (guess < self._max_n or passing):
                return nearest
            n = guess
        return n

    def _between(self, low: int, high: int) -> float:
        levels = self.levels[low], self.levels[high]
        if np.isfinite(levels[0]) and high < 4 * low:
            return min(max(crossing(low, levels[0], high, levels[1]), low), high)
        share = np.clip(np.nan_to_num(np.log(levels[0]) / np.log(levels[0] / levels[1]), nan=0.5), 0.1, 0.9)
        return low * (high / low) ** share

    def _extrapolated(self, n: int) -> float:
        # Sizes close together would give a slope that is mostly noise.
        apart = (size for size in self.levels if max(size / n, n / size) >= 1.25)
        others = sorted(apart, key=lambda size: abs(math.log(size / n)))
        slope = math.log(self.levels[others[0]] / self.levels[n]) / math.log(others[0] / n) if others else -1
        step = np.nan_to_num(math.log(self.levels[n]) / np.clip(-slope, 0.02, 3), nan=99)
        return n * math.exp(np.clip(step, -math.log(_LONGEST_STEP), math.log(_LONGEST_STEP)))

    def _upward(self, n: int) -> int:
        level, floor = self.levels[n], None
        earlier = max((size for size in self.levels if size * 3 <= n), default=0)
        if earlier and n >= min(self._settled, self._max_n) and np.isfinite(level):
            # Fit floor + constant / n through the two sizes.
            floor = min(level, (n * level - earlier * self.levels[earlier]) / (n - earlier))
            if floor > 1 and floor > 0.9 * level:
                raise OutOfReach(n, np.inf, floor)
        if n == self._max_n:
            raise OutOfReach(n, n * level)
        guess = self._inside(max(self._extrapolated(n), n * 4 if floor and floor > 1 else n))
        return max(guess, n)

    def _past_hump(self) -> int:
        """Where one row is enough, the spread of u² may still lift the level above the bound further on."""
        sizes = sorted(self.levels)
        for n in (2**i for i in range(1, 14)):
            if n > self._max_n:
                break
            if n not in sizes:
                return n
            if self.levels[n] < 0.6 and self.levels[n] < 0.9 * self.levels[n // 2]:
                break
        return 1

    def _is_near(self, root: SizeEstimate, slack: float = 1) -> bool:
        if root.anchor <= tuning.SMALL_N and slack == 1:
            return min(root.anchor, root.neighbour) <= max(root.crossing, 1) <= max(root.anchor, root.neighbour)
        return abs(root.crossing - root.anchor) <= slack * max(
            1, tuning.NEAR * self._reach * root.anchor, 2 * root.error
        )

    def _neighbour(self, anchor: int, upward: bool) -> int:
        known = [
            n
            for n in self.levels
            if 1.18 <= max(n / anchor, anchor / n) <= 1.5 + self._reach and anchor > tuning.SMALL_N
        ]
        if known:
            return min(known, key=lambda n: abs(math.log(n / anchor)))
        step = 1 if anchor <= tuning.SMALL_N else round(anchor * (tuning.NEIGHBOUR - 1))
        upward = anchor == 1 or (upward and anchor + step <= self._max_n)
        return self._inside(
            anchor + step if upward else anchor - (1 if anchor <= tuning.SMALL_N else round(step / tuning.NEIGHBOUR))
        )

    def _refine(self, anchor: int, rtol: float, checked: bool, may_move: bool) -> SizeEstimate:
        studies = self._studies
        if checked:
            studies.check_engine(anchor)
        first_look, count, most = self._datasets(anchor)
        most = max(4 * count, min(most, _MOST_ROWS // studies.rows_per_dataset(anchor)))
        most = int(most * max(1, (0.01 / rtol) ** 2))
        count = max(first_look, count // 2 if rtol > 0.015 else count)
        neighbour, share = self._neighbour(anchor, upward=self._level(anchor) >= 1), _LEAST_PAIRED
        while True:
            count = -(-count // BLOCK) * BLOCK
            results = studies.run(anchor, count)
            studies.refuse_unbounded(anchor, self._criterion)
            self.levels[anchor] = self.level_of(results)
            few = count if anchor <= tuning.SMALL_N else max(first_look, int(count * share) // BLOCK * BLOCK)
            root = self._root(anchor, neighbour, results, studies.run(neighbour, few))
            # No n can be surer than a fraction of one row.
            wanted = max(rtol * root.crossing, 0.15)
            is_done = root.error <= wanted or len(set(root.interval)) == 1
            if (
                may_move
                and not self._is_near(root, slack=3 if count > 4096 else 1)
                and (is_done or abs(root.crossing - anchor) > 2 * root.error)
            ):
                return root
            if is_done or count >= most:
                if checked:
                    studies.check_results(anchor, results)
                root.final, root.sure = True, is_done and self._is_near(root, slack=3)
                return root
            # The further the answer lies from the anchor, the more of its error comes from the slope.
            share = float(np.clip(abs(root.crossing - anchor) / max(abs(neighbour - anchor), 1), _LEAST_PAIRED, 1))
            count = min(most, int(count * np.clip(1.2 * (root.error / wanted) ** 2, 1.25, 4)))

    def _root(self, anchor: int, neighbour: int, results: FittedSample, paired: FittedSample) -> SizeEstimate:
        """The level comes from all data sets at the anchor, and its slope from those fitted at both sizes."""
        criterion = self._criterion
        laws = [each.law(criterion) for each in (results, results.first(len(paired)), paired)]

        def estimate(factors: np.ndarray) -> float:
            level, here, there = (
                criterion.shortfall(law.reweighted(factors[: len(law.weights)])).clip(1e-300) for law in laws
            )
            pairs = zip(level, level * there / here, strict=True)
            return max(max(crossing(anchor, a, neighbour, b) for a, b in pairs), 0.0)

        error, freedom = standard_error(estimate, len(results), self._studies.truths.group)
        return SizeEstimate(estimate(np.ones(len(results))), float(error), freedom, anchor, neighbour, results, paired)
