"""Pictures of how a plan fares when the truth, or the prior, is another."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from pymc_samplesize.plots.canvas import LINES, MARKERS, colour, in_percent, label


def _rates(ax: Axes, x: np.ndarray, table: xr.Dataset, name: str, style: int = 0) -> None:
    errors, order = 2 * table["success_se"].values, np.argsort(x)
    ax.errorbar(
        x[order],
        table["success_rate"].values[order],
        errors[order] if errors.any() else None,
        color=colour(style),
        ls=LINES[style % len(LINES)],
        marker=MARKERS[style % len(MARKERS)],
        ms=4,
        capsize=2,
        label=name + ", ± 2 Monte Carlo SE" * bool(errors.any() and not style),
    )
    ax.set_ylim(-0.03, 1.03)
    in_percent(ax.yaxis)


def robustness(table: xr.Dataset, ax: Axes) -> None:
    table = table.sortby("value")
    x, needed, k = table["value"].values, table["k_star"].values, table.attrs["k"]
    _rates(ax, x, table, "Success rate")
    fine = np.linspace(x[0], x[-1], 600)
    if (beyond := np.interp(fine, x, needed) > k).any():
        ax.fill_between(
            fine,
            -1,
            2,
            where=beyond.tolist(),
            facecolor="none",
            edgecolor="0.75",
            hatch="//",
            lw=0,
            label=f"k* above the plan's k = {k:g}",
        )
    right = ax.twinx()
    right.plot(x, needed, "--", color=colour(1))
    right.spines["right"].set_visible(True)
    right.set(
        ylabel="k* that the true value needs",
        ylim=np.array([-0.03, 1.03]) * max(k, needed[np.isfinite(needed)].max(initial=1)),
    )
    ax.plot([], [], "--", color=colour(1), label="k*, on the right axis")
    label(
        ax,
        f"The plan of n = {table.attrs['n']:,} at other true values",
        f"True {table.attrs['name']}",
        f"Chance that u is below {table.attrs['eps']:g}",
    )


def transition(table: xr.Dataset, ax: Axes) -> None:
    for i, eps in enumerate(table["eps"].values):
        _rates(ax, table["k"].values, table.isel(eps=i), f"ε = {eps:g}", i)
    ax.axvline(table.attrs["k_star"], color="k", lw=1, label=f"k* = {table.attrs['k_star']:.2f}")
    label(ax, "As ε shrinks, success becomes a step at k*", "The plan's margin k", "Chance that u is below ε")


def sensitivity(table: xr.Dataset, ax: Axes) -> None:
    table = table.squeeze([name for name, size in table.sizes.items() if size == 1][: max(0, len(table.sizes) - 1)])
    table = table.sortby(list(table.sizes))
    names, title = list(map(str, table["success_rate"].dims)), "Success of the plan made under each prior"
    if len(names) > 2:
        raise ValueError(f"The map has room for two of {names}. Fix the others with .sel().")
    if len(names) == 1:
        _rates(ax, table[names[0]].values, table, "Success rate")
        return label(ax, title, names[0], "Chance of meeting the goal")
    x, y = (table[name].values for name in names)
    mesh = ax.pcolormesh(x, y, table["success_rate"].values.T, vmin=0, vmax=1, cmap="cividis", shading="nearest")
    error = float(np.nan_to_num(table["success_se"]).max())
    ax.figure.colorbar(
        mesh, ax=ax, format=PercentFormatter(1), label="Success rate" + f" (SE up to {error:.1%})" * (error > 0)
    )
    lines = ax.contour(x, y, table["n"].values.T, 5, colors="k", linewidths=0.8)
    for text in ax.clabel(lines, fmt="n = {:,.0f}".format, fontsize=8):
        text.set_bbox({"facecolor": "white", "edgecolor": "none", "pad": 1})
    return label(ax, title, *names)


def drift(table: xr.Dataset, ax: Axes) -> None:
    table, name = table.sortby("value"), table.attrs["name"]
    right = ax.twinx()
    right.spines["right"].set_visible(True)
    for i, (axes, key, words) in enumerate([(ax, "type_one_error", "Type I error"), (right, "power", "Power")]):
        style: dict[str, Any] = {"color": colour(i), "ls": LINES[i], "marker": MARKERS[i], "ms": 4}
        axes.errorbar(table["drift"], table[key], 2 * table[f"{key}_se"], capsize=2, **style)
        ax.plot([], [], label=f"{words}{', on the right axis' * i}, ± 2 Monte Carlo SE", **style)
        in_percent(axes.yaxis)
    ax.set_ylim(bottom=0)
    right.set(ylim=(0, 1.02), ylabel="Power")
    ax.axvline(0, color="k", lw=1)
    ax.locator_params(axis="x", nbins=6)
    x = f"Drift of the true {name} from {table.attrs['historical']:.3g}"
    label(ax, f"Borrowing at n = {table.attrs['n']:,}, if the truth has moved", x, "Type I error")
