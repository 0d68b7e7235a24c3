"""Sentences that plans and refusals share."""

from collections.abc import Mapping, Sequence

import numpy as np

from pymc_samplesize import tuning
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
        lines += [
            f"If the model's {pilot_rows:,} observed rows are real data, plan from what they show:",
            '    design_prior="posterior"',
        ]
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


def floor(criterion: Criterion, target: str, unit: str, reached: float, outcomes: int) -> Unreachable:
    unlinked = " If one outcome predicts another, hold it in a pm.Data, as placeholders hide the link." * (outcomes > 1)
    return Unreachable(
        f"No number of {unit} meets {criterion!r} for {target}: the best that can be reached is about {reached:.3g}. "
        "The data cannot pin the target down. It may not be identified, have several modes, or depend on a number of "
        "groups that is held fixed. Ease the goal, choose another target, or add groups with grow=." + unlinked
    )


def refuse_above_ceiling(criterion: Criterion, labels: Sequence[str], ceilings: np.ndarray) -> None:
    if criterion.claim and (ceiling := ceilings.min()) <= criterion.wanted:
        raise Unreachable(
            f"No n gives an assurance of {criterion.wanted:.1%}: its ceiling is {ceiling:.1%}, which is the "
            f"design prior's chance that {criterion.claim.in_words(labels[int(ceilings.argmin())])}. Ask for less, or "
            "state the effect that you want to be able to show with design_prior=."
        )


def no_multiple(multiple: int, n: int, max_n: int) -> Unreachable:
    return Unreachable(f"The first multiple of {multiple:,} that will do is {n:,}, which is past max_n={max_n:,}.")


def over_budget(criterion: Criterion, reached: float) -> str:
    return f"The budget does not meet {criterion!r}. The best {criterion.figure} within it is {reached:.3g}."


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


def too_deep(criterion: Criterion, engine: str) -> Unmeasurable:
    return Unmeasurable(
        f"{criterion!r} rests on a posterior tail probability of {criterion.depth:.2g}. This model has to be fitted by "
        f"{engine}, which cannot show one below {tuning.DEEPEST_FOR_CHAINS:g}. Ask for less, or plan for the "
        "posterior SD."
    )
