"""Data sets as weighted rows, in tiles of one fixed shape, so that one compilation serves every n."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Tiles:
    """One term's data. Arrays are (data sets, tiles, rows, ...), and a first axis of 1 is shared by all."""

    weights: np.ndarray
    inputs: Sequence[np.ndarray]
    outcomes: Sequence[np.ndarray]

    @property
    def count(self) -> int:
        return self.weights.shape[1]

    @property
    def arrays(self) -> list[np.ndarray]:
        return [self.weights, *self.inputs, *self.outcomes]

    @property
    def by_row(self) -> list[np.ndarray]:
        """``arrays`` as (data sets, rows, ...)."""
        return [x.reshape(len(x), -1, *x.shape[3:]) for x in self.arrays]

    def take(self, datasets: np.ndarray) -> "Tiles":
        def pick(x: np.ndarray) -> np.ndarray:
            return x if len(x) == 1 else x[datasets]

        return Tiles(pick(self.weights), list(map(pick, self.inputs)), list(map(pick, self.outcomes)))

    def gather(self, datasets: np.ndarray, tiles: np.ndarray) -> list[np.ndarray]:
        """``arrays`` at these pairs of data set and tile."""
        own = datasets * self.count + tiles
        return [x.take(own if len(x) > self.count else tiles, axis=0) for x in self._by_tile]

    @cached_property
    def _by_tile(self) -> list[np.ndarray]:
        return [np.ascontiguousarray(x).reshape(-1, *x.shape[2:]) for x in self.arrays]


@dataclass(frozen=True)
class Batch:
    """Data sets, as positions in ``terms``. Choosing some of them copies nothing.

    At a look in calendar time, ``progress`` has the subjects, the events and the time of each.
    """

    terms: Sequence[Tiles]
    index: np.ndarray
    progress: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.index)

    def take(self, positions: np.ndarray | slice) -> "Batch":
        return Batch(self.terms, self.index[positions], None if self.progress is None else self.progress[positions])

    def single(self, position: int) -> list[list[np.ndarray]]:
        """One data set's arrays, by term."""
        return [[x[0] for x in term.take(self.index[[position]]).arrays] for term in self.terms]


def stacked(batches: Sequence[Batch]) -> Batch | None:
    """The data sets of all the batches, in order. None if their shapes differ."""
    if len({tuple(x.shape[1:] for term in batch.terms for x in term.arrays) for batch in batches}) > 1:
        return None
    sizes = [max(batch.index.max() + 1, *(len(x) for term in batch.terms for x in term.arrays)) for batch in batches]

    def stack(arrays: Sequence[np.ndarray]) -> np.ndarray:
        if all(len(x) == 1 and np.array_equal(x, arrays[0]) for x in arrays):
            return arrays[0]
        return np.concatenate([np.broadcast_to(x, (size, *x.shape[1:])) for x, size in zip(arrays, sizes, strict=True)])

    terms = []
    for pieces in zip(*(batch.terms for batch in batches), strict=True):
        weights, *columns = map(stack, zip(*(piece.arrays for piece in pieces), strict=True))
        terms.append(Tiles(weights, columns[: len(pieces[0].inputs)], columns[len(pieces[0].inputs) :]))
    offsets = np.cumsum([0, *sizes[:-1]])
    index = np.concatenate([batch.index + offset for batch, offset in zip(batches, offsets, strict=True)])
    progress = [batch.progress for batch in batches if batch.progress is not None]
    return Batch(terms, index, np.concatenate(progress) if progress else None)


def tiled(rows: np.ndarray, tile: int, *, zero_padding: bool = False) -> np.ndarray:
    """Cut (data sets, rows, ...) into tiles. The last is filled with copies of a valid row, or with zeros."""
    padding = [(0, 0)] * rows.ndim
    padding[1] = (0, -rows.shape[1] % tile)
    padded = np.pad(rows, padding, mode="constant" if zero_padding else "edge") if padding[1][1] else rows
    return padded.reshape(len(rows), -1, tile, *rows.shape[2:])


def joined(pieces: Sequence[Tiles]) -> Tiles:
    """The rows of all the pieces together, without those that have no weight in any data set."""
    tile = pieces[0].weights.shape[2]
    weights, *arrays = map(side_by_side, zip(*(piece.by_row for piece in pieces), strict=True))
    return of_rows(weights, arrays, len(pieces[0].inputs), tile, np.flatnonzero(weights.any(axis=0)))


def of_rows(weights: np.ndarray, arrays: Sequence[np.ndarray], inputs: int, tile: int, at: np.ndarray) -> Tiles:
    """Tiles of the rows ``at``, from arrays of (data sets or 1, rows, ...): first the inputs, then the outcomes."""
    columns = [tiled(x[:, at if len(at) else [0]], tile) for x in arrays]
    kept = weights[:, at] if len(at) else 0 * weights[:, :1]
    return Tiles(tiled(kept, tile, zero_padding=True), columns[:inputs], columns[inputs:])


def side_by_side(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Join (data sets or 1, rows, ...) along the rows."""
    datasets = max(map(len, arrays))
    return np.concatenate([np.broadcast_to(x, (datasets, *x.shape[1:])) for x in arrays], axis=1)


def flat_tiles(
    theta: dict[str, np.ndarray], arrays: list[np.ndarray], tiles: int
) -> tuple[dict[str, np.ndarray], list[np.ndarray]]:
    """Flatten to one tile per item, tile by tile, so that a larger study extends a smaller one's draws."""
    size = len(next(iter(theta.values())))
    repeated = {name: np.tile(x, (tiles,) + (1,) * (x.ndim - 1)) for name, x in theta.items()}
    spread = [np.broadcast_to(x, (size, *x.shape[1:])).swapaxes(0, 1) for x in arrays]
    return repeated, [x.reshape(-1, *x.shape[2:]) for x in spread]


def by_dataset(flat: np.ndarray, tiles: int) -> np.ndarray:
    return flat.reshape(tiles, -1, *flat.shape[1:]).swapaxes(0, 1)
