"""Rules for the mean of a function of standard Normal values, taken in all the units at once."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

# Gauss-Hermite nodes along each axis, by the values in a unit. Larger units get pairs of random nodes.
_NODES = {1: (3, 5, 9, 17, 33), 2: (2, 3, 5, 7, 11), 3: (2, 3, 4, 5, 7)}
_PAIRS = (1, 3, 12, 48, 192)
LEVELS = len(_PAIRS)
# The level below all others, whose one node is the mode.
LAPLACE = -1


@dataclass(frozen=True)
class Rule:
    """Each of ``nodes`` (pairs, values) is also used with its sign changed. ``centre`` is the weight of 0."""

    nodes: np.ndarray
    weights: np.ndarray
    centre: float


def rule(unit: np.ndarray, level: int) -> Rule:
    """``unit`` names that of each value."""
    if not len(unit) or level == LAPLACE:
        return Rule(np.zeros((0, 0)), np.zeros(0), 1.0)
    sizes, rng = np.bincount(unit), np.random.default_rng(level)
    if (size := int(sizes.max())) not in _NODES:
        # Each unit has its own nodes, so that their errors do not add up. Few nodes match a Gaussian's kurtosis.
        pairs = _PAIRS[level]
        radii = ndtri(0.5 + (np.arange(pairs) + 0.5) / (2 * pairs)) if pairs > 12 else 1.0 * (np.arange(pairs) % 3 == 0)
        nodes = rng.permuted(np.tile(radii / np.sqrt(np.mean(radii**2)), (len(unit), 1)), axis=1).T
        return Rule(nodes * rng.choice([-1, 1], nodes.shape), np.full(pairs, 0.5 / pairs), 0.0)
    points, weights = np.polynomial.hermite_e.hermegauss(_NODES[size][level])
    grid = np.array(list(itertools.product(range(len(points)), repeat=size)))
    weights = (weights / weights.sum())[grid].prod(axis=1)
    order, axis = np.argsort(unit, kind="stable"), np.zeros(len(unit), int)
    axis[order] = np.arange(len(unit)) - (sizes.cumsum() - sizes)[unit[order]]
    kept = np.flatnonzero(weights[: len(grid) // 2] > 1e-16)
    return Rule(points[grid[kept]][:, axis], weights[kept], weights[len(grid) // 2] if len(grid) % 2 else 0.0)
