"""What the conjugate families share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from pymc_samplesize.conjugate.numerics import Values
from pymc_samplesize.conjugate.priors import Prior
from pymc_samplesize.conjugate.stated import read_distribution
from pymc_samplesize.errors import ModelError


@dataclass(frozen=True)
class Studies:
    """Simulated studies: the true values by name, and the target's posterior mean and variance."""

    truth: Mapping[str, np.ndarray]
    mean: np.ndarray
    variance: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Family(ABC):
    """A likelihood with its conjugate analysis prior, and the design priors ``stated`` in its place.

    Sizes ``n`` are vectors of floats. The statistic is the posterior variance u² of ``target``, divided
    by the squared posterior mean if ``relative``.
    """

    target: str
    stated: Mapping[str, Prior] = field(default_factory=dict)
    label: ClassVar[str]

    @property
    @abstractmethod
    def analysis(self) -> dict[str, Prior]:
        """The analysis priors by name."""

    @cached_property
    def design(self) -> dict[str, Any]:
        """The design priors by name, each of the same type as the analysis prior."""
        return self.analysis | dict(self.stated)

    def with_design(self, values: Mapping[str, Any]) -> Self:
        """State numbers or same-family distributions for some parameters."""
        priors = {name: self._read(name, value) for name, value in values.items()}
        return replace(self, stated={**self.stated, **priors})

    def _read(self, name: str, value: Any) -> Prior:
        if name not in self.analysis:
            known = " or ".join(map(repr, self.analysis))
            raise ValueError(f"{name!r} is not a parameter of this {self.label} design. Use {known}.")
        kind = type(self.analysis[name])
        if np.isscalar(value) or (isinstance(value, np.ndarray) and value.ndim == 0):
            return kind.at(name, np.asarray(value).item())
        prior = read_distribution(value)
        if not isinstance(prior, kind):
            raise ModelError(
                f"The closed form takes one number or one {kind.label} distribution for {name!r}. For any "
                "other design prior, write the model in PyMC and use pss.Design, which simulates."
            )
        return prior

    def require_exact(self) -> None:  # noqa: B027
        """Refuse a combination of design priors under which the statistic has no exact law here."""

    def why_infinite(self, moments: int, relative: bool) -> str | None:
        """Why the statistic lacks this many moments, with the remedy. None if it has them."""
        return None

    def influential(self, relative: bool) -> list[str]:
        """The parameters whose true values bear on the statistic."""
        return [self.target]

    def landmarks(self, relative: bool) -> np.ndarray:
        """Sizes at which the statistic may peak too sharply for a scan to notice."""
        return np.empty(0)

    @abstractmethod
    def before_data(self) -> tuple[Values, Values]:
        """The target's mean and variance under the analysis prior."""

    @abstractmethod
    def moments(self, n: np.ndarray, relative: bool) -> tuple[np.ndarray, np.ndarray]:
        """The statistic's mean and SD over studies."""

    @abstractmethod
    def chance(self, n: np.ndarray, bound: Values, relative: bool) -> np.ndarray:
        """P(statistic < bound)."""

    @abstractmethod
    def v_moments(self) -> tuple[float, float]:
        """The mean and SD, over the design prior, of the limit v of n u²."""

    @abstractmethod
    def draw(self, n: int, datasets: int, streams: Sequence[np.random.Generator]) -> Studies:
        """Simulate studies. Each quantity has its own stream, so more studies extend fewer."""


class CountFamily(Family):
    """A family with discrete data, whose chance of success is a sawtooth in n."""

    def chance(self, n: np.ndarray, bound: Values, relative: bool) -> np.ndarray:
        return self.chance_limit(n, n, bound, relative)

    @abstractmethod
    def chance_limit(self, near: np.ndarray, far: np.ndarray, bound: Values, relative: bool) -> np.ndarray:
        """A limit on ``chance`` at all sizes between two: a floor if near < far, a ceiling if near > far.

        Success means that a count stays on one side of a threshold. Both grow with n, so taking the
        count at one end and the threshold at the other bounds every size between.
        """
