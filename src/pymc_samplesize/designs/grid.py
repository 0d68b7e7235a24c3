"""A grid of hyperparameters, and the labelled table of what each cell gives."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_samplesize import arguments

if TYPE_CHECKING:
    import xarray as xr

FIELDS = ("n", "n_se", "success_rate", "success_se")
NOTHING = (np.nan,) * len(FIELDS)


def refuse_many_cells(axes: Iterable[Any]) -> None:
    cells = math.prod(len(values) if isinstance(values, range) else np.size(values) for values in axes)
    arguments.count("The number of cells in the grid", cells, 0, arguments.MOST_VALUES)


class Grid:
    def __init__(self, axes: Any) -> None:
        if not isinstance(axes, Mapping) or not axes:
            raise TypeError(f"grid must be a dict from hyperparameter names to lists of values, not {axes!r}.")
        refuse_many_cells(axes.values())
        self.axes = {
            name: [arguments.finite(name, x) for x in np.ravel(values).tolist()] for name, values in axes.items()
        }
        if clashes := [name for name, values in self.axes.items() if not values or name in FIELDS]:
            raise ValueError(f"The grid's {clashes[0]!r} is empty, or has the name of one of the results {FIELDS}.")

    def __iter__(self) -> Iterator[dict[str, float]]:
        return (dict(zip(self.axes, cell, strict=True)) for cell in itertools.product(*self.axes.values()))

    def __len__(self) -> int:
        return int(np.prod([len(values) for values in self.axes.values()]))

    def table(self, rows: Sequence[Sequence[float]]) -> "xr.Dataset":
        """Label one row of ``FIELDS`` for each cell."""
        import xarray as xr

        figures = np.array(rows, dtype=float).T.reshape(len(FIELDS), *map(len, self.axes.values()))
        return xr.Dataset(
            {name: (list(self.axes), x) for name, x in zip(FIELDS, figures, strict=True)},
            self.axes,
            {"kind": "sensitivity"},
        )
