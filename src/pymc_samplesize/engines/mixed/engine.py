"""The rungs that integrate a mixed model's latent values out, from the fewest points to the most."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from pymc_samplesize import tuning
from pymc_samplesize.engines.base import CheckFailed, Engine, Trial
from pymc_samplesize.engines.compiled import CompiledModel
from pymc_samplesize.engines.density import NotDifferentiable
from pymc_samplesize.engines.fits import FitJob, Fits
from pymc_samplesize.engines.importance.engine import BUDGET
from pymc_samplesize.engines.importance.sampler import NAME
from pymc_samplesize.engines.mixed.integral import Integral, share_covariates
from pymc_samplesize.engines.mixed.sampler import (
    DEEP,
    LEAN,
    MORE_POINTS,
    QUICK,
    THOROUGH,
    THOROUGH_IF_LINEAR,
    MixedSampler,
    Stage,
)

_TRIED = 32


def _for_deep_tails(model: CompiledModel) -> Integral:
    """A coefficient is only about Gaussian given the hyperparameters, so for its far tails it becomes one of them."""
    functions = model.functions
    return Integral(model, [name for name in functions.target.depends_on if name not in functions.latent.names])


class MixedEngine(Engine):
    name = NAME
    description = "importance sampling"
    budget = replace(BUDGET, least=768, usual=1024, audited=32)
    auditor: ClassVar[str | None] = "mixed_thorough"
    stages: Sequence[Stage]

    def fit(self, job: FitJob) -> Fits:
        return self._fit(job, self.model.once(Integral), self.stages)

    def _fit(self, job: FitJob, integral: Integral, stages: Sequence[Stage]) -> Fits:
        integral.refuse_if_partial()
        fits = job.blank(self.name)
        for at, marginal in integral.marginals(job.data, job.start):
            fits[at] = MixedSampler(job.take(at), marginal).fit(stages)
        return fits

    def suits(self, trial: Trial) -> str | None:
        functions = self.model.functions
        is_large = functions.parameters.size > tuning.MOST_DENSE_PARAMETERS
        has_groups = trial.groups_grow or bool(functions.latent.names)
        if not (has_groups or is_large) or not (is_large or share_covariates(trial.sample(_TRIED).data)):
            return None
        try:
            if trial.fits("mixed_quick", 4).ok.mean() < 0.5:
                return None
            if trial.fits("mixed_quick", _TRIED).ok.mean() >= tuning.LEAST_PASSING_MIXED and self._is_enough(trial):
                return "the latent effects can be integrated out, which leaves few parameters"
        except NotDifferentiable:
            return None
        return None

    def _is_enough(self, trial: Trial) -> bool:
        """Whether it has enough points. Few know their own noise poorly, so that must be slight beside the spread."""
        quick = trial.fits("mixed_quick", _TRIED)
        quick = quick[quick.ok]
        noise = np.mean(quick.noise / quick.variance**2, axis=0) * QUICK[0].points / self.stages[0].points
        return self._is_quiet(noise, quick)

    def _is_quiet(self, noise: np.ndarray, fits: Fits) -> bool:
        allowed = (np.log(fits.variance).std(axis=0) / 3.5).clip(tuning.MIXED_NOISE / 3, tuning.MIXED_NOISE)
        is_even = np.median(fits.roughness) ** 2 / self.stages[0].points < tuning.MIXED_UNEVENNESS
        return bool(is_even and (noise < allowed**2).all())

    def _compare_starts(self, fits: Fits, home: Fits, owners: np.ndarray) -> None:
        """Unlike a chain, a fit around one mode cannot reach even a close neighbour."""
        gap = (fits.mean - home.mean) ** 2 * np.exp(np.minimum(fits.log_evidence - home.log_evidence, 0))[:, None]
        if (gap > home.variance + tuning.SURE**2 * (fits.mean_noise + home.mean_noise))[fits.ok & home.ok].any():
            raise CheckFailed("short_chains", "posteriors have several modes")


class MixedLean(MixedEngine):
    method, stages = "mixed_lean", LEAN
    carries_over, audit_repeats = True, 3

    def _is_enough(self, trial: Trial) -> bool:
        lean, quick = (trial.fits(method, _TRIED) for method in (self.method, "mixed_quick"))
        both = lean.ok & quick.ok
        gaps = ((lean.variance - quick.variance) ** 2 - quick.noise) / quick.variance**2
        noise = np.maximum(gaps[both].mean(axis=0), (lean.noise / quick.variance**2)[both].mean(axis=0))
        return both.mean() >= tuning.LEAST_PASSING_MIXED and self._is_quiet(noise, lean[both])


class MixedQuick(MixedEngine):
    method, stages = "mixed_quick", QUICK
    carries_over = True


class Mixed(MixedEngine):
    method, stages = "mixed", MORE_POINTS


class MixedThorough(MixedEngine):
    method, stages, auditor, reaches_tails = "mixed_thorough", THOROUGH, None, True

    def fit(self, job: FitJob) -> Fits:
        integral = self.model.once(Integral)
        if (job.depth or 1) >= 1e-4:
            return self._fit(job, integral, THOROUGH if integral.model.target[1] else THOROUGH_IF_LINEAR)
        if not integral.model.is_gaussian or integral.model.target[1]:
            integral = self.model.once(_for_deep_tails)
        return self._fit(job, integral, DEEP)

    def _is_enough(self, trial: Trial) -> bool:
        return True
