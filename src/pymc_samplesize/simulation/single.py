"""One simulated study in full: its rows, and draws from its posterior."""

import numpy as np
import xarray as xr

from pymc_samplesize.conjugate.numerics import normal_rows
from pymc_samplesize.model.batch import Batch, of_rows
from pymc_samplesize.model.layout import SizedPart
from pymc_samplesize.model.parameters import Values
from pymc_samplesize.model.parts import Observed
from pymc_samplesize.results import labelled
from pymc_samplesize.simulation.block import BLOCK
from pymc_samplesize.simulation.datasets import Form, drawn_at, simulate
from pymc_samplesize.simulation.pilot import draws_of
from pymc_samplesize.simulation.studies import Studies


def study(studies: Studies, n: int, index: int) -> xr.DataTree:
    block, rng = studies.block(n, index // BLOCK), studies.setup.rng(20, index)
    layout, simulated = block.layout, block.single(index % BLOCK)
    labelled.refuse_too_many_rows(max(sized.rows for sized in layout.parts))
    truth = {name: x[[index % BLOCK]] for name, x in block.theta.items()}
    data, form = simulated.data, simulated.form
    if simulated.share < 1:
        data, form = simulate(layout, truth, Form(), rng)[0], Form()
    z, method = draws_of(data.take(slice(1)), block.toolbox, simulated.start[:1], rng)
    z, parameters = z[:, : labelled.DRAWS], layout.reading.parameters
    posterior = {
        name: x.reshape(*z.shape[:2], *x.shape[1:])
        for name, x in parameters.to_theta(z.reshape(-1, z.shape[2])).items()
    }
    for label, values in zip(studies.setup.labels, np.moveaxis(layout.reading.target(z), 2, 0), strict=False):
        if label.partition("[")[0] not in parameters.names:
            posterior[label] = values
    observed, constants, predictive = {}, {}, {}
    for sized, arrays in zip(layout.parts, _rows_of(data), strict=True):
        part = sized.part
        columns = _unpacked(sized, form, arrays, rng)
        inputs, draws = columns[: len(part.inputs)], labelled.predictive_draws(len(columns[-1]) * part.values_per_row)
        for i, ((constant, _), x) in enumerate(zip(part.origins, inputs, strict=True)):
            constants[constant.name or f"{part.names[0]}_input_{i}"] = x[0] if part.whole else x
        for each, y in zip(part.observed, columns[len(inputs) :], strict=True):
            observed[each.name] = _as_written(sized, each, y[None])[0]
        if not studies.setup.simulator:
            theta: Values = {
                name: posterior[name][:, :draws].reshape(-1, *parameters.shapes[name]) for name in parameters.names
            }
            rows = np.arange(len(columns[-1]))
            tiles = of_rows(np.ones((1, len(rows))), [x[None] for x in inputs], len(inputs), part.tile, rows)
            for each, y in zip(
                part.observed,
                drawn_at(part, theta, tiles.weights, list(tiles.inputs), rng).by_row[1 + len(inputs) :],
                strict=True,
            ):
                y = _as_written(sized, each, y[:, : len(rows)])
                predictive[each.name] = y.reshape(len(z), draws, *y.shape[1:])
    return labelled.study_tree(
        posterior=posterior,
        observed=observed,
        constants=constants,
        predictive=predictive,
        truth={name: x[0] for name, x in truth.items()},
        attrs={"n": n, "dataset": index, "method": method, "rows_drawn_afresh": int(simulated.share < 1)},
        dims=parameters.dims,
        coords=parameters.coords,
    )


def _rows_of(data: Batch) -> list[list[np.ndarray]]:
    return [[x[0] for x in tiles.take(data.index[:1]).by_row] for tiles in data.parts]


def _unpacked(sized: SizedPart, form: Form, arrays: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """Rows that have exactly the tallies, or the means and variances, by which the study was held."""
    weights, *columns = arrays
    if not (form.support(sized) and sized.part.is_normal):
        return [np.repeat(x, weights.astype(int), axis=0) for x in columns]
    counts, pairs = np.round(2 * weights[::2]).astype(int), columns[-1].reshape(-1, 2)
    rows = [normal_rows(n, y.mean(), n * y.var(), rng) for n, y in zip(counts, pairs, strict=True) if n]
    return [*(np.repeat(x[::2], counts, axis=0) for x in columns[:-1]), np.concatenate(rows)]


def _as_written(sized: SizedPart, observed: Observed, rows: np.ndarray) -> np.ndarray:
    return rows[:, 0] if sized.part.whole else np.moveaxis(rows, 1, 1 + observed.axis)
