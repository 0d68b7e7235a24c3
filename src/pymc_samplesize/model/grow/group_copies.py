"""Chooses the template's groups for a study, so that arms, sequences, lists and unequal sizes keep their shares."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
from pytensor.graph import Variable

from pymc_samplesize.data.nesting import Axis, Copies
from pymc_samplesize.data.row_sampling import as_matrix, row_codes
from pymc_samplesize.data.table import RowTable
from pymc_samplesize.model.read.groupings import Groupings


class GroupCopier:
    """``constants`` gives the axes along which each lies. After a pilot, the template's own groups come first."""

    def __init__(
        self, groupings: Groupings, constants: Mapping[Variable, Mapping[int, Axis]], after_pilot: bool
    ) -> None:
        self._groupings, self._constants = groupings, constants
        self.own = {root: root.length * after_pilot for root in groupings.roots}
        self._tables = {root: self._described(root) for root in groupings.roots}
        self._rows_of = cache(self._rows_of_group)

    def _columns(self, axis: Axis, root: Axis) -> list[np.ndarray]:
        """The constants along an axis, apart from those that only number the root's own groups."""
        numbering = [x for x, (_, to) in self._groupings.indices.items() if to is root or root in to.parents]
        return [
            np.moveaxis(x.data, at, 0)
            for x, axes in self._constants.items()
            for at, own in axes.items()
            if own is axis and x not in numbering
        ]

    def _described(self, root: Axis) -> RowTable:
        """Features of each group whose shares must be kept: its size, its mean covariates, and its pattern.

        The pattern tells counterbalanced lists apart, which have the same means. No two groups count as equal, so a
        study as large as the model has just the model's groups.
        """
        columns = []
        for axis in (x for x in self._groupings.axes if x is root or root in x.parents):
            members = axis.parents.get(root, np.arange(root.length))
            sizes = np.bincount(members, minlength=root.length)
            rows = as_matrix(self._columns(axis, root), axis.length)
            means = [(np.bincount(members, x, root.length) / sizes.clip(1)).round(9) for x in rows.T]
            # A table keeps the counts of whole numbers before all else, which only a few of them deserve.
            columns += [sizes + 0.5, *(x + 0.5 * (len(np.unique(x)) > root.length / 2) for x in means)]
            # A column that numbers something within the groups, such as classes in schools, is no part of a pattern.
            levels = np.array([len(np.unique(x)) for x in rows.T])
            shared = rows[:, levels <= max(2 * int(sizes.max()), 12)]
            marks = np.random.default_rng(0).integers(2**20, size=axis.length)[row_codes(shared)]
            kinds, pattern = np.unique(
                (np.bincount(members, marks, root.length) / sizes.clip(1)).round(6), return_inverse=True
            )
            if len(kinds) <= root.length / 2:
                columns.append(pattern)
        return RowTable(columns, root.length, all_distinct=True)

    def of(self, chosen: Sequence[np.ndarray]) -> Copies:
        return Copies(self._groupings.axes, dict(zip(self._groupings.roots, chosen, strict=True)), self.own)

    def arrivals(self, counts: Sequence[int]) -> list[np.ndarray]:
        return [table.arrivals(count) for table, count in zip(self._tables.values(), counts, strict=True)]

    def study(self, counts: Sequence[int], within: Axis | None = None, size: int | None = None) -> Copies:
        """With so many new groups of each factor. With a ``size``, each has that many entries along ``within``."""
        chosen = [np.r_[np.arange(own), new] for own, new in zip(self.own.values(), self.arrivals(counts), strict=True)]
        copies, root = self.of(chosen), self._groupings.roots[0]
        if within and size:
            each = [
                self._rows_of(within, group, size if i >= self.own[root] else None)
                for i, group in enumerate(chosen[0].tolist())
            ]
            copies.set_within(within, root, each)
        return copies

    def _rows_of_group(self, axis: Axis, group: int, size: int | None) -> np.ndarray:
        """Reused evenly, up to this size."""
        root = self._groupings.roots[0]
        rows = np.flatnonzero(axis.parents[root] == group)
        if size is None or not len(rows):
            return rows
        return rows[
            RowTable([x[rows] for x in self._columns(axis, root)], len(rows), all_distinct=True).positions(size)
        ]
