"""Covariate rows that a function draws afresh for each study."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from pymc_samplesize import tuning
from pymc_samplesize.data.table import RowTable

type Draw = Callable[[int, np.random.Generator], list[np.ndarray]]

_TABLE_ROWS = 2**17


class RowGenerator:
    """Fresh rows for every data set."""

    def __init__(self, draw: Draw) -> None:
        self._draw = draw

    def rows(self, n: int, datasets: int, rng: np.random.Generator) -> list[np.ndarray]:
        each = [self._draw(n, np.random.default_rng(seed)) for seed in rng.integers(2**62, size=datasets)]
        return [np.stack(column) for column in zip(*each, strict=True)]

    def seen(self, n: int, datasets: int, rng: np.random.Generator) -> np.ndarray:
        return np.ones((1, n))

    def between(self, start: int, end: int) -> "RowGenerator":
        return self

    def distinct(self, n: int) -> int:
        return self._table.distinct(n) if n > tuning.SETTLED_ROWS else n

    def weighted(
        self, n: int, most: int, datasets: int, rng: np.random.Generator, *, repeat: bool
    ) -> tuple[list[np.ndarray], np.ndarray]:
        if n > tuning.SETTLED_ROWS and not repeat:
            return self._table.weighted(n, most, datasets, rng, repeat=False)
        rows = most if repeat else min(n, most)
        return self.rows(rows, datasets, rng), np.full((1, rows), n / rows)

    @cached_property
    def _table(self) -> RowTable:
        return RowTable(self._draw(_TABLE_ROWS, np.random.default_rng(0)), _TABLE_ROWS)
