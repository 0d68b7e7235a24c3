"""A user's own statistic, and several goals as one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import cloudpickle
import numpy as np

from pymc_samplesize import arguments
from pymc_samplesize.criteria.base import Criterion
from pymc_samplesize.posteriors.base import Posterior
from pymc_samplesize.posteriors.exact import Student
from pymc_samplesize.posteriors.expectations import Expectation
from pymc_samplesize.posteriors.joint import Joint, OfDraws, OwnExpectation
from pymc_samplesize.posteriors.prior import TargetPrior


@dataclass(frozen=True, repr=False)
class Statistic(Criterion):
    """Your own statistic of the posterior: E[statistic] + k SD < limit, or P(statistic < limit) >= probability.

    Parameters
    ----------
    function : callable
        Takes a batch of posteriors, and returns an array like its ``mean``. Smaller must be better, and 0 the best.
        The batch has ``mean``, ``variance``, ``sd``, ``quantile(p)``, ``below(x)``, ``above(x)``,
        ``between(low, high)``, ``interval(level, kind)`` and ``length(level, kind)``. Elements lie along the last axis.
        For several at once, it has ``probability(event)`` and ``expect(function)``, whose functions get the draws by
        name.
    limit : float
    k : float
    probability : float, optional
        Give this or ``k``.
    name : str
        What plans call it. By default, the function's name.

    Examples
    --------
    >>> import pymc_samplesize as pss
    >>> goal = pss.Statistic(lambda posterior: posterior.quantile(0.95) - posterior.mean, 0.2, probability=0.9)
    >>> pss.NormalDesign(sigma=1, prior_sd=10).sample_size(goal).n
    68
    """

    function: Callable[[Any], np.ndarray] = field(repr=False)
    limit: float
    _: KW_ONLY
    k: float = 0
    probability: float | None = None
    name: str = ""
    figure = "value"
    _elements: ClassVar[tuple[int, ...]] = ()
    _asked: ClassVar[tuple[OwnExpectation, ...]] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.function):
            raise TypeError(f"function must take a posterior and return an array, not be {self.function!r}.")
        object.__setattr__(self, "limit", arguments.positive("limit", self.limit))
        if arguments.finite("k", self.k) < 0 or (self.k and self.probability is not None):
            raise ValueError("Give either a margin k of 0 or more, or a probability, but not both.")
        if self.probability is not None:
            arguments.share("probability", self.probability)
        own = getattr(self.function, "__name__", "<lambda>")
        object.__setattr__(self, "name", self.name or ("the statistic" if own == "<lambda>" else own))

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        return cls(_not_saved, **settings)

    def __reduce__(self) -> tuple:
        # The function is usually a lambda, which plain pickle refuses.
        return _unpickled, (type(self), cloudpickle.dumps(self.function), self.settings)

    def __deepcopy__(self, memo: dict) -> Self:
        return self

    def about(self, prior: TargetPrior) -> Self:
        """The function is tried on two batches, to learn what it asks of the joint posterior."""
        labels = tuple(prior.labels)
        first, second = (self._questions(Student(np.full((3, len(labels)), x), x), labels) for x in (0.3, 7.0))
        draws = np.random.default_rng(0).normal(size=(999, len(labels))) * np.geomspace(0.01, 30, 999)[:, None]
        with np.errstate(all="ignore"):
            if len(first) != len(second) or not all(
                np.array_equal(a(draws), b(draws), equal_nan=True) for a, b in zip(first, second, strict=True)
            ):
                raise ValueError(f"The functions of the draws in {self.name} must not use the posterior itself.")
        ready = self._with(_asked=first, is_joint=bool(first), _elements=(len(labels),) * (len(labels) > 1))
        if first:
            vars(ready).update(order=0.0, located=True)
        return ready

    def _questions(self, probe: Posterior, labels: tuple[str, ...]) -> tuple[OwnExpectation, ...]:
        asked = []

        def note(function: OfDraws, _: int) -> np.ndarray:
            asked.append(OwnExpectation(cloudpickle.dumps(function), labels))
            return np.full(probe.mean.shape, 0.5)

        with np.errstate(all="ignore"):
            self.function(Joint(probe, note))
        return tuple(asked)

    @property
    def expectations(self) -> tuple[Expectation, ...]:
        return self._asked

    @property
    def depth(self) -> float | None:
        return 0.01 if self._asked else None

    def for_most_studies(self) -> Self:
        return self._with(k=0, probability=0.9)

    def statistic_label(self, target: str) -> str:
        return f"{self.name} of {target}"

    def statistic(self, posterior: Posterior) -> np.ndarray:
        values = self._values(posterior)
        # A fit's own noise can take a few values just below 0.
        if np.mean(values < 0) > 0.01:
            raise ValueError(f"{self.name} gave {values.min():.3g}. Write it so that smaller is better, and 0 is best.")
        return np.where(np.isnan(values), np.inf, values.clip(0))

    def _values(self, posterior: Posterior) -> np.ndarray:
        values = np.asarray(self.function(Joint(posterior, lambda _, i: posterior.expect(self._asked[i]))), dtype=float)
        if self._elements and values.shape == posterior.mean.shape[:-1]:
            values = np.broadcast_to(values[..., None], posterior.mean.shape)
        if values.shape != posterior.mean.shape:
            raise ValueError(
                f"{self.name} must have one value for each posterior, like posterior.mean. Its function is given a "
                f"batch of them, and returned shape {values.shape} for a batch of shape {posterior.mean.shape}."
            )
        return values

    def _probed(self, means: Sequence[float], variances: Sequence[float]) -> np.ndarray:
        with np.errstate(all="ignore"):
            shape = (*self._elements, len(means))
            probe = Student(np.broadcast_to(means, shape).T, np.broadcast_to(variances, shape).T)
            return self._values(probe).reshape(len(means), -1).max(axis=1)

    @cached_property
    def order(self) -> float:
        narrow, wide = self._probed([1.0, 1.0], [1e12, 1e14])
        with np.errstate(all="ignore"):
            return float(np.clip(np.nan_to_num(np.log10(wide / narrow) / 2, posinf=0), 0, 4).round(2))

    @cached_property
    def located(self) -> bool:
        values = self._probed([-1e3, -0.3, 0.37, 1.1, 1e3], [1.0] * 5)
        return not np.allclose(values, values[0])

    @property
    def bound(self) -> float:
        return self.limit

    @property
    def landmarks(self) -> None:
        return None

    def goal_in_words(self, target: str) -> str:
        return f"{self.name} of {target} is below {self.limit:g}"


def _not_saved(posterior: Posterior) -> np.ndarray:
    raise ValueError("A file keeps a statistic's name and values, and not its function. Write that again.")


def _unpickled(kind: type[Statistic], function: bytes, settings: Mapping[str, Any]) -> Statistic:
    return kind(cloudpickle.loads(function), **settings)


@dataclass(frozen=True, repr=False)
class Together(Criterion):
    """Every goal in the same study. It serves only to give the chance of that."""

    criteria: tuple[Criterion, ...]
    figure = "value"

    def statistic(self, posterior: Posterior) -> np.ndarray:
        return np.max([each.statistic(posterior) / each.bound for each in self.criteria], axis=0)

    @property
    def bound(self) -> float:
        return 1.0

    @property
    def landmarks(self) -> None:
        return None

    def goal_in_words(self, target: str) -> str:
        return " and ".join(each.goal_in_words(target) for each in self.criteria)
