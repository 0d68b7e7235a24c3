"""A plan in words: the facts that are printed, a methods paragraph, and what it leaves out."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pymc_samplesize.criteria import Criterion
from pymc_samplesize.criteria.base import MISTAKES

if TYPE_CHECKING:
    from pymc_samplesize.results.plan import Plan
    from pymc_samplesize.results.sequential import Sequential


_DEFERRED = {
    "n_apvc": "the size that meets the goal only on average",
    "interval_length": "the expected length of the credible interval",
    "kl_sizes": "the sizes that a frequentist interval needs",
    "protection": "the true values that the margin covers",
}


def compares_with_average(criterion: Criterion, budget: float | None) -> bool:
    return budget is None and criterion.on_average() not in (None, criterion)


def target_of(plan: "Plan | Sequential", criterion: Criterion) -> str:
    names = criterion.target or plan.target
    return names if isinstance(names, str) else ", ".join(names)


def _goal(plan: "Plan", criterion: Criterion) -> str:
    if plan.sequential is None:
        return f"{criterion.goal_in_words(target_of(plan, criterion))}, {criterion.assurance_in_words()}"
    goal = criterion.at_each_look() if len(set(plan.sequential.thresholds)) > 1 else criterion
    return f"at some look, {goal.goal_in_words(target_of(plan, goal))}, {criterion.assurance_in_words()}"


def each_of(counts: Mapping[str, float]) -> str:
    each = ", ".join(f"{name}: {size:,.0f}" for name, size in counts.items())
    return f"{sum(counts.values()):,.0f} in all ({each})" if len(counts) > 1 else each


def each_size(sizes: Mapping[str, int]) -> str:
    """Different variables may be measured on the same people, so only the parts of one are added up."""
    by_variable: dict[str, dict[str, int]] = {}
    for name, size in sizes.items():
        by_variable.setdefault(name.partition("[")[0], {})[name] = size
    return "; ".join(map(each_of, by_variable.values()))


def errors_in_words(rates: Mapping[str, tuple[float, float]]) -> str:
    return "; ".join(
        MISTAKES[name].format(
            f"{value:.2g} (standard error {error:.1g})" if name == "mean_loss" else with_error(value, error)
        )
        for name, (value, error) in rates.items()
    )


def _allocation(plan: "Plan") -> str:
    return ", ".join(
        f"{size:,} at {name}" if "=" in name else f"{name} = {size:,}" for name, size in plan.allocation.items()
    )


def _has_other_sizes(plan: "Plan") -> bool:
    return len(plan.sizes) > 1 or plan.n not in plan.sizes.values()


def with_error(chance: float, error: float) -> str:
    shown = "over 99.9%" if 0.9995 <= chance < 1 or (chance == 1 and error) else f"{chance:.1%}"
    return shown + (f" (standard error {error:.1%})" if error >= 0.0005 else "")


def headline(plan: "Plan") -> str:
    low, high = plan.n_interval
    error = (
        "exact" if plan.engine == "exact" and not plan.sequential else f"95% Monte Carlo interval {low:,} to {high:,}"
    )
    title = "Sample size" if plan.converged else "Sample size, unfinished"
    size = f"{plan.n:,} {plan.unit}{' at most' * bool(plan.sequential)}"
    return f"{title}: n = {size} ({error if plan.budget is None else 'the best within the budget'})"


def facts(plan: "Plan", further: Mapping[str, str], *, in_full: bool = False) -> dict[str, str]:
    """Unless ``in_full``, what would take a while to work out is only named. ``further`` lines follow the design's."""
    deferred = () if in_full else plan.deferred
    criterion, several = plan.criterion, len(plan.criteria) > 1
    rows = {}
    for i, (each, n) in enumerate(zip(plan.criteria, plan.n_by_criterion, strict=True), start=1):
        alone = f"; alone it needs {n:,}" * (several and plan.budget is None)
        rows[f"Goal {i}" if several else "Goal"] = f"{_goal(plan, each)} ({type(each).__name__}{alone})"
    chance = with_error(plan.success_probability, plan.success_se)
    rows["Success"] = f"one study of this size meets {'every' if several else 'the'} goal with probability {chance}"
    if several or plan.binding_target != plan.target:
        rows["Binding"] = f"{criterion!r} for {plan.binding_target}"
    if plan.growth:
        rows["Growth"] = plan.growth
    if plan.allocation and plan.cost is None:
        rows["Design" if any("=" in name for name in plan.allocation) else "Groups"] = _allocation(plan)
    if plan.saving is not None:
        equal = f"equal shares of all candidates, which need n = {plan.n_equal:,}"
        rows["Saving"] = f"{plan.saving:.0%} against {equal}" if plan.saving else "none, as equal shares do as well"
    if _has_other_sizes(plan) and not (plan.arms and len(plan.arms) == len(plan.sizes)):
        rows["Sizes"] = each_size(plan.sizes)
    if plan.arms:
        rows["Arms"] = each_of(plan.arms)
    if plan.completers:
        rows["Dropout"] = f"the sizes are numbers to enrol. Expect to complete: {each_of(plan.completers)}"
    if plan.cost is not None:
        rows["Cost"] = f"{plan.cost:,.10g}{f' of {plan.budget:,.10g}' if plan.budget else ''}, for {_allocation(plan)}"
    if plan.budget is not None:
        rows["Achieved"] = f"{criterion.figure} = {plan.achieved:.3g}, where the goal is {criterion.wanted:g}"
    if plan.expected_events:
        names = len(plan.expected_events) > 1
        events = ", ".join(f"{x:,.0f}{f' in {name}' * names}" for name, x in plan.expected_events.items())
        rest = "censored or lost" if plan.completers else "censored"
        rows["Events"] = f"expect {events}{' by the end' * bool(plan.sequential)}, and the rest {rest}"
    if plan.duration is not None:
        rows["Duration"] = f"{plan.duration:.4g} from the first entry to the planned end, in the unit of the outcome"
    rows |= further
    if plan.error_rates:
        rows["Errors"] = errors_in_words(plan.error_rates)
    if plan.ceiling is not None:
        rows["Ceiling"] = f"however large the study, the assurance tends to {plan.ceiling:.1%}"
    if compares_with_average(criterion, plan.budget) and "n_apvc" not in deferred:
        rows["APVC size"] = (
            "not given: the average posterior variance is out of reach, rests on rare data sets, or took too long"
            if plan.n_apvc is None
            else f"{plan.n_apvc:,} would meet the goal only on average"
        )
    if "interval_length" not in deferred and not plan.sequential and math.isfinite(plan.interval_length):
        rows["Interval"] = f"the 95% credible interval is expected to be {plan.interval_length:.3g} long"
    if "kl_sizes" not in deferred and (sizes := plan.kl_sizes):
        rows["KL sizes"] = (
            f"a frequentist 95% interval as narrow as the goal implies, which needs no prior, "
            f"takes {sizes['fixed']:,}, or {sizes['monitored']:,} if the data are watched "
            f"(at {plan.target} = {sizes['at']:.3g})"
        )
    if "protection" not in deferred and plan.protection:
        rows["Margin"] = plan.protection
    if deferred:
        rows["More"] = "; ".join(f"plan.{name} works out {_DEFERRED[name]}" for name in deferred)
    reason = plan.diagnostics.get("reason")
    return rows | {"Engine": f"{plan.engine}, because {reason}" if reason else plan.engine, "Checks": plan.checks}


