"""Arrays whose elements are sparse polynomials in numbered unknowns. Unknown 0 is the number 1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

MOST_TERMS = 2**24


class TooDense(Exception):
    """The terms would not fit in memory."""


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of whole numbers from 0 up, in order, and which of them each row is."""
    codes = np.zeros(len(rows), "int64")
    for column in rows.T:
        levels = int(column.max(initial=0)) + 1
        if (int(codes.max(initial=0)) + 1) * levels > 2**62:
            codes = np.unique(codes, return_inverse=True)[1]
        codes = codes * levels + column
    _, first, which = np.unique(codes, return_index=True, return_inverse=True)
    return rows[first], which


def runs(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Runs of consecutive numbers, end to end: which run each entry is in, and its value."""
    if lengths.sum() > MOST_TERMS:
        raise TooDense
    owners = np.repeat(np.arange(len(starts)), lengths)
    return owners, np.arange(len(owners)) + (starts - lengths.cumsum() + lengths)[owners]


@dataclass(frozen=True)
class Polynomial:
    """Each term adds its ``weight`` times the product of its ``factors`` to one ``element``, in rising order."""

    shape: tuple[int, ...]
    element: np.ndarray
    factors: np.ndarray
    weight: np.ndarray

    @classmethod
    def constant(cls, values: np.ndarray) -> "Polynomial":
        flat = np.ravel(values).astype(float)
        at = np.flatnonzero(flat)
        return cls(np.shape(values), at, np.zeros((len(at), 0), "int32"), flat[at])

    @classmethod
    def unknowns(cls, shape: tuple[int, ...], first: int) -> "Polynomial":
        at = np.arange(math.prod(shape))
        return cls(shape, at, (first + at[:, None]).astype("int32"), np.ones(len(at)))

    @classmethod
    def end_to_end(cls, pieces: Sequence["Polynomial"]) -> "Polynomial":
        offsets, width = np.cumsum([0, *(x.size for x in pieces)]), max(x.factors.shape[1] for x in pieces)
        return cls(
            (int(offsets[-1]),),
            np.concatenate([x.element + offset for x, offset in zip(pieces, offsets, strict=False)]),
            np.concatenate([np.pad(x.factors, ((0, 0), (0, width - x.factors.shape[1]))) for x in pieces]),
            np.concatenate([x.weight for x in pieces]),
        )

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def positions(self) -> np.ndarray:
        return np.arange(self.size).reshape(self.shape)

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.searchsorted(self.element, np.arange(self.size + 1))

    def _terms_of(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return runs(self._starts[positions], self._starts[positions + 1] - self._starts[positions])

    def take(self, positions: np.ndarray) -> "Polynomial":
        """The elements at these flat positions, in their shape."""
        element, terms = self._terms_of(np.ravel(positions))
        return Polynomial(np.shape(positions), element, self.factors[terms], self.weight[terms])

    def broadcast_to(self, shape: tuple[int, ...]) -> "Polynomial":
        return self if shape == self.shape else self.take(np.broadcast_to(self.positions, shape))

    def summed(self, into: np.ndarray, shape: tuple[int, ...]) -> "Polynomial":
        """Each element is added to that of a new array which ``into`` names."""
        rows, which = distinct_rows(np.column_stack([np.ravel(into)[self.element], self.factors]))
        weight = np.bincount(which, self.weight, len(rows))
        return Polynomial(shape, rows[:, 0], rows[:, 1:].astype("int32"), weight).keeping(weight != 0)

    def keeping(self, terms: np.ndarray) -> "Polynomial":
        return Polynomial(self.shape, self.element[terms], self.factors[terms], self.weight[terms])

    def __add__(self, other: "Polynomial") -> "Polynomial":
        shape = np.broadcast_shapes(self.shape, other.shape)
        both = Polynomial.end_to_end([self.broadcast_to(shape), other.broadcast_to(shape)])
        return both.summed(np.tile(np.arange(math.prod(shape)), 2), shape)

    def __neg__(self) -> "Polynomial":
        return Polynomial(self.shape, self.element, self.factors, -self.weight)

    def __mul__(self, other: "Polynomial") -> "Polynomial":
        shape = np.broadcast_shapes(self.shape, other.shape)
        left = self.broadcast_to(shape)
        mine, theirs = other._terms_of(np.broadcast_to(other.positions, shape).ravel()[left.element])
        factors = np.sort(np.column_stack([left.factors[mine], other.factors[theirs]]), axis=1)[:, ::-1]
        weight = left.weight[mine] * other.weight[theirs]
        return Polynomial(shape, left.element[mine], factors[:, factors.any(axis=0)], weight)
