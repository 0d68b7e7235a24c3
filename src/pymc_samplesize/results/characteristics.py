"""How a study behaves over repetitions: its errors, its bias and its coverage."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from pymc_samplesize.criteria import Criterion, first_claim
from pymc_samplesize.criteria.base import Mistake
from pymc_samplesize.laws.sample import Sample, binomial_error
from pymc_samplesize.results.labelled import without_single_target
from pymc_samplesize.results.sequential import OUTCOMES, PROGRESS
from pymc_samplesize.search.solver import Solver
from pymc_samplesize.search.stopping import Stopped
from pymc_samplesize.sizes import Looks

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


def mistakes(criteria: Sequence[Criterion], sample: Sample, met: np.ndarray) -> dict[str, Mistake]:
    """The criteria's own, in each study."""
    found: dict[str, Mistake] = {}
    for each in (x for x in criteria if x.has_mistakes):
        found = each.mistakes(sample.posterior(), sample.truth, met) | found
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
        figures = averaged(mistakes(criteria, sample, sample.met(criteria)), sample.weights)
    worst = {name: np.nanargmax(mean) for name, (mean, _) in figures.items() if np.isfinite(mean).any()}
    return {name: (float(figures[name][0][at]), float(figures[name][1][at])) for name, at in worst.items()}


def table(figures: dict[str, Figure], labels: Sequence[str]) -> "xr.Dataset":
    import xarray as xr

    columns = {}
    for name, pair in figures.items():
        for end, x in zip(("", "_se"), pair, strict=True):
            columns[name + end] = ("target", x) if len(x) == len(labels) else ((), x[0])
    return without_single_target(xr.Dataset(columns, {"target": list(labels)}))


def _mean(values: np.ndarray) -> Figure:
    return _ratio(values[:, None], np.ones((len(values), 1)))


def at_stopping(stopped: Stopped, criteria: Sequence[Criterion], looks: Looks, prob: float) -> "xr.Dataset":
    """Each study counts as it stood at the look at which it stopped."""
    samples, pick = stopped.samples, stopped.at_stopping
    truth, labels = samples[0].truth, samples[0].labels
    with np.errstate(all="ignore"):
        estimate, ranks = pick([x.posterior().mean for x in samples]), pick([x.ranks() for x in samples])
        met = np.broadcast_to((stopped.outcome == 0)[:, None], truth.shape)
        found = characteristics(criteria, labels, truth, met, estimate, ranks, prob)
        each_look = [mistakes(criteria, x, met) for x in samples]
        own = {
            name: (pick([x[name][0] for x in each_look]), pick([x[name][1] for x in each_look]))
            for name in each_look[0]
        }
        found |= averaged(own, np.ones(len(truth)))
    subjects, events, time = pick([x.progress for x in samples]).T
    sizes = {"expected_n": subjects, "expected_events": events, "expected_duration": time}
    if np.isnan(time).any():
        sizes = {"expected_n": np.take(looks.at, stopped.look)}
    labelled = table(found, labels)
    for name, values in (sizes | {"stops_early": stopped.look < len(samples) - 1}).items():
        labelled[name], labelled[f"{name}_se"] = (x[0] for x in _mean(1.0 * values))
    return labelled


def stopping_table(stopped: Stopped, looks: Looks) -> "xr.DataArray":
    import xarray as xr

    count, dim = len(stopped.look), "n" if looks.by == "rows" else looks.by
    cells = np.bincount(stopped.look * len(OUTCOMES) + stopped.outcome, minlength=len(looks.at) * len(OUTCOMES))
    chances = cells.reshape(len(looks.at), -1) / count
    coords = {dim: list(looks.at), "outcome": list(OUTCOMES), "se": ((dim, "outcome"), binomial_error(chances, count))}
    if not np.isnan(means := np.array([x.progress.mean(axis=0) for x in stopped.samples])).any():
        coords |= {name: (dim, x) for name, x in zip(PROGRESS, means.T, strict=True)}
    return xr.DataArray(chances, coords, (dim, "outcome"), name="stopping")


def at_size(solver: Solver, n: int, criteria: Sequence[Criterion], prob: float, datasets: int | None) -> "xr.Dataset":
    criteria = solver.about(criteria)
    [sample] = solver.samples([n], datasets, criteria)
    with np.errstate(all="ignore"):
        met, estimate = sample.met(criteria), sample.posterior().mean
        found = characteristics(criteria, solver.labels, sample.truth, met, estimate, sample.ranks(), prob)
        found |= averaged(mistakes(criteria, sample, met), sample.weights)
    is_judged = np.any([each.applies_to(solver.labels) for each in criteria], axis=0)
    found["assurance"] = (
        np.where(is_judged, found["assurance"][0], np.nan),
        np.where(is_judged, found["assurance"][1], np.nan),
    )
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
