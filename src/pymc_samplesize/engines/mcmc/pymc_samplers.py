"""PyMC's own samplers, compiled once, for whatever the batched engines cannot fit."""

import logging
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm

from pymc_samplesize import progress, tuning
from pymc_samplesize.data.batch import Batch
from pymc_samplesize.engines.base import Budget, Engine, Trial
from pymc_samplesize.engines.compiled import CompiledModel
from pymc_samplesize.engines.contained import contained
from pymc_samplesize.engines.fits import FitJob, Fits
from pymc_samplesize.engines.mcmc.chains import arviz_diagnostics, summarise_chains
from pymc_samplesize.engines.mcmc.swappable import SwappableModel
from pymc_samplesize.model.graph.tools import compiling
from pymc_samplesize.threads import held_jointly

# Draws in each of two chains, and the acceptance rate. A fit that fails its checks moves on to the next.
_EFFORTS = ((500, 0.8), (2000, 0.95), (4000, 0.99))


@held_jointly
@contextmanager
def quietly() -> Iterator[None]:
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def _interruptibly(compiled: Any, **settings: Any) -> Any:
    """Left to wait for itself, nutpie answers Ctrl-C with the draws so far."""
    import nutpie

    sampler = nutpie.sample(compiled, blocking=False, **settings)
    try:
        while True:
            with suppress(TimeoutError):
                return sampler.wait(timeout=0.2)
            progress.tick()
    except BaseException:
        sampler.cancel()
        raise


class PyMCEngine(Engine):
    """nutpie where the model has gradients, and PyMC's choice of step methods where it has not."""

    name, method, description = "pymc", "pymc", "MCMC in PyMC"
    budget = Budget(first_look=128, least=256, most=8000, usual=256)
    fallback = successor = None
    needs_jax, keeps_doubtful, mode_checks = False, True, 4

    def __init__(self, model: CompiledModel) -> None:
        super().__init__(model)
        self._functions, self._lock = model.functions, progress.TimedLock()

    def suits(self, trial: Trial) -> str | None:
        if trial.asked == self.name:
            return "it was asked for"
        # Where NUTS fails too, stop now, and not after hundreds of its slowest runs.
        return "even long batched chains mixed poorly" if trial.fits(self.method, 4).ok.sum() >= 2 else None

    def fit(self, job: FitJob) -> Fits:
        return self._in_pieces(job, 1, self._fit_one)

    def _fit_one(self, job: FitJob) -> Fits:
        fit = job.blank(self.name)
        for draws, acceptance in _EFFORTS if np.isfinite(job.start).all() else ():
            if (run := self.sample(job.data, 0, job.start[0], int(job.keys[0]), draws, acceptance)) is None:
                break
            z, log_density, divergences = run
            values = self._functions.target(z)
            fit = summarise_chains(values[None], job, self.name)
            fit.r_hat[0], fit.ess[0] = arviz_diagnostics(values)
            fit.mean_log_density[0], fit.divergences[0] = log_density, divergences
            fit.ok &= (fit.r_hat < tuning.MOST_NUTS_R_HAT) & (fit.ess > tuning.LEAST_NUTS_ESS)
            fit.ok &= divergences <= tuning.MOST_NUTS_DIVERGING * 2 * draws
            # Smaller steps do not cure divergences at a wall, which then come by the hundred.
            if fit.ok[0] or divergences > draws / 2:
                break
        return fit

    def sample(
        self, data: Batch, position: int, start: np.ndarray, seed: int, draws: int, acceptance: float
    ) -> tuple[np.ndarray, float, int] | None:
        """Two chains of z, their mean log density and their divergences. None if they cannot start."""
        with self._lock:
            model, compiled = self._model, progress.result_of(self._nutpie)
            arrays = model.data(data, position, start)
            if compiled is None:
                return self._step(arrays, start, seed, 2 * draws)
        arrays |= {variable.name: variable.get_value() for variable in self._functions.live}
        known = {variable.name for variable in compiled.shared_var_keys}
        try:
            trace = _interruptibly(
                compiled.with_data(**{name: x for name, x in arrays.items() if name in known}),
                draws=draws,
                tune=max(300, draws // 4),
                chains=2,
                seed=seed,
                target_accept=acceptance,
                save_warmup=False,
                progress_bar=False,
            )
        except RuntimeError:
            return None
        statistics = trace["sample_stats"]
        z = model.to_z(trace["posterior"], start)
        return z, float(statistics["logp"].values.mean()), int(statistics["diverging"].values.sum())

    def _step(
        self, arrays: dict[str, np.ndarray], start: np.ndarray, seed: int, draws: int
    ) -> tuple[np.ndarray, float, int] | None:
        model = self._model
        pm.set_data(arrays, model=model.model)
        step, fresh, logp = self._steps
        if not np.isfinite(logp(model.initial_values(start))):
            return None
        chains, divergences = [], 0
        for rng in np.random.default_rng(seed).spawn(2):
            step.sampling_state = fresh
            step.setup_chain(rng, draws // 2, draws)
            step.tune = True
            point, chain = model.initial_values(start), []
            for i in range(-draws // 2, draws):
                progress.tick()
                if i == 0:
                    step.stop_tuning()
                point, statistics = step.step(point)
                if i >= 0:
                    chain.append(point)
                    divergences += any(each.get("diverging", False) for each in statistics)
            chains.append(chain)
        values = {name: [[point[name] for point in chain] for chain in chains] for name in chains[0][0]}
        log_density = np.mean([logp(point) for chain in chains for point in chain[:: draws // 20]])
        return model.to_z(values, start), float(log_density), divergences

    @cached_property
    def _model(self) -> SwappableModel:
        return SwappableModel(self._functions)

    @cached_property
    def _nutpie(self) -> Future:
        """Compiling can take a minute and cannot be stopped, so a call that runs out of time leaves it going."""
        thread = ThreadPoolExecutor(1)
        compiled = thread.submit(self._compile)
        thread.shutdown(wait=False)
        return compiled

    @contained()
    def _compile(self) -> Any:
        import nutpie

        if self._functions.parameters.discrete or not self._model.has_gradient:
            return None
        with quietly(), compiling:
            return nutpie.compile_pymc_model(self._model.model, jitter_rvs=set())

    @cached_property
    def _steps(self) -> tuple[Any, Any, Callable[[dict], float]]:
        with quietly(), compiling:
            step = self._model.step_method()
            return step, step.sampling_state, self._model.model.compile_logp()
