"""Data sets from the user's own simulator."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.batch import Batch, Tiles, tiled
from pymc_samplesize.model.even import RowTable
from pymc_samplesize.model.frames import clean_column
from pymc_samplesize.model.layout import Layout, SizedPart
from pymc_samplesize.model.parameters import Values
from pymc_samplesize.model.parts import Observed

type Simulator = Callable[[dict[str, Any], int, np.random.Generator], Any]


def simulate_with(simulator: Simulator, layout: Layout, theta: Values, rng: np.random.Generator) -> Batch:
    """Call ``simulator(values, n, rng)``, where ``values`` holds the true values and the ``pm.Data`` rows."""
    data = {name: rows for sized in layout.parts for name, rows in _named_rows(sized).items()}
    names = [name for sized in layout.parts for name in sized.part.names]
    size = len(next(iter(theta.values())))
    studies = []
    for i, stream in enumerate(rng.spawn(size)):
        made = simulator(data | {name: np.array(x[i])[()] for name, x in theta.items()}, layout.n, stream)
        studies.append(made if isinstance(made, Mapping) else {names[0]: made})
        if set(studies[-1]) != set(names):
            raise ModelError(f"The simulator must return a dict with the keys {names}, not {list(studies[-1])}.")
    parts = []
    for sized in layout.parts:
        tile = sized.part.tile
        outcomes = [
            tiled(np.stack([_checked(sized, each, study[each.name]) for study in studies]), tile)
            for each in sized.part.observed
        ]
        inputs = [tiled(column, tile) for column in sized.source.rows(sized.rows, size, rng)]
        parts.append(Tiles(tiled(sized.source.seen(sized.rows, size, rng), tile, zero_padding=True), inputs, outcomes))
    return Batch(parts, np.arange(size))


def _named_rows(sized: SizedPart) -> dict[str, np.ndarray]:
    if getattr(sized.source, "loses", False):
        raise ModelError("dropout of trials cannot be combined with a simulator. Let the simulator lose them.")
    if sized.named is None or not isinstance(getattr(sized.source, "base", sized.source), RowTable):
        raise ModelError(
            f"The simulator cannot be told the covariates of '{sized.part.names[0]}'. Hold each of them in a "
            "pm.Data, with covariates= a data frame or left out, or give Design a function from n to the model."
        )
    at = 0 if sized.part.whole else sized.source.positions(sized.rows)  # type: ignore[union-attr]
    return {name: rows[at] for name, rows in sized.named.items()}


def _checked(sized: SizedPart, observed: Observed, values: Any) -> np.ndarray:
    values = clean_column(observed.name, values, observed.values)
    shape = list(observed.values.shape)
    if not sized.part.whole:
        shape[observed.axis] = sized.rows
    if values.shape != tuple(shape):
        raise ModelError(f"The simulator gave '{observed.name}' the shape {values.shape}, not {tuple(shape)}.")
    return values[None] if sized.part.whole else np.moveaxis(values, observed.axis, 0)