def as_text(headline: str, facts: Mapping[str, str], notes: Sequence[str] = ()) -> str:
    def fill(text: str, label: str = "") -> str:
        return textwrap.fill(
            text, 100, initial_indent=label, subsequent_indent=" " * len(label), break_long_words=False
        )

    width = max(9, *(len(label) for label in facts if len(label) < 12)) + 2
    lines = [headline, *(fill(text, f"  {label + ':':<{width - 1}} ") for label, text in facts.items())]
    for note in notes:
        lines += ["", *(line if line.startswith(" ") else fill(line) for line in note.splitlines())]
    return "\n".join(lines)


_SETTINGS = {
    "dropout": "The chance of dropping out is {}.",
    "collected": "The analysis also uses data already in hand: {}.",
}


def assumptions(described: Mapping[str, Any], growth: str) -> str:
    lines = described["design_prior"].splitlines()
    if described["priors_agree"]:
        truth = "True values were drawn from the prior used in the analysis."
    elif described.get("is_fixed"):
        truth = f"We assumed that {'; '.join(lines).replace(' is fixed at ', ' = ')}."
    else:
        stated = [x.replace(" is fixed at ", " = ") for x in lines if " ~ " in x or " is fixed at " in x]
        listing = f" ({'; '.join(stated)})" if 0 < len(stated) <= 6 else ""
        truth = f"True values came from a design prior, stated separately from the prior used in the analysis{listing}."
    found = [truth, *(f"{x.capitalize()}." for x in growth.split("; ") if x.startswith("subjects enter"))]
    for line in described["model"].splitlines():
        setting, _, value = line.partition(": ")
        if setting in _SETTINGS:
            found.append(_SETTINGS[setting].format(value))
    return " ".join(found)


