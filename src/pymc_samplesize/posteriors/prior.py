"""The analysis prior of the target, for criteria that compare the posterior with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from scipy.special import ndtr

from pymc_samplesize.errors import ModelError
from pymc_samplesize.posteriors.base import Posterior
from pymc_samplesize.wording import listed

# Further out, a probability near 1 has too few digits left.
DEEP_SCORES = np.linspace(-7, 7, 281)


@dataclass(frozen=True)
class NormalScores:
    """Takes one element to the scale on which its prior is standard Normal, from its ``quantiles`` at some ``scores``.

    Beyond them it goes on straight.
    """

    quantiles: tuple[float, ...]
    scores: tuple[float, ...]

    @classmethod
    def of(cls, quantiles: np.ndarray, scores: np.ndarray) -> Self:
        usable = np.abs(quantiles) < 1e100
        kept, first = np.unique(quantiles[usable], return_index=True)
        apart = np.diff(kept, prepend=-np.inf) > np.maximum(1e-13 * np.abs(kept), 1e-100)
        return cls(tuple(kept[apart].tolist()), tuple(scores[usable][first][apart].tolist()))

    @cached_property
    def _curve(self) -> Callable[[np.ndarray], np.ndarray]:
        # SciPy's interpolators take a while to import.
        from scipy.interpolate import PchipInterpolator

        return PchipInterpolator(self.quantiles, self.scores)

    def __call__(self, values: Any) -> np.ndarray:
        x, y = self.quantiles, self.scores
        inside = np.clip(values, x[0], x[-1])
        slope = np.where(values < inside, (y[4] - y[0]) / (x[4] - x[0]), (y[-1] - y[-5]) / (x[-1] - x[-5]))
        return self._curve(inside) + slope * (values - inside)


class TargetPrior(Protocol):
    """Each method raises ``ModelError`` where its answer does not exist."""

    @property
    def labels(self) -> Sequence[str]: ...

    def null_density(self, element: int, value: float) -> tuple[float, float]:
        """The density at a value, provided that its ratio to the posterior's is the Bayes factor. Also any jump there
        in the slope of its log, as a Laplace prior has.
        """

    def scores(self, element: int) -> NormalScores: ...

    def correlation(self, elements: Sequence[int]) -> np.ndarray:
        """Of their scores, provided that those are jointly Normal."""


@dataclass(frozen=True)
class ExactPrior:
    """Satisfies ``TargetPrior``. ``parent`` names any other parameter on which the target's prior depends."""

    labels: Sequence[str]
    law: Posterior
    parent: str | None = None

    def null_density(self, element: int, value: float) -> tuple[float, float]:
        if self.parent:
            raise shared_parent(self.labels[0], [self.parent])
        with np.errstate(all="ignore"):
            if not (self.law.below(value) > 0 and self.law.above(value) > 0):
                raise no_density(self.labels[0], value)
            return float(np.exp(self.law.log_density(value)).item()), 0.0

    def scores(self, element: int) -> NormalScores:
        with np.errstate(all="ignore"):
            return NormalScores.of(self.law.quantile(ndtr(DEEP_SCORES)), DEEP_SCORES)

    def correlation(self, elements: Sequence[int]) -> np.ndarray:
        return np.ones((1, 1))


def no_ratio(cause: str, remedy: str = "") -> ModelError:
    return ModelError(
        f"{cause}, so the ratio of its prior and posterior densities at the null is not the Bayes factor. "
        f"{remedy or 'Test another value'}, or give a pair of bounds as null=."
    )


def no_density(label: str, value: float) -> ModelError:
    return no_ratio(f"The prior of {label} ends at {value:g}, or its density there is 0 or infinite")


def shared_parent(label: str, parents: Sequence[str]) -> ModelError:
    return no_ratio(
        f"The prior of {label} depends on {listed(parents)}, which also bears on other things",
        "Write a model in which the standardised effect is the free variable",
    )
