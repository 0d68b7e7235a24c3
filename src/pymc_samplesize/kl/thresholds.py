"""The threshold delta that gives a KL region its error level."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from pymc_samplesize import arguments

_SLICES = np.arange(1, 1001)
_RATIO, _DECAY = 1.1, 1.2
UP_TO_A_HORIZON = ("peeling_general", "peeling_quadratic", "theorem1")
THRESHOLDS = ("fixed", "horizon_free", *UP_TO_A_HORIZON)


def threshold(method: str, alpha: float = 0.05, n: Any = None) -> Any:
    """The delta of a KL region for one mean.

    Parameters
    ----------
    method : str
        "fixed" holds at one size. "peeling_general", "peeling_quadratic" (for Normal or Hoeffding regions) and the
        paper's short form "theorem1" hold at all times up to ``n``. "horizon_free" holds at all times, and is given
        at the times ``n``.
    alpha : float
    n : int or array
    """
    alpha = arguments.share("alpha", alpha)
    if method not in THRESHOLDS:
        raise ValueError(f"The threshold must be one of {THRESHOLDS}, not {method!r}.")
    if method == "fixed":
        return math.log(2 / alpha)
    if n is None:
        raise ValueError(f"The {method} threshold needs n: the largest size that the study was planned to reach.")
    if method == "horizon_free":
        slices = np.log1p(np.log(np.maximum(n, 1)) / math.log(_RATIO))
        return _RATIO * (math.log(2 * special.zeta(_DECAY) / alpha) + _DECAY * slices)
    n = arguments.count("n", n)
    if method == "theorem1":
        return _short_form(alpha, n)
    return float(np.min(np.log(2 * _SLICES / alpha) / _retained(method, n)))


def _retained(method: str, n: int) -> np.ndarray:
    """The share of delta that survives across one slice of time, for each number of slices."""
    log_ratio = math.log(n) / _SLICES
    return np.cosh(log_ratio / 4) ** -2.0 if method == "peeling_quadratic" else np.exp(-log_ratio)


def peeling_level(method: str, distance: float, n: int) -> float:
    """The smallest alpha whose threshold is this distance."""
    return float(min(1.0, np.min(2 * _SLICES * np.exp(-_retained(method, n) * distance))))


def _short_form(alpha: float, n: int) -> float:
    """The least delta with 2e ceil(delta log n) exp(-delta) <= alpha. The left side jumps, so climb to it."""
    return _fixed_point(lambda delta: 1 + math.log(2 * max(1, math.ceil(delta * math.log(n))) / alpha), 0.0)


def _fixed_point(step: Callable[[float], float], start: float) -> float:
    for _ in range(10_000):
        start, last = step(start), start
        if abs(start - last) <= 1e-15 * last:
            break
    return start


def tuning_ratio(alpha: float) -> float:
    """The c with c - log(1 + c) = 2 log(1 / alpha). A mixture is narrowest near n if its prior is worth n / c rows."""
    return float(-special.lambertw(-(alpha**2) / math.e, -1).real - 1)


def joint_fixed(alpha: float, dimensions: int) -> float:
    """For several means at one size: (e delta / d)^d exp(-delta) = alpha (Agrawal 2020)."""
    return float(-dimensions * special.lambertw(-(alpha ** (1 / dimensions)) / math.e, -1).real)


def joint_short_form(alpha: float, categories: int, n: int) -> float:
    """The paper's equation 7: 2e (delta log n + K) exp(-delta / K) = alpha."""
    return _fixed_point(lambda delta: categories * (1 + math.log(2 * (delta * math.log(n) + categories) / alpha)), 1e6)
