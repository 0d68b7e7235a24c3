"""Importance sampling of the few parameters that are left once the group effects are integrated out."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import ClassVar

import numpy as np

from pymc_samplesize import tuning
from pymc_samplesize.data.batch import Batch
from pymc_samplesize.engines.base import CheckFailed, Engine, Trial
from pymc_samplesize.engines.compiled import CompiledModel
from pymc_samplesize.engines.density import NotDifferentiable
from pymc_samplesize.engines.fits import FitJob, Fits
from pymc_samplesize.engines.importance.engine import BUDGET, typical_roughness
from pymc_samplesize.engines.importance.ridge import RidgeSampler
from pymc_samplesize.engines.importance.sampler import (
    CLOSE_EACH,
    MORE_POINTS,
    NAME,
    QUICK,
    THOROUGH,
    ImportanceSampler,
    Stage,
)
from pymc_samplesize.engines.nested.integral import LANES, Integral, group_effects
from pymc_samplesize.engines.newton import Gaussians, LogDensity, find_modes

_NODES = (1, 3, 5, 9, 17, 33)
_MOST_VALUES = 2**17
# Finite differences aim for steps of this many conditional SDs.
_STEP = 0.15


@cache
def _stencil(size: int) -> np.ndarray:
    axes, (first, second) = np.eye(size), np.triu_indices(size, 1)
    return np.concatenate([np.zeros((1, size)), axes, -axes, axes[first] + axes[second]])


class _Marginal:
    """The density of the data sets of one fit. For each it keeps the effects' latest modes, nodes and steps."""

    def __init__(self, integral: Integral, data: Batch, effects: np.ndarray, steps: np.ndarray) -> None:
        self._integral, self._data, self._effects = integral, data, effects.copy()
        self._steps, self.size = np.tile(steps, (len(data), 1)), len(steps)
        self.nodes = np.ones(len(data), int)

    def at_points(self, points: np.ndarray, data: Batch) -> np.ndarray:
        return self._values(points, data.index)[0]

    def _values(self, points: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._integral(points, self._data.take(at), self._effects[at], self.nodes[at])

    def derivatives(self, z: np.ndarray, data: Batch) -> list[np.ndarray]:
        """By finite differences, which need no further compiling."""
        size, stencil = self.size, _stencil(self.size)
        values, steps = np.zeros((len(z), len(stencil))), np.zeros_like(z)
        pending = np.arange(len(z))
        for _ in range(5):
            at = data.index[pending]
            steps[pending] = self._steps[at]
            values[pending], modes = self._values(z[pending, None] + stencil * steps[pending, None], at)
            centre, up, down, both = np.split(values, [1, 1 + size, 1 + 2 * size], axis=1)
            usable = np.isfinite(centre[pending])
            self._effects[at] = np.where(usable, modes, self._effects[at])
            length = np.nan_to_num(np.sqrt(np.abs(up + down - 2 * centre)[pending]), nan=100).clip(1e-9)
            self._steps[at] *= np.where(usable, np.clip(_STEP / length, 1e-3, 30), 1)
            self._steps[at] = self._steps[at].clip(max=np.where(length < 0.01, np.inf, 4 * steps[pending]))
            if not len(pending := pending[(usable & ((length > 1) | (length < 0.01))).any(axis=1)]):
                break
        first, second = np.triu_indices(size, 1)
        hessian = (up + down - 2 * centre)[:, None] * np.eye(size)
        hessian[:, first, second] = hessian[:, second, first] = both - up[:, first] - up[:, second] + centre
        return [centre[:, 0], (up - down) / (2 * steps), hessian / steps[:, None] / steps[..., None]]

    def choose_nodes(self, gaussians: Gaussians, at: np.ndarray) -> np.ndarray:
        """Give each data set the fewest nodes that agree with more. Return those for which none do."""
        half = np.random.default_rng(0).normal(size=(LANES // 2, self.size))
        half *= np.sqrt(2 * self.size / (half**2).sum(axis=1, keepdims=True))
        points = gaussians.at(np.concatenate([half, -half]))
        values = self._values(points[at], at)[0]
        for fewer, more in itertools.pairwise(_NODES):
            self.nodes[at] = more
            finer = self._values(points[at], at)[0]
            settled = (finer - values).std(axis=1) < tuning.QUADRATURE_TOLERANCE
            self.nodes[at[settled]] = fewer
            at, values = at[~settled], finer[~settled]
            if not len(at):
                break
        return at


def _integral(model: CompiledModel) -> Integral | None:
    at = group_effects(model.functions) if model.density else None
    return Integral(model.need_density(), model.functions, at) if at else None


class NestedEngine(Engine):
    name = NAME
    description = "importance sampling"
    budget = replace(BUDGET, audited=32)
    auditor: ClassVar[str | None] = "nested_ridge"
    # The whole posterior compiles once for all sizes, unless each size has its own parameters.
    for_groups = True
    stages: Sequence[Stage]

    @property
    def integral(self) -> Integral:
        if (integral := self.model.once(_integral)) is None:
            raise NotDifferentiable("it has no group effects to integrate out")
        return integral

    @property
    def _kept(self) -> np.ndarray:
        return np.delete(np.arange(self.model.functions.parameters.size), self.integral.at)

    def fit(self, job: FitJob) -> Fits:
        if sum(y[0].size for term in job.data.terms for y in term.outcomes) > _MOST_VALUES:
            return job.blank(self.name)
        precision = self.model.functions.parameters.prior_precision[self._kept]
        steps = 0.02 / np.sqrt(np.where(precision > 0, precision, 1))
        marginal = _Marginal(self.integral, job.data, job.start[:, self.integral.at], steps)
        job = replace(job, data=Batch((), np.arange(len(job))))
        gaussians, _, converged = find_modes(
            marginal, job.data, job.start[:, self._kept], 25, CLOSE_EACH * marginal.size
        )
        job.tick()
        if converged.any():
            converged[marginal.choose_nodes(gaussians, np.flatnonzero(converged))] = False
        return self._sampler(marginal).weigh(job, gaussians, np.flatnonzero(converged))

    def _sampler(self, marginal: LogDensity) -> ImportanceSampler | RidgeSampler:
        return ImportanceSampler(marginal, self._target, self.stages)

    def suits(self, trial: Trial) -> str | None:
        try:
            fits = trial.fits("nested_quick", 48)
        except NotDifferentiable:
            return None
        if fits.ok.mean() < tuning.LEAST_PASSING_NESTED or np.median(fits.roughness) > 1:
            return None
        parameters = self.model.functions.parameters
        theta = parameters.to_theta(np.full((1, parameters.size), -3.0))
        may_be_scale = any((theta[name] > 0).all() for name in self.target.depends_on)
        if self._has_enough_points(trial.sample(48), fits, may_be_scale):
            return "the group effects can be integrated out by quadrature, which leaves few parameters"
        return None

    def _has_enough_points(self, job: FitJob, fits: Fits, may_be_scale: bool) -> bool:
        return True

    def _compare_starts(self, fits: Fits, home: Fits, owners: np.ndarray) -> None:
        """Unlike a chain, a fit around one mode cannot reach even a close neighbour."""
        gap = (fits.mean - home.mean) ** 2 * np.exp(np.minimum(fits.log_evidence - home.log_evidence, 0))[:, None]
        if (gap > home.variance)[fits.ok & home.ok].any():
            raise CheckFailed("short_chains", "posteriors have several modes")

    def _target(self, points: np.ndarray) -> np.ndarray:
        flat, size = points.reshape(-1, len(self._kept)), self.model.functions.parameters.size
        found = []
        for piece in np.array_split(flat, 1 + len(flat) * size // 2**20):
            z = np.zeros((len(piece), size))
            z[:, self._kept] = piece
            found.append(self.target(z))
        return np.concatenate(found).reshape(*points.shape[:-1], -1)


class NestedQuick(NestedEngine):
    method, stages = "nested_quick", QUICK

    def _has_enough_points(self, job: FitJob, fits: Fits, may_be_scale: bool) -> bool:
        return typical_roughness(job, fits) <= (tuning.LEAN_ROUGHNESS if may_be_scale else tuning.NESTED_ROUGHNESS)


class Nested(NestedEngine):
    method, stages = "nested", MORE_POINTS

    def _has_enough_points(self, job: FitJob, fits: Fits, may_be_scale: bool) -> bool:
        groups = self.integral.at.stop - self.integral.at.start
        is_mild = np.median(fits.roughness) <= tuning.NESTED_MEDIAN_ROUGHNESS
        return bool(is_mild and groups >= tuning.ENOUGH_GROUPS and not may_be_scale)


class NestedThorough(NestedEngine):
    method, stages = "nested_thorough", THOROUGH


class NestedRidge(NestedEngine):
    method, auditor, reaches_tails, on_demand = "nested_ridge", None, True, True

    def _sampler(self, marginal: LogDensity) -> RidgeSampler:
        return RidgeSampler(marginal, self._target)
