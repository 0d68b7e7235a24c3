"""Walks to a size at which a criterion's shortfall, here called its level, is about 1. Each size gets few studies."""

import math
from dataclasses import dataclass

import numpy as np

from pymc_samplesize import tuning
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.errors import NoVariance, SizeRefused, Unreliable
from pymc_samplesize.simulation.execution.block import Overflow
from pymc_samplesize.simulation.fitted import FittedSample
from pymc_samplesize.simulation.studies import Studies
from pymc_samplesize.sizes import round_up

_LONGEST_STEP = 16
_MOST_VALUES = 2 * 10**6
# Sizes from here on are taken from a ladder, so that searches can share studies and compiled code.
_LADDER_FROM = 20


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


class Approach:
    """It tries only multiples of ``step``. Beyond ``settled``, a level that has stopped falling will not fall again."""

    def __init__(self, studies: Studies, criterion: Criterion, max_n: int, settled: float, step: int) -> None:
        self._studies, self._criterion, self._settled, self.step = studies, criterion, settled, step
        self.max_n = round_up(max_n, step)
        self.levels: dict[int, float] = {}
        # Where each size costs a compilation, interpolate further rather than try another.
        self.reach = 1 if studies.setup.compiles_once else 2.5
        self._failures: dict[int, Exception] = {}

    def allowed(self, n: float) -> int:
        return min(round_up(min(n, 1e30), self.step), self.max_n)

    def on_ladder(self, n: float) -> int:
        if _LADDER_FROM * self.step <= n < self.max_n:
            spacing = math.log1p(1.8 * tuning.NEAR * self.reach)
            n = 2 * round(math.exp(round(math.log(n) / spacing) * spacing) / 2)
        return self.allowed(n)

    def datasets(self, n: int) -> tuple[int, int, int]:
        budget = self._studies.engine(n).budget
        more = budget.located if self._criterion.located else 1
        return (
            budget.first_look * more,
            budget.least * more,
            min(budget.most, _MOST_VALUES // len(self._studies.setup.labels)),
        )

    def level_of(self, results: FittedSample) -> float:
        return max(float(self._criterion.shortfall(results.law(self._criterion)).max()), 1e-300)

    def level(self, n: int) -> float:
        """Infinite at a size that is too small to be fitted."""
        if n in self.levels:
            return self.levels[n]
        self.levels[n] = np.inf
        if not self._studies.is_improper(n):
            try:
                level = self.level_of(self._studies.run(n, self.datasets(n)[0]))
                self._studies.refuse_unbounded(n, self._criterion)
                self.levels[n] = level
            except (Unreliable, Overflow, NoVariance, SizeRefused) as failure:
                if not (self._studies.is_tiny(n) or any(size > n and x < 1 for size, x in self.levels.items())):
                    del self.levels[n]
                    raise
                self._failures[n] = failure
        return self.levels[n]

    def walk(self, n: int) -> int:
        """Return a size whose level is about at the bound, past any size that fails."""
        for _ in range(40):
            self.level(n)
            failing = max((size for size, level in self.levels.items() if level >= 1), default=0)
            passing = min((size for size, level in self.levels.items() if level < 1 and size > failing), default=0)
            if failing and passing:
                if passing - failing <= max(self.step, 0.2 * failing) and self.levels[failing] == np.inf:
                    # The goal may well be met where the studies could not be fitted.
                    if failing in self._failures and not self._studies.is_tiny(failing):
                        raise self._failures[failing]
                    return passing
                guess = self.on_ladder(self._between(failing, passing))
            elif failing:
                guess = self._upward(failing)
            elif passing > self.step:
                guess = self.on_ladder(self._extrapolated(passing))
            elif (guess := self._past_hump()) == self.step:
                return guess
            fitted = [size for size, level in self.levels.items() if level < np.inf]
            nearest = min(fitted, key=lambda size: abs(math.log(size / guess)), default=0)
            if (
                nearest
                and abs(math.log(nearest / guess)) < 0.8 * tuning.NEAR * self.reach
                and (guess < self.max_n or passing)
            ):
                return nearest
            n = guess + self.step if self.levels.get(guess) == np.inf and guess < self.max_n else guess
        return n

    def _between(self, low: int, high: int) -> float:
        levels = self.levels[low], self.levels[high]
        if np.isfinite(levels[0]) and high < 4 * low:
            return min(max(crossing(low, levels[0], high, levels[1]), low), high)
        # Near a floor the curve is far from a power law, and secants would crawl.
        least = 0.1 if len(self.levels) < 3 else 0.35
        share = np.clip(np.nan_to_num(np.log(levels[0]) / np.log(levels[0] / levels[1]), nan=0.5), least, 1 - least)
        return low * (high / low) ** share

    def _extrapolated(self, n: int) -> float:
        # Sizes close together would give a slope that is mostly noise.
        if self.levels[n] == np.inf:
            return 4 * n
        apart = (size for size, level in self.levels.items() if max(size / n, n / size) >= 1.25 and level < np.inf)
        others = sorted(apart, key=lambda size: abs(math.log(size / n)))
        slope = math.log(self.levels[others[0]] / self.levels[n]) / math.log(others[0] / n) if others else -1
        step = np.nan_to_num(math.log(self.levels[n]) / np.clip(-slope, 0.02, 3), nan=99)
        return n * math.exp(np.clip(step, -math.log(_LONGEST_STEP), math.log(_LONGEST_STEP)))

    def _upward(self, n: int) -> int:
        level, floor = self.levels[n], None
        earlier = max((size for size, x in self.levels.items() if size * 3 <= n and x < np.inf), default=0)
        if earlier and n >= min(self._settled, self.max_n) and np.isfinite(level):
            # Fit floor + constant / n through the two sizes.
            floor = min(level, (n * level - earlier * self.levels[earlier]) / (n - earlier))
            if floor > 1 and floor > 0.9 * level:
                raise OutOfReach(n, np.inf, floor)
        if n == self.max_n:
            raise OutOfReach(n, n * level)
        guess = self.on_ladder(max(self._extrapolated(n), n * 4 if floor and floor > 1 else n))
        return max(guess, n)

    def _past_hump(self) -> int:
        """Where the smallest study is enough, the spread of u² may still lift the level above the bound further on."""
        sizes = sorted(self.levels)
        for n in (self.step * 2**i for i in range(1, 14)):
            if n > self.max_n:
                break
            if n not in sizes:
                return n
            if self.levels[n] < 0.6 and self.levels[n] < 0.9 * self.levels[n // 2]:
                break
        return self.step
