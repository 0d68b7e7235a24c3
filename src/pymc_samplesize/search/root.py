"""Adds studies near the crossing of a criterion until n is sure. The answer always lies near sizes that were fitted."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from pymc_samplesize import progress, tuning
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.engines.base import CheckFailed
from pymc_samplesize.laws.simulated import SimulatedLaw, standard_error
from pymc_samplesize.search.approach import Approach, OutOfReach, crossing
from pymc_samplesize.simulation.execution.block import BLOCK
from pymc_samplesize.simulation.fitted import FittedSample
from pymc_samplesize.simulation.studies import Studies
from pymc_samplesize.simulation.witness import Bias
from pymc_samplesize.sizes import round_up

_MOST_ROWS = 6 * 10**7
_LEAST_PAIRED = 1 / 6
_MOST_MOVES = 24


@dataclass
class SizeEstimate:
    """Where the level is 1.

    Attributes
    ----------
    crossing, error : float
        As a real number, and its standard error from all sources.
    anchor, neighbour : int
        The sizes of ``results``, which give the level, and of ``paired``, which give its slope.
    shift : float
        What the witnesses added to the log of the level.
    sure : bool
        Whether the precision that was asked for was reached.
    ran_out : bool
        Whether the time did, before the search could end.
    """

    n: int
    interval: tuple[int, int]
    crossing: float
    error: float
    anchor: int
    neighbour: int
    results: FittedSample
    paired: FittedSample
    shift: float = 0
    sure: bool = True
    ran_out: bool = False

    @classmethod
    def at(cls, n: int, results: FittedSample) -> "SizeEstimate":
        """A size that was given, and not searched for."""
        return cls(n, (n, n), n - 0.5, 0.0, n, n, results, results)


def crossing_level(a: float, level_a: float, b: float, level_b: float, n: float) -> float:
    """The level at n, on the same line."""
    return 1 / (1 / level_a + (1 / level_b - 1 / level_a) * (n - a) / (b - a))


@dataclass
class _Line:
    """Through the levels at two sizes. ``bend`` is how far a power law through them would move the crossing."""

    crossing: float
    error: float
    freedom: int
    bend: float
    elasticity: float
    log_level: float
    log_level_error: float
    has_sure_slope: bool


class RootSearch:
    """See ``Approach``. Without ``checked``, the engines' checks and the witnesses are left out."""

    def __init__(
        self, studies: Studies, criterion: Criterion, max_n: int, settled: float, step: int = 1, *, checked: bool = True
    ) -> None:
        self._studies, self._criterion, self._step, self._checked = studies, criterion, step, checked
        self.approach = Approach(studies, criterion, max_n, settled, step)
        # The largest size that surely fails, and the smallest above it that surely passes.
        self._failing, self._passing = 0.0, np.inf
        self._bias, self._confirmed_at = Bias(), 0

    def find(self, start: float, rtol: float) -> SizeEstimate:
        approach, visited = self.approach, []
        anchor = approach.walk(approach.on_ladder(start))
        while True:
            found, is_final = self._refine(anchor, rtol, slack=3 if anchor in visited else 1)
            visited.append(anchor)
            if found.n > approach.max_n and (is_final or anchor == approach.max_n):
                raise OutOfReach(approach.max_n, found.crossing)
            is_final = is_final and self._ends_hold(found)
            is_narrow = self._passing - self._failing <= max(self._step, rtol * self._failing)
            if not is_final and (is_narrow or len(visited) == _MOST_MOVES):
                found, is_final = self._in_bracket(found, is_narrow), True
            if is_final:
                if self._checked:
                    self._confirm(anchor, rtol)
                    self._studies.check_results(anchor, found.results)
                return found
            anchor = self._next(found, visited)

    def so_far(self) -> SizeEstimate | None:
        """From the studies in hand, once the time is up. None unless sizes on both sides of the answer were fitted."""
        levels = {n: level for n, level in self.approach.levels.items() if level < np.inf}
        failing = max((n for n, level in levels.items() if level >= 1), default=0)
        passing = min((n for n in levels if n > failing), default=0)
        if not (failing and passing):
            return None
        anchor = min(failing, passing, key=lambda n: abs(math.log(levels[n])))
        # A neighbour too close would give a slope that is mostly noise.
        apart = {n: abs(math.log(n / anchor)) for n in levels if n != anchor}
        neighbour = min(apart, key=lambda n: (apart[n] < 0.16 and not self._is_small(anchor), apart[n]))
        results = self._studies.so_far(anchor)
        paired = self._studies.so_far(neighbour).first(len(results))
        try:
            self._studies.check_results(anchor, results)
        except CheckFailed:
            return None
        line = self._line(anchor, neighbour, results, paired)
        is_confirmed = abs(anchor - self._confirmed_at) <= 0.15 * anchor
        if is_confirmed:
            self._inherit_findings(anchor)
        bias = self._bias.error if is_confirmed else tuning.MOST_CORRECTED / 2
        error = math.hypot(line.error, line.elasticity * bias * line.crossing, line.bend)
        low, high = self._interval(line.crossing, error, line.freedom)
        if abs(line.crossing - anchor) > max(self._step, 4 * tuning.NEAR * anchor):
            low, high = min(low, failing + self._step), max(high, passing)
        found = self._size(line.crossing), (low, high), line.crossing, error, anchor, neighbour, results, paired
        return SizeEstimate(*found, self._bias.shift, sure=False, ran_out=True)

    def _next(self, found: SizeEstimate, visited: list[int]) -> int:
        approach, low, high = self.approach, self._failing, self._passing
        guess = float(np.clip(found.crossing, found.anchor / 3, found.anchor * 3))
        # Secants alone crawl along a curve with steps.
        if not low < guess < high or (len(visited) > 2 and len(visited) % 2 and low and high < np.inf):
            guess = math.sqrt(low * high) if low and high < np.inf else 1.5 * low or high / 1.5
        anchor = approach.on_ladder(guess)
        if anchor in visited or len(visited) > 2 or not low < anchor < high:
            anchor = approach.allowed(guess)
        if anchor >= high > low + self._step:
            anchor = int(high) - self._step
        if approach.level(anchor) == np.inf:
            self._failing = anchor
            return (
                self._next(found, visited) if high - anchor > self._step and anchor < approach.max_n else found.anchor
            )
        return anchor

    def _in_bracket(self, found: SizeEstimate, is_narrow: bool) -> SizeEstimate:
        if not self._passing < np.inf:
            raise OutOfReach(found.anchor, max(found.crossing, 2 * found.anchor))
        low, high = int(self._failing) + self._step, int(self._passing)
        n = high if is_narrow else int(np.clip(found.anchor, low, high))
        spread = (high - low) / 4 + self._bias.error * n
        reach = round(2 * self._bias.error * n)
        return replace(
            found,
            n=n,
            interval=(max(self._step, low - reach), high + reach),
            crossing=n - 0.5,
            error=spread,
            sure=is_narrow,
        )

    def _note(self, n: int, log_level: float, error: float) -> None:
        if log_level >= tuning.SURE_SIDE * error:
            self._failing = max(self._failing, n)
            self._passing = self._passing if self._passing > n else np.inf
        elif log_level < -tuning.SURE_SIDE * error and n > self._failing:
            self._passing = min(self._passing, n)

    def _is_small(self, n: int) -> bool:
        return n <= max(tuning.SMALL_N, 5 * self._step)

    def _is_near(self, line: _Line, anchor: int, neighbour: int, wanted: float, slack: float) -> bool:
        crossing = max(line.crossing, self._step)
        if self._is_small(anchor):
            margin = 0 if slack == 1 else self._step / 2
            return min(anchor, neighbour) - margin <= crossing <= max(anchor, neighbour) + margin
        near = tuning.NEAR * self.approach.reach * anchor
        is_straight = line.bend <= max(wanted, line.error) * self.approach.reach / 2.5
        return (
            abs(crossing - anchor) <= max(self._step, min(slack * max(near, 2 * line.error), 4 * near)) and is_straight
        )

    def _neighbour(self, anchor: int) -> int:
        approach, upward = self.approach, self.approach.level(anchor) >= 1
        if self._is_small(anchor):
            above, below = anchor + self._step, anchor - self._step
        else:
            apart = {n: max(n / anchor, anchor / n) for n, level in approach.levels.items() if level < np.inf}
            if known := [n for n in apart if 1.18 <= apart[n] <= 1.5 + approach.reach]:
                return min(known, key=apart.__getitem__)
            above, below = approach.on_ladder(anchor * tuning.NEIGHBOUR), approach.on_ladder(anchor / tuning.NEIGHBOUR)
        return above if not below or (upward and anchor < above <= approach.max_n) else below

    def _confirm(self, anchor: int, rtol: float) -> None:
        if self._checked and abs(anchor - self._confirmed_at) > 0.15 * anchor:
            datasets = self.approach.datasets(anchor)[0]
            self._studies.check_engine(anchor)
            self._bias = self._studies.confirm(
                anchor, self._criterion, datasets, tuning.MOST_CORRECTED, max(rtol, 0.01) / 2
            )
            self._confirmed_at = anchor
            self._failing, self._passing = (0.0, np.inf) if self._bias.shift else (self._failing, self._passing)
        elif self._checked:
            self._inherit_findings(anchor)

    def _inherit_findings(self, anchor: int) -> None:
        findings = self._studies.findings(anchor)
        findings.update(self._studies.findings(self._confirmed_at) | findings)

    def _refine(self, anchor: int, rtol: float, slack: float) -> tuple[SizeEstimate, bool]:
        """Also says whether the crossing is near enough to the anchor to stand."""
        studies, approach = self._studies, self.approach
        # The neighbour comes first, as it is often what brackets the answer.
        neighbour, share = self._neighbour(anchor), _LEAST_PAIRED
        has_neighbour = approach.level(neighbour) < np.inf
        self._confirm(anchor, rtol)
        first_look, count, most = approach.datasets(anchor)
        most = int(
            max(4 * count, min(most, _MOST_ROWS // studies.rows_per_dataset(anchor))) * max(1, (0.01 / rtol) ** 2)
        )
        count = max(first_look, count // 2 if rtol > 0.015 else count)
        if not has_neighbour:
            results = studies.run(anchor, count)
            if self._is_small(anchor) and approach.level_of(results) < 1:
                return SizeEstimate.at(anchor, results), True
            neighbour = approach.allowed(max(anchor + 1, 1.2 * anchor))
        while True:
            count = -(-count // BLOCK) * BLOCK
            results = studies.run(anchor, count)
            studies.refuse_unbounded(anchor, self._criterion)
            approach.levels[anchor] = approach.level_of(results)
            few = count if self._is_small(anchor) else max(first_look, int(count * share) // BLOCK * BLOCK)
            paired = studies.run(neighbour, few)
            line = self._line(anchor, neighbour, results, paired)
            self._note(anchor, line.log_level, line.log_level_error)
            low, high = self._interval(line.crossing, line.error, line.freedom)
            progress.estimate(f"So far n = {self._size(line.crossing):,} ({low:,} to {high:,})")
            # No n can be surer than a fraction of one row.
            wanted = max(rtol * line.crossing, 0.15 * self._step if self._is_small(anchor) else 0.15)
            is_done = line.error <= wanted or low == high
            is_near = self._is_near(
                line, anchor, neighbour, wanted, 3 if count > 4096 and not self._is_small(anchor) else slack
            )
            if is_done or count >= most or (not is_near and abs(line.crossing - anchor) > 2 * line.error):
                break
            if not line.has_sure_slope and 2 * few <= count:
                share = min(1, 3 * few / count)
                continue
            # The further the answer lies from the anchor, the more of its error comes from the slope.
            share = float(np.clip(abs(line.crossing - anchor) / abs(neighbour - anchor), _LEAST_PAIRED, 1))
            count = min(most, int(count * np.clip(1.2 * (line.error / wanted) ** 2, 1.25, 4)))
        unseen = math.hypot(line.elasticity * self._bias.error, tuning.LEAST_ERROR) * line.crossing
        error = math.hypot(line.error, unseen, 0 if self._is_small(anchor) else line.bend / 2)
        freedom = int(line.freedom * min(10, error / max(line.error, 1e-300)) ** 2)
        interval, n = self._interval(line.crossing, error, freedom), self._size(line.crossing)
        return SizeEstimate(
            n, interval, line.crossing, error, anchor, neighbour, results, paired, self._bias.shift, is_done
        ), is_near

    def _size(self, crossing: float) -> int:
        return round_up(math.floor(crossing) + 1, self._step)

    def _interval(self, crossing: float, error: float, freedom: int) -> tuple[int, int]:
        reach = min(stdtrit(max(freedom, 1), 0.975) * error / max(crossing, 1), 30)
        return self._size(crossing * math.exp(-reach)), self._size(crossing * math.exp(reach))

    def _levels(self, laws: list[SimulatedLaw], factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The level comes from all data sets at the anchor, and its change from those fitted at both sizes."""
        level, here, there = (
            self._criterion.shortfall(law.reweighted(factors[: len(law.weights)])).clip(1e-300) for law in laws
        )
        level = level * math.exp(self._bias.shift)
        return level, level * there / here

    def _laws(self, results: FittedSample, paired: FittedSample) -> list[SimulatedLaw]:
        return [each.law(self._criterion) for each in (results, results.first(len(paired)), paired)]

    def _line(self, anchor: int, neighbour: int, results: FittedSample, paired: FittedSample) -> _Line:
        laws = self._laws(results, paired)

        def estimate(factors: np.ndarray) -> np.ndarray:
            here, there = self._levels(laws, factors)
            crossings = [max(crossing(anchor, a, neighbour, b), 0.0) for a, b in zip(here, there, strict=True)]
            worst = int(np.argmax(crossings))
            return np.array([crossings[worst], np.log(here.max()), np.log(there[worst] / here[worst])])

        errors, freedom = standard_error(estimate, len(results), self._studies.truths.group)
        found, log_level, change = estimate(np.ones(len(results)))
        elasticity = 1 / max(-change / math.log(neighbour / anchor), 0.02)
        bend = abs(found - anchor * math.exp(np.clip(log_level * elasticity, -30, 30)))
        return _Line(found, errors[0], freedom, bend, elasticity, log_level, errors[1], errors[2] < abs(change) / 4)

    def _ends_hold(self, found: SizeEstimate) -> bool:
        """A narrow interval claims more than a smooth curve can show, where rare rows give the true one steps."""
        if (
            not self._studies.setup.compiles_once
            or self._is_small(found.anchor)
            or found.error > 0.004 * found.crossing
        ):
            return True
        low, high = found.interval[0] - self._step, min(found.interval[1], self.approach.max_n)
        for n in {low, high} - {found.anchor}:
            laws = self._laws(found.results, self._studies.run(n, BLOCK))

            def log_level(factors: np.ndarray, laws: list[SimulatedLaw] = laws) -> float:
                return float(np.log(self._levels(laws, factors)[1].max()))

            error = standard_error(log_level, len(found.results), 1)[0]
            self._note(n, log_level(np.ones(len(found.results))), 1.5 * float(error) + tuning.LEAST_ERROR / 10)
        return self._failing < found.interval[1] and self._passing > low
