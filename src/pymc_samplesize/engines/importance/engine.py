"""The rungs that sample the whole posterior by importance, from the fewest points to the most."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from pymc_samplesize import tuning
from pymc_samplesize.engines.base import Budget, CheckFailed, Engine, Trial
from pymc_samplesize.engines.compiled import CompiledModel
from pymc_samplesize.engines.density import MANY
from pymc_samplesize.engines.differences import NumericDensity
from pymc_samplesize.engines.fits import FitJob, Fits
from pymc_samplesize.engines.importance.modes import MultiStartSampler
from pymc_samplesize.engines.importance.ridge import RidgeSampler
from pymc_samplesize.engines.importance.sampler import (
    CAREFUL,
    LEAN,
    MORE_POINTS,
    NAME,
    QUICK,
    THOROUGH,
    ImportanceSampler,
    Stage,
)
from pymc_samplesize.engines.newton import find_modes
from pymc_samplesize.engines.starts import Starts

BUDGET = Budget(first_look=256, least=1024, most=200_000, usual=4096, audited=128, located=4)
_GAUSSIAN = "the posteriors are close to Gaussian"
_HEAVY = "the posteriors have heavy or skewed tails, which it follows"
_SKEWED = "the posteriors are skewed, but importance sampling with more points fits them"


def typical_roughness(job: FitJob, fits: Fits) -> float:
    """The root mean square, in which each study counts as much as it adds to the mean variance."""
    weights = job.weights * np.where(fits.ok, fits.variance[:, 0], 0)
    return float(np.sqrt(weights @ fits.roughness.clip(max=1.5) ** 2 / (weights.sum() or 1)))


def multi_start(model: CompiledModel, starts: int) -> MultiStartSampler:
    return MultiStartSampler(model.once(Careful).sampler, model.once(Starts), starts)


class ImportanceEngine(Engine):
    name = NAME
    description = "importance sampling"
    budget = BUDGET
    fallback: ClassVar[str | None] = "ridge"
    auditor: ClassVar[str | None] = "ridge"
    successor = "several_modes"
    mode_checks, starts = 24, 9
    stages: Sequence[Stage]

    @classmethod
    def auditor_for(cls, is_joint: bool) -> str | None:
        if not is_joint:
            return cls.auditor
        return "thorough" if cls.is_light or cls.auditor == "thorough" else None

    @property
    def sampler(self) -> ImportanceSampler:
        return ImportanceSampler(self.model.need_density(), self.target, self.stages)

    def fit(self, job: FitJob) -> Fits:
        return self.sampler.fit(job)

    def _tried(self, trial: Trial) -> Fits | None:
        """Quick fits, unless too many fail. With many parameters, a few come first, as each is dear."""
        many = self.model.functions.parameters.size > MANY
        for count in (6, 48) if many else (48,):
            fits = trial.fits("quick", count)
            if fits.ok.mean() < tuning.LEAST_PASSING or (many and np.median(fits.roughness) > 1):
                return None
        return fits

    def check_modes(self, trial: Trial) -> int:
        job, sampler = trial.sample(self.mode_checks), multi_start(self.model, self.starts)
        if len(several := np.flatnonzero(np.bincount(sampler.modes(job)[2]) > 1)):
            whole, one = sampler.fit(job.take(several)), self.model.once(Careful).fit(job.take(several))
            allowed = tuning.MODE_TOLERANCE * one.variance + tuning.SURE * np.sqrt(whole.noise + one.noise)
            if (one.ok[:, None] & (np.abs(whole.variance - one.variance) > allowed)).any():
                raise CheckFailed("several_modes", "posteriors have several modes, which it finds and weighs")
        return len(job)


class Differenced(ImportanceEngine):
    """For a black box, each evaluation of which is dear. So it has few studies, and few to check them."""

    method, stages = "differenced", QUICK
    description = "importance sampling with finite differences"
    budget = Budget(first_look=128, least=256, most=20_000, usual=512, audited=16)
    auditor = "thorough"
    carries_over = True
    mode_checks, starts = 4, 5

    def suits(self, trial: Trial) -> str | None:
        if not isinstance(self.model.density, NumericDensity):
            return None
        fits = trial.fits(self.method, 8)
        if fits.ok.mean() < tuning.LEAST_PASSING:
            return None
        return f"JAX cannot run the model ({self.model.obstacle})"


class Lean(ImportanceEngine):
    method, stages, is_light = "lean", LEAN, True
    audit_repeats = 4

    def suits(self, trial: Trial) -> str | None:
        if self.model.functions.parameters.size > tuning.MOST_LEAN_PARAMETERS or not (fits := self._tried(trial)):
            return None
        # So few points know their own noise poorly, so it must be slight beside the spread between studies.
        is_quiet = (fits.noise[fits.ok].mean(axis=0) <= 0.04 * fits.variance[fits.ok].var(axis=0)).all()
        return _GAUSSIAN if is_quiet and typical_roughness(trial.sample(48), fits) <= tuning.LEAN_ROUGHNESS else None


class Quick(ImportanceEngine):
    method, stages, is_light = "quick", QUICK, True
    audit_repeats = 4

    def suits(self, trial: Trial) -> str | None:
        fits = self._tried(trial)
        return _GAUSSIAN if fits and typical_roughness(trial.sample(48), fits) <= tuning.QUICK_ROUGHNESS else None


class Careful(ImportanceEngine):
    method, is_light = "careful", True
    audit_repeats = 4

    def __init__(self, model: CompiledModel) -> None:
        super().__init__(model)
        # Group effects do not count: their funnel can hide from a few points.
        is_large = model.functions.parameters.size > MANY and not model.functions.latent.effects
        self.stages = MORE_POINTS if is_large else CAREFUL
        self._limit = tuning.MANY_ROUGHNESS if is_large else tuning.QUICK_ROUGHNESS

    def suits(self, trial: Trial) -> str | None:
        fits = self._tried(trial)
        return _SKEWED if fits and np.median(fits.roughness) < self._limit else None


class Thorough(ImportanceEngine):
    method, stages, last_resort = "thorough", THOROUGH, True

    def suits(self, trial: Trial) -> str | None:
        return _SKEWED if self._tried(trial) else None


class Ridge(ImportanceEngine):
    method = "ridge"
    fallback: ClassVar[str | None] = "fine_ridge"
    auditor: ClassVar[str | None] = "fine_ridge"
    budget = Budget(first_look=256, least=1024, most=50_000, usual=4096)
    reaches_tails, points = True, 32

    def fit(self, job: FitJob) -> Fits:
        density = self.model.need_density()
        gaussians, _, converged = find_modes(density, job.data, job.start)
        return RidgeSampler(density, self.target, self.points).weigh(job, gaussians, np.flatnonzero(converged))

    def serves(self) -> bool:
        """The funnel of group effects can hide from it, as it lies across the ridge."""
        return not self.model.functions.latent.effects

    def suits(self, trial: Trial) -> str | None:
        """For one element it costs about as much as 512 points near the mode, and has far less noise."""
        is_small = len(self.target.labels) == 1 and self.model.functions.parameters.size <= tuning.MOST_LEAN_PARAMETERS
        return _HEAVY if is_small and self._passes(trial, 48, tuning.LEAST_PASSING_MIXED) else None

    def _passes(self, trial: Trial, count: int, share: float) -> bool:
        return self.serves() and trial.fits(self.method, count).ok.mean() >= share


class FineRidge(Ridge):
    method, fallback, auditor, points = "fine_ridge", "long_chains", None, 128

    def suits(self, trial: Trial) -> str | None:
        return _HEAVY if self._passes(trial, 16, tuning.LEAST_PASSING) else None


class SeveralModes(ImportanceEngine):
    method, auditor, successor, on_demand = "several_modes", None, "long_chains", True
    fallback = "long_chains"
    # A chain stays in one mode, so it cannot vouch for a posterior known to have several.
    trusts_fallback = False

    def fit(self, job: FitJob) -> Fits:
        return multi_start(self.model, 25).fit(job)

    def check_modes(self, trial: Trial) -> int:
        return 0
