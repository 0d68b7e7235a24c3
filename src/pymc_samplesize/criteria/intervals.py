"""Goals for a credible interval."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.special import ndtri

from pymc_samplesize import arguments
from pymc_samplesize.criteria.base import Criterion, Law
from pymc_samplesize.posteriors.base import KINDS, Posterior
from pymc_samplesize.wording import percent


@dataclass(frozen=True, repr=False)
class IntervalCriterion(Criterion):
    length: float
    level: float = 0.95

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "length", arguments.positive("length", self.length))
        arguments.share("level", self.level)

    @property
    def depth(self) -> float:
        return (1 - self.level) / 2

    @property
    def sd_wanted(self) -> float:
        return self.length / (2 * float(ndtri((1 + self.level) / 2)))


@dataclass(frozen=True, repr=False)
class LengthCriterion(IntervalCriterion):
    kind: str = field(default="hdi", kw_only=True)
    figure = "length"

    @classmethod
    def without_goal(cls) -> Self:
        return cls(1.0)

    def for_most_studies(self) -> "WOC":
        return WOC(self.length, self.level, 0.9, kind=self.kind, target=self.target)

    def statistic_label(self, target: str) -> str:
        return f"Length of the interval of {target}"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kind not in KINDS:
            raise ValueError(f"kind must be one of {list(KINDS)}, not {self.kind!r}.")

    def statistic(self, posterior: Posterior) -> np.ndarray:
        return posterior.length(self.level, self.kind)

    @property
    def bound(self) -> float:
        return self.length

    @property
    def order(self) -> float:
        return 0.5

    def goal_in_words(self, target: str) -> str:
        return f"the {percent(self.level)} {KINDS[self.kind]} interval of {target} is at most {self.length:g} long"


@dataclass(frozen=True, repr=False)
class ALC(LengthCriterion):
    """Average length criterion: E[length of the credible interval] <= length.

    Parameters
    ----------
    length : float
        The full length, not the half-width.
    level : float
        The interval's probability.
    kind : {"hdi", "eti"}
        The shortest interval, or the equal-tailed one.
    """


@dataclass(frozen=True, repr=False)
class WOC(LengthCriterion):
    """Worst outcome criterion: P(length of the credible interval <= length) >= probability.

    Parameters
    ----------
    length, level, kind
        As for ``ALC``.
    probability : float
        1 asks for every possible outcome, which only a closed form can show. Less gives the modified criterion.
    """

    probability: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if arguments.finite("probability", self.probability) != 1:
            arguments.share("probability", self.probability)


@dataclass(frozen=True, repr=False)
class ACC(IntervalCriterion):
    """Average coverage criterion: E[posterior probability of the best interval of this length] >= level.

    Parameters
    ----------
    length : float
        The full length, not the half-width.
    level : float
    """

    figure = "level"
    is_probability = True
    rises = True

    def statistic(self, posterior: Posterior) -> np.ndarray:
        return posterior.missed(self.length)

    @property
    def bound(self) -> float:
        return 1 - self.level

    def shortfall(self, law: Law) -> np.ndarray:
        return (ndtri(self.bound / 2) / ndtri(law.mean().clip(1e-300, 1 - 1e-12) / 2)) ** 2

    def shown(self, statistic: np.ndarray) -> np.ndarray:
        return 1 - statistic

    def statistic_label(self, target: str) -> str:
        return f"Posterior probability of {target} within a length of {self.length:g}"

    def goal_in_words(self, target: str) -> str:
        return f"an interval of length {self.length:g} holds {percent(self.level)} of the posterior of {target}"
