"""Goals for the posterior standard deviation u."""

from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np

from pymc_samplesize import arguments
from pymc_samplesize.criteria.base import Criterion
from pymc_samplesize.posteriors.base import Posterior


@dataclass(frozen=True, repr=False)
class VarianceCriterion(Criterion):
    eps: float
    _: KW_ONLY
    relative: bool = False
    figure = "eps"
    symbol = "ε"
    is_variance = True

    @classmethod
    def without_goal(cls) -> Self:
        return cls(1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "eps", arguments.positive("eps", self.eps))

    def statistic(self, posterior: Posterior) -> np.ndarray:
        return posterior.variance / posterior.mean**2 if self.relative else posterior.variance

    @property
    def bound(self) -> float:
        return self.eps**2

    @property
    def order(self) -> float:
        return 1

    @property
    def landmarks(self) -> list[float]:
        return [0.0] * self.relative

    @property
    def sd_wanted(self) -> float:
        return self.eps

    def shown(self, statistic: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(statistic, 0))

    def on_average(self) -> "APVC":
        return APVC(self.eps, relative=self.relative, target=self.target)

    def for_most_studies(self) -> "Precision":
        return Precision(self.eps, relative=self.relative, target=self.target)

    def statistic_label(self, target: str) -> str:
        return f"Posterior SD u of {target}{', over its mean' if self.relative else ''}"

    def goal_in_words(self, target: str) -> str:
        limit = f"{100 * self.eps:g}% of its posterior mean" if self.relative else f"{self.eps:g}"
        return f"the posterior SD of {target} is below {limit}"


@dataclass(frozen=True, repr=False)
class APVC(VarianceCriterion):
    """Average posterior variance criterion: E[u²] < eps².

    Parameters
    ----------
    eps : float
        The posterior standard deviation wanted, on the target's own scale.
    relative : bool
        Take ``eps`` as a share of the posterior mean.
    target : str or list of str, optional
        Those of the design's targets that it applies to. Every criterion takes this.
    """


@dataclass(frozen=True, repr=False)
class VPVC(VarianceCriterion):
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


@dataclass(frozen=True, repr=False)
class Precision(VarianceCriterion):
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
