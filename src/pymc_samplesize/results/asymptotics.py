"""The large-n limit v of n u², and what it says about the margin k."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from pymc_samplesize import arguments
from pymc_samplesize.criteria import VPVC, Criterion
from pymc_samplesize.laws.limit import Limit, Region

# A v that is constant is still estimated with noise.
_CONSTANT_WITHIN = 1.05
_ROUNDING = 1e-12


class Estimate(float):
    """A number, with a 95% ``interval`` whose ends are equal where nothing is uncertain."""

    interval: tuple[float, float]

    @classmethod
    def between(cls, value: float, low: float, high: float) -> Self:
        estimate = cls(value)
        estimate.interval = (float(low), float(high))
        return estimate

    def __repr__(self) -> str:
        low, high = self.interval
        return f"{self:.4g}" if low == high else f"{self:.3g} (95% interval {low:.3g} to {high:.3g})"


class Asymptotics:
    """What the Fisher information says of large studies, in which n u² tends to v(θ) = ∇gᵀ I⁻¹ ∇g.

    As eps shrinks, a VPVC plan succeeds for certain if its k is above k* = max(0, z) at the true values, where
    z = (v - mean) / sd, and fails for certain if it is below.

    Attributes
    ----------
    mean, sd, gamma : float
        The mean and SD of v over the design prior, and their ratio sd / mean. Arrays over ``targets`` if the
        target has several elements.
    mean_se, sd_se, gamma_se : float
        Their Monte Carlo standard errors.

    References
    ----------
    Martin and Elster, "The variation of the posterior variance and Bayesian sample size determination",
    arXiv:1907.12795, Lemma 3.4 and Theorem 3.5.

    Examples
    --------
    >>> import pymc_samplesize as pss
    >>> limit = pss.PoissonDesign(6.25, 2.5).asymptotics()
    >>> limit.gamma, round(limit.n(eps=0.1)), limit.k_star({"rate": 2.7541})
    (0.4, 450, 0.2541)
    """

    def __init__(self, limit: Limit) -> None:
        self._limit, self.targets = limit, list(limit.labels)
        self._mean, sd = limit.law.mean(), limit.law.sd()
        self._sd = np.where(sd > _ROUNDING * self._mean, sd, 0)
        figures = [self._mean, self._sd, self._sd / self._mean, *limit.errors]
        plain: list[Any] = [x.item() if len(self.targets) == 1 else x for x in figures]
        self.mean, self.sd, self.gamma, self.mean_se, self.sd_se, self.gamma_se = plain

    def n(self, eps: float, k: float = 2) -> float:
        """The size (1 + k gamma) mean / eps², not rounded. It ignores the analysis prior, so it suits small eps."""
        criterion = VPVC(eps, k)
        return float(criterion.reduce(self._limit.law).max() / criterion.bound)

    def k_star(self, truth: Any) -> Estimate:
        """The least k that succeeds at these true values.

        Parameters
        ----------
        truth : dict or xarray.DataTree
            Values by name, or a pilot's posterior draws. With draws, or with variables left to the design prior,
            the result is the mean of z, and its ``interval`` holds 95% of z.
        """
        z = self._z(self._limit.at(truth))
        return Estimate.between(*np.maximum([z.mean(), *np.quantile(z, [0.025, 0.975])], 0))

    def k_star_bound(self, sd: float | None = None, *, region: Region | None = None) -> float:
        """The largest k* over a box of true values.

        Parameters
        ----------
        sd : float
            Each parameter ranges over its design prior's mean ± this many SD, cut to its support.
        region : dict
            Or ``{name: (lower, upper)}``. Parameters left out are held at their prior mean.
        """
        if (sd is None) == (region is None):
            raise TypeError("Give either sd, such as sd=2, or region, such as region={'rate': (1, 4)}.")
        box = dict(self._limit.around_prior_mean(0.0 if sd is None else arguments.positive("sd", sd)))
        if region is not None and not isinstance(region, Mapping):
            raise TypeError(f"region must be a dict from names to (lower, upper), not {region!r}.")
        for name, ends in (region or {}).items():
            if name not in box:
                raise ValueError(f"region names {name!r}, but the parameters are {list(box)}.")
            if np.isscalar(ends) or len(ends) != 2 or not np.all(np.isfinite(ends[1]) & np.less_equal(*ends)):
                raise ValueError(f"The region of {name!r} must be finite numbers (lower, upper), not {ends!r}.")
            box[name] = ends
        return max(0.0, self._z(np.array([self._limit.highest(box)])).item())

    def k_for(self, probability: float) -> float:
        """The k that succeeds with this probability under the design prior. Below 0, even APVC does."""
        probability = arguments.share("probability", probability)
        return self._z(self._limit.law.quantile(probability).max(keepdims=True)).item()

    def _z(self, largest: np.ndarray) -> np.ndarray:
        """The k at which the plan, set by its most demanding element, first covers these values of v."""
        varies = self._sd > 0
        gaps = (largest[:, None] - self._mean) / np.where(varies, self._sd, 1)
        covered = largest[:, None] <= self._mean * _CONSTANT_WITHIN
        return np.where(varies, gaps, np.where(covered, 0, np.inf)).min(axis=1)

    def protection(self, criterion: Criterion) -> str:
        """What a plan's margin protects against, in words."""
        law = self._limit.law
        if not self._sd.any():
            return (
                "the precision of a large study does not depend on the true values, so it needs no margin (gamma = 0)"
            )
        threshold = float(criterion.reduce(law).max())
        gamma = np.ravel(self.gamma)[np.argmax(criterion.reduce(law))]
        ranges = [_in_words(*each) for each in self._limit.above(threshold)]
        where = " or ".join(ranges) if ranges else "several true values are extreme together"
        others = ", the others being typical" if ranges and len(self._limit.around_prior_mean(0.0)) > 1 else ""
        one, two = (f"{k:.2g}" if k < 100 else "over 100" for k in map(self.k_star_bound, (1, 2)))
        return (
            f"in large studies the posterior variance depends on the true values, with an SD of gamma = {gamma:.2f} "
            "times its mean. The least margin k that succeeds at given true values is called k*. Within 1 prior SD it "
            f"is at most k* = {one}, and within 2 SD, {two}; this plan has k = "
            f"{self._z(np.array([threshold])).item():.2g}. "
            f"It fails where {where}{others}"
        )

    def __repr__(self) -> str:
        rows = zip(self.targets, self._mean, self._sd, *self._limit.errors, strict=True)
        return "\n".join(
            f"{name}: n u² tends to v, with mean {mean:.4g} ± {mean_se:.2g}, SD {sd:.4g} ± {sd_se:.2g} "
            f"and gamma = {sd / mean:.4g} ± {gamma_se:.2g} (the SD over the mean: how much the precision depends on "
            f"the true values)"
            for name, mean, sd, mean_se, sd_se, gamma_se in rows
        )


def _in_words(name: str, low: float, high: float) -> str:
    if low == -np.inf and high == np.inf:
        return f"{name} is typical too"
    if np.isinf(low) or np.isinf(high):
        return f"{name} is above {low:.3g}" if np.isinf(high) else f"{name} is below {high:.3g}"
    return f"{name} is between {low:.3g} and {high:.3g}"
