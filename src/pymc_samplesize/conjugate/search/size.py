"""The smallest n from which a criterion keeps holding, exactly."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from pymc_samplesize.arguments import MOST_N
from pymc_samplesize.conjugate.families.base import CountFamily, Family
from pymc_samplesize.conjugate.laws.outcomes import OutcomeLaw
from pymc_samplesize.conjugate.laws.variance import ExactLaw, SameChance
from pymc_samplesize.conjugate.search import sawtooth
from pymc_samplesize.conjugate.search.curve import Curve
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.errors import ModelError
from pymc_samplesize.laws.sample import TIE

# Sizes past MOST_N are scanned only to word a refusal.
SCAN = np.concatenate([np.arange(1.0, 8), 2.0 ** np.r_[3:14, 14:30:2, 30:61:6]])
# Laws that need quadrature and roots keep their digits this far.
_LARGEST_BY_QUADRATURE = 2.0**42

type SizedLaw = ExactLaw | OutcomeLaw


def law_at(family: Family, criterion: Criterion, n: object) -> SizedLaw:
    sizes = np.array(n, dtype=float, ndmin=1)
    if criterion.is_variance:
        return ExactLaw(family, sizes, criterion.is_relative)
    return OutcomeLaw(family, sizes, criterion)


def scan_law(family: Family, criterion: Criterion) -> SizedLaw:
    """The law at the sizes where every search starts. The variance criteria can share it."""
    with np.errstate(all="ignore"):
        marks = family.landmarks(criterion.is_relative)
    marks = marks[(marks > 1) & (marks < MOST_N)]
    sizes = np.unique(np.concatenate([SCAN, np.floor(marks), np.ceil(marks)]))
    return law_at(family, criterion, sizes if criterion.is_variance else sizes[sizes <= _LARGEST_BY_QUADRATURE])


class Search:
    """The sizes at which ``criterion`` holds, for the family of ``scan``."""

    def __init__(self, criterion: Criterion, scan: SizedLaw):
        self._criterion, self._scan = criterion, scan
        self._jagged = isinstance(scan.family, CountFamily) and criterion.share not in (None, 1)
        self._curve = self._curve_of(scan)

    def _curve_of(self, scan: SizedLaw) -> Curve:
        return Curve(lambda n: _excess(self._criterion, replace(scan, n=n)), scan.n, _excess(self._criterion, scan))

    @cached_property
    def rough_size(self) -> float:
        """The size to about three figures, leaving any sawtooth aside. Infinite past the scan."""
        last = self._curve.last_failure(peaks=not self._jagged, rtol=1e-3)
        return np.inf if last == self._scan.n[-1] else last + 1

    def size(self, max_n: int) -> int | None:
        """The smallest n from which the criterion keeps holding, or None if that is past ``max_n``."""
        limit, scan = min(max_n, MOST_N), self._scan
        if self.rough_size > limit:
            return None
        last = self._curve.last_failure(peaks=not self._jagged)
        if self._jagged and isinstance(scan, OutcomeLaw):
            end = self._curve_of(replace(scan, luck=-1)).last_failure(peaks=True)
            last = sawtooth.last_hit(lambda low, high: self._on_teeth(scan, low, high, passes=False), last, end)
        elif self._jagged:
            last = sawtooth.last_hit(lambda low, high: ~self._limit_passes(low, high), last, 2 * MOST_N)
        return int(last) + 1 if last < limit else None

    def first_pass(self) -> int:
        """The smallest n at which the criterion holds, if only for a while."""
        first, scan = self._curve.first_pass(dips=not self._jagged), self._scan
        if self._jagged and isinstance(scan, OutcomeLaw):
            end = self._curve_of(replace(scan, luck=1)).first_pass(dips=True)
            first = -sawtooth.last_hit(lambda low, high: self._on_teeth(scan, -low, -high, passes=True), -first, -end)
        elif self._jagged:
            first = -sawtooth.last_hit(lambda low, high: self._limit_passes(-low, -high), -first, -1)
        return int(first)

    def _on_teeth(self, scan: OutcomeLaw, near: np.ndarray, far: np.ndarray, passes: bool) -> np.ndarray:
        """Whether some size in each range may pass, or may fail. Along one tooth, the two ends decide."""
        sizes, at = np.unique([near, far], return_inverse=True)
        law = replace(scan, n=sizes)
        hits, teeth = (_excess(self._criterion, law) < 0) == passes, law.teeth(self._criterion.bound)
        return hits[at].any(axis=0) | (teeth[at[0]] != teeth[at[1]])

    def _limit_passes(self, near: np.ndarray, far: np.ndarray) -> np.ndarray:
        family, bound = self._scan.family, self._criterion.bound
        assert isinstance(family, CountFamily)
        with np.errstate(all="ignore"):
            chance = family.chance_limit(near, far, bound * (1 - TIE), self._criterion.is_relative)
        return self._criterion.reduce(SameChance(chance, bound)) < bound


def passes(family: Family, criterion: Criterion, n: object) -> np.ndarray:
    return _excess(criterion, law_at(family, criterion, n)) < 0


def prior_passes(family: Family, criterion: Criterion) -> bool:
    """Whether the goal is met before any data."""
    with np.errstate(all="ignore"):
        return bool(criterion.statistic(family.posterior(np.zeros(1), np.zeros(1))) < criterion.bound * (1 - TIE))


def _excess(criterion: Criterion, law: SizedLaw) -> np.ndarray:
    """Negative where the criterion holds, and nearly straight in log n."""
    bound = criterion.bound
    with np.errstate(all="ignore"):
        if criterion.share in (None, 1):
            ratio = criterion.shortfall(law) / (1 - TIE)
        else:
            ratio = criterion.reduce(SameChance(law.below(bound), bound)) / bound
    if np.isnan(ratio).any():
        raise ModelError(
            f"The priors and the goal for {law.family.target!r} are too extreme to compute with. "
            "Rescale the data, or state a design prior nearer to the values that you expect."
        )
    return np.log(np.clip(ratio, 1e-300, 1e300))
