"""Find the last whole number with a property by ruling out ranges, for curves that are not smooth."""

from collections.abc import Callable

import numpy as np

# A range can be ruled out if it is about as long as it is far from the crossing. Near it, try every size.
LADDER = np.concatenate([np.arange(1, 24), np.floor(24 * 1.7 ** np.arange(62))])
SPLITS = np.linspace(0, 1, 9)


def last_hit(may_hit: Callable[[np.ndarray, np.ndarray], np.ndarray], known: float, end: float) -> float:
    """The last hit after ``known`` and up to ``end``, or ``known`` if there is none.

    ``may_hit(low, high)`` is false only for ranges without a hit, and is exact where low equals high.
    """
    low = known + LADDER[end - known >= LADDER]
    high = np.append(low[1:] - 1, end)[: len(low)]
    while low.size:
        is_open = may_hit(low, high)
        known = high[is_open & (low == high)].max(initial=known)
        is_open &= high > known
        low, high = low[is_open, None], high[is_open, None]
        # The last size of each range is tried alone, since a hit there closes all that comes before it.
        edges = np.hstack([np.floor(low + (high - low) * SPLITS), high + 1])
        low, high = edges[:, :-1].ravel(), edges[:, 1:].ravel() - 1
        low, high = low[low <= high], high[low <= high]
    return float(known)
