"""Many draws from the posterior of one data set, by the fastest engine that passes its checks."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pymc_samplesize import progress, tuning
from pymc_samplesize.data.batch import Batch
from pymc_samplesize.engines.compiled import CompiledModel
from pymc_samplesize.engines.density import NotDifferentiable
from pymc_samplesize.engines.fits import FitJob
from pymc_samplesize.engines.importance.engine import Thorough, multi_start
from pymc_samplesize.engines.importance.points import resampled
from pymc_samplesize.engines.mcmc.chains import arviz_diagnostics
from pymc_samplesize.engines.mcmc.hmc import LongChains
from pymc_samplesize.engines.mcmc.pymc_samplers import PyMCEngine
from pymc_samplesize.engines.mixed.integral import Integral
from pymc_samplesize.engines.mixed.sampler import MixedSampler
from pymc_samplesize.engines.newton import find_modes
from pymc_samplesize.errors import ModelError

_DRAWS = 8192
_MOST_VALUES = 2**24
_CHAINS = 4

# Gives draws of z, or None if they fail the checks.
type Route = Callable[[CompiledModel, FitJob, np.random.Generator], np.ndarray | None]


def draws_of(data: Batch, model: CompiledModel, start: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, str]:
    """Draws of z, as (chains, draws, size), and the method that gave them."""
    job = _job(data, model, start, rng)
    routes: list[tuple[Route, str]] = [(route, "importance resampling") for route in _quick_routes(model)]
    for route, method in [*routes, (_by_chains, "Hamiltonian Monte Carlo"), (_by_nuts, "MCMC")]:
        progress.update(f"fitting one data set in full, by {method}")
        with suppress(NotDifferentiable):
            if (z := route(model, job, rng)) is not None:
                return z.reshape(_CHAINS, -1, z.shape[-1]), method
    raise ModelError(
        "The model could not be fitted soundly to the real data: the sampler failed its checks. "
        "Fit the pilot yourself, and pass the result of pm.sample as design_prior."
    )


def typical_point(data: Batch, model: CompiledModel, start: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """Quickly and roughly, where the posterior lies."""
    job = _job(data, model, start, rng)
    with suppress(NotDifferentiable):
        if model.functions.latent.names:
            z = _by_integration(model, job, rng)
            return None if z is None else np.median(z, axis=0)
        modes, _, converged = find_modes(model.need_density(), data, start, most_steps=200)
        return modes.centre[0] if converged[0] else None
    return None


def _job(data: Batch, model: CompiledModel, start: np.ndarray, rng: np.random.Generator) -> FitJob:
    return FitJob(data, start, rng.integers(2**62, size=1), model.functions.target(start), np.ones(1), 0)


def _quick_routes(model: CompiledModel) -> list[Route]:
    if model.functions.latent.names:
        return [_by_integration, _by_importance]
    return [_by_importance, _by_integration]


def _near_mode(model: CompiledModel, job: FitJob) -> FitJob:
    """Group effects have no useful joint mode."""
    if model.density is None or model.functions.latent.names:
        return job
    return replace(job, start=find_modes(model.density, job.data, job.start, most_steps=200)[0].centre)


def _by_importance(model: CompiledModel, job: FitJob, rng: np.random.Generator) -> np.ndarray | None:
    sampler, skewness = model.once(Thorough).sampler, np.zeros_like(job.start)
    gaussians, _, owners = multi_start(model, 9).modes(_near_mode(model, job))
    if len(owners) != 1:
        return None
    for stream in range(3):
        sample = sampler.sample(job, gaussians, owners, _DRAWS if stream else _DRAWS // 8, stream, skewness)
        if sample.ess[0] > _DRAWS / 4:
            return sample.points[0, resampled(sample.weights[0], _DRAWS, rng)]
        if not sample.ess[0] > 20:
            break
        gaussians, skewness = sample.refitted(), sample.skewness()
    return None


def _by_integration(model: CompiledModel, job: FitJob, rng: np.random.Generator) -> np.ndarray | None:
    integral = model.once(Integral)
    integral.refuse_if_partial()
    job = _near_mode(model, job)
    [(_, marginal)] = integral.marginals(job.data, job.start)
    count = int(np.clip(_MOST_VALUES // job.start.size, 256, _DRAWS // 2)) // _CHAINS * _CHAINS
    return MixedSampler(job, marginal).draws(count, rng)


def _have_mixed(z: np.ndarray, diverging: float) -> bool:
    r_hat, ess = arviz_diagnostics(z)
    return (
        r_hat < tuning.MOST_NUTS_R_HAT and ess > 2 * tuning.LEAST_NUTS_ESS and diverging <= tuning.MOST_NUTS_DIVERGING
    )


def _by_chains(model: CompiledModel, job: FitJob, rng: np.random.Generator) -> np.ndarray | None:
    engine, job = model.once(LongChains), _near_mode(model, job).take(np.zeros(8, int))
    # The first run only finds the posterior, in whose shape the second is then set.
    for _ in range(2):
        z, _, _, diverged = engine.sample(replace(job, keys=rng.integers(2**62, size=len(job))))
        job = replace(job, start=z[:, 0, -1])
    z = z.reshape(-1, *z.shape[2:])
    return z if np.isfinite(z).all() and _have_mixed(z, diverged.mean()) else None


def _by_nuts(model: CompiledModel, job: FitJob, rng: np.random.Generator) -> np.ndarray | None:
    for draws, acceptance in ((1000, 0.9), (4000, 0.95)):
        run = model.once(PyMCEngine).sample(job.data, 0, job.start[0], int(rng.integers(2**62)), draws, acceptance)
        if run is not None and _have_mixed(run[0], run[2] / (2 * draws)):
            return run[0]
    return None
