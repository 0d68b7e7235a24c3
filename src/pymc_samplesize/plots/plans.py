"""Pictures of a plan, and of a sequential design."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import StrMethodFormatter

from pymc_samplesize.plots.canvas import colour, in_percent, in_whole_numbers, label
from pymc_samplesize.results.plan import Plan
from pymc_samplesize.results.sequential import Sequential


def curve(plan: Plan, ax: Axes) -> None:
    table, criterion = plan.curve, plan.criterion
    n, kind = table["n"].values, type(criterion).__name__
    if not criterion.reports_chance:
        ax.fill_between(
            n, table["lower"], table["upper"], color=colour(0), alpha=0.2, lw=0, label="Middle 90% of studies"
        )
        ax.plot(n, table["median"], ":", color=colour(0), label="Median study")
    if table["achieved_se"].any():
        ax.errorbar(
            n,
            table["achieved"],
            2 * table["achieved_se"],
            color=colour(0),
            marker="o",
            ms=3,
            capsize=3,
            label=f"{kind}, ± 2 Monte Carlo SE",
        )
    else:
        ax.plot(n, table["achieved"], color=colour(0), label=f"{kind}, exact")
    ax.axhline(criterion.wanted, color="k", ls="--", lw=1, label=f"{criterion.symbol} = {criterion.wanted:g}")
    if plan.ceiling is not None:
        ax.axhline(plan.ceiling, color=colour(1), ls="-.", label=f"Ceiling = {plan.ceiling:.1%}")
    low, high = plan.n_interval
    if high > low:
        ax.axvspan(low, high, color="0.5", alpha=0.25, lw=0)
    ax.axvline(plan.n, color="k", lw=1, label=f"n = {plan.n:,}" + f" ({low:,} to {high:,})" * (high > low))
    if plan.n_apvc and plan.n_apvc != plan.n:
        ax.axvline(plan.n_apvc, color=colour(1), ls="-.", lw=1.3, label=f"ñ = {plan.n_apvc:,}, enough on average")
    if criterion.reports_chance or criterion.is_probability:
        in_percent(ax.yaxis)
    in_whole_numbers(ax.xaxis)
    label(ax, f"{kind} against the sample size", f"n, {plan.unit}", criterion.figure_label(plan.binding_target))


def law(plan: Plan, ax: Axes) -> None:
    tree, criterion = plan.simulations, plan.criterion
    summary, checks = (tree[name].to_dataset().isel(chain=0) for name in ("posterior_summary", "sample_stats"))
    statistic, weights = summary["statistic"], checks["weight"].values
    if "target" in statistic.dims:
        labels = statistic["target"].values.tolist()
        at = (
            labels.index(plan.binding_target)
            if plan.binding_target in labels
            else criterion.applies_to(labels).argmax()
        )
        statistic = statistic.isel(target=at)
    values = statistic.values
    goal, weights = float(criterion.shown(np.array(criterion.bound))), weights / weights.sum()
    low, high = np.quantile(np.nan_to_num(values), [0.002, 0.995], weights=weights, method="inverted_cdf")
    low, high = min(low, goal), max(high, goal)
    # The goal is an edge, so that no bar has studies on both sides of it.
    width = max(high - low, 0.02 * abs(goal)) / 32
    if criterion.is_probability:
        width = (1 - goal) / np.ceil((1 - goal) / width) if 1 - goal > width / 2 else width
    edges = goal + width * np.arange(np.floor((low - goal) / width) - 1, np.ceil((high - goal) / width) + 2)
    edges = np.unique(edges.clip(0, 1).round(12)) if criterion.is_probability else edges
    shares, squares = (np.histogram(values, edges, weights=w)[0] for w in (weights, weights**2))
    centres, widths = (edges[:-1] + edges[1:]) / 2, np.diff(edges)
    meets = (centres > goal) == (criterion.shown(np.array(criterion.bound / 2)) > goal)
    ax.bar(
        centres[meets], shares[meets], widths[meets], color=colour(0), edgecolor="white", lw=0.5, label="Meets the goal"
    )
    ax.bar(
        centres[~meets],
        shares[~meets],
        widths[~meets],
        color="white",
        edgecolor=colour(1),
        hatch="///",
        label="Misses it",
    )
    errors = 2 * np.sqrt(squares * (1 - shares).clip(0))
    ax.errorbar(
        centres[shares > 0],
        shares[shares > 0],
        errors[shares > 0],
        fmt="none",
        color="k",
        lw=0.7,
        label="± 2 Monte Carlo SE",
    )
    ax.axvline(goal, color="k", ls="--", lw=1, label=f"Goal = {goal:g}")
    in_percent(ax.yaxis)
    ax.set_ylim(bottom=0)
    label(
        ax,
        f"{len(values):,} simulated studies of n = {tree['sample_stats'].attrs['n']:,}",
        criterion.statistic_label(plan.binding_target),
        "Share of studies",
    )


def cost(plan: Plan, ax: Axes) -> None:
    if (table := plan.costs) is None or plan.cost is None:
        raise ValueError("This plan has no costs over several sizes. Give sample_size a cost= for two or more.")
    (first, a), (second, b) = list(plan.allocation.items())[:2]
    x, y, costs, shortfall = (table[name].values for name in ("first", "second", "cost", "shortfall"))
    lines = ax.contour(
        x, y, costs.T, plan.cost * np.array([0.5, 0.75, 1, 1.5, 2]), colors="0.35", linewidths=0.9, linestyles="--"
    )
    ax.clabel(lines, fmt=StrMethodFormatter("{x:,.0f}" if plan.cost > 100 else "{x:.3g}"), fontsize=9)
    ax.plot([], [], "--", color="0.35", lw=0.9, label="Equal cost")
    edge = 1 if plan.budget is None else table["shortfall"].interp(first=a, second=b).item()
    ax.contourf(x, y, shortfall.T, [-np.inf, edge], colors=[colour(0)], alpha=0.2)
    ax.contour(x, y, shortfall.T, [edge], colors=[colour(0)])
    ax.plot(
        [],
        [],
        color=colour(0),
        label="Edge of the designs that " + ("meet the goal" if plan.budget is None else "do as well"),
    )
    spread = np.abs(np.divide(plan.n_interval, plan.n) - 1)[:, None] * a
    ax.errorbar(
        a,
        b,
        xerr=spread,
        color="k",
        marker="o",
        ls="",
        capsize=3,
        label=f"Chosen: {a:,} and {b:,}" + ", with its 95% interval" * bool(spread.any()),
    )
    in_whole_numbers(ax.xaxis)
    in_whole_numbers(ax.yaxis)
    label(ax, f"The {'cheapest' if plan.budget is None else 'best'} design costs {plan.cost:,.10g}", first, second)


def design(plan: Plan, ax: Axes) -> None:
    if (table := plan.candidates) is None:
        raise ValueError("This plan chose no shares. Give sample_size candidates as choose=.")
    columns, used = [name for name in table if name not in ("share", "count")], table["count"].values > 0
    is_number = len(columns) == 1 and table[columns[0]].dtype.kind in "iuf"
    x = table[columns[0]].values if is_number else np.cumsum(used)
    counts = table["count"].values
    ax.vlines(x[used], 0, counts[used], color=colour(0), lw=2)
    ax.plot(x[used], counts[used], "o", color=colour(0), label="Chosen")
    if is_number:
        ax.plot(x[~used], counts[~used], "|", color="0.5", clip_on=False, label="Not used" if (~used).any() else None)
    else:
        ax.set_xticks(x[used], table["candidate"].values[used], rotation=30, ha="right", parse_math=False)
    ax.set_ylim(0, 1.1 * counts.max())
    in_whole_numbers(ax.yaxis)
    saving = f", {plan.saving:.0%} less than equal shares need" if plan.saving else ""
    name = str(columns[0]).removeprefix("value of ") if is_number else ""
    label(ax, f"The chosen design: n = {plan.n:,}{saving}", name, plan.unit[0].upper() + plan.unit[1:])


def stopping(result: Sequential, ax: Axes) -> None:
    n, bottom = result.stopping[result.stopping.dims[0]].values, 0.0
    width = 0.6 * np.diff(n, prepend=0).min()
    styles = {"success": (colour(0), ""), "futility": (colour(1), "///"), "undecided": ("0.85", "..")}
    for outcome, (fill, hatch) in styles.items():
        if (chances := result.stopping.sel(outcome=outcome).values).any():
            ax.bar(
                n, chances, width, bottom, color=fill, hatch=hatch, edgecolor="k", lw=0.5, label=outcome.capitalize()
            )
            bottom = bottom + chances
    errors = 2 * np.sqrt(bottom * np.clip(1 - bottom, 0, 1) / result.datasets)
    ax.errorbar(n, bottom, errors, fmt="none", color="k", capsize=3, label="± 2 Monte Carlo SE")
    mean, name, axis = {
        "rows": (result.expected_n, "size", f"n, {result.unit}"),
        "events": (result.expected_events, "events", "Events"),
        "time": (result.expected_duration, "duration", "Time from the first entry"),
    }[result.by]
    ax.axvline(
        mean or 0, color="k", ls=":", label=f"Expected {name} = {mean:{'.3g' if result.by == 'time' else ',.0f'}}"
    )
    if result.fixed_n and result.by == "rows":
        ax.axvline(result.fixed_n, color="k", ls="--", lw=1, label=f"Fixed plan = {result.fixed_n:,}")
    in_percent(ax.yaxis)
    if result.by != "time":
        in_whole_numbers(ax.xaxis)
    if len(n) <= 8 and np.diff(n, prepend=0).min() > n[-1] / 12:
        ax.set_xticks(n)
    label(ax, "Where the study stops", axis, "Share of studies")
