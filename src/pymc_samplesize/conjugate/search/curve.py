"""Find where a smooth function of whole numbers last reaches 0, from few evaluations."""

from collections.abc import Callable

import numpy as np

QUARTERS = np.array([0.25, 0.5, 0.75])
# Probes about the interpolated crossing, as shares of the bracket. One pair usually encloses the true one.
NEAR_GUESS = np.array([-1 / 32, -1 / 4096, 1 / 4096, 1 / 32])


class Curve:
    """The values of ``excess`` found so far. A size fails where its excess is 0 or more."""

    def __init__(self, excess: Callable[[np.ndarray], np.ndarray], sizes: np.ndarray, values: np.ndarray):
        self._excess = excess
        self.sizes, self.values = sizes, values

    def last_failure(self, *, peaks: bool, rtol: float = 0) -> float:
        """The largest failing size, or 0. With ``peaks``, humps between known sizes are climbed too."""
        while True:
            last, probes = _next_probes(self.sizes, self.values, self.values >= 0, peaks, rtol)
            if not self._add(probes):
                return last

    def first_pass(self, *, dips: bool) -> float:
        """The smallest passing size."""
        while True:
            first, probes = _next_probes(self.sizes[::-1], -self.values[::-1], self.values[::-1] < 0, dips, 0)
            if not self._add(probes):
                return first

    def _add(self, probes: np.ndarray) -> bool:
        new = np.setdiff1d(np.round(probes), self.sizes)
        if not new.size:
            return False
        sizes = np.concatenate([self.sizes, new])
        order = np.argsort(sizes)
        self.sizes, self.values = sizes[order], np.concatenate([self.values, self._excess(new)])[order]
        return True


def _next_probes(
    sizes: np.ndarray, values: np.ndarray, hits: np.ndarray, peaks: bool, rtol: float
) -> tuple[float, np.ndarray]:
    """The last size among ``hits``, and the sizes to try in case a later one is a hit as well."""
    last = np.flatnonzero(hits)[-1] if hits.any() else -1
    probes = [np.empty(0)]
    if 0 <= last < len(sizes) - 1:
        start, end = sizes[last : last + 2]
        width = end - start
        if abs(width) > max(1, rtol * start):
            guess = start * (end / start) ** (values[last] / (values[last] - values[last + 1]))
            near = np.concatenate([guess + width * NEAR_GUESS, [guess - 0.5, guess + 0.5]])
            probes += [start + width * QUARTERS, np.clip(near, min(start, end), max(start, end))]
    if peaks:
        probes.append(_around_peaks(sizes[last + 1 :], values[last + 1 :]))
    return float(sizes[last]) if last >= 0 else 0.0, np.concatenate(probes)


def _around_peaks(sizes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Probes beside each local maximum that could reach 0 if its flanks went on at twice their slope."""
    gaps = np.diff(sizes)
    slopes = np.diff(values) / np.abs(gaps)
    rise = np.maximum(slopes[:-1] * np.abs(gaps[1:]), -slopes[1:] * np.abs(gaps[:-1]))
    peak = np.flatnonzero((slopes[:-1] > 0) & (slopes[1:] <= 0) & (values[1:-1] + 2 * rise >= 0))
    flank = np.concatenate([peak, peak + 1])
    return (sizes[flank, None] + gaps[flank, None] * QUARTERS).ravel()
