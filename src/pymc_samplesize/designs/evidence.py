"""What a plan reports about the studies behind it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr
from scipy.optimize import brentq

from pymc_samplesize.criteria import Criterion
from pymc_samplesize.engines.fits import ENGINE_NAMES
from pymc_samplesize.errors import ModelError
from pymc_samplesize.laws.simulated import SimulatedLaw, standard_error
from pymc_samplesize.results import labelled
from pymc_samplesize.search.root import SizeEstimate, crossing_level
from pymc_samplesize.simulation.datasets.compression import forms
from pymc_samplesize.simulation.execution.block import Overflow
from pymc_samplesize.simulation.fitted import FittedSample
from pymc_samplesize.simulation.studies import Studies


def rescaled(law: SimulatedLaw, criterion: Criterion, shortfall: float) -> SimulatedLaw:
    """The law with all its values scaled alike, so that the worst element has this shortfall."""
    level = float(criterion.reduce(law).max())

    def excess(log_factor: float) -> float:
        one = SimulatedLaw(np.array([[level * math.exp(log_factor)]]), np.zeros((1, 1)), np.ones(1))
        return float(criterion.shortfall(one)[0]) - shortfall

    return law.scaled(math.exp(brentq(excess, -60, 60))) if excess(-60) < 0 < excess(60) < np.inf else law


def law_near(root: SizeEstimate, criterion: Criterion, n: int) -> SimulatedLaw:
    """The law at n, from the studies at the anchor and the change from there to its neighbour."""
    if n in (root.anchor, root.neighbour):
        return (root.results if n == root.anchor else root.paired).law(criterion)
    level, here, there = (
        max(float(criterion.shortfall(x.law(criterion)).max()), 1e-300)
        for x in (root.results, root.results.first(len(root.paired)), root.paired)
    )
    shortfall = crossing_level(root.anchor, level, root.neighbour, level * there / here, n)
    return rescaled(root.results.law(criterion), criterion, shortfall)


def success(root: SizeEstimate, criteria: Sequence[Criterion], n: int, group: int) -> tuple[float, float]:
    """The chance that one study meets every goal for every element, and its standard error."""
    laws = [law_near(root, each, n) for each in criteria]
    met = np.all([law.met(each.bound) for law, each in zip(laws, criteria, strict=True)], axis=(0, 2))
    error, _ = standard_error(lambda factors: np.average(met, weights=laws[0].weights * factors), len(met), group)
    return min(float(laws[0].weights @ met), 1.0), float(error)


def curve(studies: Studies, root: SizeEstimate, criterion: Criterion, n: int) -> xr.Dataset:
    """The criterion from a quarter of n to twice n. Where fits or sizes are dear, at only a few sizes."""
    rung = studies.choice(root.anchor).rung
    is_cheap = rung.engine == "importance" and not rung.is_nested and studies.setup.compiles_once
    count = {"importance": 2048 if criterion.located else 512, "hmc": 256, "pymc": 128}[rung.engine]
    found = {root.neighbour: root.paired, root.anchor: root.results}
    for share in (
        (0.25, 0.35, 0.5, 0.7, 1, 1.45, 2) if is_cheap else (0.5, 1) if root.anchor != root.neighbour else (0.5, 1, 1.4)
    ):
        size = max(1, round(share * n))
        if all(max(size / other, other / size) > 1.15 for other in found):
            with suppress(ModelError, Overflow):
                found[size] = studies.run(size, count)
    laws = {size: found[size].law(criterion) for size in sorted(found)}
    figures = [(*law.with_error(criterion.achieved, studies.truths.group), law) for law in laws.values()]
    return labelled.curve_table(criterion, list(laws), figures)


def diagnostics(studies: Studies, n: int, results: FittedSample) -> dict[str, Any]:
    fits, findings, choice = results.fits, studies.findings(n), studies.choice(n)
    counts = np.bincount(fits.engine, minlength=len(ENGINE_NAMES))
    calibration = findings.get("calibration")
    model = studies.setup.growth.at(n)
    found = {
        "engine": ENGINE_NAMES[counts.argmax()],
        "method": choice.rung.name.lower(),
        "reason": choice.reason,
        "fitted_n": n,
        "datasets": len(fits),
        **{f"fits_{name}": int(count) for name, count in zip(ENGINE_NAMES, counts, strict=True)},
        "doubtful_fits": int((~fits.ok).sum()),
        "min_ess": float(np.nanmin(fits.ess)),
        "max_pareto_k": float(np.fmax.reduce(fits.pareto_k[fits.ess > 0], initial=findings["audit_pareto_k"])),
        "max_r_hat": float(np.fmax.reduce(fits.r_hat)),
        "divergences": int(fits.divergences.sum()),
        "fit_noise": float(np.sqrt(np.nanmean(np.nan_to_num(fits.noise / fits.variance**2)))),
        "mode_checks": findings["mode_checks"],
        "calibration": calibration.ratio if calibration else math.nan,
        "calibration_se": calibration.error if calibration else math.nan,
        "thinned": bool(np.isnan(fits.rank).any() and any(f.share_simulated(model) < 1 for f in forms(model, None))),
    }
    return {name: x for name, x in found.items() if not (isinstance(x, float) and math.isnan(x))}


def in_words(found: dict[str, Any]) -> str:
    words = [
        f"{found['datasets']:,} studies were fitted near the answer, at n = {found['fitted_n']:,}, and none was dropped"
    ]
    words += [
        f"{found[f'fits_{name}']:,} of them went to {name}"
        for name in ENGINE_NAMES
        if name != found["engine"] and found[f"fits_{name}"]
    ]
    if found["doubtful_fits"]:
        words.append(f"{found['doubtful_fits']} failed every engine's checks, too few to move n")
    if found["thinned"]:
        words.append("a weighted sample of rows stood for each large study")
    words.append(f"smallest ESS {found['min_ess']:.0f}, which is ample when fits are averaged")
    if "max_pareto_k" in found:
        words.append(f"largest Pareto k {found['max_pareto_k']:.2f}")
    if "max_r_hat" in found:
        words.append(f"largest R-hat {found['max_r_hat']:.2f}, {found['divergences']:,} divergences in all")
    words.append(f"noise of {found['fit_noise']:.1%} in each fit was taken out")
    if found["mode_checks"]:
        words.append(f"other starts found no mode that matters in {found['mode_checks']} studies")
    if "calibration" in found:
        words.append(
            f"squared error over posterior variance is {found['calibration']:.2f} ± "
            f"{found['calibration_se']:.2f} (1 is right)"
        )
    return "; ".join(words)


def simulations(studies: Studies, n: int, results: FittedSample, criterion: Criterion | None = None) -> xr.DataTree:
    fits, parameters = results.fits, studies.setup.growth.at(n).functions.parameters
    with np.errstate(all="ignore"):
        truth = studies.true_values(n, len(results))
    return labelled.simulation_tree(
        n=n,
        targets=studies.setup.labels,
        truth=truth,
        summaries={
            "truth": results.truth,
            "mean": fits.mean,
            "variance": fits.variance,
            "variance_mcse": np.sqrt(fits.noise),
            "rank": results.ranks(),
            **({"statistic": criterion.shown(results.law(criterion).noiseless)} if criterion else {}),
        },
        statistics={
            "weight": results.weights,
            "engine": np.array(ENGINE_NAMES)[fits.engine],
            "passed": fits.ok,
            **{name: getattr(fits, name) for name in ("ess", "pareto_k", "r_hat", "divergences")},
        },
        priors_agree=studies.setup.priors_agree,
        dims=parameters.dims,
        coords=parameters.coords,
    )
