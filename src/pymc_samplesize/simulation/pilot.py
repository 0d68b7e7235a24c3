"""Real data already in hand: a full posterior from them, and their place in each simulated study."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import xarray as xr

from pymc_samplesize.data.batch import Batch, Tiles, tiled
from pymc_samplesize.engines.compiled import CompiledModel
from pymc_samplesize.engines.density import NotDifferentiable
from pymc_samplesize.engines.fits import FitJob
from pymc_samplesize.engines.importance.engine import Thorough, multi_start
from pymc_samplesize.engines.mcmc.chains import arviz_diagnostics
from pymc_samplesize.engines.mcmc.pymc_samplers import PyMCEngine
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.grow.sized import SizedModel
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.simulation.datasets.draw import Compression, simulate
from pymc_samplesize.simulation.setup import DataMaker

_DRAWS = 8192


def draws_of(data: Batch, model: CompiledModel, start: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, str]:
    """Draws of z, as (chains, draws, size), and the method that gave them."""
    with suppress(NotDifferentiable):
        if (z := _by_importance(model, data, start, rng)) is not None:
            return rng.permutation(z).reshape(4, -1, z.shape[1]), "importance resampling"
    return _by_nuts(model, data, start[0], rng), "MCMC"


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
            for y, real in zip(outcomes, map(self._collected.__getitem__, sized.term.names), strict=True):
                (y[:, 0] if sized.term.whole else y)[:, *map(slice, real.shape)] = real
                weights[:, : len(np.atleast_1d(real))] = 1
            tile = sized.term.tile
            terms.append(Tiles(tiled(weights, tile), tiles.inputs, [tiled(y, tile) for y in outcomes]))
        return Batch(terms, data.index)


def posterior_of(data: Batch, model: CompiledModel, rng: np.random.Generator) -> xr.Dataset:
    parameters = model.functions.parameters
    z = draws_of(data, model, parameters.to_z(parameters.probes)[-1:], rng)[0].reshape(-1, parameters.size)
    variables = {}
    for name, x in parameters.to_theta(z).items():
        dims = parameters.dims.get(name) or [f"{name}_dim_{i}" for i in range(x.ndim - 1)]
        variables[name] = (("chain", "draw", *dims), x[None])
    posterior = xr.Dataset(variables)
    return posterior.assign_coords({dim: list(x) for dim, x in parameters.coords.items() if dim in posterior.dims})


def _by_importance(model: CompiledModel, data: Batch, start: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    job = FitJob(data, start, rng.integers(2**62, size=1), model.functions.target(start), np.ones(1), 0)
    modes, _, owners = multi_start(model, 9).modes(job)
    if len(owners) != 1:
        return None
    sampler = model.once(Thorough).sampler
    first = sampler.sample(job, modes, owners, _DRAWS // 8, 0, np.zeros_like(start))
    sample = sampler.sample(job, first.refitted(), owners, _DRAWS, 1, first.skewness())
    if not sample.ess[0] > _DRAWS / 4:
        return None
    grid = (np.arange(_DRAWS) + rng.random()) / _DRAWS
    return sample.points[0, np.searchsorted(np.cumsum(sample.weights[0]), grid).clip(max=_DRAWS - 1)]


def _by_nuts(model: CompiledModel, data: Batch, start: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    run = model.once(PyMCEngine).sample(data, 0, start, int(rng.integers(2**62)), 4000, 0.95)
    if run is None or arviz_diagnostics(run[0])[0] > 1.05 or run[2] > 0.02 * 8000:
        raise ModelError(
            "The model could not be fitted soundly to the real data: the sampler failed its checks. "
            "Fit the pilot yourself, and pass the result of pm.sample as design_prior."
        )
    return run[0]
