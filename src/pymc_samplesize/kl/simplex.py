"""KL regions for the probabilities of several categories."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import gammaln, rel_entr, xlogy

from pymc_samplesize import arguments
from pymc_samplesize.kl import families, thresholds
from pymc_samplesize.kl.ends import ends
from pymc_samplesize.kl.rules import Interval

METHODS = ("fixed", "mixture", "peeling", "equation7")


class MultinomialRegion:
    """{p: t KL(observed shares, p) <= delta}.

    Parameters
    ----------
    counts : array
        Of each category, along the last axis, with a 0 for any that was possible but not seen.
    alpha : float
    method : {"fixed", "mixture", "peeling", "equation7"}
        "mixture" holds at all times. "peeling" and the paper's "equation7" hold up to ``n``, and are very wide.
    n : int, optional
    prior : float or array
        The Dirichlet prior of the mixture.

    Attributes
    ----------
    lower, upper : ndarray
        Intervals for each probability, which hold together.

    Examples
    --------
    >>> from pymc_samplesize import kl
    >>> region = kl.MultinomialRegion([50, 30, 20])
    >>> bool(region.contains([0.4, 0.4, 0.2])), round(float(region.bounds([1, 0, 0]).lower), 3)
    (True, 0.311)
    """

    def __init__(
        self, counts: Any, alpha: float = 0.05, method: str = "fixed", n: int | None = None, *, prior: Any = 0.5
    ) -> None:
        self.counts = counts = np.asarray(counts, dtype=float)
        if not counts.ndim or counts.shape[-1] < 2 or not ((counts >= 0) & (counts % 1 == 0)).all():
            raise ValueError("counts must be whole numbers from 0 up, for at least two categories.")
        alpha, size = arguments.share("alpha", alpha), counts.shape[-1]
        self._t = t = counts.sum(axis=-1)
        self._shares = counts / np.maximum(t, 1)[..., None]
        self.delta: Any
        if method == "fixed":
            self.delta = thresholds.joint_fixed(alpha, size - 1)
        elif method == "mixture":
            a = np.broadcast_to(np.asarray(prior, dtype=float), size)
            if not ((a > 0) & np.isfinite(a)).all():
                raise ValueError(f"prior must be positive, not {prior!r}.")
            log_marginal = (gammaln(a + counts) - gammaln(a)).sum(axis=-1) + gammaln(a.sum()) - gammaln(a.sum() + t)
            self.delta = xlogy(counts, self._shares).sum(axis=-1) - log_marginal - math.log(alpha)
        elif method in METHODS:
            self.delta = size * thresholds.threshold("peeling_general", alpha / size, n)
            if n is None or t.max(initial=0) > n:
                raise ValueError(f"There are {t.max():,.0f} observations, past the horizon n = {n:,}.")
            if method == "equation7":
                self.delta = thresholds.joint_short_form(alpha, size, n)
        else:
            raise ValueError(f"For a multinomial, method must be one of {METHODS}, not {method!r}.")

    def contains(self, p: Any) -> np.ndarray:
        p = np.asarray(p, dtype=float)
        if p.shape[-1:] != self.counts.shape[-1:] or not ((p >= 0).all() and np.allclose(p.sum(axis=-1), 1)):
            raise ValueError(f"p must be {self.counts.shape[-1]} probabilities that add up to 1.")
        return self._t * rel_entr(self._shares, p).sum(axis=-1) <= self.delta

    @cached_property
    def _coordinates(self) -> np.ndarray:
        family, delta = families.Bernoulli(), np.asarray(self.delta)[..., None]
        with np.errstate(all="ignore"):
            return ends(family, lambda t, s, u: t * family.divergence(s / t, u), self._t[..., None], self.counts, delta)

    @property
    def lower(self) -> np.ndarray:
        return self._coordinates[0]

    @property
    def upper(self) -> np.ndarray:
        return self._coordinates[1]

    def bounds(self, weights: Any) -> Interval:
        """The range of the sum of ``weights`` times p over the region."""
        weights = np.asarray(weights, dtype=float)
        if weights.shape != self.counts.shape[-1:] or not np.isfinite(weights).all():
            raise ValueError(f"weights must be {self.counts.shape[-1]} finite numbers.")
        return Interval(-self._largest(-weights), self._largest(weights))

    def _largest(self, weights: np.ndarray) -> np.ndarray:
        """By duality, the least over nu above every weight of nu - exp(-delta / t) prod (nu - weight)^share."""
        gaps, scale = weights.max() - weights, np.ptp(weights) or 1.0
        low, high = np.full(self._t.shape, -600.0), np.full(self._t.shape, 40.0)
        with np.errstate(all="ignore"):
            for _ in range(70):
                middle = (low + high) / 2
                room = scale * np.exp(middle)
                log_product = (self._shares * np.log1p(gaps / room[..., None])).sum(axis=-1) - self.delta / self._t
                falling = np.exp(log_product) * (self._shares / (1 + gaps / room[..., None])).sum(axis=-1) > 1
                low, high = np.where(falling, middle, low), np.where(falling, high, middle)
        return np.minimum(weights.max() - room * np.expm1(log_product), weights.max())[()]
