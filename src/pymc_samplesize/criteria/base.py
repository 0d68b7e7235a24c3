"""What every criterion is made of."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from pymc_samplesize.criteria.claims import Claim
from pymc_samplesize.posteriors.base import Posterior
from pymc_samplesize.posteriors.expectations import Expectation
from pymc_samplesize.posteriors.prior import TargetPrior
from pymc_samplesize.wording import number, percent

# Its size in each study, and the studies over which that is averaged. Both are (studies, elements).
type Mistake = tuple[np.ndarray, np.ndarray]
MISTAKES = {
    "type_one_error": "the type I error is {}, on fresh studies",
    "wrong_choice": "{} of the studies that meet the goal choose an element that is not the best",
    "mean_loss": "their choice falls short of the best by {} on average",
    "misleading_evidence": "{} of studies give that much evidence for the wrong side",
}


class Law(Protocol):
    """The law of a statistic over studies. Each method returns one value per size or per element of the target."""

    def mean(self) -> np.ndarray: ...

    def sd(self) -> np.ndarray: ...

    def quantile(self, probability: float) -> np.ndarray:
        """The smallest x with P(statistic <= x) >= probability."""

    def below(self, bound: float) -> np.ndarray:
        """P(statistic < bound)."""


@dataclass(frozen=True, repr=False)
class Criterion(ABC):
    """One study meets its goal where ``statistic < bound``, and a size does where ``reduce(law) < bound``.

    A statistic is never negative.

    Attributes
    ----------
    target : str or list of str, optional
        Those of the design's targets that it applies to. By default, all.
    figure : str
        What ``achieved`` gives, which ``rises`` or falls as the study grows. Plots call its goal ``symbol``.
    is_variance : bool
        Whether the statistic is the posterior variance, which has closed-form laws and suits a discrete target.
    reports_chance : bool
        Whether ``figure`` is the share of studies that meet the goal, and so not on the statistic's scale.
    is_joint : bool
        Whether the elements share one statistic, which depends on how they vary together.
    is_probability : bool
        Whether the statistic is ``shown`` as a probability.
    is_ready : bool
        Whether it has learnt what it needs ``about`` a design.
    kinds : dict
        Every subclass by the name that it is ``saved_as``, for reading saved plans.
    """

    _: KW_ONLY
    target: str | Sequence[str] | None = None
    figure: ClassVar[str]
    rises: ClassVar[bool] = False
    symbol: ClassVar[str] = "Goal"
    is_variance: ClassVar[bool] = False
    reports_chance: ClassVar[bool] = False
    is_joint: ClassVar[bool] = False
    is_probability: ClassVar[bool] = False
    is_ready: ClassVar[bool] = False
    _varies: ClassVar[bool] = False
    saved_as: ClassVar[str]
    kinds: ClassVar[dict[str, type["Criterion"]]] = {}

    def __init_subclass__(cls) -> None:
        is_ours = cls.__module__.startswith(f"{__package__}.")
        cls.saved_as = cls.__name__ if is_ours else f"{cls.__module__}.{cls.__qualname__}"
        Criterion.kinds[cls.saved_as] = cls

    @classmethod
    def without_goal(cls) -> Self:
        """An instance for asking what a size achieves, where the goal's number plays no part."""
        raise TypeError(f"criterion must be one criterion, such as pss.VPVC(eps=0.1), not {cls!r}.")

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        return cls(**{name: tuple(x) if isinstance(x, list) else x for name, x in settings.items()})

    @property
    def settings(self) -> dict[str, Any]:
        """What is printed and saved."""
        return {f.name: getattr(self, f.name) for f in sorted(fields(self), key=lambda f: bool(f.kw_only)) if f.repr}

    def __post_init__(self) -> None:
        names = [self.target] if isinstance(self.target, str) else self.target
        if names is not None and not (isinstance(names, Sequence) and names and all(isinstance(x, str) for x in names)):
            raise TypeError(f"target must be a name or a list of names, not {self.target!r}.")
        if not isinstance(self.target, str | None):
            object.__setattr__(self, "target", tuple(self.target))

    def about(self, prior: TargetPrior) -> Self:
        """An equal criterion that knows what it needs of one design's target. Raises if it cannot apply to that."""
        return self

    def unready(self) -> Self:
        """An equal criterion, for any design."""
        other = self._with()
        del vars(other)["is_ready"]
        return other

    def _with(self, **attributes: Any) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), is_ready=True, **attributes)
        return other

    @abstractmethod
    def statistic(self, posterior: Posterior) -> np.ndarray:
        """With the shape of ``posterior.mean``, or with a last axis of 1 if all elements share one value."""

    @property
    @abstractmethod
    def bound(self) -> float: ...

    @abstractmethod
    def goal_in_words(self, target: str) -> str: ...

    def statistic_label(self, target: str) -> str:
        """For the axis of a plot."""
        return f"{self.figure.capitalize()} of {target}"

    def figure_label(self, target: str) -> str:
        return self.statistic_label(target)

    @property
    def expectations(self) -> tuple[Expectation, ...]:
        """Those that ``statistic`` reads with ``posterior.expect``."""
        return ()

    @property
    def depth(self) -> float | None:
        """The smallest tail probability of the posterior that the goal rests on, if it rests on one."""
        return None

    def depth_given(self, sd: np.ndarray) -> float | None:
        """The same, where posteriors typically have these SDs."""
        return self.depth

    def assertion(self, target: str) -> str | None:
        """What a study that meets the goal asserts, in words, if that can be true or false."""
        return self.claim.in_words(target) if self.claim else None

    @property
    def has_ceiling(self) -> bool:
        return self.assertion("") is not None

    def ceiling(self, truth: np.ndarray) -> np.ndarray:
        """The chance that an endless study meets the goal, from draws of the true value along the first axis."""
        return self.claim.ceiling(truth) if self.claim else np.ones(truth.shape[1:])

    @property
    def assumes_ellipse(self) -> bool:
        """Whether it counts only the correlations among elements, and so understates a posterior that is bent."""
        return False

    @property
    def has_mistakes(self) -> bool:
        return type(self).mistakes is not Criterion.mistakes

    def mistakes(self, posterior: Posterior, truth: np.ndarray, met: np.ndarray) -> dict[str, Mistake]:
        """The criterion's own ways of going wrong, by their names in ``MISTAKES``."""
        return {}

    @property
    def claim(self) -> Claim | None:
        """Its assertion, where that is about the side of some value on which the target lies."""
        return None

    def doubted(self, threshold: float) -> "Criterion":
        """For a criterion with an ``assertion``: the same goal, at another threshold."""
        raise NotImplementedError

    @property
    def thresholds(self) -> tuple[float, ...]:
        """Those that it has for each look, if it has several."""
        return ()

    def at_each_look(self) -> Self:
        """For its words alone: the same goal, with a threshold that depends on the look."""
        return self._with(_varies=True)

    def _threshold_in_words(self, words: str) -> str:
        return "that look's threshold" if self.thresholds or self._varies else words

    def threshold_of(self, statistic: np.ndarray) -> np.ndarray:
        """For a criterion with an ``assertion``: the threshold at which this statistic would be its bound."""
        return self.shown(statistic)

    def on_average(self) -> "Criterion | None":
        """The same goal for the posterior variance, but met only on average."""
        return None

    def for_most_studies(self) -> "Criterion | None":
        """The same goal for 90% of studies, which needs no moments."""
        return None

    @property
    def share(self) -> float | None:
        """The share of studies that must meet the goal, or None if the reduction is the mean plus ``margin`` SDs."""
        return getattr(self, "probability", None)

    @property
    def margin(self) -> float:
        return getattr(self, "k", 0)

    @property
    def order(self) -> float:
        """The power of the posterior variance with which the statistic grows."""
        return 0

    @property
    def moments(self) -> float:
        """The power of the posterior variance that must have a finite mean for the reduction to be finite."""
        return 0 if self.share else self.order * (2 if self.margin else 1)

    @property
    def located(self) -> bool:
        """Whether it matters where the posterior lies, even in a large study."""
        return False

    @property
    def landmarks(self) -> Sequence[float] | None:
        """Posterior means between which the statistic crosses its bound at most once, or None if unknown."""
        return ()

    @property
    def sd_wanted(self) -> float | None:
        """The posterior SD at which a Normal posterior just meets the goal, if that is all that matters."""
        return None

    @property
    def is_relative(self) -> bool:
        return getattr(self, "relative", False)

    def reduce(self, law: Law) -> np.ndarray:
        if self.share:
            return law.quantile(self.share)
        return law.mean() + self.margin * law.sd() if self.margin else law.mean()

    def shortfall(self, law: Law) -> np.ndarray:
        """Roughly how many times as large the study must be. It is below 1 exactly where the criterion holds."""
        return (self.reduce(law).clip(0) / self.bound) ** (1 / self.order if self.order > 0.2 else 1)

    def shown(self, statistic: np.ndarray) -> np.ndarray:
        """The statistic on the scale on which the goal was stated."""
        return statistic

    def figures(self, law: Law) -> np.ndarray:
        return self.shown(self.reduce(law))

    def achieved(self, law: Law) -> float:
        """The ``figure`` for the element that does worst. The criterion asks for ``wanted``."""
        return float((np.min if self.rises else np.max)(self.figures(law)))

    @property
    def wanted(self) -> float:
        return float(self.shown(np.array(self.bound)))

    def assurance_in_words(self) -> str:
        if self.share:
            return "whatever the data" if self.share == 1 else f"in at least {percent(self.share)} of studies"
        if self.margin:
            return f"with a margin of {self.margin:g} SD for the variation between studies"
        return "on average over studies"

    def applies_to(self, labels: Sequence[str]) -> np.ndarray:
        chosen = np.full(len(labels), self.target is None)
        for name in [self.target] if isinstance(self.target, str) else self.target or ():
            found = [name in (x, x.partition("[")[0], x.partition("[")[0].rpartition("::")[2]) for x in labels]
            if not any(found):
                raise ValueError(f"{self!r} names {name!r}, but the design's targets are {list(labels)}.")
            chosen |= found
        return chosen

    def values(self, posterior: Posterior, labels: Sequence[str]) -> np.ndarray:
        """The statistic, with 0 for the elements that the criterion leaves out."""
        return np.where(self.applies_to(labels), self.statistic(posterior), 0.0)

    def __repr__(self) -> str:
        shown = (
            f"{name}={number(x)}" if type(x) is float else f"{name}={x!r}"
            for name, x in self.settings.items()
            if x is not None and x is not False
        )
        return f"{type(self).__name__}({', '.join(shown)})"


def expectations_of(criteria: Iterable[Criterion]) -> tuple[Expectation, ...]:
    return tuple(dict.fromkeys(each for criterion in criteria for each in criterion.expectations))


def first_claim(criteria: Iterable[Criterion]) -> tuple[Criterion, Claim] | None:
    return next(((each, each.claim) for each in criteria if each.claim), None)
