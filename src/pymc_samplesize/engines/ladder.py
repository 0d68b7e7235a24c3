"""The engines from the fastest to the most general, and how one is chosen."""

from contextlib import suppress

import numpy as np

from pymc_samplesize import progress
from pymc_samplesize.engines.base import Choice, Engine, Trial
from pymc_samplesize.engines.checks import unreliable
from pymc_samplesize.engines.compiled import CompiledModel, GraphStore
from pymc_samplesize.engines.density import NotDifferentiable
from pymc_samplesize.engines.fits import FitJob, Fits
from pymc_samplesize.engines.importance.engine import (
    Careful,
    Differenced,
    FineRidge,
    Lean,
    Quick,
    Ridge,
    SeveralModes,
    Thorough,
)
from pymc_samplesize.engines.mcmc.hmc import LongChains, ShortChains
from pymc_samplesize.engines.mcmc.pymc_samplers import PyMCEngine
from pymc_samplesize.engines.mixed.engine import Mixed, MixedLean, MixedQuick, MixedThorough
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.read.functions import ModelFunctions

LADDER: list[type[Engine]] = [
    MixedLean,
    MixedQuick,
    Mixed,
    MixedThorough,
    Differenced,
    Lean,
    Quick,
    Careful,
    Ridge,
    Thorough,
    FineRidge,
    SeveralModes,
    ShortChains,
    LongChains,
    PyMCEngine,
]


def engine_names() -> list[str]:
    return list(dict.fromkeys(kind.name for kind in LADDER))


def rung(method: str) -> type[Engine]:
    """The engine with this method, or else the first with this name."""
    return next(kind for key in ("method", "name") for kind in LADDER if getattr(kind, key) == method)


class EngineLadder:
    """The engines of one model."""

    def __init__(self, functions: ModelFunctions, store: GraphStore | None = None) -> None:
        self.model = CompiledModel(functions, store)

    def __getitem__(self, method: str) -> Engine:
        return self.model.once(rung(method))

    def choose(self, trial: Trial, least: Choice | None) -> Choice:
        """The first engine that suits, from the one asked for or from ``least``, which failed checks called for."""
        first = least.method if least else trial.asked
        kinds = LADDER if first == "auto" else LADDER[LADDER.index(rung(first)) :]
        resort = next((kind for kind in kinds if kind.last_resort and kind.name == trial.asked), None)
        try:
            for kind in kinds:
                if resort and kind.name != trial.asked:
                    return Choice(resort.method, f"it was asked for, though most fits went on to {kind.name}")
                if kind.on_demand and (first == "auto" or kind is not rung(first)):
                    continue
                # An auditor that has shown its worth, or an engine that suited a similar size, needs no trial.
                if least and least.method == kind.method and (kind.reaches_tails or kind.carries_over):
                    return least
                if reason := self[kind.method].suits(trial):
                    return least if least and least.method == kind.method else Choice(kind.method, reason)
        except NotDifferentiable as error:
            if trial.asked != "auto":
                raise ModelError(
                    f'The {trial.asked} engine needs JAX, which cannot fit this model: {error}. Use engine="auto".'
                ) from error
            general = next(kind for kind in kinds if not (kind.needs_jax or kind.on_demand))
            return Choice(general.method, f"JAX cannot fit this model: {error}")
        raise unreliable(trial.n, trial.fits(kinds[-1].method, 4), self.model.functions.target.name)

    def needs_chains(self, job: FitJob) -> np.ndarray:
        """Which data sets no quicker engine can fit."""
        method = MixedQuick.method if self.model.functions.latent.names else Quick.method
        return ~self.fit(job, method, until=LongChains.method).ok

    def fit(self, job: FitJob, method: str, until: str | None = None) -> Fits:
        """Each data set by ``method``, or else by the first of its fallbacks, before ``until``, that passes."""
        first = rung(method)
        kind, fits = first, job.blank(first.name)
        pending = np.flatnonzero(np.isfinite(job.start).all(axis=1))
        while len(pending):
            progress.tick()
            # A kernel that only this engine needs can still fail to compile, and the next may do without it.
            with suppress(NotDifferentiable):
                engine, some = self[kind.method], job.take(pending)
                tried = engine.fit(some) if kind is first or engine.serves() else some.blank(kind.name)
                usable = tried.ok | ((tried.variance > 0).all(axis=1) & kind.keeps_doubtful)
                fits[pending[usable]] = tried[usable]
                fits.ok[pending] &= kind is first or first.trusts_fallback
                pending = pending[~tried.ok]
            if kind.fallback is None or kind.fallback == until:
                break
            kind = rung(kind.fallback)
        return fits
