"""Criteria: a statistic of one posterior, and a reduction of its law over data sets."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Protocol

import numpy as np

from pymc_samplesize import arguments


class Law(Protocol):
    """The law of a statistic over data sets. Each method returns one value per size or per target."""

    def mean(self) -> np.ndarray: ...

    def sd(self) -> np.ndarray: ...

    def quantile(self, probability: float) -> np.ndarray:
        """The smallest x with P(statistic <= x) >= probability."""

    def below(self, bound: float) -> np.ndarray:
        """P(statistic < bound)."""


@dataclass(frozen=True)
class Criterion(ABC):
    """A goal for the posterior standard deviation u. It holds where ``level(law) < bound``."""

    eps: float
    _: KW_ONLY
    relative: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "eps", arguments.positive("eps", self.eps))

    @property
    def bound(self) -> float:
        return self.eps**2

    @property
    def moments(self) -> int:
        """How many moments of the statistic must be finite for the level to be."""
        return 0

    def statistic(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """The squared uncertainty of posteriors with these means and variances."""
        return variance / mean**2 if self.relative else variance

    @abstractmethod
    def level(self, law: Law) -> np.ndarray:
        """Reduce the statistic's law to the number that must fall below ``bound``."""

    @abstractmethod
    def assurance_in_words(self) -> str: ...

    def goal_in_words(self, target: str) -> str:
        limit = f"{100 * self.eps:g}% of its posterior mean" if self.relative else f"{self.eps:g}"
        return f"the posterior SD of {target} is below {limit}"


@dataclass(frozen=True)
class APVC(Criterion):
    """Average posterior variance criterion: E[u²] < eps².

    Parameters
    ----------
    eps : float
        The posterior standard deviation wanted, on the target's own scale.
    relative : bool
        Take ``eps`` as a share of the posterior mean.
    """

    @property
    def moments(self) -> int:
        return 1

    def level(self, law: Law) -> np.ndarray:
        return law.mean()

    def assurance_in_words(self) -> str:
        return "on average over studies"


@dataclass(frozen=True)
class VPVC(Criterion):
    """Variation of the posterior variance criterion: E[u²] + k SD[u²] < eps².

    Parameters
    ----------
    eps : float
        The posterior standard deviation wanted, on the target's own scale.
    k : float
        The margin, in standard deviations of u² over studies.
    relative : bool
        Take ``eps`` as a share of the posterior mean.

    References
    ----------
    Martin and Elster, "The variation of the posterior variance and Bayesian sample size
    determination", arXiv:1907.12795.
    """

    k: float = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if arguments.finite("k", self.k) < 0:
            raise ValueError(f"k must be 0 or more, not {self.k!r}. The usual choice is 2.")

    @property
    def moments(self) -> int:
        return 2 if self.k else 1

    def level(self, law: Law) -> np.ndarray:
        return law.mean() + self.k * law.sd() if self.k else law.mean()

    def assurance_in_words(self) -> str:
        return f"with a margin of {self.k:g} SD for the variation between studies"


@dataclass(frozen=True)
class Precision(Criterion):
    """Precision with a stated probability: P(u < eps) >= probability.

    Parameters
    ----------
    eps : float
        The posterior standard deviation wanted, on the target's own scale.
    probability : float
        The chance that one study must have of reaching it.
    relative : bool
        Take ``eps`` as a share of the posterior mean.
    """

    probability: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.share("probability", self.probability)

    def level(self, law: Law) -> np.ndarray:
        return law.quantile(self.probability)

    def assurance_in_words(self) -> str:
        return f"in at least {100 * self.probability:g}% of studies"
