"""How a study behaves over repetitions: its errors, its bias and its coverage."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_samplesize.criteria import Assurance, Criterion
from pymc_samplesize.results.labelled import without_single_target

if TYPE_CHECKING:
    import xarray as xr

type Figure = tuple[np.ndarray, np.ndarray]


def _ratio(top: np.ndarray, bottom: np.ndarray) -> Figure:
    """Of two sums over studies, with its standard error. NaN where there is nothing to divide by."""
    total = np.where(bottom.sum(axis=0) > 0, bottom.sum(axis=0), np.nan)
    ratio = top.sum(axis=0) / total
    return ratio, np.sqrt(((top - ratio * bottom) ** 2).sum(axis=0)) / total


def _rate(events: np.ndarray, among: np.ndarray) -> Figure:
    rate, count = _ratio(events & among, among)[0], among.sum(axis=0)
    return rate, binomial_error(rate, count.clip(1))


def binomial_error(rate: Any, count: Any) -> Any:
    """The standard error of a rate from ``count`` studies. It is not 0 just because all of them agreed."""
    smoothed = (rate * count + 0.5) / (count + 1)
    return np.sqrt(smoothed * (1 - smoothed) / count)


def characteristics(
    criteria: Sequence[Criterion],
    labels: Sequence[str],
    truth: np.ndarray,
    met: np.ndarray,
    estimate: np.ndarray,
    ranks: np.ndarray,
    prob: float,
) -> dict[str, Figure]:
    """From arrays of (studies, elements). Errors of the claim are for the first ``Assurance``."""
    everyone, error = np.ones_like(met), estimate - truth
    squared, squared_se = _ratio(error**2, everyone)
    found = {
        "assurance": _rate(met, everyone),
        "bias": _ratio(error, everyone),
        "rmse": (np.sqrt(squared), squared_se / (2 * np.sqrt(squared))),
        "coverage": _rate(np.abs(ranks - 0.5) <= prob / 2, everyone),
    }
    if claim := next((each for each in criteria if isinstance(each, Assurance)), None):
        is_true, claimed, null = claim.is_true(truth), everyone & claim.applies_to(labels), np.mean(claim.edges)
        found |= {
            "power": _rate(met, claimed & is_true),
            "false_positive_rate": _rate(met, claimed & ~is_true),
            "false_claims": _rate(~is_true, claimed & met),
        }
        if claim.within is None:
            counted = claimed & met & ~np.isclose(truth, null, rtol=1e-12, atol=0)
            found["sign_error"] = _rate((estimate - null) * (truth - null) < 0, counted)
            found["exaggeration"] = _ratio(np.abs(estimate - null) * counted, np.abs(truth - null) * counted)
    return found


def table(figures: dict[str, Figure], labels: Sequence[str]) -> "xr.Dataset":
    import xarray as xr

    columns = {
        name + end: ("target", x) for name, pair in figures.items() for end, x in zip(("", "_se"), pair, strict=True)
    }
    return without_single_target(xr.Dataset(columns, {"target": list(labels)}))
