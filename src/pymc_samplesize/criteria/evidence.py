"""Goals for how far the data move the prior: a Bayes factor, and the information gained."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import ndtr

from pymc_samplesize import arguments
from pymc_samplesize.criteria.base import Criterion, Law, Mistake
from pymc_samplesize.criteria.chance import ChanceCriterion
from pymc_samplesize.criteria.claims import Claim
from pymc_samplesize.errors import ModelError
from pymc_samplesize.posteriors.base import Posterior
from pymc_samplesize.posteriors.divergence import ScoreMoments, divergence
from pymc_samplesize.posteriors.expectations import Expectation, Probability
from pymc_samplesize.posteriors.prior import TargetPrior
from pymc_samplesize.wording import whole

MOST_JOINT = 10
_LEAST_PRIOR_MASS = 1e-4
# A statistic is never negative, so the gain is counted down from this far above the goal.
_ROOM = 100.0


@dataclass(frozen=True, repr=False)
class BayesFactor(ChanceCriterion):
    """P(the Bayes factor in favour of one side > threshold) >= probability.

    Parameters
    ----------
    threshold : float
        Such as 3 for moderate evidence, or 10 for strong.
    null : float or (float, float)
        A value of the target, against the model's prior for it. Or a pair of bounds, against the values outside them.
    probability : float
        The chance that one study must have of reaching the threshold.
    favouring : {"alternative", "null"}
    """

    threshold: float
    _: KW_ONLY
    null: float | tuple[float, float] = 0.0
    probability: float = 0.8
    favouring: str = "alternative"

    # For each element: the log of the prior's density at the null, or of its odds on the null.
    _prior: ClassVar[np.ndarray]
    _jumps: ClassVar[np.ndarray]

    def __post_init__(self) -> None:
        super().__post_init__()
        if arguments.finite("threshold", self.threshold) <= 1:
            raise ValueError('threshold must exceed 1. For evidence for the null, pass favouring="null".')
        if self.favouring not in ("alternative", "null"):
            raise ValueError(f'favouring must be "alternative" or "null", not {self.favouring!r}.')
        null: Any = self.null
        if np.ndim(null) and not (np.shape(null) == (2,) and null[0] < null[1] and np.isfinite(null).any()):
            raise ValueError(f"null must be a number, or a pair (lower, upper) with lower < upper, not {null!r}.")
        object.__setattr__(self, "null", tuple(map(float, null)) if np.ndim(null) else arguments.finite("null", null))

    def about(self, prior: TargetPrior) -> Self:
        found, jumps = np.full(len(prior.labels), np.nan), np.zeros(len(prior.labels))
        for element in np.flatnonzero(self.applies_to(prior.labels)).tolist():
            if not isinstance(self.null, tuple):
                density, jumps[element] = prior.null_density(element, self.null)
                found[element] = np.log(density)
                continue
            low, high = prior.scores(element)(np.array(self.null))
            inside, outside = ndtr(high) - ndtr(low), ndtr(low) + ndtr(-high)
            if min(inside, outside) < _LEAST_PRIOR_MASS:
                raise ModelError(
                    f"The prior of {prior.labels[element]} has next to no probability "
                    f"{'inside' if inside < outside else 'outside'} null={self.null}, so there are not two sides to "
                    f"compare."
                )
            found[element] = np.log(inside / outside)
        return self._with(_prior=found, _jumps=jumps)

    @property
    def _is_for_a_point(self) -> bool:
        """Evidence for a point grows only as the root of n, and any other exponentially."""
        return self.favouring == "null" and not isinstance(self.null, tuple)

    def _claim(self, for_null: bool) -> Claim:
        edges, sureness = np.ravel(self.null), self.threshold / (1 + self.threshold)
        side = "within" if for_null else "outside"
        if np.isinf(edges).any():
            side = "above" if np.isinf(edges[1]) == for_null else "below"
        return Claim(side, tuple(edges[np.isfinite(edges)].tolist()), sureness, is_by_odds=True)

    @property
    def claim(self) -> Claim:
        return self._claim(self.favouring == "null")

    @property
    def expectations(self) -> tuple[Expectation, ...]:
        return (Probability(*self.null), Probability(*self.null, True)) if isinstance(self.null, tuple) else ()

    def _log_factor(self, posterior: Posterior) -> np.ndarray:
        if isinstance(self.null, tuple):
            inside, outside = (np.log(posterior.expect(each).clip(1e-300)) for each in self.expectations)
            for_null = inside - outside - self._prior
        else:
            for_null = posterior.log_density_at_kink(self.null, self._jumps) - self._prior
        return for_null if self.favouring == "null" else -for_null

    def _of_log_factor(self, x: Any) -> np.ndarray:
        if self._is_for_a_point:
            return np.exp(-np.clip(x, -100, 100))
        return np.exp(np.sign(x) * (1 - np.sqrt(1 + 2 * np.abs(x).clip(max=1e4))))

    def statistic(self, posterior: Posterior) -> np.ndarray:
        return self._of_log_factor(self._log_factor(posterior))

    @property
    def bound(self) -> float:
        return float(self._of_log_factor(np.log(self.threshold)))

    def shown(self, statistic: np.ndarray) -> np.ndarray:
        score = -np.log(np.maximum(statistic, 1e-300))
        return (score if self._is_for_a_point else score * (1 + np.abs(score) / 2)) / np.log(10)

    def threshold_of(self, statistic: np.ndarray) -> np.ndarray:
        return 10 ** self.shown(statistic)

    @property
    def _head_start(self) -> float:
        return 2.0

    def shortfall(self, law: Law) -> np.ndarray:
        return (self.reduce(law) / self.bound) ** 2 if self._is_for_a_point else super().shortfall(law)

    @property
    def depth(self) -> float:
        return 0.03 / max(self.threshold, 3)

    def depth_given(self, sd: np.ndarray) -> float:
        """The tail beyond the null of a Normal posterior that just reaches the threshold."""
        if isinstance(self.null, tuple):
            against = self._prior if self.favouring == "alternative" else -self._prior
            return float(np.nanmin(1 / (1 + self.threshold * np.exp(-against))))
        squares = 2 * (np.log(self.threshold / (sd * np.sqrt(2 * np.pi))) - self._prior)
        return self.depth if self._is_for_a_point else float(ndtr(-np.sqrt(max(np.nanmax(squares), 0))))

    def doubted(self, threshold: float) -> Self:
        return self._with(threshold=threshold)

    @property
    def landmarks(self) -> list[float]:
        return [*self.claim.edges, float(np.mean(self.claim.edges))]

    def mistakes(self, posterior: Posterior, truth: np.ndarray, met: np.ndarray) -> dict[str, Mistake]:
        log_factor = self._log_factor(posterior)
        for_truth = np.where(self.claim.is_true(truth), log_factor, -log_factor)
        return {
            "misleading_evidence": (for_truth < -np.log(self.threshold), np.ones_like(met) & np.isfinite(self._prior))
        }

    def statistic_label(self, target: str) -> str:
        return f"log10 of the Bayes factor that {self.assertion(target)}"

    def goal_in_words(self, target: str) -> str:
        bar = self._threshold_in_words(f"{self.threshold:.4g}")
        return f"a Bayes factor above {bar} shows that {self.assertion(target)}"


@dataclass(frozen=True, repr=False)
class InformationGain(Criterion):
    """E[the divergence of the target's posterior from its prior] >= nats. Several elements count jointly.

    Parameters
    ----------
    nats : float
        For one element under a Normal prior, each nat shrinks the SD by a factor of e.
    """

    nats: float

    figure = "information gain"
    rises = is_joint = True
    _moments: ClassVar[ScoreMoments]
    _correlation: ClassVar[np.ndarray]

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "nats", arguments.positive("nats", self.nats))

    @classmethod
    def without_goal(cls) -> Self:
        return cls(_ROOM)

    def about(self, prior: TargetPrior) -> Self:
        among = tuple(np.flatnonzero(self.applies_to(prior.labels)).tolist())
        if len(among) > MOST_JOINT:
            raise ModelError(
                f"InformationGain takes at most {MOST_JOINT} elements, not {len(among)}. Give it a target=."
            )
        moments = ScoreMoments(among, tuple(map(prior.scores, among)), len(prior.labels))
        return self._with(_moments=moments, _correlation=prior.correlation(among))

    @property
    def expectations(self) -> tuple[Expectation, ...]:
        return (self._moments,) if self.assumes_ellipse else ()

    @property
    def assumes_ellipse(self) -> bool:
        return len(self._moments.among) > 1

    def statistic(self, posterior: Posterior) -> np.ndarray:
        gain = divergence(posterior, self._moments, self._correlation)
        return (_ROOM + self.nats - gain).clip(0)

    @property
    def bound(self) -> float:
        return _ROOM

    def shown(self, statistic: np.ndarray) -> np.ndarray:
        return _ROOM + self.nats - statistic

    def shortfall(self, law: Law) -> np.ndarray:
        return np.exp(np.minimum(2 * (law.mean() - _ROOM) / len(self._moments.among), 100))

    @property
    def depth(self) -> float:
        return 0.01

    @property
    def located(self) -> bool:
        return True

    @property
    def landmarks(self) -> None:
        return None

    def statistic_label(self, target: str) -> str:
        return f"Information gained about {whole(target)}, in nats"

    def goal_in_words(self, target: str) -> str:
        return f"the data give {self.nats:g} nats of information about {whole(target)}"
