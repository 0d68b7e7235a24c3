"""Special functions and quadrature that keep their digits at very large n."""

from dataclasses import dataclass

import numpy as np
from scipy import special

type Values = np.ndarray | float


@dataclass(frozen=True)
class Quadrature:
    """Quadrature for several laws at once. Node i belongs to law ``owner[i]``; weights need not sum to 1."""

    owner: np.ndarray
    nodes: np.ndarray
    weights: np.ndarray

    def mean(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.owner, self.weights * values) / np.bincount(self.owner, self.weights)

    def moments(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = self.mean(values)
        return mean, np.sqrt(self.mean((values - mean[self.owner]) ** 2))


def even_steps(start: np.ndarray, step: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced points of several grids end to end, after the index of each point's grid."""
    counts = counts.astype(int)
    owner = np.repeat(np.arange(len(counts)), counts)
    position = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
    return owner, start[owner] + step[owner] * position


def beta_below(a: Values, b: Values, odds: Values) -> np.ndarray:
    """P(X / (1 - X) < odds) for X ~ Beta(a, b), from whichever of X and 1 - X is small."""
    low = np.less_equal(odds, 1)
    small = np.where(low, odds, 1 / np.maximum(odds, 1))
    a, b = np.where(low, a, b), np.where(low, b, a)
    # With whole shapes SciPy raises a rounded 1 - x to the power b, and loses as many digits as b has.
    b = np.where(b > 1000, b * (1 + np.finfo(float).eps), b)
    tail = special.betainc(a, b, small / (1 + small))
    return np.where(low, tail, 1 - tail)


def log_rising(x: Values, step: Values) -> np.ndarray:
    """log Γ(x + step) - log Γ(x), with an error in proportion to ``step`` however large x is."""
    end = x + step
    leading = (x - 0.5) * np.log1p(step / x) + step * (np.log(end) - 1)
    return leading + _stirling_error(end) - _stirling_error(x)


def _stirling_error(x: Values) -> np.ndarray:
    x = np.atleast_1d(x)
    r = 1 / (x * x)
    error = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r / 1680))) / x
    near = x < 24
    small = x[near]
    error[near] = special.gammaln(small) - (small - 0.5) * np.log(small) + small - 0.5 * np.log(2 * np.pi)
    return error


def normal_rows(n: int, mean: float, squares: float, rng: np.random.Generator) -> np.ndarray:
    """Normal rows drawn given their mean, and their sum of squares about it."""
    noise = rng.normal(size=n)
    noise -= noise.mean()
    return mean + noise * np.sqrt(squares / (noise @ noise or 1))
