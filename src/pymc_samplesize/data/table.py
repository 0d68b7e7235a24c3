"""Reuses a table of rows so that arms, strata and moments keep their shares at every size."""

import threading
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from pymc_samplesize.data.row_sampling import CountedRows, Sampling, as_matrix
from pymc_samplesize.sizes import apportion

_MOST_LEVELS = 300
_MOST_PRODUCTS = 12
_WINDOW = 512
_LONGEST_ORDER = 4096
_MOST_LISTED = 2**16


class RowTable:
    """Rows of covariates, as one array for each column, with the row first.

    Equal rows are merged unless ``all_distinct``.
    """

    def __init__(self, columns: Sequence[np.ndarray], length: int, *, all_distinct: bool = False) -> None:
        self._all_distinct = all_distinct
        self.columns, self.length = list(columns), length
        self._order: list[int] = []
        self._lock = threading.Lock()
        self._counts = lru_cache(maxsize=2)(self._counts_in_study)
        self._study = lru_cache(maxsize=2)(self._rows_of_study)

    def positions(self, n: int) -> np.ndarray:
        """Which rows make up a study of n rows."""
        passes, rest = divmod(n, self.length)
        first = self._distinct[0]
        extra = np.repeat(first, self._counts_of(rest)) if rest > _LONGEST_ORDER else first[self._even(rest)]
        return np.concatenate([np.tile(np.arange(self.length), passes), extra])

    def rows(self, n: int, seeds: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """The columns of a study of n rows, behind an axis of data sets. Each has a seed, but here all share them."""
        at = self.positions(n) if self.columns else slice(0)
        return [column[at][None] for column in self.columns]

    def seen(self, n: int, seeds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """1 for each of those rows that is observed, and 0 for each that is lost."""
        return np.ones((1, n))

    def taken(self, at: np.ndarray) -> "RowTable":
        return RowTable([column[at] for column in self.columns], len(at))

    def between(self, start: int, end: int, looks: tuple[int, int]) -> "RowTable":
        """The rows that a study of ``end`` rows has beyond one of ``start``. Many are even enough afresh."""
        if end - start > _MOST_LISTED or not self.columns:
            return self
        return self.taken(np.repeat(self._distinct[0], (self._counts(end) - self._counts(start)).clip(0)))

    def arrivals(self, n: int) -> np.ndarray:
        """Like ``positions``, in an order whose every beginning is itself even."""
        return np.resize(self._distinct[0][self._even(min(n, self.length))], n)

    def distinct(self, n: int) -> int:
        return int(np.count_nonzero(self._counts(n)))

    def weighted(
        self, n: int, most: int, seeds: np.ndarray, rng: np.random.Generator, sampling: Sampling
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Stand for a study of n rows by at most ``most`` rows, with the number that each stands for."""
        return sampling.of(self._study(n), most, rng.random(len(seeds)))

    def _rows_of_study(self, n: int) -> CountedRows:
        present = np.flatnonzero(counts := self._counts(n))
        return CountedRows([column[self._distinct[0][present]] for column in self.columns], counts[present] * 1.0)

    def _counts_in_study(self, n: int) -> np.ndarray:
        passes, rest = divmod(n, self.length)
        return passes * self._distinct[1] + self._counts_of(rest)

    def _counts_of(self, rest: int) -> np.ndarray:
        counts = self._distinct[1]
        if rest > _LONGEST_ORDER:
            return apportion(rest, counts)
        return np.bincount(self._even(rest), minlength=len(counts))

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each distinct row's first position, count and values, sorted with the coarsest column first."""
        if self._all_distinct:
            return np.arange(self.length), np.ones(self.length, int), as_matrix(self.columns, self.length)
        if not self.columns:
            return np.zeros(1, int), np.array([self.length]), np.zeros((1, 0))
        matrix = as_matrix(self.columns, self.length)
        levels = [len(np.unique(column[:: 1 + self.length // 2000])) for column in matrix.T]
        order = np.lexsort(matrix.T[np.argsort(levels, kind="stable")[::-1]])
        starts = np.flatnonzero(np.r_[True, (np.diff(matrix[order], axis=0) != 0).any(axis=1)])
        return order[starts], np.diff(starts, append=self.length), matrix[order[starts]]

    def _standardised(self, x: np.ndarray) -> np.ndarray:
        x = x[:, np.ptp(x, axis=0) > 0]
        shares = self._distinct[1] / self.length
        x = x - shares @ x
        return x / np.sqrt(shares @ x**2)

    @cached_property
    def _standard_rows(self) -> np.ndarray:
        return self._standardised(self._distinct[2])

    @cached_property
    def _indicators(self) -> np.ndarray:
        """Membership of each level of the columns that have few."""
        matrix = self._distinct[2]
        blocks = [np.zeros((len(matrix), 0), bool)]
        for column in matrix.T:
            levels = np.unique(column)
            if len(levels) <= (_MOST_LEVELS if (levels % 1 == 0).all() else 12):
                blocks.append(column[:, None] == levels)
        return np.concatenate(blocks, axis=1)

    def _even(self, steps: int) -> np.ndarray:
        """The start of an order of distinct rows in which every prefix resembles the whole table."""
        with self._lock:
            while len(self._order) < steps:
                self._order.append(self._herd.pick())
            return np.array(self._order[:steps], dtype=int)

    @cached_property
    def _herd(self) -> "_Herd":
        counts, x = self._distinct[1], self._standard_rows
        i, j = np.triu_indices(x.shape[1]) if x.shape[1] <= _MOST_PRODUCTS else 2 * [np.arange(x.shape[1])]
        moments = np.concatenate([x, self._standardised(np.round(x[:, i] * x[:, j], 9))], axis=1)
        # Counts of levels come first: being one row off outweighs any ordinary error in the moments.
        levels = 3 * (self._indicators - (counts / self.length) @ self._indicators)
        return _Herd(np.concatenate([levels, moments / np.sqrt(max(moments.shape[1], 1))], axis=1), counts)


class _Herd:
    """Picks rows without replacement, each time the one that keeps the sum of features nearest to zero."""

    def __init__(self, features: np.ndarray, counts: np.ndarray) -> None:
        self._features, self._left = features, counts.copy()
        self._sizes = (features**2).sum(axis=1) / 2
        self._total = np.zeros(features.shape[1])
        shuffled = np.random.default_rng(0).permutation(len(counts))
        self._window, self._waiting = shuffled[:_WINDOW], shuffled[_WINDOW:].tolist()

    def pick(self) -> int:
        slot = np.argmin(self._features[self._window] @ self._total + self._sizes[self._window])
        row = int(self._window[slot])
        self._total += self._features[row]
        self._left[row] -= 1
        if not self._left[row] and self._waiting:
            self._window[slot] = self._waiting.pop()
        elif not self._left[row]:
            self._window = np.delete(self._window, slot)
        return row
