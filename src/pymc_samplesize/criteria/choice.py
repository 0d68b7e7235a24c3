"""Goals for choosing the best of several arms, which are the elements of the target."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from pymc_samplesize import arguments
from pymc_samplesize.criteria.base import Law, Mistake
from pymc_samplesize.criteria.chance import ChanceCriterion, of_doubt
from pymc_samplesize.errors import ModelError
from pymc_samplesize.posteriors.base import Posterior
from pymc_samplesize.posteriors.expectations import Expectation
from pymc_samplesize.posteriors.prior import TargetPrior
from pymc_samplesize.posteriors.rivalry import Beaten
from pymc_samplesize.wording import percent, whole


@dataclass(frozen=True, repr=False)
class ChoiceCriterion(ChanceCriterion):
    is_joint = True
    _by_how_much: ClassVar[bool]
    _beaten: ClassVar[Beaten]

    def about(self, prior: TargetPrior) -> Self:
        among = tuple(np.flatnonzero(self.applies_to(prior.labels)).tolist())
        if len(among) < 2:
            raise ModelError(
                f"{type(self).__name__} chooses among the elements of the target, and {prior.labels[among[0]]} has "
                f"only "
                "one. Make the target a vector with an element for each arm, such as a Deterministic of their means."
            )
        return self._with(_beaten=Beaten(among, -1 if self.settings["smallest"] else 1, self._by_how_much))

    @property
    def expectations(self) -> tuple[Expectation, ...]:
        return (self._beaten,)

    def _for_each_choice(self, posterior: Posterior) -> np.ndarray:
        return posterior.expect(self._beaten)[..., self._beaten.among]

    @property
    def _best(self) -> str:
        return "smallest" if self.settings["smallest"] else "largest"

    def mistakes(self, posterior: Posterior, truth: np.ndarray, met: np.ndarray) -> dict[str, Mistake]:
        chosen = np.take(self._beaten.among, self._for_each_choice(posterior).argmin(axis=1))
        loss = np.take_along_axis(replace(self._beaten, by_how_much=True)(truth), chosen[:, None], axis=1)
        chooses = met.all(axis=1, keepdims=True)
        return {"wrong_choice": (loss > _rounding(truth), chooses), "mean_loss": (loss, chooses)}


def _rounding(truth: np.ndarray) -> np.ndarray:
    return 1e-12 * np.abs(truth).max(axis=1, keepdims=True)


@dataclass(frozen=True, repr=False)
class Best(ChoiceCriterion):
    """P(some element of the target is the largest with posterior probability > posterior_prob) >= probability.

    Parameters
    ----------
    posterior_prob : float
        How sure the analysis must be to name a winner.
    probability : float
        The chance that one study must have of naming one, whether or not it is the right one.
    smallest : bool
        Whether the smallest element is the best.
    """

    posterior_prob: float = 0.95
    probability: float = 0.8
    smallest: bool = False

    is_probability = True
    _by_how_much = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if arguments.share("posterior_prob", self.posterior_prob) <= 0.5:
            raise ValueError("posterior_prob must exceed 0.5, so that only one element can be the best.")

    def statistic(self, posterior: Posterior) -> np.ndarray:
        return of_doubt(self._for_each_choice(posterior).min(axis=-1, keepdims=True))

    @property
    def bound(self) -> float:
        return float(of_doubt(1 - self.posterior_prob))

    @property
    def depth(self) -> float:
        return 1 - self.posterior_prob

    def doubted(self, threshold: float) -> Self:
        return self._with(posterior_prob=threshold)

    def ceiling(self, truth: np.ndarray) -> np.ndarray:
        """Where the best two are tied, either is named by luck alone."""
        ordered = np.sort(self._beaten.sign * truth[:, self._beaten.among])
        is_tied = ordered[:, -1] - ordered[:, -2] <= _rounding(truth)[:, 0]
        return np.full(truth.shape[1], np.mean(np.where(is_tied, 2 * (1 - self.posterior_prob), 1)))

    def assertion(self, target: str) -> str:
        return f"one element of {whole(target)} is the {self._best}"

    def goal_in_words(self, target: str) -> str:
        bar = self._threshold_in_words(percent(self.posterior_prob))
        return f"{self.assertion(target)} with a posterior probability above {bar}"


@dataclass(frozen=True, repr=False)
class ExpectedLoss(ChoiceCriterion):
    """P(the posterior mean of max(target) - target[j] < loss, for the best choice j) >= probability.

    Parameters
    ----------
    loss : float
        The most that you accept to lose, on average, by choosing the element that looks best. It is on the target's
        scale.
    probability : float
        The chance that one study must have of getting there.
    smallest : bool
        Whether the smallest element is the best.
    """

    loss: float
    probability: float = 0.8
    smallest: bool = False

    _by_how_much = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "loss", arguments.positive("loss", self.loss))

    def statistic(self, posterior: Posterior) -> np.ndarray:
        return self._for_each_choice(posterior).min(axis=-1, keepdims=True).clip(1e-300)

    @property
    def bound(self) -> float:
        return self.loss

    @property
    def depth(self) -> float:
        return 0.01

    def shortfall(self, law: Law) -> np.ndarray:
        """Once the arms begin to part, the loss falls about exponentially with n."""
        ratio = self.reduce(law).clip(1e-300) / self.loss
        return (np.log(2) / np.log1p(1 / ratio)) ** 1.5

    def shown(self, statistic: np.ndarray) -> np.ndarray:
        return statistic

    def statistic_label(self, target: str) -> str:
        return f"Expected loss from choosing among {whole(target)}"

    def figure_label(self, target: str) -> str:
        return f"Chance of an expected loss below {self.loss:g}"

    def goal_in_words(self, target: str) -> str:
        return (
            f"choosing the element of {whole(target)} that looks {self._best} has an expected loss below {self.loss:g}"
        )
