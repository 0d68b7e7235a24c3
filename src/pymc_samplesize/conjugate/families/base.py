"""What the conjugate families share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from pymc_samplesize import arguments
from pymc_samplesize.conjugate.distributions.numerics import Quadrature, Values
from pymc_samplesize.conjugate.distributions.priors import Prior
from pymc_samplesize.conjugate.distributions.stated import read_distribution
from pymc_samplesize.errors import NoClosedForm, OutsideSupport
from pymc_samplesize.posteriors.base import Posterior


@dataclass(frozen=True)
class SufficientStatistics:
    """Simulated studies of n rows: the true values by name, the rows' total, and their squares about their mean."""

    truth: Mapping[str, np.ndarray]
    n: int
    total: np.ndarray
    squares: Values = 0.0

    def joined(self, more: "SufficientStatistics") -> "SufficientStatistics":
        between = (self.total / self.n - more.total / more.n) ** 2 * self.n * more.n / (self.n + more.n)
        return SufficientStatistics(
            self.truth, self.n + more.n, self.total + more.total, self.squares + more.squares + between
        )


@dataclass(frozen=True, kw_only=True)
class Family(ABC):
    """A likelihood with its conjugate analysis prior, and the design priors ``stated`` in its place.

    Sizes ``n`` are vectors of floats. The statistic is the posterior variance u² of ``target``, divided
    by the squared posterior mean if ``relative``.
    """

    target: str
    stated: Mapping[str, Prior] = field(default_factory=dict)
    label: ClassVar[str]
    has_squares: ClassVar[bool] = False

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

    def without_design(self) -> Self:
        return replace(self, stated={})

    def in_words(self, observed: str) -> str:
        priors = (f"{name} ~ {prior}" for name, prior in self.analysis.items())
        return "\n".join([*priors, f"{observed} ~ {self.label.replace('Beta-', '').partition('-')[0]}({self.target})"])

    def _read(self, name: str, value: Any) -> Prior:
        if name not in self.analysis:
            known = " or ".join(map(repr, self.analysis))
            raise ValueError(f"{name!r} is not a parameter of this {self.label} design. Use {known}.")
        kind = type(self.analysis[name])
        if np.isscalar(value) or (isinstance(value, np.ndarray) and value.ndim == 0):
            number = arguments.finite(name, np.asarray(value).item())
            try:
                return kind.at(name, number)
            except ValueError as error:
                raise OutsideSupport(str(error)) from None
        prior = read_distribution(value)
        if not isinstance(prior, kind):
            raise NoClosedForm(
                f"The closed form takes one number or one {kind.label} distribution for {name!r}. For any "
                "other design prior, write the model in PyMC and use pss.Design, which simulates."
            )
        return prior

    def require_exact(self) -> None:  # noqa: B027
        """Refuse a combination of design priors under which the statistic has no exact law here."""

    def why_infinite(self, moments: float, relative: bool) -> str | None:
        """Why the statistic lacks this many moments, with the remedy. None if it has them."""
        return None

    def influential(self, relative: bool) -> list[str]:
        """The parameters whose true values bear on the statistic."""
        return [self.target]

    def landmarks(self, relative: bool) -> np.ndarray:
        """Sizes at which the statistic may peak too sharply for a scan to notice."""
        return np.empty(0)

    @abstractmethod
    def posterior(self, n: Values, total: Values, squares: Values = 0.0) -> Posterior:
        """The target's, from the rows' total and their squares about their mean."""

    @abstractmethod
    def updated(self, n: int, total: float, squares: float) -> Self:
        """The family whose analysis prior is the posterior after these rows."""

    def widest(self, n: np.ndarray) -> Sequence[Posterior]:
        """Posteriors among which is the widest of any outcome. There are none if no n bounds that."""
        return ()

    @abstractmethod
    def outcomes(self, n: np.ndarray, fineness: float) -> tuple[Quadrature, Values]:
        """Quadrature over studies, whose nodes are totals, and the squares at each node."""

    def squares_at(self, n: np.ndarray, score: np.ndarray) -> np.ndarray:
        """The quantile of the squares at a Normal score, where they matter."""
        return np.zeros_like(n)

    @abstractmethod
    def likely_totals(self, n: np.ndarray, squares: np.ndarray, count: int) -> np.ndarray:
        """About ``count`` totals along a new last axis, which span all that can occur, given the squares."""

    @abstractmethod
    def total_at(self, n: np.ndarray, mean: float) -> np.ndarray:
        """The total that gives this posterior mean."""

    @abstractmethod
    def total_at_most(self, n: np.ndarray, squares: np.ndarray, total: np.ndarray) -> np.ndarray:
        """The distribution function of the total, given the squares. For counts it is smooth between whole numbers."""

    @property
    def turning_means(self) -> Sequence[float]:
        """Posterior means at which the posterior is widest or narrowest."""
        return ()

    @abstractmethod
    def moments(self, n: np.ndarray, relative: bool) -> tuple[np.ndarray, np.ndarray]:
        """The statistic's mean and SD over studies."""

    @abstractmethod
    def chance(self, n: np.ndarray, bound: Values, relative: bool) -> np.ndarray:
        """P(statistic < bound)."""

    @abstractmethod
    def v_moments(self) -> tuple[float, float]:
        """The mean and SD, over the design prior, of the limit v of n u²."""

    def true_values(self, datasets: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return {self.target: self.design[self.target].draw(rng, datasets)}

    @abstractmethod
    def study(self, n: int, truth: Mapping[str, np.ndarray], rng: np.random.Generator) -> SufficientStatistics:
        """One study at each true value. Each quantity has its own stream, so more studies extend fewer."""

    @abstractmethod
    def rows(self, n: int, total: float, squares: float, rng: np.random.Generator) -> np.ndarray:
        """Rows drawn given their total and squares, which needs no true values."""

    @abstractmethod
    def predictive(self, truth: Mapping[str, np.ndarray], n: int, rng: np.random.Generator) -> np.ndarray:
        """n rows at each true value."""

    def draw(self, n: int, datasets: int, rng: np.random.Generator) -> SufficientStatistics:
        for_truth, for_data = rng.spawn(2)
        return self.study(n, self.true_values(datasets, for_truth), for_data)

    def fitted(self, studies: SufficientStatistics) -> Posterior:
        return self.posterior(studies.n, studies.total, studies.squares)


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
