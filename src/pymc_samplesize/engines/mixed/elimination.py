"""Cholesky factors of many matrices with one pattern: sparse, apart from a dense border.

Arrays of the sparse part have the *lane*, which tells the matrices apart, as their last axis, and those of the border
as their first. Pivots that do not touch one another are eliminated together, so that NumPy does all the looping.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pymc_samplesize.model.graph.polynomial import TooDense, runs

_LARGEST_UNIT = 12
_MOST_NEIGHBOURS = 24
_LEAST_UNITS = 4
_CHEAP_BORDER = 64
MOST_BORDER = 1500
_MOST_SLOTS = 2**24
_MOST_CANCELLED = 1e11


class Sums:
    """Adds up the entries that go to the same place."""

    def __init__(self, places: np.ndarray) -> None:
        self.places, which = np.unique(places, return_inverse=True)
        shape = len(self.places), len(places)
        self._matrix = sparse.csr_array((np.ones(len(places)), (which, np.arange(len(places)))), shape)

    def subtract(self, target: np.ndarray, entries: np.ndarray) -> None:
        if len(entries):
            target[self.places] -= (self._matrix @ entries.reshape(len(entries), -1)).reshape(-1, *entries.shape[1:])


def _rounds(graph: sparse.csr_array) -> list[tuple[np.ndarray, sparse.csr_array]] | None:
    """Each round's pivots, with their neighbours then. None if the fill would make the matrix dense."""
    left, found = np.ones(graph.shape[0], bool), []
    ties = np.random.default_rng(0).random(len(left))
    while left.any():
        degree = np.diff(graph.indptr)
        priority = 1 / (1 + degree + ties)
        rivals = (graph * priority).max(axis=1).toarray().ravel()
        pivots = np.flatnonzero(left & (priority > rivals) & (degree <= _MOST_NEIGHBOURS))
        if not len(pivots):
            return None
        found.append((pivots, graph[pivots]))
        left[pivots] = False
        rows, columns = (graph + found[-1][1].T @ found[-1][1]).nonzero()
        kept = left[rows] & left[columns] & (rows != columns)
        graph = sparse.csr_array((np.ones(kept.sum()), (rows[kept], columns[kept])), graph.shape)
    return found


