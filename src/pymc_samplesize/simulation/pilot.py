"""Real data already in hand: a full posterior from them, and their place in each simulated study."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from pymc_samplesize.data.batch import Batch, Tiles, tiled
from pymc_samplesize.engines.compiled import CompiledModel
from pymc_samplesize.engines.draws import draws_of, typical_point
from pymc_samplesize.model.grow.sized import SizedModel
from pymc_samplesize.model.read.parameters import Parameters, Values
from pymc_samplesize.simulation.datasets.draw import Compression, simulate
from pymc_samplesize.simulation.setup import DataMaker

_FAR_BETTER = 20


class WithCollected:
    """Simulates studies, and puts the real values back for the groups that a pilot had, which come first."""

    def __init__(self, collected: Mapping[str, np.ndarray], simulator: DataMaker | None) -> None:
        self._collected, self._simulator, self.follows_model = collected, simulator, simulator is None

    def __call__(self, model: SizedModel, theta: Values, rng: np.random.Generator) -> Batch:
        data = self._simulator(model, theta, rng) if self._simulator else simulate(model, theta, Compression(), rng)[0]
        terms = []
        for sized, tiles in zip(model.terms, data.terms, strict=True):
            weights, *arrays = tiles.by_row
            weights, outcomes = np.array(weights), [np.array(y) for y in arrays[len(tiles.inputs) :]]
            for y, name in zip(outcomes, sized.term.visible, strict=False):
                real = self._collected[name]
                (y[:, 0] if sized.term.whole else y)[:, *map(slice, real.shape)] = real
                weights[:, : len(np.atleast_1d(real))] = 1
            tile = sized.term.tile
            terms.append(Tiles(tiled(weights, tile), tiles.inputs, [tiled(y, tile) for y in outcomes]))
        return Batch(terms, data.index)


class RowByRow:
    """For rows with weights, whose likelihood is not their law, so that no shortcut can rest on it."""

    follows_model = True

    def __call__(self, model: SizedModel, theta: Values, rng: np.random.Generator) -> Batch:
        return simulate(model, theta, Compression(), rng)[0]


def _start(data: Batch, model: CompiledModel) -> np.ndarray:
    """The origin, unless ``pm.sample`` would start at a far better point. Under a vague prior that can be far out."""
    parameters = model.functions.parameters
    z = np.array([parameters.initial, parameters.to_z(parameters.probes)[-1]])
    heights = sum(parameters.log_prior_terms(z).values(), np.array([-_FAR_BETTER, 0.0]))
    for term, tiles in zip(model.functions.terms, data.terms, strict=True):
        heights += (tiles.by_row[0] * term.log_likelihoods(parameters.to_theta(z), tiles)).sum(axis=1)
    return z[[np.nan_to_num(heights, nan=-np.inf).argmax()]]


def posterior_of(data: Batch, model: CompiledModel, rng: np.random.Generator) -> xr.Dataset:
    return _labelled(model.functions.parameters, draws_of(data, model, _start(data, model), rng)[0])


def typical_of(data: Batch, model: CompiledModel, rng: np.random.Generator) -> xr.Dataset | None:
    """As a posterior of one draw."""
    z = typical_point(data, model, _start(data, model), rng)
    return None if z is None else _labelled(model.functions.parameters, z)


def _labelled(parameters: Parameters, z: np.ndarray) -> xr.Dataset:
    variables = {}
    for name, x in parameters.to_theta(z.reshape(-1, parameters.size)).items():
        dims = parameters.dims.get(name) or [f"{name}_dim_{i}" for i in range(x.ndim - 1)]
        variables[name] = (("chain", "draw", *dims), x[None])
    posterior = xr.Dataset(variables)
    return posterior.assign_coords({dim: list(x) for dim, x in parameters.coords.items() if dim in posterior.dims})
