"""Weighted samples of a study's rows that stand for all of them."""

from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

type WeightedRows = tuple[list[np.ndarray], np.ndarray]

_ROWS_FOR_GRAM = 2**14
_ROWS_FOR_EACH_MOMENT = 16
_MOST_CELLS = 512


def as_matrix(columns: Sequence[np.ndarray], length: int) -> np.ndarray:
    matrix = np.concatenate([np.zeros((length, 0)), *(x.reshape(length, -1) for x in columns)], axis=1, dtype=float)
    return np.nan_to_num(matrix, copy=False, posinf=1e9, neginf=-1e9) if np.isinf(matrix).any() else matrix


def _has_few_values(column: np.ndarray, most: int) -> bool:
    return len(np.unique(column[:: 1 + len(column) // (8 * most)])) <= most


def row_codes(matrix: np.ndarray) -> np.ndarray:
    """The same number for equal rows, in the order in which they first come."""
    codes = np.zeros(len(matrix), int)
    for column in matrix.T:
        own, levels = pd.factorize(column)
        codes = pd.factorize(codes * len(levels) + own)[0] if codes.any() else own
    return codes


class CountedRows:
    """Rows, with how many of the study's each one stands for.

    Sampling is systematic. It favours rows that are unusual, and takes all of those that are rare.
    """

    def __init__(self, columns: Sequence[np.ndarray], counts: np.ndarray) -> None:
        self.columns, self.counts, self._total = columns, counts, counts.sum()
        self._picks = lru_cache(maxsize=4)(self._expected_picks)
        self.reduced = lru_cache(maxsize=2)(self._reduced)

    @classmethod
    def of(cls, columns: Sequence[np.ndarray], length: int) -> "CountedRows":
        """Equal rows are merged, unless so few are equal that it would be no use."""
        matrix = as_matrix(columns, length)
        if not all(_has_few_values(column, 4096) for column in matrix.T):
            return cls(columns, np.ones(length))
        codes = row_codes(matrix)
        counts = np.bincount(codes)
        example = np.empty(len(counts), int)
        example[codes] = np.arange(length)
        return cls([column[example] for column in columns], counts * 1.0)

    def weighted(self, most: int, offsets: np.ndarray, *, repeat: bool) -> tuple[list[np.ndarray], np.ndarray]:
        """At most ``most`` rows, with weights, for each offset between 0 and 1.

        Without ``repeat``, the rows are used once each if they fit. Otherwise the weights of the sample give nearly
        the table's own means, variances and correlations.
        """
        if len(self.counts) <= most and not repeat:
            return [column[None] for column in self.columns], self.counts[None]
        at, weights = self._sample(most, offsets)
        if not repeat and most >= _ROWS_FOR_EACH_MOMENT * len(self._pairs[0]):
            for some in np.array_split(np.arange(len(at)), 1 + at.size * self._values.shape[1] // 2**20):
                x = self._values[at[some]]
                for _ in range(2):
                    weights[some] *= self._adjustment(x, weights[some] / self._total)
        return [column[at] for column in self.columns], weights

    def _reduced(self, most: int) -> "CountedRows":
        """One sample for every study. With one each, their luck would pass for a difference between studies."""
        columns, weights = self.weighted(most, np.array([0.5]), repeat=False)
        return CountedRows([column[0] for column in columns], weights[0])

    def _sample(self, rows: int, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        picks = self._picks(rows)
        at = np.searchsorted(np.cumsum(picks), np.arange(rows) + offsets[:, None], side="right").clip(
            max=len(picks) - 1
        )
        return at, self.counts[at] / picks[at]

    def _expected_picks(self, rows: int) -> np.ndarray:
        """How often each row is in a sample of this size. None is in it more often than in the study."""
        influence = self.counts * self._leverage
        chance, is_whole = self.counts / self._total + influence / influence.sum(), np.zeros(len(self.counts), bool)
        picks = rows * chance / 2
        while rows < self._total and (over := picks > self.counts * (1 + 1e-9)).any():
            is_whole |= over
            picks = np.where(is_whole, self.counts, chance * (rows - self.counts @ is_whole) / (chance @ ~is_whole))
        return picks

    @cached_property
    def _matrix(self) -> np.ndarray:
        matrix = as_matrix(self.columns, len(self.counts))
        return matrix[:, [column.min() < column.max() for column in matrix.T]]

    @cached_property
    def _values(self) -> np.ndarray:
        """A column of ones, and the others standardised."""
        x = self._matrix - self.counts @ self._matrix / self._total
        return np.column_stack([np.ones(len(x)), x / np.sqrt(self.counts @ x**2 / self._total)])

    @cached_property
    def rarity(self) -> np.ndarray:
        """The number of rows in the study that share each row's rarest level, or its combination of levels."""
        levelled = self._matrix[:, [_has_few_values(column, 300) for column in self._matrix.T]]
        fewest = np.full(len(self.counts), self._total)
        for codes in map(row_codes, [*levelled.T[..., None], *([levelled] if levelled.shape[1] > 1 else [])]):
            if codes.max() < _MOST_CELLS:
                fewest = np.minimum(fewest, np.bincount(codes, self.counts)[codes])
        return fewest

    @cached_property
    def _leverage(self) -> np.ndarray:
        return self._total / self.rarity + np.einsum("ri,ri->r", self._values, self._values)

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        return np.triu_indices(self._values.shape[1])

    def _adjustment(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The regression estimator of survey sampling, with the products of pairs of columns as regressors."""
        excess = ((x * weights[..., None]).mT @ x - self._moments)[:, *self._pairs]
        form = np.zeros((len(x), *self._moments.shape))
        form[:, *self._pairs] = (excess[:, None] @ self._inverse_gram)[:, 0]
        return (1 - np.einsum("bri,bri->br", x @ form, x)).clip(0.2, 2)

    @cached_property
    def _moments(self) -> np.ndarray:
        return (self._values.T * self.counts) @ self._values / self._total

    @cached_property
    def _inverse_gram(self) -> np.ndarray:
        gram = np.zeros(2 * self._pairs[0].shape)
        many = self._sample(_ROWS_FOR_GRAM, np.array([0.5]))
        for at, weights in zip(*(x.reshape(16, -1) for x in many), strict=True):
            x = self._values[at]
            products = x[:, self._pairs[0]] * x[:, self._pairs[1]]
            gram += (products.T * weights) @ products / self._total
        return np.linalg.pinv(gram, rcond=1e-10, hermitian=True)


class Sampling(Enum):
    """How rows stand for a study's. All but ``REPEATED`` take each distinct row once, if there is room for them all."""

    SHARED = auto()
    OWN = auto()
    REPEATED = auto()

    def of(self, rows: CountedRows, most: int, offsets: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        rows = rows.reduced(most) if self is Sampling.SHARED else rows
        return rows.weighted(most, offsets, repeat=self is Sampling.REPEATED)
