"""Chooses which true values to fit: evenly over how hard they are, and more densely where that matters.

Each group of data sets takes one from each stratum of a large pool of draws, weighted by that stratum's
share of the pool. That is unbiased however poorly the hardness is predicted, and groups are independent.
"""

import math
from collections.abc import Hashable, Sequence
from typing import Protocol

import numpy as np
from scipy.special import ndtri

from pymc_samplesize.model.read.design_prior import DesignPrior
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.simulation.truths.tails import Proposal, Tail

_GROUP = 32
_MOST_FEATURES = 40
_MOST_PRODUCTS = 10
_KNOTS = (np.arange(65) + 0.5) / 65


class Truths(Protocol):
    """A way to draw weighted true values, in independent groups of ``group``."""

    group: int
    token: Hashable

    def draw(self, prior: DesignPrior, size: int, rng: np.random.Generator) -> tuple[Values, np.ndarray]: ...


class Plain:
    group = 1
    token: Hashable = "plain"

    def draw(self, prior: DesignPrior, size: int, rng: np.random.Generator) -> tuple[Values, np.ndarray]:
        return Proposal(prior).draw(size, rng)


class Stratified:
    """Learns from weighted draws ``theta``, with a rough ``statistic`` of each, which ``names`` make it large."""

    group = _GROUP

    def __init__(
        self,
        theta: Values,
        weights: np.ndarray,
        statistic: np.ndarray,
        names: Sequence[str],
        moments: float,
        tails: Sequence[Tail] = (),
    ) -> None:
        self._tails, self._names = tails, names
        elements = [
            (name, i, knots)
            for name in sorted(names, key=lambda name: theta[name][0].size)
            for i, knots in enumerate(np.quantile(theta[name].reshape(len(weights), -1), _KNOTS, axis=0).T)
            if knots[-1] > knots[0]
        ]
        self._elements = elements[: min(_MOST_FEATURES, len(weights) // 12)]
        features = self._features(theta)
        ranks = ndtri((np.argsort(np.argsort(statistic, kind="stable")) + 0.5) / len(statistic))
        self._slopes = np.linalg.solve(features.T @ features + np.eye(features.shape[1]), features.T @ ranks)
        scores = self._scores(theta, np.random.default_rng(0))
        order = np.argsort(scores)
        weights = weights[order] / weights.sum()
        mass = np.cumsum(weights * _attention(np.nan_to_num(statistic[order], posinf=0), weights, moments))
        self._edges = np.interp(np.arange(1, _GROUP) / _GROUP, mass / mass[-1], scores[order])
        self.token: Hashable = self._slopes.tobytes(), self._edges.tobytes(), tuple(tail.depth for tail in tails)

    def draw(self, prior: DesignPrior, size: int, rng: np.random.Generator) -> tuple[Values, np.ndarray]:
        parameters = prior.parameters
        is_cheap = all(map(parameters.draws_quickly, parameters.names))
        # The effects of groups that grow are drawn last, so that all sizes choose the same true values for the rest.
        later = [name for name in parameters.names if name not in {*self._names, *prior.given}]
        later = (
            [] if any(set(parameters.parents[name]) & set(later) for name in {*self._names, *prior.given}) else later
        )
        values = sum(math.prod(shape) for name, shape in parameters.shapes.items() if name not in later)
        pool = _GROUP * (int(np.clip(4096 // max(values, 1), 8, 48)) if is_cheap else 4)
        groups = size // _GROUP
        theta, weights = Proposal(prior, self._tails).draw(groups * pool, rng, groups, later)
        cells = np.searchsorted(self._edges, self._scores(theta, rng)) + np.arange(groups * pool) // pool * _GROUP
        # The first of a cell to ring, on exponential clocks, is a draw in proportion to the weights.
        order = np.lexsort((rng.exponential(size=len(cells)) / weights, cells))
        chosen = order[np.searchsorted(cells[order], np.arange(size)).clip(max=len(cells) - 1)]
        shares = np.bincount(cells, weights, minlength=size) * _GROUP / pool
        # An empty stratum has no weight, and borrows an easy draw.
        chosen = np.where(shares > 0, chosen, chosen[np.argmax(shares)])
        theta = {name: x[chosen] for name, x in theta.items()}
        return prior.draw(size, rng, theta) if later else theta, shares

    def _features(self, theta: Values) -> np.ndarray:
        size = len(next(iter(theta.values())))
        x = np.ones((1 + len(self._elements), size))
        for row, (name, i, knots) in zip(x[1:], self._elements, strict=True):
            values = theta[name].reshape(size, -1)[:, i]
            row[:] = np.interp(values, knots, ndtri(_KNOTS))
            # Beyond the knots, carry on slowly, so that the order of extreme values survives.
            row += np.arcsinh((values - values.clip(knots[0], knots[-1])) / (knots[-1] - knots[0])).clip(-9, 9) / 3
        left, right = np.triu_indices(min(len(x), 1 + _MOST_PRODUCTS))
        rest = x[1 + _MOST_PRODUCTS :]
        return np.concatenate([x[left] * x[right], rest, rest**2]).T

    def _scores(self, theta: Values, rng: np.random.Generator) -> np.ndarray:
        features = self._features(theta)
        return features @ self._slopes + 1e-6 * rng.random(len(features))


def _attention(statistic: np.ndarray, weights: np.ndarray, moments: float) -> np.ndarray:
    """How densely to sample each value: half evenly, and half by its part in the moments, or in the top."""
    above = np.cumsum(weights[::-1])[::-1]
    distance = np.abs(statistic / (weights @ statistic + 1e-300) - 1).clip(max=1e50)
    powers = [[], [1], [1, 2, 3]][min(2, math.ceil(moments))]
    parts = [distance**power + 1e-12 for power in powers] or [1 / np.sqrt(above + 0.005)]
    return 1 + np.mean([part / (weights @ part) for part in parts], axis=0)
