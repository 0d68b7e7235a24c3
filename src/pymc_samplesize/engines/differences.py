"""The log posterior density in NumPy, with derivatives by finite differences, for models that JAX cannot run."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pymc_samplesize.data.batch import Batch, Tiles
from pymc_samplesize.model.graph.to_numpy import BatchFormula
from pymc_samplesize.model.read.functions import ModelFunctions
from pymc_samplesize.model.read.terms import LikelihoodTerm

# A step must change the log density by enough to show through a solver's own noise, and stay within its quadratic
# range.
_LEAST_BEND, _BEST_BEND, _MOST_BEND = 1e-3, 0.05, 2.0
_VALUES_AT_ONCE = 2**18


class NumericDensity:
    """It answers as ``Density`` does, but has no functions for use inside JAX."""

    def __init__(self, functions: ModelFunctions) -> None:
        self._parameters, self._terms = functions.parameters, functions.terms
        self.size = functions.parameters.size
        self._prior = BatchFormula([functions.parameters.z], [functions.parameters.log_prior])
        axes, (self._first, self._second) = np.eye(self.size), np.triu_indices(self.size, 1)
        self._axes, self._pairs = (np.concatenate([x, -x]) for x in (axes, axes[self._first] + axes[self._second]))

    def compile(self, *, points: bool) -> None:
        """NumPy needs no compiling."""

    def _log_prior(self, points: np.ndarray, _: Any = None) -> np.ndarray:
        flat = points.reshape(-1, self.size)
        return self._prior(len(flat), flat)[0].reshape(points.shape[:2])

    def _by_row(self, term: LikelihoodTerm, points: np.ndarray, tiles: Tiles, index: np.ndarray) -> Iterator[tuple]:
        """The rows' weights and log likelihoods, for some of the points at a time."""
        flat, owners = points.reshape(-1, self.size), np.repeat(index, points.shape[1])
        for at in np.array_split(np.arange(len(flat)), 1 + len(flat) * tiles.outcomes[0][0].size // _VALUES_AT_ONCE):
            if len(at):
                some = tiles.take(owners[at])
                yield some.by_row[0], term.log_likelihoods(self._parameters.to_theta(flat[at]), some)

    def at_points(self, points: np.ndarray, data: Batch) -> np.ndarray:
        total = self._log_prior(points)
        for term, tiles in zip(self._terms, data.terms, strict=True):
            sums = [(weights * logp).sum(axis=1) for weights, logp in self._by_row(term, points, tiles, data.index)]
            total = total + np.concatenate(sums).reshape(total.shape)
        return total

    def prior_derivatives(self, z: np.ndarray) -> list[np.ndarray]:
        return self._differences(self._log_prior, z)

    def derivatives(self, z: np.ndarray, data: Batch) -> list[np.ndarray]:
        return self._differences(lambda points, at: self.at_points(points, data.take(at)), z)

    def _differences(self, density: Callable[[np.ndarray, np.ndarray], np.ndarray], z: np.ndarray) -> list[np.ndarray]:
        everything = at = np.arange(len(z))
        value, steps = density(z[:, None], at), 1e-3 * np.maximum(np.abs(z), 1)
        up, down = np.zeros((2, *z.shape))
        for tries_left in reversed(range(4)):
            up[at], down[at] = np.split(density(z[at, None] + steps[at, None] * self._axes, at) - value[at], 2, axis=1)
            bend = np.nan_to_num(np.abs(up + down), nan=np.inf)
            is_off = ((bend < _LEAST_BEND) & (steps < 0.1)) | (bend > _MOST_BEND)
            if not tries_left or not len(at := np.flatnonzero(is_off.any(axis=1) & np.isfinite(value[:, 0]))):
                break
            steps = np.where(is_off, np.minimum(steps * np.sqrt(_BEST_BEND / bend.clip(1e-6, 1e6)), 0.1), steps)
        hessian, i, j = (up + down)[:, None] * np.eye(self.size), self._first, self._second
        if len(i):
            both = np.add(*np.split(density(z[:, None] + steps[:, None] * self._pairs, everything) - value, 2, axis=1))
            hessian[:, i, j] = hessian[:, j, i] = (both - hessian[:, i, i] - hessian[:, j, j]) / 2
        return [value[:, 0], (up - down) / (2 * steps), hessian / steps[:, None] / steps[..., None]]

    def row_scores(self, term: int, z: np.ndarray, tiles: Tiles) -> np.ndarray:
        """As (data sets, rows, size). Those of discrete variables are 0."""
        steps = 1e-5 * np.maximum(np.abs(z), 1e-2)[:, None]
        moves = self._axes.copy()
        for name in self._parameters.discrete:
            moves[:, self._parameters.slices[name]] = 0
        pieces = self._by_row(self._terms[term], z[:, None] + steps * moves, tiles, np.arange(len(z)))
        up, down = np.concatenate([logp for _, logp in pieces]).reshape(len(z), 2, self.size, -1).swapaxes(0, 1)
        return (up - down).mT / (2 * steps)

    def scores(self, z: np.ndarray, data: Batch) -> list[list[np.ndarray]]:
        found = []
        for i, tiles in enumerate(term.take(data.index) for term in data.terms):
            scores, weights = self.row_scores(i, z, tiles), tiles.by_row[0][..., None]
            found.append([(weights * scores).sum(axis=1), (weights * scores).mT @ scores])
        return found
