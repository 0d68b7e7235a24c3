"""What a plan reports about the studies behind it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from pymc_samplesize.criteria import Criterion
from pymc_samplesize.engines.ladder import engine_names, rung
from pymc_samplesize.errors import SizeRefused, Unreliable
from pymc_samplesize.laws.simulated import SimulatedLaw, rescaled, standard_error
from pymc_samplesize.progress import TimeUp
from pymc_samplesize.results import labelled
from pymc_samplesize.search.root import SizeEstimate, crossing_level
from pymc_samplesize.simulation.execution.block import BLOCK, Overflow
from pymc_samplesize.simulation.fitted import FittedSample
from pymc_samplesize.simulation.studies import Studies


def law_near(root: SizeEstimate, criterion: Criterion, n: int) -> SimulatedLaw:
    """The law at n, from the studies at the anchor and the change from there to its neighbour."""
    if root.anchor == root.neighbour or (n in (root.anchor, root.neighbour) and not root.shift):
        return (root.results if n == root.anchor else root.paired).law(criterion)
    level, here, there = (
        max(float(criterion.shortfall(x.law(criterion)).max()), 1e-300)
        for x in (root.results, root.results.first(len(root.paired)), root.paired)
    )
    shortfall = crossing_level(root.anchor, level, root.neighbour, level * there / here, n) * math.exp(root.shift)
    return rescaled(root.results.law(criterion), criterion, shortfall)


def success(root: SizeEstimate, criteria: Sequence[Criterion], n: int, group: int) -> tuple[float, float]:
    """The chance that one study meets every goal for every element, and its standard error."""
    laws = [law_near(root, each, n) for each in criteria]
    met = np.all([law.met(each.bound) for law, each in zip(laws, criteria, strict=True)], axis=(0, 2))
    error, _ = standard_error(lambda factors: np.average(met, weights=laws[0].weights * factors), len(met), group)
    return min(float(laws[0].weights @ met), 1.0), float(error)


def curve(studies: Studies, root: SizeEstimate, criterion: Criterion, n: int) -> xr.Dataset:
    """The criterion from a quarter of n to twice n. Where fits or sizes are dear, at only a few sizes."""
    engine = studies.engine(root.anchor)
    count = max(BLOCK, engine.budget.usual // (2 if criterion.located and engine.is_light else 8))
    if engine.is_light and studies.setup.compiles_once:
        shares: Sequence[float] = (0.25, 0.35, 0.5, 0.7, 1, 1.45, 2)
    else:
        shares = (0.5, 1) if root.anchor != root.neighbour else (0.5, 1, 1.4)
    found = {root.neighbour: root.paired, root.anchor: root.results}
    for share in () if root.ran_out else shares:
        size = max(1, round(share * n))
        if all(max(size / other, other / size) > 1.15 for other in found):
            with suppress(SizeRefused, Unreliable, Overflow, TimeUp):
                found[size] = studies.run(size, count)
    laws = {size: found[size].law(criterion) for size in sorted(found)}
    figures = [(*law.with_error(criterion.achieved, studies.truths.group), law) for law in laws.values()]
    return labelled.curve_table(criterion, list(laws), figures)


def diagnostics(studies: Studies, n: int, results: FittedSample) -> dict[str, Any]:
    fits, findings, choice = results.fits, studies.findings(n), studies.choice(n)
    counts = {name: int((fits.engine == name).sum()) for name in engine_names()}
    engine = max(counts, key=counts.__getitem__)
    calibration = findings.get("calibration")
    found = {
        "engine": engine,
        "description": rung(engine).description,
        "method": choice.method,
        "reason": choice.reason,
        "fitted_n": n,
        "datasets": len(fits),
        **{f"fits_{name}": count for name, count in counts.items()},
        "doubtful_fits": int((~fits.ok).sum()),
        "min_ess": float(np.fmin.reduce(fits.ess)),
        "max_pareto_k": float(np.fmax.reduce(fits.pareto_k[fits.ess > 0], initial=np.nan)),
        "max_r_hat": float(np.fmax.reduce(fits.r_hat)),
        "divergences": int(fits.divergences.sum()),
        "fit_noise": float(np.sqrt(np.nanmean(np.nan_to_num(fits.noise / fits.variance**2)))),
        "mode_checks": findings.get("mode_checks", 0),
        "calibration": calibration.ratio if calibration else math.nan,
        "calibration_se": calibration.error if calibration else math.nan,
        "thinned": bool(fits.is_approximate.any()),
        **{name: findings.get(name, math.nan) for name in ("refitted", "resimulated", "bias", "bias_se")},
    }
    return {name: x for name, x in found.items() if not (isinstance(x, float) and math.isnan(x))}


def verdict(found: dict[str, Any]) -> str:
    """A check that fails moves the search to a stronger engine, or ends it, so a finished plan has passed them all."""
    outcome = "passed" if "bias" in found else "not finished"
    return f"{outcome}, on {found['datasets']:,} simulated studies; details are in plan.diagnostics"


def in_words(found: dict[str, Any]) -> str:
    words = [
        f"{found['datasets']:,} studies were fitted near the answer, at n = {found['fitted_n']:,}, and none was dropped"
    ]
    words += [
        f"{found[f'fits_{name}']:,} of them went to {name}"
        for name in engine_names()
        if name != found["engine"] and found[f"fits_{name}"]
    ]
    if found["doubtful_fits"]:
        words.append(f"{found['doubtful_fits']} failed every engine's checks, too few to move n")
    if found["thinned"]:
        words.append("a weighted sample of rows stood for each large study")
    words.append(f"noise of {found['fit_noise']:.1%} in each fit was taken out")
    routes = {
        "refitted": "were refitted by a stronger engine",
        "resimulated": "were simulated afresh without shortcuts",
    }
    if taken := [f"{found[name]} {how}" for name, how in routes.items() if found.get(name)]:
        words.append(
            f"{' and '.join(taken)}, and the bias found, {found['bias']:+z.1%} ± {found['bias_se']:.1%}, is allowed for"
        )
    if found["mode_checks"]:
        words.append(f"other starts found no mode that matters in {found['mode_checks']} studies")
    if "calibration" in found:
        words.append(
            f"squared error over posterior variance is {found['calibration']:.2f} ± "
            f"{found['calibration_se']:.2f} (1 is right)"
        )
    return "; ".join(words)
