"""Fits a model to one real data set, whose posterior then serves as the true values."""

import numpy as np
import xarray as xr

from pymc_samplesize.engines.toolbox import Rung, Toolbox
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.batch import Batch
from pymc_samplesize.model.density import NotDifferentiable

_DRAWS = 8192


def posterior_of(data: Batch, toolbox: Toolbox, rng: np.random.Generator) -> xr.Dataset:
    parameters = toolbox.reading.parameters
    start = parameters.to_z(parameters.probes)[-1:]
    try:
        z = _by_importance(toolbox, data, start, rng)
    except NotDifferentiable:
        z = None
    if z is None:
        z = _by_nuts(toolbox, data, start[0], rng)
    variables = {}
    for name, x in parameters.to_theta(z).items():
        dims = parameters.dims.get(name) or [f"{name}_dim_{i}" for i in range(x.ndim - 1)]
        variables[name] = (("chain", "draw", *dims), x[None])
    posterior = xr.Dataset(variables)
    return posterior.assign_coords({dim: list(x) for dim, x in parameters.coords.items() if dim in posterior.dims})


def _by_importance(toolbox: Toolbox, data: Batch, start: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    keys = rng.integers(2**62, size=1)
    modes, _, owners = toolbox.multi_start(9).modes(data, start, keys)
    if len(owners) != 1:
        return None
    engine = toolbox.importance(Rung.THOROUGH)
    modes = engine.sample(data, modes, owners, keys, _DRAWS // 8, 0).refitted()
    sample = engine.sample(data, modes, owners, keys, _DRAWS, 1)
    if not sample.ess[0] > _DRAWS / 4:
        return None
    grid = (np.arange(_DRAWS) + rng.random()) / _DRAWS
    return sample.points[0, np.searchsorted(np.cumsum(sample.weights[0]), grid).clip(max=_DRAWS - 1)]


def _by_nuts(toolbox: Toolbox, data: Batch, start: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    from pymc_samplesize.engines.chains import arviz_diagnostics
    from pymc_samplesize.engines.pymc_engine import PyMCEngine

    run = PyMCEngine(toolbox.reading).sample(data, 0, start, int(rng.integers(2**62)), 4000, 0.95)
    if run is None or arviz_diagnostics(run[0])[0] > 1.05 or run[2] > 0.02 * 8000:
        raise ModelError(
            "The model could not be fitted soundly to the real data: the sampler failed its checks. "
            "Fit the pilot yourself, and pass the result of pm.sample as design_prior."
        )
    return run[0].reshape(-1, len(start))
