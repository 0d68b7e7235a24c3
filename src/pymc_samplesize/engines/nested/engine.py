"""Importance sampling of the few parameters that are left once the group effects are integrated out."""

import itertools
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from pymc_samplesize.data.batch import Batch
from pymc_samplesize.engines.fits import Fits
from pymc_samplesize.engines.importance.sampler import CLOSE_EACH, ImportanceEngine, Stage
from pymc_samplesize.engines.nested.integral import LANES, Integral
from pymc_samplesize.engines.newton import Gaussians, find_modes
from pymc_samplesize.model.read.functions import ModelFunctions

_NODES = (1, 3, 5, 9, 17, 33)
# How far more nodes may change the log density, from one point of a posterior to another.
_TOLERANCE = 0.01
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
            settled = (finer - values).std(axis=1) < _TOLERANCE
            self.nodes[at[settled]] = fewer
            at, values = at[~settled], finer[~settled]
            if not len(at):
                break
        return at


class NestedEngine:
    name = "importance"

    def __init__(self, integral: Integral, functions: ModelFunctions, stages: Sequence[Stage]) -> None:
        self._integral, self._functions, self._stages = integral, functions, stages
        self._kept = np.delete(np.arange(functions.parameters.size), integral.at)

    def fit(self, data: Batch, start: np.ndarray, keys: np.ndarray, tick: Callable[[], None]) -> Fits:
        truth = self._functions.target(start)
        if sum(y[0].size for term in data.terms for y in term.outcomes) > _MOST_VALUES:
            return Fits.blank(*truth.shape)
        precision = self._functions.parameters.prior_precision[self._kept]
        steps = 0.02 / np.sqrt(np.where(precision > 0, precision, 1))
        marginal = _Marginal(self._integral, data, start[:, self._integral.at], steps)
        positions, close = Batch((), np.arange(len(data))), CLOSE_EACH * marginal.size
        gaussians, _, converged = find_modes(marginal, positions, start[:, self._kept], 25, close)
        tick()
        if converged.any():
            converged[marginal.choose_nodes(gaussians, np.flatnonzero(converged))] = False
        engine = ImportanceEngine(marginal, self._target, self._stages)
        return engine.weigh(positions, gaussians, np.flatnonzero(converged), truth, keys)

    def _target(self, points: np.ndarray) -> np.ndarray:
        flat, size = points.reshape(-1, len(self._kept)), self._functions.parameters.size
        found = []
        for piece in np.array_split(flat, 1 + len(flat) * size // 2**20):
            z = np.zeros((len(piece), size))
            z[:, self._kept] = piece
            found.append(self._functions.target(z))
        return np.concatenate(found).reshape(*points.shape[:-1], -1)
