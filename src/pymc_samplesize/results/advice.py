"""Sentences that plans and refusals share."""

import json
from collections.abc import Mapping, Sequence

import numpy as np

from pymc_samplesize.criteria import Criterion
from pymc_samplesize.errors import ModelError, Unreachable

# A design prior is called vague where it needs this many times the rows that its typical values need.
VAGUE_RATIO = 4.0


def about(size: float) -> str:
    """A rough size, to two figures."""
    if not size < 1e18:
        return "more than 1e+18"
    rounded = float(f"{max(size, 1):.2g}")
    return f"about {rounded:,.0f}" if rounded < 1e9 else f"about {rounded:.1e}"


def listed(names: Sequence[str]) -> str:
    quoted = [f"'{name}'" for name in names]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), quoted[-1]]))


def paste_line(values: Mapping[str, np.ndarray | float]) -> str:
    rounded = np.vectorize(lambda x: float(f"{x:.4g}"), otypes=[float])
    entries = (f"{json.dumps(name, ensure_ascii=False)}: {rounded(x).tolist()}" for name, x in values.items())
    return f"    design_prior={{{', '.join(entries)}}}"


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
    """The refusal where ``needed`` exceeds ``max_n``, at which the criterion's level is ``reached``."""
    best = f"At max_n the best eps is about {np.sqrt(reached):.3g}. " if np.isfinite(reached) else ""
    message = (
        f"{type(criterion).__name__} with eps={criterion.eps:g} for {target} needs n of {about(needed)}, "
        f"which is past max_n={max_n:,}. {best}Raise eps or max_n."
    )
    return Unreachable("\n".join([message, *notes]))


def no_variance(target: str, where: str) -> ModelError:
    return ModelError(
        f"{target} is a ratio whose denominator can be near 0 {where}. Its posterior then has no variance, "
        "though a few draws would give a number. Plan for a log scale or a difference, use an interval "
        "criterion such as ALC, or give a design_prior that keeps the denominator clear of 0."
    )


def too_few_rows(n: int, rows: int) -> ValueError:
    return ValueError(
        f"A subsample of {n:,} rows cannot be drawn from the {rows:,} in data. Use truth= with the values that the "
        "data suggest."
    )


PRIOR_SUFFICES = "The prior alone already meets the goal, before any data."
