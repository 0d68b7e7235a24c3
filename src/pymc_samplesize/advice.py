"""Sentences that plans and refusals share."""

from collections.abc import Mapping, Sequence

import numpy as np

from pymc_samplesize.criteria import Criterion
from pymc_samplesize.errors import NoVariance, TooFewRows, Unmeasurable, Unreachable
from pymc_samplesize.wording import about, listed, paste_line


def vague_prior(
    drivers: Sequence[str], typical: Mapping[str, np.ndarray | float], typical_n: float, pilot_rows: int = 0
) -> str:
    """Name the priors that drive n, with a line to paste that fixes the ``typical`` values."""
    lines = [
        f"The prior of {listed(drivers)} drives n. Studies are simulated from it, and it gives weight to "
        f"extreme values at which data say little. At its typical values, n would be {about(typical_n)}."
    ]
    if pilot_rows:
        lines.append(real_data(pilot_rows))
    lines += [
        "To plan for values that you state, paste this line and put in the numbers or distributions "
        "that you expect. The prior used in the analysis stays as it is:",
        paste_line(typical),
    ]
    return "\n".join(lines)


def past_limit(
    criterion: Criterion, target: str, max_n: int, needed: float, reached: float, notes: Sequence[str] = ()
) -> Unreachable:
    """The refusal where ``needed`` exceeds ``max_n``, at which the criterion's figure is ``reached``."""
    best = f"At max_n the best {criterion.figure} is about {reached:.3g}. " if np.isfinite(reached) else ""
    message = f"{criterion!r} for {target} needs n of {about(needed)}, which is past max_n={max_n:,}. "
    message += f"{best}Ease the goal, or raise max_n."
    return Unreachable("\n".join([message, *notes]))


def floor(
    criterion: Criterion, target: str, unit: str, reached: float, outcomes: int, held: Sequence[str]
) -> Unreachable:
    """``held`` says what does not grow with n, and how it could."""
    unlinked = " If one outcome predicts another, hold it in a pm.Data, as placeholders hide the link." * (outcomes > 1)
    cause = "The data cannot pin the target down: it may not be identified, or have several modes."
    if held:
        cause = f"What is held fixed limits it, unless the target is not identified. {' '.join(held)}"
    return Unreachable(
        f"No number of {unit} meets {criterion!r} for {target}: the best that can be reached is about {reached:.3g}. "
        f"{cause} Otherwise ease the goal, or choose another target.{unlinked}"
    )


def refuse_above_ceiling(criterion: Criterion, labels: Sequence[str], ceilings: np.ndarray) -> None:
    if criterion.has_ceiling and (ceiling := ceilings.min()) <= criterion.wanted:
        label = ", ".join(labels) if criterion.is_joint else labels[int(ceilings.argmin())]
        raise Unreachable(
            f"No n gives an assurance of {criterion.wanted:.1%}: its ceiling is {ceiling:.1%}, which is the "
            f"design prior's chance that {criterion.assertion(label)}. Ask for less, or "
            "state the effect that you want to be able to show with design_prior=."
        )


def no_multiple(multiple: int, n: int, max_n: int) -> Unreachable:
    return Unreachable(f"The first multiple of {multiple:,} that will do is {n:,}, which is past max_n={max_n:,}.")


def over_budget(criterion: Criterion, reached: float) -> str:
    return f"The budget does not meet {criterion!r}. The best {criterion.figure} within it is {reached:.4g}."


def no_variance(target: str, where: str) -> NoVariance:
    return NoVariance(
        f"{target} is a ratio whose denominator can be near 0 {where}. Its posterior then has no variance, "
        "though a few draws would give a number. Plan for a log scale or a difference, use an interval "
        "criterion such as ALC, or give a design_prior that keeps the denominator clear of 0."
    )


def too_few_rows(n: int, rows: int) -> TooFewRows:
    return TooFewRows(
        f"A subsample of {n:,} rows cannot be drawn from the {rows:,} in data. Use truth= with the values that the "
        "data suggest."
    )


def prior_suffices(after_pilot: bool = False) -> str:
    if after_pilot:
        return "The pilot alone already meets the goal, before any more data."
    return "The prior alone already meets the goal, before any data."


def too_deep(criterion: Criterion, depth: float, engine: str, deepest: float) -> Unmeasurable:
    return Unmeasurable(
        f"{criterion!r} rests on a posterior tail probability of {depth:.2g}. This model has to be fitted by "
        f"{engine}, which cannot show one below {deepest:g}. Ask for less, or plan for the posterior SD."
    )


def unfinished(is_confirmed: bool) -> str:
    unchecked = "" if is_confirmed else " The fits have not yet been checked against a stronger engine."
    return (
        f"The search reached max_time before it had the precision that rtol asks for, so quote the "
        f"interval.{unchecked} "
        "Make the same call on the same design to carry on, or pass max_time=None."
    )


def real_data(rows: int, suggested_n: float | None = None, *, with_function: bool = False) -> str:
    prior = "pm.sample(model=model)" if with_function else '"posterior"'
    size = "" if suggested_n is None else f" At the values that they suggest, n would be {about(suggested_n)}."
    plan = f"If the model's {rows:,} observed rows are real data, plan from what they show."
    return f"{plan}{size} Pass\n    design_prior={prior}"


def extreme_prior(culprits: Sequence[str], what: str, values: Mapping[str, np.ndarray]) -> str:
    return (
        f"The prior of {listed(culprits)} gives true values so extreme that some studies cannot be {what}, and to "
        "leave them out would bias n. Paste this line, and put in the numbers or distributions that you expect. The "
        f"prior used in the analysis stays as it is:\n{paste_line(values)}"
    )
