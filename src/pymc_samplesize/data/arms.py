"""Who is enrolled in which arm, and who drops out."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymc_samplesize.attrition import check_rates
from pymc_samplesize.data.attrition import Leaving
from pymc_samplesize.data.batch import side_by_side
from pymc_samplesize.data.follow_up import Followed
from pymc_samplesize.data.generator import RowGenerator
from pymc_samplesize.data.row_sampling import Sampling
from pymc_samplesize.data.table import RowTable
from pymc_samplesize.errors import ModelError
from pymc_samplesize.sizes import apportion, by_axis, label_of

MOST_ARMS = 12


def arm_labels(values: Any, column: str = "") -> np.ndarray:
    """Each row's arm as text. Numbers from a named column read "column=1"."""
    values = np.asarray(values)
    if values.ndim != 1 or pd.isna(values).any():
        raise ModelError("arms must name a pm.Data or a column, or give one label for each row, with none missing.")
    codes, distinct = pd.factorize(values)
    if len(distinct) > MOST_ARMS:
        raise ModelError(f"arms has {len(distinct):,} different labels, and at most {MOST_ARMS} are allowed.")
    return np.array([x if isinstance(x, str) else f"{column}=" * bool(column) + label_of(x) for x in distinct])[codes]


class Dropout:
    """The chance of completing, by the name of an arm or of an observed variable."""

    def __init__(self, given: Any) -> None:
        self._given: Any = 0 if given is None else given
        check_rates("dropout", self._given)

    def kept(self, axes: Sequence[str]) -> dict[str, float]:
        is_by_arm = isinstance(self._given, Mapping)
        rates = by_axis("dropout", self._given, axes) if is_by_arm else dict.fromkeys(axes, self._given)
        return {name: 1.0 - rates.get(name, 0) for name in axes}


