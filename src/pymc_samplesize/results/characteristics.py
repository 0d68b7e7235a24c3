"""How a study behaves over repetitions: its errors, its bias and its coverage."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from pymc_samplesize.criteria import Criterion, first_claim
from pymc_samplesize.criteria.base import Mistake
from pymc_samplesize.laws.sample import Sample, binomial_error
from pymc_samplesize.results.labelled import without_single_target
from pymc_samplesize.search.solver import Solver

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


def characteristics(
    criteria: Sequence[Criterion],
    labels: Sequence[str],
    truth: np.ndarray,
    met: np.ndarray,
    estimate: np.ndarray,
    ranks: np.ndarray,
    prob: float,
) -> dict[str, Figure]:
    """From arrays of (studies, elements). Errors of the claim are for the first criterion that makes one."""
    everyone, error = np.ones_like(met), estimate - truth
    squared, squared_se = _ratio(error**2, everyone)
    found = {
        "assurance": _rate(met, everyone),
        "bias": _ratio(error, everyone),
        "rmse": (np.sqrt(squared), squared_se / (2 * np.sqrt(squared))),
        "coverage": _rate(np.abs(ranks - 0.5) <= prob / 2, everyone),
    }
    if claiming := first_claim(criteria):
        criterion, claim = claiming
        is_true, claimed, null = claim.is_true(truth), everyone & criterion.applies_to(labels), np.mean(claim.edges)
        found |= {
            "power": _rate(met, claimed & is_true),
            "false_positive_rate": _rate(met, claimed & ~is_true),
            "false_claims": _rate(~is_true, claimed & met),
        }
        if claim.side != "within":
            counted = claimed & met & ~np.isclose(truth, null, rtol=1e-12, atol=0)
            found["sign_error"] = _rate((estimate - null) * (truth - null) < 0, counted)
            found["exaggeration"] = _ratio(np.abs(estimate - null) * counted, np.abs(truth - null) * counted)
    return found


def mistakes(criteria: Sequence[Criterion], sample: Sample) -> dict[str, Mistake]:
    """The criteria's own, in each study."""
    found: dict[str, Mistake] = {}
    for each in (x for x in criteria if x.has_mistakes):
        found = each.mistakes(sample.posterior(), sample.truth, sample.met(criteria)) | found
    return found


def averaged(found: Mapping[str, Mistake], weights: np.ndarray) -> dict[str, Figure]:
    figures = {}
    for name, (values, among) in found.items():
        mean, error = _ratio(np.where(among, values, 0) * weights[:, None], among * weights[:, None])
        least = binomial_error(0, among.sum(axis=0).clip(1)) if values.dtype == bool else 0
        figures[name] = mean, np.maximum(error, least)
    return figures


def error_rates(criteria: Sequence[Criterion], sample: Sample) -> dict[str, tuple[float, float]]:
    """For the element that does worst."""
    with np.errstate(all="ignore"):
        figures = averaged(mistakes(criteria, sample), sample.weights)
    worst = {name: np.nanargmax(mean) for name, (mean, _) in figures.items() if np.isfinite(mean).any()}
    return {name: (float(figures[name][0][at]), float(figures[name][1][at])) for name, at in worst.items()}


def table(figures: dict[str, Figure], labels: Sequence[str]) -> "xr.Dataset":
    import xarray as xr

    columns = {}
    for name, pair in figures.items():
        for end, x in zip(("", "_se"), pair, strict=True):
            columns[name + end] = ("target", x) if len(x) == len(labels) else ((), x[0])
    return without_single_target(xr.Dataset(columns, {"target": list(labels)}))


def at_size(solver: Solver, n: int, criteria: Sequence[Criterion], prob: float, datasets: int | None) -> "xr.Dataset":
    criteria = solver.about(criteria)
    [sample] = solver.samples([n], datasets, criteria)
    with np.errstate(all="ignore"):
        met, estimate = sample.met(criteria), sample.posterior().mean
        found = characteristics(criteria, solver.labels, sample.truth, met, estimate, sample.ranks(), prob)
        found |= averaged(mistakes(criteria, sample), sample.weights)
    if solver.is_exact:
        chance, is_fixed = solver.chance(n, criteria, datasets)[0], np.ptp(sample.truth) == 0
        for name in ("assurance", "power", "false_positive_rate") if is_fixed else ("assurance",):
            if name in found and not np.isnan(found[name][0]):
                found[name] = np.array([chance]), np.zeros(1)
    labelled = table(found, solver.labels)
    if len(criteria) == 1 and criteria[0].has_ceiling:
        labelled["ceiling"] = labelled["assurance"].copy(
            data=solver.ceiling(criteria[0]).reshape(labelled["assurance"].shape)
        )
    return labelled
