"""The smallest n from which a criterion keeps holding, exactly."""

from functools import cached_property

import numpy as np

from pymc_samplesize.conjugate import sawtooth
from pymc_samplesize.conjugate.curve import Curve
from pymc_samplesize.conjugate.family import CountFamily, Family
from pymc_samplesize.conjugate.laws import TIE, ExactLaw, SameChance
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.errors import ModelError

# Doubles count exactly up to here, with room to spare. Larger sizes are scanned only to word a refusal.
LARGEST_EXACT = 10**15
SCAN = np.concatenate([np.arange(1.0, 8), 2.0 ** np.r_[3:14, 14:30:2, 30:61:6]])


def scan_law(family: Family, relative: bool) -> ExactLaw:
    """The law at the sizes where every search starts. Criteria can share it."""
    with np.errstate(all="ignore"):
        marks = family.landmarks(relative)
    marks = marks[(marks > 1) & (marks < LARGEST_EXACT)]
    return ExactLaw(family, np.unique(np.concatenate([SCAN, np.floor(marks), np.ceil(marks)])), relative)


class Search:
    """The sizes at which ``criterion`` holds, for the family of ``scan``."""

    def __init__(self, criterion: Criterion, scan: ExactLaw):
        self._criterion, self._family = criterion, scan.family
        self._jagged = isinstance(self._family, CountFamily) and not criterion.moments
        self._curve = Curve(self._excess_at, scan.n, _excess(criterion, scan))

    @cached_property
    def rough_size(self) -> float:
        """The size to about three figures, leaving any sawtooth aside. Infinite past the scan."""
        last = self._curve.last_failure(peaks=not self._jagged, rtol=1e-3)
        return np.inf if last == SCAN[-1] else last + 1

    def size(self, max_n: int) -> int | None:
        """The smallest n from which the criterion keeps holding, or None if that is past ``max_n``."""
        limit = min(max_n, LARGEST_EXACT)
        if self.rough_size > limit:
            return None
        last = self._curve.last_failure(peaks=not self._jagged)
        if self._jagged:
            last = sawtooth.last_hit(lambda low, high: ~self._limit_passes(low, high), last, 2 * LARGEST_EXACT)
        return int(last) + 1 if last < limit else None

    def first_pass(self) -> int:
        """The smallest n at which the criterion holds, if only for a while."""
        first = self._curve.first_pass(dips=not self._jagged)
        if self._jagged:
            first = -sawtooth.last_hit(lambda low, high: self._limit_passes(-low, -high), -first, -1)
        return int(first)

    def _limit_passes(self, near: np.ndarray, far: np.ndarray) -> np.ndarray:
        assert isinstance(self._family, CountFamily)
        bound = self._criterion.bound
        with np.errstate(all="ignore"):
            chance = self._family.chance_limit(near, far, bound * (1 - TIE), self._criterion.relative)
        return self._criterion.level(SameChance(chance, bound)) < bound

    def _excess_at(self, n: np.ndarray) -> np.ndarray:
        return _excess(self._criterion, ExactLaw(self._family, n, self._criterion.relative))


def passes(family: Family, criterion: Criterion, n: float) -> bool:
    return bool(_excess(criterion, ExactLaw(family, np.array([n], dtype=float), criterion.relative)) < 0)


def prior_passes(family: Family, criterion: Criterion) -> bool:
    """Whether the goal is met before any data."""
    with np.errstate(all="ignore"):
        return bool(criterion.statistic(*np.array(family.before_data())) < criterion.bound * (1 - TIE))


def _excess(criterion: Criterion, law: ExactLaw) -> np.ndarray:
    """log(level / bound), which is negative where the criterion holds and nearly straight in log n."""
    bound = criterion.bound
    with np.errstate(all="ignore"):
        if criterion.moments:
            ratio = criterion.level(law) / (bound * (1 - TIE))
        else:
            ratio = criterion.level(SameChance(law.below(bound), bound)) / bound
    if np.isnan(ratio).any():
        raise ModelError(
            f"The priors and eps for {law.family.target!r} are too extreme to compute with. "
            "Rescale the data, or state a design prior nearer to the values that you expect."
        )
    return np.log(np.clip(ratio, 1e-300, 1e300))
