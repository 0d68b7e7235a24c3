"""Which groups each row belongs to, and the rows of a study whose groups are copies of those."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd


@dataclass(eq=False)
class Axis:
    """Groups or rows of the template. ``parents`` gives, for each axis that it lies within, every entry's group."""

    length: int
    parents: dict["Axis", np.ndarray] = field(default_factory=dict)

    def lies_within(self, parent: "Axis", groups: np.ndarray) -> None:
        self.parents |= {parent: groups} | {further: x[groups] for further, x in parent.parents.items()}


def group_of_each(inner: np.ndarray, outer: np.ndarray, length: int) -> np.ndarray | None:
    """From two groupings of some rows, the outer group of each inner one, if it has just one."""
    found = np.arange(length) % (outer.max() + 1)
    found[inner] = outer
    return found if (found[inner] == outer).all() else None


class Copies:
    """A study's entries along each axis. Crossed factors meet in every pair of copies of groups that met before.

    ``chosen`` gives the template's group behind each of the study's, for the axes that lie within no other. The first
    ``own`` of each are a pilot's, whose entries come first and keep their order.
    """

    def __init__(self, axes: Sequence[Axis], chosen: Mapping[Axis, np.ndarray], own: Mapping[Axis, int]) -> None:
        self._numbers = {axis: i for i, axis in enumerate(axes)}
        self._own = own
        self._tables = {axis: self._table(axis, entries) for axis, entries in chosen.items()}

    def _names(self, axis: Axis) -> tuple[str, str]:
        return f"entry {self._numbers[axis]}", f"place {self._numbers[axis]}"

    def _table(self, axis: Axis, entries: np.ndarray) -> pd.DataFrame:
        entry, place = self._names(axis)
        return pd.DataFrame({entry: entries, place: np.arange(len(entries))})

    def set_within(self, axis: Axis, parent: Axis, each: Sequence[np.ndarray]) -> None:
        """State the entries that each of the parent's groups has, in place of those that it had in the template."""
        table = self._of(parent).iloc[np.repeat(np.arange(len(each)), list(map(len, each)))]
        self._finish(axis, table.assign(**{self._names(axis)[0]: np.concatenate(each)}))

    def _of(self, axis: Axis) -> pd.DataFrame:
        if axis not in self._tables:
            table = pd.DataFrame({self._names(axis)[0]: np.arange(axis.length)})
            for parent in sorted(axis.parents, key=lambda parent: -parent.length):
                table[self._names(parent)[0]] = axis.parents[parent][table[self._names(axis)[0]]]
                table = table.merge(self._of(parent))
            self._finish(axis, table)
        return self._tables[axis]

    def _finish(self, axis: Axis, table: pd.DataFrame) -> None:
        entry, place = self._names(axis)
        places = {root: table[self._names(root)[1]].to_numpy() for root in self._own if root in axis.parents}
        is_new = np.any([x >= self._own[root] for root, x in places.items()], axis=0)
        keys = [np.where(is_new, 0, table[entry]), *(x * is_new for x in reversed(places.values())), is_new]
        self._tables[axis] = table.iloc[np.lexsort(keys)].assign(**{place: np.arange(len(table))})

    def entries(self, axis: Axis) -> np.ndarray:
        """The template's entry behind each of the study's."""
        return self._of(axis)[self._names(axis)[0]].to_numpy()

    def groups(self, axis: Axis, parent: Axis) -> np.ndarray:
        """The study's group for each of its entries."""
        return self._of(axis)[self._names(parent)[1]].to_numpy()
