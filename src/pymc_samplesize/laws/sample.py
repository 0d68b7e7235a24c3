"""Simulated studies of one size with their posteriors, whether those are exact or fitted."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pymc_samplesize.criteria import Criterion
from pymc_samplesize.laws.simulated import SimulatedLaw
from pymc_samplesize.posteriors.base import Posterior

# Round inputs often put a level exactly on its bound, or a chance exactly on the probability asked for.
# Numbers this close are taken as equal, so that rounding does not decide the tie.
TIE = 1e-12


@dataclass(kw_only=True)
class Sample(ABC):
    """``truth`` holds the target's true values, as (data sets, elements). ``true_values`` gives every variable's."""

    labels: Sequence[str]
    truth: np.ndarray
    weights: np.ndarray
    true_values: Callable[[], Mapping[str, np.ndarray]] = dict
    statistics: dict[Criterion, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.weights)

    @abstractmethod
    def posterior(self) -> Posterior: ...

    @abstractmethod
    def ranks(self) -> np.ndarray:
        """The posterior probability below the truth."""

    @abstractmethod
    def _values_and_noise(self, criterion: Criterion) -> tuple[np.ndarray, np.ndarray]: ...

    def diagnostics(self) -> dict[str, np.ndarray]:
        """One value for each study or, for the target's ``variance_mcse``, each element."""
        return {"engine": np.full(len(self), "exact")}

    @property
    def progress(self) -> np.ndarray:
        """At a look in calendar time, the subjects, the events and the time of each study. Otherwise NaN."""
        return np.full((len(self), 3), np.nan)

    def law(self, criterion: Criterion) -> SimulatedLaw:
        if criterion not in self.statistics:
            with np.errstate(all="ignore"):
                values, noise = self._values_and_noise(criterion)
            self.statistics[criterion] = np.where(self.weights[:, None] > 0, values, 0), noise
        return SimulatedLaw(*self.statistics[criterion], self.weights)

    def met(self, criteria: Sequence[Criterion]) -> np.ndarray:
        """Whether each element meets every goal, in each study."""
        return np.all([self.law(each).met(each.bound) for each in criteria], axis=0)


@dataclass(kw_only=True)
class ExactSample(Sample):
    exact: Posterior

    def posterior(self) -> Posterior:
        return self.exact

    def ranks(self) -> np.ndarray:
        return self.exact.below(self.truth)

    def _values_and_noise(self, criterion: Criterion) -> tuple[np.ndarray, np.ndarray]:
        return criterion.values(self.exact, self.labels) / (1 - TIE), np.zeros(self.truth.shape)


def binomial_error(rate: Any, count: Any) -> Any:
    """The standard error of a rate from ``count`` studies. It is not 0 just because all of them agreed."""
    smoothed = (rate * count + 0.5) / (count + 1)
    return np.sqrt(smoothed * (1 - smoothed) / count)
