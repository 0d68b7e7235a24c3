"""How often a credible interval holds the truth, at some true values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pymc_samplesize.kl.rules import Rule
from pymc_samplesize.results.plottable import Plottable

QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
DATASETS = 2000
# The chance that any of the error bars misses.
_RISK = 0.05


class Coverage(Plottable):
    """The result of ``Design.coverage``. Arrays have one entry for each true value.

    Attributes
    ----------
    truth : ndarray
        The target's true values.
    coverage, lower, upper : ndarray
        The coverage, and KL error bars that all hold together with probability 95%. They have no width if ``exact``.
    required : float
        The interval's probability less the tolerance.
    verdict : {"pass", "fail", "inconclusive"}
        Every lower bar reaches ``required``, some upper bar falls short of it, or neither. It speaks only of these
        true values.
    looks : int
        At how many sizes the interval had to hold the truth.
    """

    def __init__(
        self,
        target: str,
        n: int,
        truth: Sequence[float],
        coverage: Any,
        datasets: int | None,
        required: float,
        looks: int,
    ) -> None:
        self.target, self.n, self.required, self.looks, self.datasets = target, n, required, looks, datasets
        self.truth, self.coverage, self.exact = np.array(truth), np.clip(coverage, 0, 1), datasets is None
        self.lower = self.upper = self.coverage
        if datasets:
            self.lower, self.upper = Rule("bernoulli", _RISK / len(truth)).bounds(datasets, datasets * self.coverage)
        passes, fails = (self.lower >= required).all(), (self.upper < required).any()
        self.verdict = "pass" if passes else "fail" if fails else "inconclusive"

    def __repr__(self) -> str:
        watched = (
            "" if self.looks == 1 else ", watched throughout" if self.looks == self.n else f", at {self.looks} looks"
        )
        source = "exact" if self.exact else f"{self.datasets:,} studies each"
        lines = [f"Coverage at n = {self.n:,}{watched} ({source}): {self.verdict} against {self.required:.1%}"]
        for truth, coverage, lower, upper in zip(self.truth, self.coverage, self.lower, self.upper, strict=True):
            bars = "" if self.exact else f" ({lower:.1%} to {upper:.1%})"
            lines.append(f"  {self.target} = {truth:<10.4g} {coverage:.1%}{bars}")
        return "\n".join(lines)
