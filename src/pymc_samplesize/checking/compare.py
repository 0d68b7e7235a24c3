"""Sets a credible interval beside a KL region, and gives the verdict."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from pymc_samplesize.kl import Interval, Rule, sample_size, thresholds
from pymc_samplesize.results.check import Check

COVERAGE_INSTEAD = "Check the interval by simulation instead: pss.Design(model, target).coverage(n)."

# From the target to the mean, and back.
type Link = tuple[Callable[[Any], Any], Callable[[Any], Any]]
IDENTITY: Link = (np.asarray, np.asarray)
RECIPROCAL: Link = (lambda x: np.divide(1.0, x), lambda x: np.divide(1.0, x))
LINKS: list[Link] = [
    IDENTITY,
    RECIPROCAL,
    (np.exp, np.log),
    (expit, logit),
    (lambda x: np.exp(-x), lambda x: -np.log(x)),
]


@dataclass(frozen=True)
class MeanSample:
    """Independent rows of an exponential family, whose mean is a monotone function of the target.

    ``sizes`` are each row's trials or exposure.
    """

    family: str
    values: np.ndarray
    sizes: np.ndarray
    link: Link = IDENTITY
    options: dict[str, float] = dataclasses.field(default_factory=dict)

    def kl_sizes(self, eps: float, mean: float, variance: float | None, per_unit: float = 1) -> dict[str, int]:
        """The fixed and monitored sizes that match a posterior SD of eps, in units of ``per_unit`` observations."""
        known: dict[str, Any] = {"mean": mean, "variance": variance, "transform": self.link[1], **self.options}
        methods = {"fixed": "fixed", "monitored": "mixture"}
        return {
            name: math.ceil(sample_size(eps, self.family, method=x, **known) / per_unit) for name, x in methods.items()
        }


def verdict_of(credible: Interval, region: Interval, errors: Any = (0.0, 0.0)) -> str:
    """``errors`` are the Monte Carlo errors of the credible endpoints, two of which are forgiven."""
    low, high = np.add(credible.lower, 2 * errors[0]), np.subtract(credible.upper, 2 * errors[1])
    if np.any((credible.upper < region.lower) | (credible.lower > region.upper)):
        return "conflict"
    return "consistent" if np.all((low >= region.lower) & (high <= region.upper)) else "prior-driven"


def with_endpoints(check: Check, peak: Any, distances: np.ndarray, skipped: Any = False) -> Check:
    """Add the endpoint report. Endpoints on the edge of the parameter space are ``skipped``."""
    sides = np.sign([peak - check.credible.lower, check.credible.upper - peak])
    roots = np.where(skipped, np.inf, sides * np.sqrt(2 * distances.clip(0)))
    check = dataclasses.replace(
        check, distances=tuple(distances), signed_roots=tuple(roots), approximate_error=ndtr(-roots).sum(axis=0)
    )
    return with_level(check, "fixed", lambda distance: 2 * math.exp(-distance)) if len(check.targets) == 1 else check


def with_level(check: Check, name: str, level: Callable[[float], float], calibrated: float | None = None) -> Check:
    """Add the smallest level of one method whose region fits inside the credible interval."""
    nearest = min(check.signed_roots)
    found = min(1.0, level(nearest**2 / 2)) if nearest > 0 else 1.0
    benchmark = min(1.0, level(ndtri((1 + check.prob) / 2) ** 2 / 2) if calibrated is None else calibrated)
    return dataclasses.replace(
        check, levels={**check.levels, name: found}, calibrated_levels={**check.calibrated_levels, name: benchmark}
    )


def overdispersion(
    family: str, y: np.ndarray, mean: Any, sizes: Any, options: dict[str, float], fitted: int = 1
) -> float | None:
    """How many times the family's variance the data have, if that is surely and materially above 1."""
    if family == "poisson":
        variance = sizes * mean + 0 * y
        excess = 1 / variance
    elif family == "bernoulli" and np.max(sizes) > 1:
        variance = sizes * mean * (1 - mean) + 0 * y
        excess = (1 - 6 * mean * (1 - mean)) / variance
    elif family in ("exponential", "gamma"):
        variance, excess = mean**2 / options.get("shape", 1) + 0 * y, 6 / options.get("shape", 1) + 0 * y
    elif "sigma" in options:
        variance, excess = options["sigma"] ** 2 + 0 * y, 0 * y
    else:
        return None
    used = variance > 1e-8 * np.max(variance)
    pearson, freedom = ((y - sizes * mean) ** 2 / variance)[used].sum(), used.sum() - fitted
    is_sure = freedom > 0 and pearson - freedom > 3.5 * math.sqrt(max((2 + excess[used]).sum(), 1e-12))
    return float(pearson / freedom) if is_sure and pearson > 1.1 * freedom else None


def voided(check: Check, family: str, ratio: float) -> Check:
    name = "Binomial" if family == "bernoulli" else family.capitalize()
    return dataclasses.replace(
        check,
        verdict="void",
        guarantee="none",
        levels={},
        explanation=(
            f"the data are overdispersed, with {ratio:.2f} times the {name} variance, so the {name} guarantee does not "
            f"hold, and both intervals are about {math.sqrt(ratio):.2f} times too narrow. Fit a model with its own "
            "dispersion, such as a negative binomial for counts, and check that."
        ),
    )


def check_mean(check: Check, sample: MeanSample, errors: Any, monitored: bool, n: int | None) -> Check:
    """Complete a check that holds only the credible interval."""
    y, (to_mean, to_target) = sample.values, sample.link
    t, total, alpha = float(sample.sizes.sum()), float(y.sum()), 1 - check.prob
    squares = float(((y - y.mean()) ** 2).sum())
    # Without monitoring, the mixture and the horizon only describe the data, and may use their size.
    tuning = n or (None if monitored else math.ceil(t))
    options: dict[str, Any] = sample.options
    rule = Rule(sample.family, alpha, "mixture" if monitored else "fixed", tuning, **options)
    with np.errstate(all="ignore"):
        region = Interval(*np.sort(to_target(np.array(rule.bounds(t, total, squares)))).tolist())
        ends = to_mean(np.array(check.credible))
        skipped = np.isin(ends, rule.support)
        method = f"{sample.family} KL region, " + ("valid under monitoring" if monitored else "for a fixed sample size")
        verdict = verdict_of(check.credible, region, errors)
        check = dataclasses.replace(check, kl=region, verdict=verdict, guarantee="exact", method=method)
        check = with_endpoints(check, to_target(total / t), rule.distance(t, total, ends, squares), skipped)
        check = with_level(
            check, "peeling", lambda d: thresholds.peeling_level(rule.peeling, d, max(n or 1, math.ceil(t)))
        )
        against = np.where(skipped, np.inf, rule.evidence_against(t, total, ends, squares)).min()
        benchmark = Rule("normal", rho=rule.rho, method="mixture", sigma=1).evidence_against(
            t, 0, ndtri(alpha / 2) / t**0.5
        )
        check = with_level(check, "mixture", lambda _: float(np.exp(-against)), float(np.exp(-benchmark)))
        ratio = overdispersion(sample.family, y, total / t, sample.sizes, sample.options)
    return voided(check, sample.family, ratio) if ratio else check
