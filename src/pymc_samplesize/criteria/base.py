"""What every criterion is made of."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import ClassVar, Protocol

import numpy as np

from pymc_samplesize.posteriors.base import Posterior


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
        What ``achieved`` gives, which ``rises`` or falls as the study grows.
    """

    _: KW_ONLY
    target: str | Sequence[str] | None = None
    figure: ClassVar[str]
    rises: ClassVar[bool] = False

    def __post_init__(self) -> None:
        names = [self.target] if isinstance(self.target, str) else self.target
        if names is not None and not (isinstance(names, Sequence) and names and all(isinstance(x, str) for x in names)):
            raise TypeError(f"target must be a name or a list of names, not {self.target!r}.")
        if not isinstance(self.target, str | None):
            object.__setattr__(self, "target", tuple(self.target))

    @abstractmethod
    def statistic(self, posterior: Posterior) -> np.ndarray: ...

    @property
    @abstractmethod
    def bound(self) -> float: ...

    @abstractmethod
    def goal_in_words(self, target: str) -> str: ...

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
            return "whatever the data" if self.share == 1 else f"in at least {100 * self.share:g}% of studies"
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
        given = [(f.name, getattr(self, f.name)) for f in sorted(fields(self), key=lambda f: bool(f.kw_only)) if f.repr]
        shown = (
            f"{name}={x:g}" if type(x) is float else f"{name}={x!r}"
            for name, x in given
            if x is not None and x is not False
        )
        return f"{type(self).__name__}({', '.join(shown)})"
