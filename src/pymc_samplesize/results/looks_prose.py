"""A study with looks, and a table of scenarios, in words."""

from typing import TYPE_CHECKING

import numpy as np

from pymc_samplesize import tuning
from pymc_samplesize.criteria import MISTAKES
from pymc_samplesize.criteria.base import Criterion
from pymc_samplesize.results import prose
from pymc_samplesize.wording import percent, short

if TYPE_CHECKING:
    import xarray as xr

    from pymc_samplesize.results.sequential import Sequential

_SPENDING = {"pocock": "one threshold for all looks", "obrien-fleming": "the Lan-DeMets O'Brien-Fleming function"}
# Each figure's heading, and its format.
_COLUMNS = {
    "assurance": ("Success", ".1%"),
    "stops_early": ("Stops early", ".0%"),
    "expected_n": ("Mean n", ",.0f"),
    "expected_events": ("Mean events", ",.0f"),
    "expected_duration": ("Mean duration", ".3g"),
    "bias": ("Bias", "z.2g"),
    "coverage": ("Coverage", ".1%"),
    "wrong_choice": ("Wrong choice", ".1%"),
    "misleading_evidence": ("Misleading", ".1%"),
}

type Table = tuple[list[str], list[list[str]]]


def headline(result: "Sequential") -> str:
    return (
        f"Expected size: {result.expected_n:,.1f} ± {result.expected_n_se:,.1f} {result.unit}, of at most {result.n:,}"
    )


def goals(result: "Sequential") -> str:
    criteria = [x.at_each_look() if result.alpha and x.has_ceiling else x for x in result.criteria]
    return " and ".join(each.goal_in_words(prose.target_of(result, each)) for each in criteria)


def _is_by_probability(result: "Sequential") -> bool:
    return next(each.is_probability for each in result.criteria if each.has_ceiling)


def _threshold(result: "Sequential", look: int) -> str:
    return percent(result.thresholds[look]) if _is_by_probability(result) else f"{result.thresholds[look]:.3g}"


def _when(result: "Sequential") -> list[str]:
    form = {"rows": "{:,}", "events": "{:,} events", "time": "time {:.4g}"}[result.by]
    return list(map(form.format, result.stopping[result.stopping.dims[0]].values.tolist()))


def _saving(result: "Sequential") -> str:
    if result.fixed_n is None:
        return f"{result.saving:.1%} against the last look, as no fixed size near it meets the goal"
    wanted = min((each.share for each in result.criteria if each.share), default=0)
    if not result.truth and result.success_probability + tuning.SURE_SIDE * result.success_se < wanted - 0.02:
        return f"not comparable, as the fixed plan's {result.fixed_n:,} succeed more often, at {wanted:.0%}"
    if result.saving < 0:
        return f"none, as the fixed plan needs only {result.fixed_n:,}"
    return f"{result.saving:.1%} on average against the fixed plan's {result.fixed_n:,}"


def _under(result: "Sequential") -> str:
    return f"where {result.null}" if result.null else "under the null"


def _futility(result: "Sequential") -> str:
    if isinstance(result.futility, Criterion):
        return result.futility.goal_in_words(prose.target_of(result, result.futility))
    measure = "posterior probability" if _is_by_probability(result) else "Bayes factor"
    return f"the {measure} is below {result.futility:.3g}"


def _calibration(result: "Sequential") -> str:
    spending = result.spending
    how = _SPENDING[spending] if isinstance(spending, str) else f"a cumulative error of {short(spending)}"
    return f"set by simulation for a type I error of {percent(result.alpha or 0)}, with {how}"


def rule(result: "Sequential") -> dict[str, str]:
    """What a plan's own lines do not say."""
    rows = {}
    if result.type_one_error is not None:
        rate = f"{result.type_one_error:.2%} (standard error {result.type_one_error_se:.2%})"
        rows["Type I"] = f"{rate} {_under(result)}{', on fresh studies' if result.alpha else ''}"
    elif any(each.has_ceiling for each in result.criteria):
        rows["Type I"] = f"not given, as {result.why_no_type_one_error}. State the true values under the null as null="
    if result.alpha:
        rows["Alpha"] = f"the thresholds were {_calibration(result)}"
    if result.futility is not None:
        rows["Futility"] = f"the study also stops when {_futility(result)}"
    rows["Expected"] = f"{result.expected_n:,.0f} {result.unit} at stopping"
    if result.expected_events is not None:
        rows["Expected"] += f", {result.expected_events:,.0f} events, and a duration of {result.expected_duration:.3g}"
    rows["Saving"] = _saving(result)
    for look, when in enumerate(_when(result)):
        rows[f"Look {look + 1}"] = _look(result, look, when)
    return rows


def _look(result: "Sequential", look: int, when: str) -> str:
    at = result.stopping[look]
    chances = [f"{x:.1%} {name}" for name, x in zip(at["outcome"].values, at.values, strict=True) if x]
    parts = [f"at {when}"]
    if "mean_time" in at.coords:
        about = {
            "time": f"time {at['mean_time']:.3g}",
            "rows": f"{at['mean_subjects']:,.0f} enrolled",
            "events": f"{at['mean_events']:,.0f} events",
        }
        parts[0] += f" (about {', '.join(x for by, x in about.items() if by != result.by)})"
    if result.thresholds:
        parts.append(f"threshold {_threshold(result, look)}")
    return f"{', '.join(parts)}: {', '.join(chances) or 'none stop'}"


