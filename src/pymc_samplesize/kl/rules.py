"""A family and a method, which together turn sufficient statistics into an interval."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pymc_samplesize import arguments
from pymc_samplesize.kl import families, thresholds
from pymc_samplesize.kl.ends import ends

FAMILIES = ("bernoulli", "bounded", "poisson", "normal", "exponential", "gamma", "multinomial")
METHODS = ("fixed", "mixture", "peeling", "theorem1", "horizon_free", "hoeffding")
# Tuning must not depend on the data, so it cannot default to their length.
DEFAULT_TUNING = 1000


class Interval(NamedTuple):
    """Numbers for one sample, and arrays over streams, times or categories."""

    lower: Any
    upper: Any


class Rule:
    """A confidence region for a mean, from totals.

    Parameters
    ----------
    family : {"bernoulli", "bounded", "poisson", "normal", "exponential", "gamma"}
    alpha : float
    method : {"fixed", "mixture", "peeling", "theorem1", "horizon_free", "hoeffding"}
        All but "fixed" hold at every time, so the study may stop whenever it likes.
    n : int, optional
        The planned largest size for "peeling", "theorem1" and "hoeffding". For "mixture", the size at which the
        region is narrowest, by default 1,000.
    sigma : float, optional
        A Normal's known SD. Without it the variance is unknown, and the method must be "fixed" or "mixture".
    shape : float
        A Gamma's known shape.
    bounds : pair of float
        The known range of "bounded" data.
    rho : float, optional
        How many observations the mixture's prior is worth, in place of ``n``.
    prior : pair of float, optional
        A fixed conjugate prior for the mixture, in place of one centred on each value tested: Beta(a, b),
        Gamma(a, rate b) on a Poisson mean or a Gamma rate, or Normal(a, sigma² / b).
    threshold : str, optional
        Which of ``kl.threshold``'s methods "hoeffding" uses, by default "peeling_quadratic".
    """

    def __init__(
        self,
        family: str,
        alpha: float = 0.05,
        method: str = "fixed",
        n: int | None = None,
        *,
        sigma: float | None = None,
        shape: float | None = None,
        bounds: tuple[float, float] | None = None,
        rho: float | None = None,
        prior: tuple[float, float] | None = None,
        threshold: str | None = None,
    ) -> None:
        if family not in FAMILIES[:-1]:
            raise ValueError(f"family must be one of {FAMILIES}, not {family!r}.")
        if method not in METHODS:
            raise ValueError(f"method must be one of {METHODS}, not {method!r}.")
        belongs = {
            "sigma": (sigma, family == "normal"),
            "shape": (shape, family == "gamma"),
            "bounds": (bounds, family == "bounded"),
            "rho": (rho, method == "mixture"),
            "prior": (prior, method == "mixture" and (family != "normal" or sigma is not None)),
            "threshold": (threshold, method == "hoeffding"),
        }
        for name, (value, fits) in belongs.items():
            if value is not None and not fits:
                raise ValueError(f"{name} does not apply to the {family} family with the {method} method.")
            if value is None and fits and name in ("shape", "bounds"):
                raise ValueError(
                    f"The {family} family needs {name}=, known in advance and not estimated from the data."
                )
        self.family, self.method, self.alpha = family, method, arguments.share("alpha", alpha)
        self.sigma: Any = None if sigma is None else arguments.positive("sigma", sigma)
        self.n = None if n is None else arguments.count("n", n)
        tuned = (self.n or DEFAULT_TUNING) / thresholds.tuning_ratio(self.alpha)
        self.rho = tuned if rho is None else arguments.positive("rho", rho)
        first = arguments.finite if family == "normal" else arguments.positive
        self.prior = None if prior is None else (first("prior", prior[0]), arguments.positive("prior", prior[1]))
        self._offset, top = (0.0, 1.0) if bounds is None else (arguments.finite("bounds", end) for end in bounds)
        self._width = arguments.positive("The upper bound less the lower", top - self._offset)
        self._family = (
            families.Bernoulli()
            if family in ("bernoulli", "bounded")
            else families.Poisson()
            if family == "poisson"
            else families.GammaFamily(1.0 if shape is None else arguments.positive("shape", shape))
        )
        self.support = (
            (-np.inf, np.inf) if family == "normal" else tuple(self._unscaled(np.array(self._family.support)))
        )
        self._threshold = self._name_threshold(threshold)

    def _name_threshold(self, given: str | None) -> str | None:
        if self.method == "hoeffding" and self.family not in ("bernoulli", "bounded"):
            raise ValueError('The hoeffding method needs the "bernoulli" or "bounded" family.')
        if self.family == "normal" and self.sigma is None and self.method not in ("fixed", "mixture"):
            raise ValueError(f'The {self.method} method needs a known sigma. With an unknown one, use "mixture".')
        name = {"mixture": None, "peeling": self.peeling, "hoeffding": given or "peeling_quadratic"}.get(
            self.method, self.method
        )
        if name and name != "horizon_free":
            thresholds.threshold(name, self.alpha, self.n)
        return name

    @property
    def peeling(self) -> str:
        return "peeling_quadratic" if self.family == "normal" else "peeling_general"

    @property
    def holds_at_all_times(self) -> bool:
        return self._threshold != "fixed"

    def _unscaled(self, mean: np.ndarray) -> np.ndarray:
        return self._offset + self._width * mean

    def _scaled(self, t: Any, total: Any) -> tuple[np.ndarray, np.ndarray]:
        t, total = np.asarray(t, dtype=float), (np.asarray(total, dtype=float) - self._offset * t) / self._width
        return t, total.clip(0, t) if self.family == "bounded" else total

    def delta(self, t: Any) -> Any:
        """The threshold after t observations, for the methods other than "mixture"."""
        if self._threshold in thresholds.UP_TO_A_HORIZON and self.n is not None and np.max(t, initial=0) > self.n:
            raise ValueError(
                f"There are {np.max(t):,.0f} observations, past the horizon n = {self.n:,}, where the guarantee ends. "
                'The "mixture" and "horizon_free" methods have no horizon.'
            )
        return thresholds.threshold(
            str(self._threshold), self.alpha, t if self._threshold == "horizon_free" else self.n
        )

    def bounds(self, t: Any, total: Any, squares: Any = None) -> Interval:
        """The region after ``t`` observations that add up to ``total``. With none, it is the whole support.

        An unknown variance also needs ``squares``, the sum of squares about the sample mean.
        """
        t, total = self._scaled(t, total)
        low, high = (-np.inf, np.inf) if self.family == "normal" else self._family.support
        with np.errstate(all="ignore"):
            if not (np.isfinite(t + total) & (t >= 0) & ~((total / t < low) | (total / t > high))).all():
                raise ValueError(f"t must be 0 or more, and total / t must lie within {self.support}.")
            if self.family == "normal":
                half = self._normal_half_width(t, total / t, squares)
                found = np.where(
                    np.isfinite(half),
                    [total / t - half, total / t + half],
                    np.multiply.outer([-1, 1], np.inf + 0 * t * total),
                )
            elif self.method == "hoeffding":
                half = np.sqrt(self.delta(t) / (2 * t))
                found = self._unscaled(np.array([np.fmax(total / t - half, 0), np.fmin(total / t + half, 1)]))
            else:
                found = self._unscaled(self._ends(t, total)).clip(*self.support)
        return Interval(found[0][()], found[1][()])

    def _ends(self, t: np.ndarray, total: np.ndarray) -> np.ndarray:
        family = self._family
        if isinstance(family, families.GammaFamily):
            t = np.where(total > 0, t, 0)
        if self.method == "mixture":
            return ends(family, self._log_e, t, total, np.array(-math.log(self.alpha)))
        return ends(family, lambda t, s, u: t * family.divergence(s / t, u), t, total, self.delta(t))

    def _log_e(self, t: np.ndarray, total: np.ndarray, u: np.ndarray) -> np.ndarray:
        return self._family.log_e(t, total, u, *(self.prior or self._family.centred(u, self.rho)))

    def _normal_half_width(self, t: np.ndarray, x: np.ndarray, squares: Any) -> np.ndarray:
        if self.sigma is not None:
            if self.method != "mixture":
                return self.sigma * np.sqrt(2 * self.delta(t) / t)
            centre, worth = self.prior or (x, self.rho)
            room = self.sigma**2 * (np.log1p(t / worth) - 2 * math.log(self.alpha))
            return np.sqrt(
                room / t + worth * (x - centre) ** 2 / (t + worth) if self.prior else room * (t + worth) / t**2
            )
        if squares is None:
            raise ValueError("An unknown variance needs squares: the sum of squares about the sample mean.")
        # Equal values say nothing of a continuous variable's spread.
        variance = np.where(np.asarray(squares) > 0, squares / t, np.inf)
        if self.method == "fixed":
            # Student's interval at the tail probability of the known-variance region, to which it tends.
            return -special.stdtrit(t - 1, special.ndtr(-math.sqrt(2 * self.delta(t)))) * np.sqrt(variance / (t - 1))
        rest = -np.expm1((2 * math.log(self.alpha) - np.log1p(t / self.rho)) / t)
        return np.sqrt(variance * (t + self.rho) * rest / (t - rest * (t + self.rho)))

    def distance(self, t: float, total: float, mean: Any, squares: Any = None) -> np.ndarray:
        """t I(x, mean): the fall in log likelihood from its peak, profiled over an unknown variance."""
        if self.family == "normal":
            gap = t * (total / t - np.asarray(mean)) ** 2
            return gap / (2 * self.sigma**2) if self.sigma else t / 2 * np.log1p(gap / squares)
        count, scaled = self._scaled(t, total)
        return count * self._family.divergence(scaled / count, self._family.link((mean - self._offset) / self._width))

    def evidence_against(self, t: float, total: float, mean: Any, squares: Any = None) -> np.ndarray:
        """log e of the centred mixture. The mixture region is where it is below log(1 / alpha)."""
        if self.family != "normal":
            return self._log_e(*self._scaled(t, total), self._family.link((mean - self._offset) / self._width))
        gap, shrunk = t * (total / t - np.asarray(mean)) ** 2, self.rho / (t + self.rho)
        if self.sigma:
            return gap * (1 - shrunk) / (2 * self.sigma**2) + math.log(shrunk) / 2
        return (t * np.log((squares + gap) / (squares + gap * shrunk)) + math.log(shrunk)) / 2
