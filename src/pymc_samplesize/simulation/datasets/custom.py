"""Data sets from the user's own simulator."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pymc_samplesize.data.batch import Batch, Tiles, tiled
from pymc_samplesize.data.frames import clean_column
from pymc_samplesize.data.table import RowTable
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.grow.sized import SizedModel, SizedTerm
from pymc_samplesize.model.read.outcome import Observed
from pymc_samplesize.model.read.parameters import Values

type Simulator = Callable[[dict[str, Any], int, np.random.Generator], Any]


def simulate_with(simulator: Simulator, model: SizedModel, theta: Values, rng: np.random.Generator) -> Batch:
    """Call ``simulator(values, n, rng)``, where ``values`` holds the true values and the ``pm.Data`` rows."""
    data = {name: rows for sized in model.terms for name, rows in _named_rows(sized).items()}
    names = [name for sized in model.terms for name in sized.term.visible]
    size = len(next(iter(theta.values())))
    studies = []
    for i, stream in enumerate(rng.spawn(size)):
        made = simulator(data | {name: np.array(x[i])[()] for name, x in theta.items()}, model.n, stream)
        studies.append(made if isinstance(made, Mapping) else {names[0]: made})
        if set(studies[-1]) != set(names):
            raise ModelError(f"The simulator must return a dict with the keys {names}, not {list(studies[-1])}.")
    terms, seeds, for_dropout = [], np.zeros(size, int), rng.integers(2**62, size=size)
    for sized in model.terms:
        tile = sized.term.tile
        outcomes = [
            tiled(np.stack([_checked(sized, each, study.get(each.name)) for study in studies]), tile)
            for each in sized.term.observed
        ]
        inputs = [tiled(column, tile) for column in sized.source.rows(sized.rows, seeds, rng)]
        terms.append(
            Tiles(tiled(sized.source.seen(sized.rows, for_dropout, rng), tile, zero_padding=True), inputs, outcomes)
        )
    return Batch(terms, np.arange(size))


def _named_rows(sized: SizedTerm) -> dict[str, np.ndarray]:
    if getattr(sized.source, "loses", False):
        raise ModelError("dropout of trials cannot be combined with a simulator. Let the simulator lose them.")
    if sized.named is None or not isinstance(getattr(sized.source, "base", sized.source), RowTable):
        raise ModelError(
            f"The simulator cannot be told the covariates of '{sized.term.names[0]}'. Hold each of them in a "
            "pm.Data, with covariates= a data frame or left out, or give Design a function from n to the model."
        )
    at = 0 if sized.term.whole else sized.source.positions(sized.rows)  # type: ignore[union-attr]
    return {name: rows[at] for name, rows in sized.named.items()}


def _checked(sized: SizedTerm, observed: Observed, values: Any) -> np.ndarray:
    shape = list(observed.values.shape)
    if not sized.term.whole:
        shape[observed.axis] = sized.rows
    values = (
        np.resize(observed.values, shape)
        if observed.is_latent
        else clean_column(observed.name, values, observed.values)
    )
    if values.shape != tuple(shape):
        raise ModelError(f"The simulator gave '{observed.name}' the shape {values.shape}, not {tuple(shape)}.")
    return values[None] if sized.term.whole else np.moveaxis(values, observed.axis, 0)
