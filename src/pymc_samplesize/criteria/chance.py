"""Goals that a study meets or misses by where its posterior lies, and that it must meet with some probability."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from pymc_samplesize import arguments
from pymc_samplesize.criteria.base import Criterion, Law

_SOFTNESS = 0.25


@dataclass(frozen=True, repr=False)
class ChanceCriterion(Criterion):
    """The log of the statistic is minus a Normal score, in which a fit's noise is about even."""

    figure = "assurance"
    rises = True
    reports_chance = True

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.share("probability", self.share)

    @property
    def located(self) -> bool:
        return True

    @property
    def _head_start(self) -> float:
        """The allowance for a study's luck."""
        return float(ndtri(self.wanted))

    def shortfall(self, law: Law) -> np.ndarray:
        """The score that most studies reach, plus the head start, grows as the root of n."""

        def signal(statistic: Any) -> np.ndarray:
            score = self._head_start - np.log(np.clip(statistic, 1e-300, None))
            return np.logaddexp(0, score / _SOFTNESS)

        return (signal(self.bound) / signal(self.reduce(law))) ** 2

    def shown(self, statistic: np.ndarray) -> np.ndarray:
        return ndtr(-np.log(np.maximum(statistic, 1e-300)))

    def figures(self, law: Law) -> np.ndarray:
        return law.below(self.bound).clip(0, 1)

    @property
    def wanted(self) -> float:
        return float(self.share or 0)

    def statistic_label(self, target: str) -> str:
        return f"Posterior probability that {self.assertion(target)}"

    def figure_label(self, target: str) -> str:
        return f"Chance of showing that {self.assertion(target)}"


def of_doubt(doubt: Any) -> np.ndarray:
    """The statistic, from the posterior probability that the assertion is false."""
    return np.exp(ndtri(np.clip(doubt, 1e-300, 1 - 1e-15)))
