"""One simulated study in full: its rows, and draws from its posterior."""

import numpy as np
import xarray as xr

from pymc_samplesize.conjugate.distributions.numerics import normal_rows
from pymc_samplesize.data.batch import Batch, of_rows
from pymc_samplesize.engines.draws import draws_of
from pymc_samplesize.model.grow.sized import SizedTerm
from pymc_samplesize.model.read.outcome import Observed
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.results import labelled
from pymc_samplesize.simulation.datasets.draw import Compression, drawn_at, simulate
from pymc_samplesize.simulation.execution.block import BLOCK
from pymc_samplesize.simulation.streams import Stream
from pymc_samplesize.simulation.studies import Studies


def study(studies: Studies, n: int, index: int) -> xr.DataTree:
    block, rng = studies.block(n, index // BLOCK), studies.setup.rng(Stream.STUDY, index)
    model, simulated = block.model, next(block.pieces(np.array([index % BLOCK])))
    labelled.refuse_too_many_rows(max(sized.rows for sized in model.terms))
    truth = {name: x[[index % BLOCK]] for name, x in block.theta.items()}
    data, form = simulated.job.data, simulated.form
    if simulated.is_thinned:
        data, form = simulate(model, truth, Compression(), rng)[0], Compression()
    z, method = draws_of(data.take(slice(1)), block.ladder.model, simulated.job.start[:1], rng)
    z, parameters = z[:, : labelled.DRAWS], model.functions.parameters
    posterior = {
        name: x.reshape(*z.shape[:2], *x.shape[1:])
        for name, x in parameters.to_theta(z.reshape(-1, z.shape[2])).items()
    }
    for label, values in zip(studies.setup.labels, np.moveaxis(model.functions.target(z), 2, 0), strict=False):
        if label.partition("[")[0] not in parameters.names:
            posterior[label] = values
    observed, constants, predictive = {}, {}, {}
    for sized, arrays in zip(model.terms, _rows_of(data), strict=True):
        term = sized.term
        columns = _unpacked(sized, form, arrays, rng)
        inputs, draws = columns[: len(term.inputs)], labelled.predictive_draws(len(columns[-1]) * term.values_per_row)
        for i, ((constant, _), x) in enumerate(zip(term.origins, inputs, strict=True)):
            constants[constant.name or f"{term.names[0]}_input_{i}"] = x[0] if term.whole else x
        for each, y in zip(term.observed, columns[len(inputs) :], strict=True):
            if each.weights is not None:
                y = np.where(inputs[[x for x, _ in term.origins].index(each.weights)] > 0, y, np.nan)
            if not each.is_latent:
                observed[each.name] = _as_written(sized, each, y[None])[0]
        if not studies.setup.simulator:
            theta: Values = {
                name: posterior[name][:, :draws].reshape(-1, *parameters.shapes[name]) for name in parameters.names
            }
            rows = np.arange(len(columns[-1]))
            tiles = of_rows(np.ones((1, len(rows))), [x[None] for x in inputs], len(inputs), term.tile, rows)
            for each, y in zip(
                term.observed,
                drawn_at(term, theta, tiles.weights, list(tiles.inputs), rng).by_row[1 + len(inputs) :],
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
        attrs={"n": n, "dataset": index, "method": method, "rows_drawn_afresh": int(simulated.is_thinned)},
        dims=parameters.dims,
        coords=parameters.coords,
    )


def _rows_of(data: Batch) -> list[list[np.ndarray]]:
    return [[x[0] for x in tiles.take(data.index[:1]).by_row] for tiles in data.terms]


def _unpacked(
    sized: SizedTerm, form: Compression, arrays: list[np.ndarray], rng: np.random.Generator
) -> list[np.ndarray]:
    """Rows that have exactly the tallies, or the means and variances, by which the study was held."""
    weights, *columns = arrays
    if not (form.support(sized) and sized.term.is_normal):
        return [np.repeat(x, weights.astype(int), axis=0) for x in columns]
    counts, pairs = np.round(2 * weights[::2]).astype(int), columns[-1].reshape(-1, 2)
    rows = [normal_rows(n, y.mean(), n * y.var(), rng) for n, y in zip(counts, pairs, strict=True) if n]
    return [*(np.repeat(x[::2], counts, axis=0) for x in columns[:-1]), np.concatenate(rows)]


def _as_written(sized: SizedTerm, observed: Observed, rows: np.ndarray) -> np.ndarray:
    return rows[:, 0] if sized.term.whole else np.moveaxis(rows, 1, 1 + observed.axis)
