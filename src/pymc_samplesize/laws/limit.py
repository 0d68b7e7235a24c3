"""The large-n limit v of n u², as a function of the true values."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from pymc_samplesize.criteria import Law

type Region = Mapping[str, tuple[Any, Any]]


class Limit(Protocol):
    """v as a function of the true values, with one entry for each element of the target."""

    @property
    def labels(self) -> Sequence[str]: ...

    @property
    def law(self) -> Law:
        """Of v over the design prior."""

    @property
    def errors(self) -> np.ndarray:
        """The standard errors of its mean, its SD and their ratio."""

    def at(self, truth: Any) -> np.ndarray:
        """The largest element of v at a point, or at each of some draws."""

    def around_prior_mean(self, sd: float) -> Region: ...

    def highest(self, region: Region) -> float: ...

    def above(self, threshold: float) -> list[tuple[str, float, float]]:
        """Ranges of single parameters, the others being typical, in which v exceeds the threshold."""
