"""Subsamples of real data, for the conjugate families."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pymc_samplesize import advice
from pymc_samplesize.conjugate.families.base import Family, SufficientStatistics
from pymc_samplesize.conjugate.families.bernoulli import Bernoulli
from pymc_samplesize.conjugate.families.exponential import Exponential
from pymc_samplesize.conjugate.families.poisson import Poisson
from pymc_samplesize.errors import ModelError
from pymc_samplesize.kl import Rule
from pymc_samplesize.kl.observations import numbers, refuse_outside


def observations(family: Family, data: Any, name: str) -> np.ndarray:
    """The one column of ``data``, or the one called ``name``, checked against the family's support."""
    if hasattr(data, "columns") or isinstance(data, dict):
        columns = list(getattr(data, "columns", data))
        if name not in columns and len(columns) != 1:
            raise ModelError(f"data has the columns {columns}. Pass the one that holds the outcome.")
        data = data[name if name in columns else columns[0]]
    values, name = numbers(data), kl_family(family)
    if values.ndim != 1 or not len(values):
        raise ModelError(f"data must be one column with at least one row, not of shape {values.shape}.")
    refuse_outside(values, name, Rule(name).support)
    return values


def kl_family(family: Family) -> str:
    names: dict[type, str] = {Bernoulli: "bernoulli", Poisson: "poisson", Exponential: "exponential"}
    return names.get(type(family), "normal")


class Subsamples:
    """Sufficient statistics of random subsamples, drawn without replacement, at each of some sizes."""

    def __init__(self, values: np.ndarray, sizes: Iterable[int], count: int, rng: np.random.Generator) -> None:
        self._sizes = np.unique([n for n in sizes if n <= len(values)])
        self._rows = len(values)
        self._centre = values.mean()
        self._totals, self._squares = np.empty((2, len(self._sizes), count))
        for i in range(count if len(self._sizes) else 0):
            rows = rng.choice(values, self._sizes[-1], replace=False)
            self._totals[:, i] = np.cumsum(rows)[self._sizes - 1]
            self._squares[:, i] = np.cumsum((rows - self._centre) ** 2)[self._sizes - 1]

    def at(self, n: int) -> SufficientStatistics:
        if n > self._rows:
            raise advice.too_few_rows(n, self._rows)
        at = np.searchsorted(self._sizes, n)
        total = self._totals[at]
        return SufficientStatistics({}, n, total, self._squares[at] - n * (total / n - self._centre) ** 2)
