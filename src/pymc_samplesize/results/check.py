"""A credible interval beside a frequentist region."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pymc_samplesize.kl.rules import Interval
from pymc_samplesize.results.plottable import Plottable

VERDICTS = {
    "consistent": "the credible interval lies inside the KL region.",
    "prior-driven": "WARNING. The credible interval reaches outside the KL region, so part of it rests on the prior.",
    "conflict": "WARNING. The credible interval and the KL region do not overlap: the prior and the data disagree.",
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Check(Plottable):
    """The result of ``pss.check``. Where the target has several elements, figures are arrays over ``targets``.

    Attributes
    ----------
    credible, kl : Interval
        Each a pair lower, upper. ``kl`` is NaN where no region applies.
    prob, kind
        The credible interval's probability, and "eti" (equal-tailed) or "hdi". The region has error 1 - prob.
    verdict : {"consistent", "prior-driven", "conflict", "void", "not applicable"}
        "void" means that the data contradict the likelihood on which the guarantee rests.
    guarantee : {"exact", "approximate", "none"}
    method : str
        Which region it is.
    distances, signed_roots : tuple
        At each credible endpoint, the fall d in log likelihood from its peak, and ±sqrt(2d), which is positive if
        the peak lies inside. A calibrated 95% interval has 1.92 and 1.96.
    approximate_error : float
        The fixed-n error that the signed roots suggest.
    levels, calibrated_levels : dict
        By method, the smallest error level whose region fits inside the credible interval, and what a calibrated
        interval would get. They describe these data, and are not coverage probabilities.
    region : object or None
        For several elements, the joint region, with ``contains(values)``.
    """

    targets: list[str]
    credible: Interval
    prob: float
    kind: str
    kl: Interval = field(default=Interval(np.nan, np.nan))
    verdict: str = "not applicable"
    guarantee: str = "none"
    method: str = ""
    distances: tuple = (np.nan, np.nan)
    signed_roots: tuple = (np.nan, np.nan)
    approximate_error: Any = np.nan
    levels: Mapping[str, float] = field(default_factory=dict)
    calibrated_levels: Mapping[str, float] = field(default_factory=dict)
    region: Any = None
    explanation: str = ""

    def __repr__(self) -> str:
        kind = {"eti": "equal-tailed", "hdi": "highest-density"}[self.kind]
        lines = [textwrap.fill(f"Verdict: {self.verdict}: {VERDICTS.get(self.verdict, self.explanation)}", 100)]
        columns = np.broadcast_arrays(*map(np.atleast_1d, (*self.credible, *self.kl, *self.distances)))
        for name, (low, high, bottom, top, below, above) in zip(self.targets, np.transpose(columns), strict=True):
            lines.append(f"  {name}: {100 * self.prob:g}% {kind} credible interval {low:.4g} to {high:.4g}")
            if not np.isnan(bottom):
                lines.append(f"    KL region {bottom:.4g} to {top:.4g}")
            if not np.isnan(below):
                lines.append(f"    Endpoint distances {below:.3g} and {above:.3g}")
        if self.method:
            lines.append(f"  Region: {self.method} ({'no guarantee' if self.guarantee == 'none' else self.guarantee})")
        if self.levels:
            each = (f"{name} {x:.2g} ({self.calibrated_levels[name]:.2g})" for name, x in self.levels.items())
            lines.append(f"  Approximate fixed-n error of the credible interval: {self.approximate_error:.2g}")
            lines.append(f"  Smallest level that fits inside it (and if calibrated): {', '.join(each)}")
        return "\n".join(lines)
