"""The chance that a Normal sample's sum of squares lies under a parabola in its mean."""

import numpy as np
from scipy import special

from pymc_samplesize.conjugate.distributions import gamma_ratio

# The integral over the mean is cut into panels at fixed values, and wherever the parabola crosses one of
# these quantiles of the sum of squares. The integrand is then smooth on each panel, however large n is.
QUANTILES = special.ndtr(np.array([-7.5, -4, -1.5, 1.5, 4, 7.5]))
CUTS = np.array([1.5, 4, 8, 30, 1e3, 1e6, 1e12, 1e30, 1e100])
NEGLIGIBLE = 1e-13

# Gauss-Legendre nodes, drawn toward both ends of a panel to absorb the square root at zero squares.
_nodes, _weights = np.polynomial.legendre.leggauss(20)
NODES = (1 + np.sin(np.pi / 2 * _nodes)) / 2
WEIGHTS = _weights * np.cos(np.pi / 2 * _nodes)


def squares_below_parabola(
    n: np.ndarray, shape: float, *, constant: np.ndarray, linear: np.ndarray, quadratic: np.ndarray
) -> np.ndarray:
    """P(squares < constant + linear t + quadratic t²), where the precision is Gamma with mean 1.

    t is the standardised sample mean, a Student variable. Given t, the sum of squares about the sample
    mean is (n - 1)(1 + (t² - 1)/(2 shape + 1)) times a Gamma ratio.
    """
    half_df, widening = np.maximum(n - 1, 1) / 2, 1 / (2 * shape + 1)

    def given(t: np.ndarray, size: np.ndarray) -> np.ndarray:
        room = constant[size] + t * (linear[size] + t * quadratic[size])
        ratio = room / (2 * half_df[size] * (1 + (t * t - 1) * widening))
        return np.where(n[size] > 1, gamma_ratio.below(half_df[size], shape + 0.5, ratio), room > 0)

    levels = (n - 1)[:, None] * gamma_ratio.quantile(half_df[:, None], shape + 0.5, QUANTILES)
    crossings = _roots(
        quadratic[:, None] - levels * widening, linear[:, None], constant[:, None] - levels * (1 - widening)
    )
    fixed = np.tile(np.concatenate([-CUTS, CUTS]), (len(n), 1))
    cuts = np.sort(np.hstack([fixed, np.clip(np.nan_to_num(crossings), -CUTS[-1], CUTS[-1])]))
    cumulative = special.ndtr(cuts) if shape == np.inf else special.stdtr(2 * shape, cuts)
    cumulative[:, 0], cumulative[:, -1] = 0, 1
    mass = np.diff(cumulative)

    size, panel = np.nonzero(mass > NEGLIGIBLE**1.25)
    start, end = np.arcsinh(cuts[size, panel]), np.arcsinh(cuts[size, panel + 1])
    average = given(np.sinh((start + end) / 2), size)
    varying = np.minimum(average, 1 - average) > NEGLIGIBLE / 4
    t = np.sinh(start[varying, None] + (end - start)[varying, None] * NODES)
    log_density = -t * t / 2 if shape == np.inf else -(shape + 0.5) * np.log1p(t * t / (2 * shape))
    weights = WEIGHTS * np.hypot(1, t) * np.exp(log_density - log_density.max(axis=1, keepdims=True))
    average[varying] = (weights * given(t, size[varying, None])).sum(axis=1) / weights.sum(axis=1)
    return np.bincount(size, mass[size, panel] * average, len(n))


def _roots(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """Both roots of a t² + b t + c side by side, or NaN."""
    q = -(b + np.copysign(np.sqrt(b * b - 4 * a * c), b)) / 2
    return np.hstack([q / a, c / q])