class Arms:
    """Rows in arms, each with a share of the study and a chance that a row is ``kept``.

    Without ``labels``, all rows of ``base`` form one arm.
    """

    def __init__(self, base: RowTable | RowGenerator, labels: np.ndarray | None, kept: Mapping[str, float]) -> None:
        self.base, self._labels, self.kept = base, labels, kept
        self._sources, self.shares = [base], np.ones(1)
        if labels is not None:
            assert isinstance(base, RowTable)
            self._members = [np.flatnonzero(labels == name) for name in kept]
            self._sources = [base.taken(at) for at in self._members]
            self.shares = np.array(list(map(len, self._members)), dtype=float)

    def with_shares(self, shares: np.ndarray) -> "Arms":
        other = copy.copy(self)
        other.shares = shares
        return other

    def enrolled(self, n: int) -> dict[str, int]:
        return dict(zip(self.kept, apportion(n, self.shares).tolist(), strict=True))

    def _present(self, n: int) -> list[tuple[Any, int, float]]:
        each = zip(self._sources, self.enrolled(n).values(), self.kept.values(), strict=True)
        return [arm for arm in each if arm[1]]

    def positions(self, n: int) -> np.ndarray:
        """The arms take turns, so that a larger study extends a smaller one."""
        if self._labels is None:
            return self.base.positions(n)  # type: ignore[union-attr]
        sizes = list(self.enrolled(n).values())
        if sizes == list(map(len, self._members)):
            return np.arange(n)
        arms = [each for each in zip(self._members, self._sources, sizes, strict=True) if each[2]]
        turns = np.argsort(np.concatenate([(np.arange(size) + 0.5) / size for *_, size in arms]), kind="stable")
        return np.concatenate([at[table.positions(size)] for at, table, size in arms])[turns]  # type: ignore[union-attr]

    def rows(self, n: int, seeds: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        if self._labels is None:
            return self.base.rows(n, seeds, rng)
        at = self.positions(n)
        return [column[at][None] for column in self.base.columns]  # type: ignore[union-attr]

    def seen(self, n: int, seeds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        chances = np.array(list(self.kept.values()))
        if (chances == 1).all():
            return np.ones((1, n))
        if self._labels is not None:
            chances = pd.Series(self.kept)[self._labels].to_numpy()[self.positions(n)]
        return (chances > rng.random((n, len(seeds))).T) * 1.0

    def distinct(self, n: int) -> int:
        return sum(source.distinct(size) for source, size, _ in self._present(n))

    def weighted(
        self, n: int, most: int, seeds: np.ndarray, rng: np.random.Generator, sampling: Sampling
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """See ``RowTable.weighted``. Whole counts lose rows at random, and the weights of a sample shrink."""
        arms, pieces = self._present(n), []
        rooms = apportion(most, np.array([size + n / len(arms) for _, size, _ in arms])).clip(1)
        all_fit = sampling is not Sampling.REPEATED and self.distinct(n) <= most
        for (source, size, kept), room in zip(arms, rooms, strict=True):
            columns, counts = source.weighted(size, most if all_fit else room, seeds, rng, sampling)
            if kept < 1:
                counts = np.broadcast_to(counts, (len(seeds), counts.shape[1]))
                is_whole = np.abs(counts - counts.round()) < 1e-9
                if sampling is Sampling.REPEATED:
                    is_whole &= counts < 1.5
                counts = np.where(is_whole, rng.binomial(counts.round().astype("int64"), kept), counts * kept)
            pieces.append([*columns, counts])
        *columns, counts = map(side_by_side, zip(*pieces, strict=True))
        return columns, counts

    def taken(self, at: np.ndarray) -> "Arms":
        labels = None if self._labels is None else self._labels[at]
        return Arms(self.base.taken(at), labels, self.kept)  # type: ignore[union-attr]

    def between(self, start: int, end: int, looks: tuple[int, int]) -> "Arms":
        before, after = (np.array(list(self.enrolled(n).values())) for n in (start, end))
        other = self.with_shares((after - before).clip(0) * 1.0)
        if self._labels is None:
            other.base = self.base.between(start, end, looks)
            other._sources = [other.base]
            return other
        tables = [x.between(a, b, looks) if b > a else x for x, a, b in zip(self._sources, before, after, strict=True)]
        lengths = [table.length for table in tables]  # type: ignore[union-attr]
        columns = map(np.concatenate, zip(*(table.columns for table in tables), strict=True))  # type: ignore[union-attr]
        joined = Arms(RowTable(list(columns), sum(lengths)), np.repeat(list(self.kept), lengths), self.kept)
        return joined.with_shares(other.shares)


class Trials(RowTable):
    """One row that holds all of a variable's counts of trials, of which some may be lost.

    ``columns_at`` gives the row from the counts. ``kept`` names each count, or has one entry for them all.
    """

    def __init__(
        self, counts: np.ndarray, columns_at: Callable[[np.ndarray], list[np.ndarray]], kept: Mapping[str, float]
    ) -> None:
        self.counts, self._columns_at, self.kept = counts, columns_at, kept
        self._chances = np.resize(list(kept.values()), np.shape(counts))
        self.loses = bool((self._chances < 1).any())
        expected = np.round(counts * self._chances) if self.loses else counts
        super().__init__([column[None] for column in columns_at(expected)], 1)

    def enrolled(self, n: int) -> dict[str, int]:
        counts = np.ravel(self.counts) if len(self.kept) > 1 else [np.sum(self.counts)]
        return {name: round(float(count)) for name, count in zip(self.kept, counts, strict=True)}

    def rows(self, n: int, seeds: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        if not self.loses:
            return super().rows(n, seeds, rng)
        each = [self._columns_at(rng.binomial(self.counts, self._chances)) for _ in seeds]
        return [np.stack(column)[:, None] for column in zip(*each, strict=True)]

    def beyond(self, earlier: "Trials") -> "Trials":
        return Trials(np.maximum(self.counts - earlier.counts, 0), self._columns_at, self.kept)


type RowSource = RowTable | RowGenerator | Arms | Leaving | Followed


def in_arms(source: RowTable | RowGenerator, labels: np.ndarray | None, kept: Mapping[str, float]) -> RowSource:
    if labels is None and set(kept.values()) == {1}:
        return source
    if labels is not None and not isinstance(source, RowTable):
        raise ModelError(
            "arms= needs a table of rows, not rows or censoring bounds drawn by a function. "
            "Give each arm an observed variable of its own."
        )
    return Arms(source, labels, kept)


def in_arms_only(source: RowSource) -> RowSource:
    """Without any follow-up."""
    return source.inner if isinstance(source, Followed) else source


def generator_of(source: RowSource) -> RowGenerator | None:
    source = in_arms_only(source)
    base = source.base if isinstance(source, Arms) else source
    return base if isinstance(base, RowGenerator) else None
