"""The shares of candidate rows at which the Fisher information predicts the goal to cost least."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, ndtri, softmax

from pymc_samplesize import progress, tuning
from pymc_samplesize.criteria.base import Criterion
from pymc_samplesize.engines.compiled import AnyDensity
from pymc_samplesize.engines.newton import inverse_root
from pymc_samplesize.errors import ModelError
from pymc_samplesize.fisher.information import even_luck, information_with_rare_events, known_before
from pymc_samplesize.laws.simulated import SimulatedLaw
from pymc_samplesize.model.grow.sized import SizedModel
from pymc_samplesize.model.read.targets import target_gradient
from pymc_samplesize.posteriors.exact import JointNormal
from pymc_samplesize.simulation.execution.block import Overflow
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.streams import Stream

_TRUE_VALUES, _LUCKY_STUDIES = 64, 256
_MOST_VALUES = 2**24
_STEP = 1e-4
# The worst of several goals is taken softly, within about 2%, so that it has a gradient.
_SHARPNESS = 40
_MOST_POLISHED = 40


@dataclass
class CandidateInformation:
    """At each true value: in one row of each candidate, and before any rows. ``slopes`` are the target's."""

    each: np.ndarray
    known: np.ndarray
    slopes: np.ndarray
    truth: np.ndarray

    @classmethod
    def of(cls, setup: Setup, models: Sequence[SizedModel], density: AnyDensity) -> Self:
        """Each of the ``models`` has all its rows at one candidate."""
        first, target = models[0], models[0].functions.target
        count = min(_TRUE_VALUES, _MOST_VALUES // (len(models) * first.functions.parameters.size**2))
        if count < 4:
            raise ModelError(f"The model has too many parameters to choose among {len(models)} candidates. Give fewer.")
        theta = setup.prior(first).draw(count, setup.rng(Stream.SCREEN_TRUTHS))
        found = []
        for done, model in enumerate(models):
            progress.update("finding the information in each candidate", done, len(models))
            found.append(information_with_rare_events(model, density, theta, setup.rng(Stream.SCREEN_DATA)))
        z, each = found[0].z, np.stack([x.unit for x in found], axis=1)
        if not (usable := np.isfinite(each).all(axis=(1, 2, 3))).all():
            raise Overflow({name: x[~usable] for name, x in theta.items()}, "simulated at some candidates")
        if not np.ptp(z, axis=0).any():
            z, each = z[:1], each.mean(axis=0, keepdims=True)
        known = known_before(first, density, z, found[0].held[: len(z)])
        return cls(each, known, target_gradient(target, z), target(z)[:, : len(target.labels)])


def _reduced(criterion: Criterion, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The criterion's reduction over axis 0, with any quantile smoothed, and its derivative in each value."""
    if criterion.share:
        ranks = np.argsort(np.argsort(values, axis=0, kind="stable"), axis=0)
        distance = (ndtri((ranks + 0.5) / len(values)) - ndtri(min(criterion.share, 0.99))) / 0.25
        weights = softmax(-(distance**2) / 2, axis=0)
        quantile = np.exp((weights * np.log(values)).sum(axis=0))
        return quantile, weights * quantile / values
    mean, sd = values.mean(axis=0), values.std(axis=0)
    spread = (values - mean) / np.maximum(sd, 1e-9 * mean)
    return mean + criterion.margin * sd, (1 + criterion.margin * spread) / len(values)


class _Prediction:
    """The log of the shortfall as a function of the rows at each candidate."""

    def __init__(self, found: CandidateInformation, criteria: Sequence[Criterion], labels: Sequence[str]) -> None:
        self._found, self._criteria, self._labels = found, criteria, labels

    def _statistics(self, criterion: Criterion, loads: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """As (studies, ..., elements), from the posterior's root ``loads`` (true values, ..., rank, elements)."""
        count, elements = self._found.truth.shape
        repeats = _LUCKY_STUDIES // count if criterion.located and criterion.share else 1
        luck = even_luck(count * repeats, elements).reshape(count, repeats, 1, 1, elements) * (repeats > 1)
        if criterion.is_joint:
            shift = (luck @ axes[:, None, None].mT @ loads[:, None])[..., 0, :]
        else:
            shift = luck[..., 0, :] * np.linalg.norm(loads, axis=-2)[:, None]
        values = criterion.statistic(JointNormal(self._found.truth[:, None, None] + shift, loads[:, None]))
        values = np.broadcast_to(np.nan_to_num(values, nan=1e100), shift.shape).clip(1e-100, 1e100)
        return values.reshape(count * repeats, -1, elements)

    def __call__(self, rows: np.ndarray, *, with_gradient: bool = True) -> tuple[float, np.ndarray]:
        progress.tick()
        found = self._found
        precision = np.tensordot(found.each, rows, (1, 0)) + found.known
        root = inverse_root(precision + (1e-12 * precision + 1e-100) * np.eye(precision.shape[1]))[0]
        basis, sizes, axes = np.linalg.svd(root.mT @ found.slopes, full_matrices=False)
        loads, rank = sizes[..., None] * axes, sizes.shape[1]
        levels, pulls = [], []
        for criterion in self._criteria:
            # Each change stretches the posterior: along a pair of its axes or, for marginal goals, along all.
            changes = np.eye(rank)[None]
            if criterion.is_joint:
                pairs = np.eye(rank)[np.array(np.triu_indices(rank))]
                changes = pairs[0, :, None] * pairs[1, ..., None]
                changes = np.maximum(changes, changes.mT)
            changes = changes[: len(changes) * with_gradient]
            stretches = np.eye(rank) + _STEP / 2 * np.concatenate([np.zeros((1, rank, rank)), changes])
            values = self._statistics(criterion, stretches @ loads[:, None], axes)
            reduced, slopes = _reduced(criterion, values[:, 0])
            here, there = (np.log(_shortfall(criterion, reduced * x)) for x in (1, 1 + 1e-6))
            effects = (values[:, 1:] - values[:, :1]) / _STEP * (slopes * (there - here) / (1e-6 * reduced))[:, None]
            effects = effects.reshape(len(loads), len(values) // len(loads), *effects.shape[1:]).sum(axis=1)
            for element in np.flatnonzero(criterion.applies_to(self._labels)):
                levels.append(here[element])
                if criterion.is_joint or not with_gradient:
                    pulls.append(np.tensordot(effects[..., element], changes / changes.sum((1, 2), keepdims=True), 1))
                else:
                    own = loads[..., element] / np.linalg.norm(loads[..., element], axis=1, keepdims=True).clip(1e-300)
                    pulls.append(effects[:, :, None, element] * own[:, None] * own[..., None])
        sharp = _SHARPNESS * np.array(levels)
        directions = root @ basis
        pull = directions @ np.tensordot(softmax(sharp), np.array(pulls), 1) @ directions.mT
        gradient = -np.einsum("tcij,tij->c", found.each, np.nan_to_num(pull)) if with_gradient else rows
        return float(logsumexp(sharp) - np.log(len(sharp))) / _SHARPNESS, gradient


def _shortfall(criterion: Criterion, reduced: np.ndarray) -> np.ndarray:
    return criterion.shortfall(SimulatedLaw(reduced[None], 0 * reduced[None], np.ones(1))).clip(1e-300, 1e300)


def best_shares(
    found: CandidateInformation,
    criteria: Sequence[Criterion],
    labels: Sequence[str],
    prices: np.ndarray,
    budget: float | None,
    max_n: int,
) -> np.ndarray:
    """Of the rows. In turns, it finds what the goal costs, and how that money is best spent."""
    prediction, spent = _Prediction(found, criteria, labels), prices / prices.sum()
    for _ in range(2):
        total = budget or _cost_of_goal(prediction, spent / prices, max_n * prices.mean())
        # A design that left one direction to the prior would bend the posterior, so plan as for a large study.
        total *= 100 if any(each.assumes_ellipse for each in criteria) else 1
        spent = _best_spending(prediction, total / prices, spent, np.arange(len(prices)), "L-BFGS-B")
    # That method is quick on many candidates, and this one takes near twins down to 0.
    used = np.argsort(-spent, kind="stable")[:_MOST_POLISHED]
    spent = _best_spending(prediction, total / prices, spent, used, "SLSQP")
    shares = spent / prices / (spent / prices).sum()
    shares[shares < tuning.LEAST_SHARE * shares.max()] = 0
    return shares / shares.sum()


def _cost_of_goal(prediction: _Prediction, rows_for_one: np.ndarray, most: float) -> float:
    low, high = 1 / rows_for_one.sum(), most
    while high > 1.02 * low:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if prediction(middle * rows_for_one, with_gradient=False)[0] < 0 else (middle, high)
    return high


def _best_spending(
    prediction: _Prediction, rows_for_all: np.ndarray, start: np.ndarray, used: np.ndarray, method: str
) -> np.ndarray:
    def spread(x: np.ndarray) -> np.ndarray:
        spent = np.zeros(len(start))
        spent[used] = x.clip(0) + 1e-300
        return spent / spent.sum()

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        level, gradient = prediction(spread(x) * rows_for_all)
        gradient = gradient * rows_for_all
        # The total is free, so it is held near 1.
        excess = x.sum() - 1
        return level + excess**2, (gradient[used] - gradient @ spread(x)) / max(x.sum(), 1e-9) + 2 * excess

    options = {"maxiter": 40, "ftol": 1e-7}
    best = minimize(objective, start[used], jac=True, method=method, bounds=[(0, None)] * len(used), options=options)
    levels = [prediction(x * rows_for_all, with_gradient=False)[0] for x in (spread(best.x), start)]
    return spread(best.x) if levels[0] < levels[1] + 1e-3 else start