def methods(plan: "Plan", further: Sequence[str] = ()) -> str:
    """A paragraph for a protocol."""
    goals = "; and that ".join(_goal(plan, each) for each in plan.criteria)
    described, (low, high) = plan.description, plan.n_interval
    if plan.sequential:
        how = f"We simulated {plan.sequential.datasets:,} studies of the final design."
        error = f" at most (95% Monte Carlo interval {low:,} to {high:,})"
    elif plan.engine == "exact":
        how, error = "The calculation is exact, as the model is conjugate.", ""
    else:
        engine = plan.diagnostics["description"]
        how = f"We simulated {plan.diagnostics['datasets']:,} studies near the final size, and fitted each by {engine}."
        error = f" (95% Monte Carlo interval {low:,} to {high:,})" * (plan.budget is None)
    result = "This requires" if plan.budget is None else f"A budget of {plan.budget:,.10g} is best spent on"
    sentences = [
        f"The sample size was determined for a Bayesian analysis of {plan.target}.",
        f"We {'required' if plan.budget is None else 'aimed'} that {goals}.",
        assumptions(described, plan.growth),
        how,
        f"{result} n = {plan.n:,} {plan.unit}{error}.",
        "" if plan.converged else "The search was unfinished, so only the interval should be relied on.",
        f"That is {_allocation(plan)}." * (len(plan.allocation) > 1),
        f"The sizes are {each_of(plan.arms) or each_size(plan.sizes)}." * (bool(plan.arms) or _has_other_sizes(plan)),
        f"That allows for dropout at random, with these expected to complete: {each_of(plan.completers)}."
        if plan.completers
        else "",
        f"The {plan.criterion.figure} achieved is {plan.achieved:.3g}." * (plan.budget is not None),
        f"We expect {sum(plan.expected_events.values()):,.0f} events by time {plan.duration or 0:.4g}."
        * bool(plan.duration),
        *further,
        f"Here {errors_in_words(plan.error_rates)}." * bool(plan.error_rates),
        f"A study of this size meets the {'goals' if len(plan.criteria) > 1 else 'goal'} "
        f"with probability {with_error(plan.success_probability, plan.success_se)}.",
        f"We used pymc-samplesize {described['versions']['pymc-samplesize']}"
        + f", with seed {plan.seed}" * (plan.engine != "exact")
        + ".",
    ]
    return " ".join(filter(None, sentences))


def caveats(plan: "Plan") -> list[str]:
    """What the plan does not protect against."""
    found = [
        f"Bad luck. If all else is right, {1 - plan.success_probability:.0%} of studies of this size miss the goal.",
        "True values that the design prior holds unlikely." + (f" Here, {plan.protection}." if plan.protection else ""),
        "A wrong model. Dependence, outliers or extra variation that the simulated data lack can call for more data.",
        "Dropout that depends on the outcome."
        if plan.completers or plan.duration
        else "Dropout and missing values. The sizes count complete data.",
        "Looks that were not planned, which change error rates and coverage.",
    ]
    if any(each.has_ceiling for each in plan.criteria):
        found.append("A false claim. Assurance counts every study that makes the claim, whether or not it is true.")
    if plan.engine != "exact":
        found.append(
            "The Monte Carlo interval covers the error of simulation and of its shortcuts, and not doubt about the "
            "priors."
        )
    return found