def facts(result: "Sequential", *, with_scenarios: bool = True) -> dict[str, str]:
    figures = result.characteristics
    rows = {"Goal": f"stop once {goals(result)}"}
    rows["Success"] = (
        f"{prose.with_error(result.success_probability, result.success_se)}, in {result.datasets:,} simulated studies"
    )
    if result.truth:
        rows["Truth"] = result.truth
    if result.sizes:
        rows["Sizes"] = f"at most {prose.each_size(result.sizes)}"
    if result.arms:
        rows["Arms"] = prose.each_of(result.arms)
    rows |= rule(result)
    for label, name, words in [
        ("Errors", "false_positive_rate", "of the studies in which the claim is false make it"),
        ("Coverage", "coverage", "of the credible intervals at stopping hold the truth"),
    ]:
        if name in figures:
            pairs = zip(*(np.ravel(figures[key]) for key in (name, f"{name}_se")), strict=True)
            if each := [prose.with_error(*pair) for pair in pairs if not np.isnan(pair[0])]:
                rows[label] = f"{', '.join(each)} {words}"
    own = {
        name: (figures[name].max().item(), figures[f"{name}_se"].max().item()) for name in MISTAKES if name in figures
    }
    if own := {name: x for name, x in own.items() if not np.isnan(x[0])}:
        rows["Mistakes"] = prose.errors_in_words(own)
    return rows | (scenario_facts(result.scenarios) if with_scenarios else {})


def scenario_facts(table: "xr.Dataset | None") -> dict[str, str]:
    if table is None:
        return {}
    (_, _, *headings), rows = scenario_table(table)
    kept = [i for i, x in enumerate(headings) if x not in ("Bias", "Coverage", "Stops early")]
    return {
        f"If {name}": f"({truth}) " + ", ".join(f"{headings[i].lower()} {cells[i]}" for i in kept)
        for name, truth, *cells in rows
    }


def scenario_table(table: "xr.Dataset") -> Table:
    """Each figure comes with its standard error. Of several elements, it is the least."""
    own = ("bias", "coverage") if "target" in table.dims else ()
    names = [x for x in _COLUMNS if x in table and x not in own]

    def cell(row: "xr.Dataset", name: str) -> str:
        at = np.nan_to_num(row[name].values.ravel(), nan=np.inf).argmin()
        value, error = (row[x].values.flat[at] for x in (name, f"{name}_se"))
        if np.isnan(value):
            return "none"
        form = _COLUMNS[name][1]
        shown = format(error, ".1%" if "%" in form else ".1g" if error < 1 else ",.0f")
        is_slight = error < 0.05 if form == ",.0f" else not error
        return f"{value:{form}}" if is_slight else f"{value:{form}} ±\N{NO-BREAK SPACE}{shown}"

    rows = [table.isel(scenario=i) for i in range(table.sizes["scenario"])]
    return ["Scenario", "True values", *(_COLUMNS[x][0] for x in names)], [
        [row["scenario"].item(), row["truth"].item(), *(cell(row, x) for x in names)] for row in rows
    ]


def looks_table(result: "Sequential") -> Table:
    table = result.stopping
    columns = {"Look": [str(i + 1) for i in range(len(table))], "At": _when(result)}
    for name, heading, form in (
        ("mean_time", "Mean time", ".3g"),
        ("mean_subjects", "Mean enrolled", ",.0f"),
        ("mean_events", "Mean events", ",.0f"),
    ):
        if name in table.coords and not name.endswith(result.by):
            columns[heading] = [format(x, form) for x in table[name].values]
    if result.thresholds:
        columns["Threshold"] = [_threshold(result, i) for i in range(len(table))]
    for outcome in ("success", "futility")[: 1 + (result.futility is not None)]:
        own = table.sel(outcome=outcome)
        columns[f"Stops for {outcome}"] = [
            f"{x:.1%} ± {se:.1%}" for x, se in zip(own.values, own["se"].values, strict=True)
        ]
    return list(columns), list(map(list, zip(*columns.values(), strict=True)))


def sentences(result: "Sequential") -> list[str]:
    """For a methods paragraph."""
    looks = range(len(result.stopping))
    found = [
        f"The data are analysed {len(looks)} times, at "
        f"{'; '.join(_when(result))}{f' {result.unit}' * (result.by == 'rows')}."
    ]
    if result.thresholds:
        found.append(f"The thresholds are {', '.join(_threshold(result, i) for i in looks)}.")
    if result.alpha:
        found.append(f"They were {_calibration(result)}.")
    if result.futility is not None:
        binding = " That rule is not binding: the thresholds do not rely on it." * bool(result.alpha)
        found.append(f"The study stops for futility when {_futility(result)}.{binding}")
    if result.type_one_error is not None:
        found.append(
            f"The simulated type I error is {result.type_one_error:.2%} {_under(result)}, with a Monte Carlo "
            f"standard error of {result.type_one_error_se:.2%}."
        )
    return [*found, f"The expected size is {result.expected_n:,.0f} {result.unit}."]


def methods(result: "Sequential") -> str:
    return " ".join(
        filter(
            None,
            [
                f"The study is a Bayesian sequential analysis of {result.target}, with at most {result.n:,} "
                f"{result.unit}.",
                f"The arms have {prose.each_of(result.arms)}." if result.arms else "",
                f"The outcomes have at most these rows: {prose.each_size(result.sizes)}." * bool(result.sizes),
                f"It stops for success once {goals(result)}.",
                *sentences(result),
                prose.assumptions(result.description, result.growth),
                f"These true values replace them: {result.truth}." * bool(result.truth),
                f"In {result.datasets:,} simulated studies, the chance of success was "
                f"{prose.with_error(result.success_probability, result.success_se)}.",
                f"We used pymc-samplesize {result.description['versions']['pymc-samplesize']}, with seed "
                f"{result.seed}.",
            ],
        )
    )
