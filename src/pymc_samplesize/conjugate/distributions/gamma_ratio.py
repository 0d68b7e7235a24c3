"""The ratio of two Gamma variables of mean 1 and shapes a and b: an F law, or a Gamma law if b is infinite.

Total waiting times, sums of squares and the odds of a Beta variable are all multiples of it.
"""

import numpy as np
from scipy import special

from pymc_samplesize.conjugate.distributions.numerics import Quadrature, Values, beta_below, even_steps

# The log density is followed until it has fallen this far, past the last digit of a double.
DEPTH = 36.0
# Trapezoid steps in the log, in SDs and at most, whose error is also below that digit.
STEP_IN_SDS = 0.52
LONGEST_STEP = 0.22
ENDLESS_SHAPE = 1e100


def below(a: np.ndarray, b: float, ratio: np.ndarray) -> np.ndarray:
    scaled = a * np.maximum(ratio, 0)
    return special.gammainc(a, scaled) if b == np.inf else beta_below(a, b, scaled / b)


def quantile(a: np.ndarray, b: float, probability: np.ndarray) -> np.ndarray:
    if b == np.inf:
        return special.gammaincinv(a, probability) / a
    return (1 / special.betaincinv(b, a, 1 - probability) - 1) * b / a


def highest(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A value that the ratio exceeds with negligible probability."""
    return np.exp(_reach(b, a, DEPTH))


def rule(
    a: np.ndarray, b: Values, extra_depth: Values = 0.0, flat_from: Values = np.inf, fineness: float = 1
) -> Quadrature:
    """Nodes for the ratio.

    ``extra_depth`` follows the lower tail further, for integrands that are large there. Beyond a log
    ratio of ``flat_from`` the steps grow exponentially, since a small b has a very long upper tail.
    """
    a, b, flat_from = np.broadcast_arrays(a, np.minimum(b, ENDLESS_SHAPE), flat_from)
    low, high = -_reach(a, b, DEPTH + extra_depth), _reach(b, a, DEPTH)
    high = np.minimum(high, flat_from + np.log1p(high))
    step = (LONGEST_STEP**-2 + STEP_IN_SDS**-2 / (1 / a + 1 / b)) ** -0.5 / fineness
    owner, even = even_steps(low, step, (high - low) / step + 2)
    onset = np.exp(-flat_from)[owner]
    log_ratio = even + onset * np.expm1(even)
    weights = np.exp(-_fall(a[owner], b[owner], log_ratio)) * (1 + onset * np.exp(even))
    return Quadrature(owner, np.exp(log_ratio), weights)


def _fall(a: np.ndarray, b: np.ndarray, log_ratio: np.ndarray) -> np.ndarray:
    """How far the log density of the log ratio lies under its peak at 0."""
    smaller, y = np.minimum(a, b), np.where(a <= b, log_ratio, -log_ratio)
    return (a + b) * np.log1p(smaller / (a + b) * np.expm1(y)) - smaller * y


def _reach(a: np.ndarray, b: np.ndarray, depth: Values) -> np.ndarray:
    """How far below 0 the fall has passed ``depth``. It is convex, so a Newton step never stops short."""
    guess = np.minimum(np.sqrt(2 * depth * (1 / a + 1 / b)), (depth + (a + b) * np.log1p(a / b)) / a)
    slope = -np.expm1(-guess) / (1 / a + np.exp(-guess) / b)
    return guess + (depth - _fall(a, b, -guess)) / slope
