"""The sample size at which a KL interval is as narrow as a credible interval."""

import bisect
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtri

from pymc_samplesize import arguments
from pymc_samplesize.kl.rules import Rule

# Beyond this the log-gamma function loses too many digits, and n grows as 1 / eps² to many more.
_LARGEST = 2**36


def sample_size(
    eps: float,
    family: str,
    alpha: float = 0.05,
    method: str = "fixed",
    *,
    mean: float | None = None,
    variance: float | None = None,
    transform: Callable[[np.ndarray], np.ndarray] = np.asarray,
    **options: Any,
) -> int:
    """The smallest n whose interval has a half-width of at most z eps, as a posterior SD of eps gives.

    The horizon, or the mixture's tuning, is set to each n tried.

    Parameters
    ----------
    eps : float
    family, alpha, method, **options
        As for ``Rule``.
    mean : float
        The sample mean to plan for. A Bernoulli defaults to its worst case, 1/2, and a Normal needs none.
    variance : float, optional
        The sample variance to plan for, where a Normal's is unknown.
    transform : callable, optional
        A monotone function of the mean, on whose scale ``eps`` is given.

    Examples
    --------
    >>> from pymc_samplesize import kl
    >>> kl.sample_size(0.05, "bernoulli"), kl.sample_size(0.05, "bernoulli", method="mixture")
    (189, 237)
    """
    width = -2 * ndtri(arguments.share("alpha", alpha) / 2) * arguments.positive("eps", eps)
    if mean is None and family not in ("bernoulli", "normal"):
        raise ValueError(f"The {family} family needs mean=, as its width depends on it.")
    if family == "normal" and options.get("sigma") is None:
        variance = arguments.positive("With no sigma, variance", variance)
    centre = 0.5 if mean is None else arguments.finite("mean", mean)

    def excess(n: int) -> float:
        lower, upper = Rule(family, alpha, method, n, **options).bounds(n, n * centre, n * (variance or 0))
        with np.errstate(all="ignore"):
            return float(np.ptp(transform(np.array([lower, upper]))) / width)

    low, high = 0, 1
    while not (found := excess(high)) <= 1:
        if high >= _LARGEST:
            return int(high * found**2)
        low, high = high, 4 * high
    return low + 1 + bisect.bisect_left(range(low + 1, high), True, key=lambda n: excess(n) <= 1)
