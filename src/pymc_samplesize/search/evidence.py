"""What a plan reports about the studies behind it."""

import math
from typing import Any

import numpy as np
import xarray as xr

from pymc_samplesize.criteria import Criterion
from pymc_samplesize.engines.fits import ENGINE_NAMES
from pymc_samplesize.results import labelled
from pymc_samplesize.search.root import Root, crossing_level
from pymc_samplesize.simulation.block import forms
from pymc_samplesize.simulation.law import standard_error
from pymc_samplesize.simulation.studies import Results, Studies


def success(root: Root, criterion: Criterion, group: int) -> tuple[float, float]:
    """The chance that one study of the plan's n meets the goal for every element, and its standard error."""
    for n, results in ((root.anchor, root.results), (root.neighbour, root.paired)):
        if n == root.n:
            law, bound = results.law(criterion), criterion.bound
            break
    else:
        # The studies were fitted at a nearby size, so scale the bound as the level changes from there to n.
        here, there = (
            criterion.level(x.law(criterion)).max() for x in (root.results.first(len(root.paired)), root.paired)
        )
        law = root.results.law(criterion)
        bound = criterion.bound * here / crossing_level(root.anchor, here, root.neighbour, there, root.n)
    error, _ = standard_error(lambda factors: law.reweighted(factors).all_below(bound), len(law.weights), group)
    return min(law.all_below(bound), 1.0), float(error)


def interval_length(root: Root) -> float:
    """The mean length of the 95% interval at the plan's n, for the widest element."""
    level, here, there = (
        np.average(x.fits.length, axis=0, weights=x.weights).max() ** 2
        for x in (root.results, root.results.first(len(root.paired)), root.paired)
    )
    return float(np.sqrt(level * crossing_level(root.anchor, 1, root.neighbour, there / here, root.n)))


def diagnostics(studies: Studies, n: int, results: Results) -> dict[str, Any]:
    fits, findings, choice = results.fits, studies.findings(n), studies.choice(n)
    counts = np.bincount(fits.engine, minlength=len(ENGINE_NAMES))
    calibration = findings.get("calibration")
    layout = studies.setup.growth.at(n)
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
        "thinned": bool(np.isnan(fits.rank).any() and any(f.share_simulated(layout) < 1 for f in forms(layout, False))),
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


def simulations(studies: Studies, n: int, results: Results) -> xr.DataTree:
    fits, parameters = results.fits, studies.setup.growth.at(n).reading.parameters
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
            "rank": fits.rank,
        },
        statistics={
            "weight": results.weights,
            "engine": np.array(ENGINE_NAMES)[fits.engine],
            "passed": fits.ok,
            **{name: getattr(fits, name) for name in ("ess", "pareto_k", "r_hat", "divergences")},
        },
        dims=parameters.dims,
        coords=parameters.coords,
    )
