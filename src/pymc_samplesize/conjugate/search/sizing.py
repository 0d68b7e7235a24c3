"""The exact size for one criterion, with the refusals and the notes that go with it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pymc_samplesize import advice, tuning
from pymc_samplesize.arguments import MOST_N
from pymc_samplesize.conjugate.families.base import Family
from pymc_samplesize.conjugate.search.size import Search, law_at, passes, prior_passes, scan_law
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.errors import Unreachable
from pymc_samplesize.sizes import round_up

_ENDLESS = 1e14


def ceiling(family: Family, criterion: Criterion) -> np.ndarray:
    return law_at(family, criterion, _ENDLESS).below(criterion.bound).round(6)


def refuse_infinite(family: Family, criterion: Criterion, pilot_rows: int = 0) -> None:
    if reason := family.why_infinite(criterion.moments, criterion.is_relative):
        raise Unreachable("\n".join([reason, *_prior_notes(family, criterion, np.inf, pilot_rows)]))
    if criterion.share == 1 and not family.widest(np.ones(1)):
        raise Unreachable(
            f"No n meets {criterion!r}: in the {family.label} model some possible data give a longer interval at "
            "every n. Ask for nearly all outcomes, as with probability=0.95."
        )


class Sizing:
    def __init__(self, family: Family, criterion: Criterion, max_n: int, pilot_rows: int = 0) -> None:
        self.family, self.criterion, self._max_n, self._pilot_rows = family, criterion, max_n, pilot_rows
        refuse_infinite(family, criterion, pilot_rows)
        if criterion.has_ceiling:
            advice.refuse_above_ceiling(criterion, [family.target], ceiling(family, criterion))
        self._scan = scan_law(family, criterion)
        self._search = Search(criterion, self._scan)
        if (n := self._search.size(max_n)) is None:
            limit = min(max_n, MOST_N)
            needed = max(self._search.rough_size, limit + 1)
            reached = criterion.achieved(law_at(family, criterion, limit))
            notes = _prior_notes(family, criterion, needed, pilot_rows)
            raise advice.past_limit(criterion, family.target, limit, needed, reached, notes)
        self.n = n

    @cached_property
    def first_pass(self) -> int:
        return self._search.first_pass()

    def on_average(self) -> int | None:
        goal = self.criterion.on_average()
        if goal is None or self.family.why_infinite(1, goal.is_relative):
            return None
        return Search(goal, self._scan).size(self._max_n)

    def notes(self, after_pilot: bool) -> list[str]:
        notes = _prior_notes(self.family, self.criterion, self.n, self._pilot_rows)
        notes += [advice.prior_suffices(after_pilot)] * prior_passes(self.family, self.criterion)
        if self.first_pass < self.n:
            notes.append(
                f"The criterion first holds at n = {self.first_pass:,}, but fails again at n = {self.n - 1:,}. "
                f"From n = {self.n:,} it keeps holding."
            )
        return notes


def in_multiples(found: Sequence[Sizing], multiple: int, max_n: int) -> int:
    """The smallest multiple from which all multiples pass. It can lie below the last tooth of a sawtooth."""
    n = round_up(max(each.n for each in found), multiple)
    while multiple > 1 and n > multiple and all(passes(x.family, x.criterion, n - multiple) for x in found):
        n -= multiple
    if n > max_n:
        raise advice.no_multiple(multiple, n, max_n)
    return n


def _prior_notes(family: Family, criterion: Criterion, needed: float, pilot_rows: int) -> list[str]:
    """Warn where the design prior's extremes, and not the values it expects, decide the size."""
    names = list(family.design) if criterion.located else family.influential(criterion.is_relative)
    priors = {name: family.design[name] for name in names}
    drivers = [name for name, prior in priors.items() if not prior.fixed]
    if not drivers or criterion.share == 1:
        return []
    typical = {name: prior.typical for name, prior in priors.items()}
    at_typical = family.with_design(typical)
    if at_typical.why_infinite(criterion.moments, criterion.is_relative):
        return []
    notes = [
        f"Do not rely on this result. The design prior of {name!r} spreads over so many orders of "
        "magnitude that most studies drawn from it are like no real one, and the size that they need "
        "can be far too small or far too large."
        for name in drivers
        if priors[name].diffuse
    ]
    # One evaluation spares most plans a second search.
    threshold = min(needed, MOST_N) // tuning.VAGUE_RATIO
    if not notes and (threshold < 1 or not passes(at_typical, criterion, threshold)):
        return []
    typical_n = Search(criterion, scan_law(at_typical, criterion)).rough_size
    if notes or needed / typical_n >= tuning.VAGUE_RATIO:
        notes.append(advice.vague_prior(drivers, typical, typical_n, pilot_rows))
    return notes
