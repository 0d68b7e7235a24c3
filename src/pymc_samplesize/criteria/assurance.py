"""The chance of being able to make a claim."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from pymc_samplesize import arguments
from pymc_samplesize.criteria.base import Criterion, Law
from pymc_samplesize.criteria.claims import SIDES, Claim
from pymc_samplesize.posteriors.base import Posterior
from pymc_samplesize.posteriors.expectations import Expectation
from pymc_samplesize.wording import percent

_SOFTNESS = 0.25


@dataclass(frozen=True, repr=False)
class Assurance(Criterion):
    """P(the posterior probability of a claim > posterior_prob) >= probability. Give exactly one claim.

    Parameters
    ----------
    above, below : float
        The target lies on this side of a threshold.
    within : (float, float)
        It lies in a region of practical equivalence.
    outside : (float, float) or float
        It lies outside such a region. One number asks for either ``above`` or ``below`` it, as a two-sided test does.
    posterior_prob : float
        How sure the analysis must be to make the claim.
    probability : float
        The chance that one study must have of making it, whether or not it is true.
    """

    _: KW_ONLY
    above: float | None = None
    below: float | None = None
    within: tuple[float, float] | None = None
    outside: tuple[float, float] | float | None = None
    posterior_prob: float = 0.95
    probability: float = 0.8
    figure = "assurance"
    rises = True
    reports_chance = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(given := [name for name in SIDES if getattr(self, name) is not None]) != 1:
            raise ValueError(f"Give exactly one of above=, below=, within= and outside=, not {given or 'none'}.")
        value = getattr(self, name := given[0])
        if name == "within" or (name == "outside" and np.ndim(value)):
            if np.shape(value) != (2,) or not arguments.finite(name, value[0]) < arguments.finite(name, value[1]):
                raise ValueError(f"{name} must be a pair (lower, upper) with lower < upper, not {value!r}.")
            object.__setattr__(self, name, (float(value[0]), float(value[1])))
        else:
            object.__setattr__(self, name, arguments.finite(name, value))
        arguments.share("posterior_prob", self.posterior_prob)
        arguments.share("probability", self.probability)
        if isinstance(self.outside, float) and self.posterior_prob <= 0.5:
            raise ValueError("One side of a number always has half the probability, so posterior_prob must exceed 0.5.")

    @property
    def claim(self) -> Claim:
        side = next(name for name in SIDES if getattr(self, name) is not None)
        return Claim(side, tuple(np.ravel(getattr(self, side)).tolist()), self.posterior_prob)

    @property
    def expectations(self) -> tuple[Expectation, ...]:
        return self.claim.doubts

    @property
    def depth(self) -> float:
        return min(self.posterior_prob, 1 - self.posterior_prob)

    def doubted(self, posterior_prob: float) -> "Assurance":
        return replace(self, posterior_prob=posterior_prob)

    # The log of the statistic is minus the claim's Normal score, in which a fit's noise is about even.
    def statistic(self, posterior: Posterior) -> np.ndarray:
        doubt = np.min([posterior.expect(each) for each in self.expectations], axis=0)
        return np.exp(ndtri(doubt.clip(1e-300, 1 - 1e-15)))

    @property
    def bound(self) -> float:
        return float(np.exp(-ndtri(self.posterior_prob)))

    @property
    def located(self) -> bool:
        return True

    @property
    def landmarks(self) -> list[float]:
        return [*self.claim.edges, float(np.mean(self.claim.edges))]

    def shortfall(self, law: Law) -> np.ndarray:
        """The score that most studies reach, plus the allowance for their luck, grows as the root of n."""

        def signal(statistic: Any) -> np.ndarray:
            score = ndtri(self.probability) - np.log(np.clip(statistic, 1e-300, None))
            return np.logaddexp(0, score / _SOFTNESS)

        return (signal(self.bound) / signal(self.reduce(law))) ** 2

    def shown(self, statistic: np.ndarray) -> np.ndarray:
        return ndtr(-np.log(np.maximum(statistic, 1e-300)))

    def figures(self, law: Law) -> np.ndarray:
        return law.below(self.bound).clip(0, 1)

    @property
    def wanted(self) -> float:
        return self.probability

    def statistic_label(self, target: str) -> str:
        return f"Posterior probability that {self.claim.in_words(target)}"

    def figure_label(self, target: str) -> str:
        return f"Chance of showing that {self.claim.in_words(target)}"

    def goal_in_words(self, target: str) -> str:
        return f"the posterior probability that {self.claim.in_words(target)} exceeds {percent(self.posterior_prob)}"
