"""Pictures of frequentist checks, and of the checks on the engines."""

import numpy as np
import xarray as xr
from arviz_stats import ecdf_utils
from matplotlib.axes import Axes

from pymc_samplesize.kl import MultinomialRegion
from pymc_samplesize.plots.canvas import LINES, colour, in_percent, in_whole_numbers, label
from pymc_samplesize.results.check import Check
from pymc_samplesize.results.coverage import Coverage
from pymc_samplesize.results.verification import Verification

_MOST_POINTS, _MOST_LINES = 2000, 4
_CORNERS = np.array([[0, 0], [1, 0], [0.5, 0.75**0.5]])


def track(table: xr.Dataset, ax: Axes) -> None:
    table = table.isel(t=np.unique(np.linspace(0, table.sizes["t"] - 1, _MOST_POINTS).astype(int)))
    t, level = table["t"].values, f"{100 * table.attrs['prob']:g}%"
    ax.fill_between(
        t,
        table["credible_lower"],
        table["credible_upper"],
        color=colour(0),
        alpha=0.3,
        lw=0,
        label=f"{level} credible interval",
    )
    ax.plot(t, table["mean"], color=colour(0), lw=1, label="Posterior mean")
    validity = "void: the data are overdispersed" if table.attrs["overdispersed"] else "valid at all times"
    ax.plot(t, table["kl_lower"], "k--", lw=1, label=f"{level} KL sequence, {validity}")
    ax.plot(t, table["kl_upper"], "k--", lw=1)
    # The first intervals are so wide that they would flatten the rest.
    later = table.isel(t=slice(len(t) // 20, None)).to_dataarray().values
    ax.set_ylim(np.min(later[np.isfinite(later)]), np.max(later[np.isfinite(later)]))
    in_whole_numbers(ax.xaxis)
    label(ax, "The estimate as the data arrive", "Observations so far", table.attrs["target"])


def regions(check: Check, ax: Axes) -> None:
    credible = f"{100 * check.prob:g}% credible interval"
    if isinstance(check.region, MultinomialRegion) and len(check.targets) == 3:
        return simplex(check.region, ax, check.targets)
    if len(check.targets) == 2 and hasattr(check.region, "outline"):
        (left, bottom), (right, top) = check.credible
        ax.fill(
            *check.region.outline().T,
            facecolor=colour(0),
            edgecolor=colour(0),
            alpha=0.3,
            label=f"Joint region ({check.guarantee})",
        )
        ax.plot(
            [left, right, right, left, left],
            [bottom, bottom, top, top, bottom],
            "k--",
            lw=1,
            label=f"{credible} of each",
        )
        return label(ax, f"Verdict: {check.verdict}", *check.targets)
    _bars(ax, check.targets, {credible: check.credible, f"KL region (guarantee: {check.guarantee})": check.kl})
    return label(ax, f"Verdict: {check.verdict}", "Value", "Target")


def _bars(ax: Axes, names: list[str], intervals: dict) -> None:
    rows = np.arange(len(names))
    for i, (name, (low, high)) in enumerate(intervals.items()):
        ax.hlines(rows + 0.2 * i, low, high, color=colour(i), ls=LINES[i], lw=3, label=name)
    ax.set_yticks(rows + 0.1 * (len(intervals) - 1), names, parse_math=False)
    ax.set_ylim(len(names) - 0.3, -0.5)


def simplex(region: MultinomialRegion, ax: Axes, names: list[str] | None = None) -> None:
    if region.counts.ndim > 1:
        raise ValueError("Draw one region at a time, and not a sequence or several streams of them.")
    names = names or [f"Category {i}" for i in range(len(region.counts))]
    title = f"KL region after {region.counts.sum():,.0f} observations"
    if len(names) != 3:
        _bars(ax, names, {"Intervals that hold together": (region.lower, region.upper)})
        return label(ax, title, "Probability", "Category")
    shares = region.counts / region.counts.sum() if region.counts.any() else np.full(3, 1 / 3)
    angles = np.linspace(0, 2 * np.pi, 361)[:, None]
    steps = np.cos(angles - 2 * np.pi / 3 * np.arange(3))
    low, high = np.zeros((len(steps), 1)), np.full((len(steps), 1), 1.5)
    for _ in range(30):
        points = shares + (middle := (low + high) / 2) * steps
        inside = (
            (points >= 0).all(axis=1) & region.contains(points.clip(0) / points.clip(0).sum(axis=1, keepdims=True))
        )[:, None]
        low, high = np.where(inside, middle, low), np.where(inside, high, middle)
    for i, name in enumerate(names):
        own, following, last = np.roll(_CORNERS, -i, axis=0)
        for share in (0, 0.2, 0.4, 0.6, 0.8):
            ends = share * own + (1 - share) * np.array([following, last])
            ax.plot(*ends.T, color="0.85" if share else "k", lw=0.8, zorder=0)
            if share:
                ax.annotate(
                    f"{share:.0%}",
                    ends[1] + 0.13 * ((own + last) / 2 - following) / 2,
                    ha="center",
                    va="center",
                    fontsize=8,
                )
        ax.annotate(name, (own[0], own[1] + (0.05 if i == 2 else -0.1)), ha="center", va="center")
    ax.fill(*((shares + low * steps) @ _CORNERS).T, facecolor=colour(0), edgecolor="k", alpha=0.5, label="Region")
    ax.plot(*shares @ _CORNERS, "k+", label="Observed shares")
    ax.set(aspect="equal", xlim=(-0.15, 1.15), ylim=(-0.15, 0.98))
    ax.set_axis_off()
    return label(ax, title, "", "")


def coverage(result: Coverage, ax: Axes) -> None:
    bars = None if result.exact else [result.coverage - result.lower, result.upper - result.coverage]
    name = "Exact" if result.exact else "With Monte Carlo bars that hold together"
    ax.errorbar(result.truth, result.coverage, bars, color=colour(0), marker="o", ls="", capsize=3, label=name)
    ax.axhline(result.required, color="k", ls="--", lw=1, label=f"Required = {result.required:.0%}")
    in_percent(ax.yaxis)
    watched = ", watched" * (result.looks > 1)
    label(
        ax,
        f"Coverage at n = {result.n:,}{watched}: {result.verdict}",
        f"True {result.target}",
        "Share of intervals that hold the truth",
    )


def calibration(simulations: xr.DataTree, ax: Axes) -> None:
    if "prior_sbc" not in simulations.children:
        raise ValueError(
            "Ranks are uniform only where true values come from the model's own prior. Plot plan.verify()."
        )
    ranks, grid = simulations["prior_sbc"], np.linspace(0, 1, 201)
    count = ranks.sizes["draw"]
    gaps = {name: ecdf_utils.compute_ecdf(x.values.ravel(), grid) - grid for name, x in ranks.data_vars.items()}
    pointwise = ecdf_utils.simulate_confidence_bands(count, 1, grid[1:-1], 0.95, 400, np.random.default_rng(0))
    band = np.pad(ecdf_utils.get_pointwise_confidence_band(pointwise, count, grid[1:-1]) - grid[1:-1], ((0, 0), (1, 1)))
    ax.fill_between(grid, *band, color="0.88", lw=0, label="Monte Carlo band, about 95%")
    for i, name in enumerate(sorted(gaps, key=lambda name: -np.abs(gaps[name]).max())[:_MOST_LINES]):
        ax.plot(grid, gaps[name], LINES[i], color=colour(i), label=f"Ranks of {name}")
    label(
        ax,
        f"Calibration of {count:,} posteriors",
        "Posterior probability below the true value",
        "ECDF of the ranks, less uniform",
    )


def verification(result: Verification, ax: Axes) -> None:
    theirs, ours = (result.table[name].values ** 0.5 for name in ("u2_reference", "u2"))
    errors = 2 * theirs / np.sqrt(2 * result.table["ess"].values[:, None])
    ax.errorbar(
        theirs.ravel(),
        ours.ravel(),
        xerr=errors.ravel(),
        color=colour(0),
        marker="o",
        ls="",
        ms=4,
        label="Studies, ± 2 Monte Carlo SE",
    )
    ax.axline((theirs.mean(),) * 2, slope=1, color="k", ls="--", lw=1, label="Equal")
    label(
        ax,
        f"The same data fitted twice, at n = {result.n:,}",
        "Posterior SD from pm.sample",
        f"Posterior SD from the {result.engine} engine",
    )
