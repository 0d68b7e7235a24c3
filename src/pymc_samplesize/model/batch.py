"""Data sets as weighted rows, in tiles of one fixed shape, so that one compilation serves every n."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Tiles:
    """One part's data. Arrays are (data sets, tiles, rows, ...), and a first axis of 1 is shared by all."""

    weights: np.ndarray
    inputs: Sequence[np.ndarray]
    outcomes: Sequence[np.ndarray]

    @property
    def count(self) -> int:
        return self.weights.shape[1]

    @property
    def arrays(self) -> list[np.ndarray]:
        return [self.weights, *self.inputs, *self.outcomes]

    def take(self, datasets: np.ndarray) -> "Tiles":
        def pick(x: np.ndarray) -> np.ndarray:
            return x if len(x) == 1 else x[datasets]

        return Tiles(pick(self.weights), list(map(pick, self.inputs)), list(map(pick, self.outcomes)))

    def gather(self, datasets: np.ndarray, tiles: np.ndarray) -> list[np.ndarray]:
        """``arrays`` at these pairs of data set and tile."""
        return [x[datasets if len(x) > 1 else 0, tiles] for x in self.arrays]


@dataclass(frozen=True)
class Batch:
    """Data sets, as positions in ``parts``. Choosing some of them copies nothing."""

    parts: Sequence[Tiles]
    index: np.ndarray

    def __len__(self) -> int:
        return len(self.index)

    def take(self, positions: np.ndarray | slice) -> "Batch":
        return Batch(self.parts, self.index[positions])

    def single(self, position: int) -> list[list[np.ndarray]]:
        """One data set's arrays, by part."""
        return [[x[0] for x in part.take(self.index[[position]]).arrays] for part in self.parts]


def tiled(rows: np.ndarray, tile: int, *, zero_padding: bool = False) -> np.ndarray:
    """Cut (data sets, rows, ...) into tiles. The last is filled with copies of a valid row, or with zeros."""
    padding = [(0, 0)] * rows.ndim
    padding[1] = (0, -rows.shape[1] % tile)
    padded = np.pad(rows, padding, mode="constant" if zero_padding else "edge") if padding[1][1] else rows
    return padded.reshape(len(rows), -1, tile, *rows.shape[2:])
