"""Rows whose censoring bound is the time for which each subject is followed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pymc_samplesize.accrual import Accrual
from pymc_samplesize.data.row_sampling import Sampling

# Steps that fill a square evenly: the reciprocals of the plastic number and of its square.
_EVEN_STEPS = np.array([0.7548776662466927, 0.5698402909980532])

if TYPE_CHECKING:
    from pymc_samplesize.data.arms import RowSource


@dataclass(frozen=True)
class Followed:
    """See ``RowTable``. The bounds replace one ``column`` of the ``inner`` rows. The study has ``subjects`` in all."""

    inner: "RowSource"
    column: int
    accrual: Accrual
    subjects: int

    def arrivals(self, n: int, datasets: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """When each subject enters, and how long after that they would be lost."""
        return self._times(rng.random((n, datasets, 2)).swapaxes(0, 1))

    def _times(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.accrual.entry(self.subjects, shares[..., 0]), self.accrual.loss(shares[..., 1])

    def with_bounds(self, columns: list[np.ndarray], bounds: np.ndarray) -> list[np.ndarray]:
        return [bounds if i == self.column else x for i, x in enumerate(columns)]

    def _to_the_end(self, columns: list[np.ndarray], entry: np.ndarray, loss: np.ndarray) -> list[np.ndarray]:
        return self.with_bounds(columns, np.minimum(self.accrual.end(self.subjects) - entry, loss))

    def rows(self, n: int, seeds: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        return self._to_the_end(self.inner.rows(n, seeds, rng), *self.arrivals(n, len(seeds), rng))

    def seen(self, n: int, seeds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.inner.seen(n, seeds, rng)

    def distinct(self, n: int) -> int:
        return n

    def weighted(
        self, n: int, most: int, seeds: np.ndarray, rng: np.random.Generator, sampling: Sampling
    ) -> tuple[list[np.ndarray], np.ndarray]:
        columns, counts = self.inner.weighted(n, most, seeds, rng, Sampling.REPEATED)
        shares = (rng.random((len(seeds), 1, 2)) + np.arange(counts.shape[1])[:, None] * _EVEN_STEPS) % 1
        return self._to_the_end(columns, *self._times(shares)), counts
