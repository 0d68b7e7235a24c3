"""Subjects who leave a longitudinal study, and miss every later visit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pymc_samplesize.data.row_sampling import Sampling
from pymc_samplesize.data.table import RowTable
from pymc_samplesize.errors import ModelError


def visit_numbers(times: Any, subjects: np.ndarray) -> np.ndarray:
    """From 0 up: on the schedule that subjects share, or in each subject's own order if they share none."""
    series = pd.Series(times if isinstance(times, pd.Series | pd.Categorical) else np.asarray(times)).reset_index(
        drop=True
    )
    is_ordered = series.dtype.kind in "biufmM" or getattr(series.dtype, "ordered", False)
    if series.isna().any() or not is_ordered:
        raise ModelError("Attrition's time must be numbers, dates or an ordered categorical, with none missing.")
    shared = pd.Series(pd.factorize(series, sort=True)[0])
    own = shared.groupby(subjects).rank(method="dense").to_numpy(int) - 1
    if not own.any():
        raise ModelError("Attrition's time is the same in all of a subject's rows, so there is no later visit to miss.")
    return shared.to_numpy() if shared.max() < 2 * (own.max() + 1) else own


@dataclass(frozen=True, eq=False)
class Leaving:
    """A whole study's rows.

    Each has a subject, that subject's arm, and the ``chance`` that the subject is still there.
    """

    base: RowTable
    subjects: np.ndarray
    arms: np.ndarray
    chance: np.ndarray

    @property
    def enrolment(self) -> Mapping[str, tuple[int, float]]:
        """For each arm, its subjects, and their chance of coming to their last visit."""
        last = pd.Series(self.chance).groupby([self.arms, self.subjects], sort=False).min().groupby(level=0)
        return {str(arm): (len(chances), float(chances.mean())) for arm, chances in last}

    def rows(self, n: int, seeds: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        return self.base.rows(n, seeds, rng)

    def seen(self, n: int, seeds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """It depends on the seeds alone, so that a subject leaves all of the outcomes together."""
        luck = np.array([np.random.default_rng(seed).random(self.subjects.max() + 1) for seed in seeds])
        return 1.0 * (luck[:, self.subjects] < self.chance)

    def distinct(self, n: int) -> int:
        return n

    def weighted(
        self, n: int, most: int, seeds: np.ndarray, rng: np.random.Generator, sampling: Sampling
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """See ``RowTable.weighted``. Each row counts as often as it is expected to be seen."""
        (*columns, chance), counts = RowTable([*self.base.columns, self.chance], n).weighted(
            n, most, seeds, rng, sampling
        )
        return columns, counts * chance

    def taken(self, at: np.ndarray) -> "Leaving":
        return Leaving(self.base.taken(at), self.subjects[at], self.arms[at], self.chance[at])