def _border(graph: sparse.csr_array, variables: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The best connected variables join those ``wanted``, until the rest fall into small units or a long thin one."""
    border = wanted.copy()
    while len(rest := np.flatnonzero(~border)):
        inner = graph[rest][:, rest]
        sizes = np.bincount(sparse.csgraph.connected_components(inner)[1])
        if sizes.max() <= _LARGEST_UNIT and len(sizes) >= _LEAST_UNITS:
            break
        counts = np.bincount(variables[rest])
        busiest = np.argmax(np.bincount(variables[rest], np.diff(inner.indptr) + 1) / counts.clip(1))
        if counts[busiest] > _CHEAP_BORDER and _rounds(inner):
            break
        border |= variables == busiest
    return border


@dataclass
class _Round:
    """``entries`` are the slots below its ``pivots``, each with a row and a column. Pairs of them make the fill."""

    pivots: slice
    entries: slice
    rows: np.ndarray
    columns: np.ndarray
    pairs: tuple[np.ndarray, np.ndarray]
    fill: Sums
    by_row: Sums
    by_column: Sums


class Pattern:
    """Of a symmetric matrix over the number 1, which is unknown 0, and the latent values from 1 up.

    Attributes
    ----------
    place : ndarray
        Each unknown's place: the ``inner`` ones in their order of elimination, then the ``border``, then 1.
    unit : ndarray
        Of each inner place. Given the border, units are independent.
    """

    def __init__(self, first: np.ndarray, second: np.ndarray, variables: np.ndarray, wanted: np.ndarray) -> None:
        linked, size = (first > 0) & (second > 0) & (first != second), len(variables)
        graph = sparse.csr_array((np.ones(linked.sum()), (first[linked] - 1, second[linked] - 1)), (size, size))
        graph = 1.0 * (graph + graph.T > 0)
        border = _border(graph, variables, wanted)
        rest = np.flatnonzero(~border)
        self.inner, self.border = len(rest), size - len(rest)
        if self.border > MOST_BORDER or self.inner * self.border > _MOST_SLOTS:
            raise TooDense
        graph = graph[rest][:, rest]
        rounds = _rounds(graph) or []
        order = np.concatenate([rest[:0], *(pivots for pivots, _ in rounds)])
        self.place = np.r_[size, np.argsort(np.r_[rest[order], np.flatnonzero(border)])]
        self.units, unit = sparse.csgraph.connected_components(graph)
        self.unit, position = unit[order], np.argsort(order)
        edges = [(position[pivots[near.nonzero()[0]]], position[near.nonzero()[1]]) for pivots, near in rounds]
        self._codes = np.sort(np.concatenate([rest[:0], *(column * size + row for column, row in edges)]))
        self._size, self.rounds = size, []
        for stop, (pivots, _) in zip(np.cumsum([len(pivots) for pivots, _ in rounds]), rounds, strict=True):
            self.rounds.append(self._round(stop - len(pivots), stop))
        self.sparse_slots = self.inner + len(self._codes)
        self.slots = self.sparse_slots + (size + 1) * (self.border + 1)

    def _round(self, start: int, stop: int) -> _Round:
        low, high = np.searchsorted(self._codes, np.array([start, stop]) * self._size)
        columns, rows = np.divmod(self._codes[low:high], self._size)
        firsts = np.searchsorted(columns, columns)
        later, earlier = runs(firsts, np.arange(len(rows)) - firsts + 1)
        fill = Sums(self._sparse_slot(rows[later], rows[earlier]))
        entries = slice(self.inner + low, self.inner + high)
        return _Round(slice(start, stop), entries, rows, columns, (later, earlier), fill, Sums(rows), Sums(columns))

    def _sparse_slot(self, row: np.ndarray, column: np.ndarray) -> np.ndarray:
        return np.where(row == column, row, self.inner + np.searchsorted(self._codes, column * self._size + row))

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The two places of each slot."""
        columns, rows = np.divmod(self._codes, self._size)
        low, high = np.divmod(np.arange(self.slots - self.sparse_slots), self.border + 1)
        diagonal = np.arange(self.inner)
        return np.r_[diagonal, columns, low], np.r_[diagonal, rows, self.inner + high]

    def slot(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Where the entry for each pair of unknowns is held."""
        low, high = np.sort([self.place[first], self.place[second]], axis=0)
        dense = self.sparse_slots + low * (self.border + 1) + high - self.inner
        return np.where(high < self.inner, self._sparse_slot(high, low), dense)


def _cholesky(matrices: np.ndarray) -> np.ndarray:
    """NaN for those that are not positive definite."""
    with suppress(np.linalg.LinAlgError):
        return np.linalg.cholesky(matrices)
    if len(matrices) == 1:
        return matrices * np.nan
    return np.concatenate([_cholesky(half) for half in np.array_split(matrices, 2)])


class Factor:
    """Of the log density -[x, 1]ᵀ M [x, 1] / 2, in each lane. ``entries`` holds M by slot, and is overwritten.

    Attributes
    ----------
    log_integral : ndarray
        Over all of x, up to a constant. It is NaN unless M is positive definite in x.
    peak : ndarray
        The border's mode, in coordinates that make the border standard Normal.
    """

    def __init__(self, pattern: Pattern, entries: np.ndarray) -> None:
        self._pattern, self._entries = pattern, entries
        inner, size = pattern.inner, pattern.border
        diagonal = np.concatenate([entries[:inner], entries[-((size + 1) ** 2) : -1 : size + 2]])
        for each in pattern.rounds:
            np.sqrt(entries[each.pivots], out=entries[each.pivots])
            below = entries[each.entries]
            below /= entries[each.columns]
            each.fill.subtract(entries, below[each.pairs[0]] * below[each.pairs[1]])
        dense = entries[pattern.sparse_slots :].reshape(-1, size + 1, entries.shape[1])
        self._coupling = self._forward(dense[:inner])
        schur = dense[inner:].T.copy()
        if inner:
            by_lane = np.ascontiguousarray(self._coupling.transpose(2, 0, 1))
            schur -= by_lane.mT @ by_lane
        corner = schur[:, size, size].copy()
        # Any large corner lets the factor's last row solve for the peak.
        schur[:, size, size] = 1e200
        whole = _cholesky(schur)
        self._root, self.peak = whole[:, :size, :size], -whole[:, size, :size]
        pivots = np.concatenate([entries[:inner], np.einsum("bii->ib", self._root)])
        self.log_pivots = np.log(pivots)
        self.log_integral = ((self.peak**2).sum(axis=1) - corner) / 2 - self.log_pivots.sum(axis=0)
        # As a centred scale nears 0, huge entries cancel, and what is left of them is only rounding.
        is_sound = (diagonal < _MOST_CANCELLED * pivots**2).all(axis=0) & (np.abs(entries[-1]) < 1000 * _MOST_CANCELLED)
        self.log_integral[~is_sound] = np.nan

    def _forward(self, right: np.ndarray) -> np.ndarray:
        """Overwrites (inner, columns, lanes)."""
        for each in self._pattern.rounds:
            right[each.pivots] /= self._entries[each.pivots, None]
            each.by_row.subtract(right, self._entries[each.entries, None] * right[each.columns])
        return right

    def inner_offsets(self, standard: np.ndarray) -> np.ndarray:
        """From standard Normal values, as (inner, lanes or 1), to offsets from the mode given the border."""
        x = np.array(np.broadcast_to(standard, self._entries[: self._pattern.inner].shape))
        for each in reversed(self._pattern.rounds):
            each.by_column.subtract(x, self._entries[each.entries] * x[each.rows])
            x[each.pivots] /= self._entries[each.pivots]
        return x

    def whitened(self, slopes: np.ndarray) -> np.ndarray:
        """Linear functions of the border, as (lanes, functions, border), in its standard coordinates."""
        x = np.zeros(slopes.shape)
        used = np.flatnonzero(slopes.any(axis=(0, 1)))
        for i in range(used[0] if len(used) else x.shape[2], x.shape[2]):
            known = np.einsum("bkj,bj->bk", x[..., :i], self._root[:, i, :i])
            x[..., i] = (slopes[..., i] - known) / self._root[:, i, i, None]
        return x

    def mode_given(self, standard: np.ndarray) -> np.ndarray:
        """All the unknowns by place, as (places, lanes), with the border at these standard coordinates."""
        x = np.ones((len(standard), standard.shape[1] + 1))
        for i in reversed(range(standard.shape[1])):
            known = np.einsum("bj,bj->b", x[:, i + 1 : -1], self._root[:, i + 1 :, i])
            x[:, i] = (standard[:, i] - known) / self._root[:, i, i]
        border = np.ascontiguousarray(x.T)
        return np.concatenate([self.inner_offsets(-np.einsum("ijb,jb->ib", self._coupling, border)), border])

    def border_slopes(self, gradient: np.ndarray) -> np.ndarray:
        """From a gradient by place, that along the border while the inner values follow it, as (lanes, border)."""
        inner = self._forward(gradient[: self._pattern.inner, None].copy())[:, 0]
        return (gradient[self._pattern.inner :] - np.einsum("ijb,ib->jb", self._coupling, inner))[:-1].T
