"""The chance of being able to make a claim."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from pymc_samplesize import arguments
from pymc_samplesize.criteria.chance import ChanceCriterion, of_doubt
from pymc_samplesize.criteria.claims import SIDES, Claim
from pymc_samplesize.posteriors.base import Posterior
from pymc_samplesize.posteriors.expectations import Expectation
from pymc_samplesize.posteriors.prior import TargetPrior
from pymc_samplesize.wording import percent


@dataclass(frozen=True, repr=False)
class Assurance(ChanceCriterion):
    """P(the posterior probability of a claim > posterior_prob) >= probability. Give exactly one claim.

    Parameters
    ----------
    above, below : float
        The target lies on this side of a threshold.
    within : (float, float)
        It lies in a region of practical equivalence.
    outside : (float, float) or float
        It lies outside such a region. One number asks for either ``above`` or ``below`` it, as a two-sided test does.
    posterior_prob : float or list of float
        How sure the analysis must be to make the claim. A list has a value for each look of a sequential study.
    probability : float
        The chance that one study must have of making it, whether or not it is true.
    """

    _: KW_ONLY
    above: float | None = None
    below: float | None = None
    within: tuple[float, float] | None = None
    outside: tuple[float, float] | float | None = None
    posterior_prob: Any = 0.95
    probability: float = 0.8
    is_probability = True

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
        each = arguments.each(arguments.share, "posterior_prob", self.posterior_prob)
        if np.ndim(self.posterior_prob):
            object.__setattr__(self, "posterior_prob", tuple(each))
        if isinstance(self.outside, float) and min(each) <= 0.5:
            raise ValueError("One side of a number always has half the probability, so posterior_prob must exceed 0.5.")

    @property
    def thresholds(self) -> tuple[float, ...]:
        return self.posterior_prob if isinstance(self.posterior_prob, tuple) else ()

    def about(self, prior: TargetPrior) -> "Assurance":
        if self.thresholds:
            raise ValueError("A list of posterior_prob is for a study with looks. Give looks=, or one number.")
        return self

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

    def doubted(self, threshold: float) -> "Assurance":
        return self._with(posterior_prob=threshold)

    def statistic(self, posterior: Posterior) -> np.ndarray:
        return of_doubt(np.min([posterior.expect(each) for each in self.expectations], axis=0))

    @property
    def bound(self) -> float:
        return float(np.exp(-ndtri(self.posterior_prob)))

    @property
    def landmarks(self) -> list[float]:
        return [*self.claim.edges, float(np.mean(self.claim.edges))]

    def goal_in_words(self, target: str) -> str:
        bar = self._threshold_in_words(percent(np.ravel(self.posterior_prob)[-1]))
        return f"the posterior probability that {self.claim.in_words(target)} exceeds {bar}"
