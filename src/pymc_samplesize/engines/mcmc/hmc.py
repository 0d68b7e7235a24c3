"""Short batched Markov chains that start at the true values, for what importance sampling cannot fit."""

import itertools

import jax
import numpy as np

from pymc_samplesize import progress, tuning
from pymc_samplesize.data.batch import Batch
from pymc_samplesize.engines.base import Budget, Engine, Trial
from pymc_samplesize.engines.compiled import CompiledModel
from pymc_samplesize.engines.fits import FitJob, Fits
from pymc_samplesize.engines.mcmc.chains import summarise_chains
from pymc_samplesize.engines.mcmc.hmc_kernel import SEGMENT, Frame, HMCKernel
from pymc_samplesize.engines.newton import inverse_root, positive_part

_WIDTH = 8
_BUNDLE = 8


class ShortChains(Engine):
    """Two chains of ``draws`` each, whose paths are ``length`` posterior SDs long.

    A quarter turn, π/2, is best for variances. Half a turn only flips the sign.
    """

    name, method, description = "hmc", "short_chains", "Hamiltonian Monte Carlo"
    budget = Budget(first_look=256, least=768, most=40_000, usual=1024)
    auditor = "long_chains"
    keeps_doubtful = lasts = True
    warm_up, draws, length = 20, 80, 1.2

    def __init__(self, model: CompiledModel) -> None:
        super().__init__(model)
        self._density, self._kernel = model.need_jax(), model.once(HMCKernel)

    def suits(self, trial: Trial) -> str | None:
        fits = trial.fits(self.method, 16)
        mixes = np.median(fits.mixing) < tuning.MOST_MIXING and np.median(fits.ess) > tuning.LEAST_CHAIN_ESS
        if fits.ok.mean() < tuning.LEAST_PASSING or not mixes:
            return None
        if trial.asked == self.name:
            return "it was asked for"
        return "the posteriors are too far from Gaussian for importance sampling"

    def fit(self, job: FitJob) -> Fits:
        return self._in_pieces(job, _WIDTH, self._fit_together)

    def _fit_together(self, job: FitJob) -> Fits:
        some = job.take(np.minimum(np.arange(_WIDTH), len(job) - 1))
        z, log_densities, accepted, diverged = self.sample(some)
        fits = summarise_chains(self.target(z), some, self.name)
        fits.mean_log_density, fits.divergences = log_densities.mean(axis=(1, 2)), diverged.sum(axis=(1, 2))
        fits.mixing = _mixing(z)
        fits.ok &= fits.r_hat < 1 + tuning.R_HAT_DRAWS / self.draws
        fits.ok &= accepted.mean(axis=2).min(axis=1) > tuning.LEAST_ACCEPTANCE
        fits.ok &= (diverged.mean(axis=(1, 2)) <= tuning.MOST_DIVERGING) & (fits.mixing < 2)
        return fits[: len(job)]

    def sample(self, job: FitJob) -> list[np.ndarray]:
        """Draws of z with their log density, acceptance and divergence, each as (data sets, 2, draws, ...)."""
        data = job.data
        arrays = [_padded(term.take(data.index).arrays, len(data)) for term in data.terms]
        seeds = (job.keys % 2**32).astype("uint32") + np.uint32(self.draws)
        step = 1.1 * self._density.size**-0.25
        steps = max(2, round(self.length / step))
        with jax.enable_x64(True):
            frame, w = self._frame(data, job.start)
            positions = np.repeat(np.linalg.solve(frame.root, w[..., None]).mT, 2, axis=1)
            log_step = np.full(len(data), np.log(step))
            arrays, frame = jax.device_put((arrays, frame))
            kept = []
            for segment in range((self.warm_up + self.draws) // SEGMENT):
                progress.tick()
                taken = segment * SEGMENT + np.arange(SEGMENT)
                rates = np.where(taken < self.warm_up, 1.5 / np.sqrt(taken + 3), 0.0)
                positions, log_step, draws = self._kernel.advance(
                    seeds,
                    np.asarray(positions),
                    np.asarray(log_step),
                    frame,
                    arrays,
                    [-(-term.count // _bundle(term.count)) for term in data.terms],
                    segment,
                    steps,
                    rates,
                )
                if not rates.any():
                    kept.append(draws)
        return [np.concatenate(each, axis=1).swapaxes(1, 2) for each in zip(*kept, strict=True)]

    def _frame(self, data: Batch, start: np.ndarray) -> tuple[Frame, np.ndarray]:
        """Coordinates in which the posterior near the start is roughly standard normal, and the start in them."""
        centring = self._kernel.centring
        effects = centring.centred | centring.scaled
        prior_hessian = self._density.prior_derivatives(start)[2]
        _, gradient, hessian = self._density.derivatives(start, data)
        prior, whole = (-np.einsum("bii->bi", x) for x in (prior_hessian, hessian))
        information = np.nan_to_num(whole - prior).clip(0)
        share = np.where(effects, information / (information + np.abs(prior) + 1e-300), 0).clip(0, 1 - 1e-12)
        location, log_scale = map(np.asarray, self._kernel.location_scale(start))
        w = start - location
        pull = np.where(effects, w + np.nan_to_num(gradient) / (information + np.abs(prior) + 1e-300), 0)
        frame = Frame(share, log_scale, pull, np.zeros_like(hessian))
        curvature = -np.asarray(self._kernel.curvature(w, frame, gradient, hessian))
        # The curvature at one point can be nearly flat where the prior will soon turn the chain back.
        floor = np.diag(np.where(effects, 0, self.model.functions.parameters.prior_precision / 2))
        root = inverse_root(positive_part(curvature) + floor)[0]
        return frame._replace(root=root), w


class LongChains(ShortChains):
    method = "long_chains"
    fallback = auditor = successor = "pymc"
    warm_up, draws, length = 100, 400, 2.2


def _padded(arrays: list[np.ndarray], datasets: int) -> list[np.ndarray]:
    """Put the tiles, in bundles, in a buffer of one of very few sizes. The kernel reads only the bundles in use."""
    count, bundle = arrays[0].shape[1], _bundle(arrays[0].shape[1])
    capacity = 1 if arrays[0].shape[1:] == (1, 1) else next(8**i for i in itertools.count(2) if 8**i >= count)
    buffers = [np.zeros((datasets, capacity, *x.shape[2:]), x.dtype) for x in arrays]
    for i, (buffer, x) in enumerate(zip(buffers, arrays, strict=True)):
        buffer[:, :count] = x
        # The rest of the last bundle has no weight, and valid rows.
        buffer[:, count : count + bundle - 1] = x[:, :1] * bool(i)
    return [x.reshape(datasets, -1, bundle, *x.shape[2:]) for x in buffers]


def _bundle(tiles: int) -> int:
    """Each pass of the kernel's loop has a cost of its own, which matters once there are many."""
    return _BUNDLE if tiles >= 2 * _BUNDLE - 2 else 1


def _mixing(z: np.ndarray) -> np.ndarray:
    """The longest autocorrelation time that a lag of two draws implies, as a share of the chain's length."""
    offsets = z - z.mean(axis=(1, 2), keepdims=True)
    correlation = (offsets[:, :, 2:] * offsets[:, :, :-2]).mean(axis=(1, 2)) / (offsets**2).mean(axis=(1, 2))
    per_draw = np.sqrt(np.nan_to_num(correlation, nan=1).max(axis=1).clip(0, 0.99999))
    return ((1 + per_draw) / (1 - per_draw) / z.shape[2]).astype("float32")
