"""Reads when a study is looked at."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pymc_samplesize import arguments
from pymc_samplesize.errors import ModelError
from pymc_samplesize.search.solver import Solver
from pymc_samplesize.sizes import Looks

MEASURES = ("rows", "events", "time")


def measure(solver: Solver, by: str | None) -> str:
    if by not in (None, *MEASURES):
        raise ValueError(f"by must be one of {MEASURES}, not {by!r}.")
    if solver.has_accrual:
        return by or "events"
    if by not in (None, "rows"):
        raise ModelError(f"Looks by {by} need to know when subjects enter. Give Design accrual=pss.Accrual(...).")
    if solver.is_censored and by is None:
        raise ModelError(
            "The outcome is censored. If it is a time to an event, subjects have had only part of their follow-up "
            "at an "
            "early look, so give Design accrual=pss.Accrual(...). If every row is complete when it is first seen, "
            "pass\n"
            '    by="rows"'
        )
    return "rows"


def fractions_of(looks: Any) -> list[float]:
    """From a number of even looks, or a list that rises to 1."""
    if not np.ndim(looks):
        count = arguments.count("looks", looks, most=arguments.MOST_VALUES)
        return (np.arange(1, count + 1) / count).tolist()
    fractions = arguments.each(arguments.positive, "looks", looks)
    if fractions != sorted(set(fractions)) or fractions[-1] != 1:
        raise ValueError(f"looks must be fractions of the study that rise to 1, such as [0.5, 0.75, 1], not {looks!r}.")
    return fractions


def are_fractions(looks: Any, by: str) -> bool:
    if not np.ndim(looks):
        return True
    values = arguments.each(arguments.positive, "looks", looks)
    return by != "time" and min(values) < 1 and max(values) <= 1


def at_fractions(solver: Solver, fractions: Sequence[float], by: str, n: int) -> Looks:
    """Of the rows, the expected events or the duration of the study of fixed size n."""
    at = np.array(fractions) * solver.planned_end(n)[by]
    return Looks(by, tuple((at if by == "time" else np.ceil(at - 1e-9).astype(int)).tolist()), n)


def as_given(looks: Any, by: str, n: int | None) -> Looks:
    at = arguments.each(arguments.positive if by == "time" else arguments.size, "looks", looks)
    if at != sorted(set(at)):
        raise ValueError(f"looks must be rising sizes, each counted from the start of the study, not {looks!r}.")
    if by == "rows" and n not in (None, at[-1]):
        raise ValueError(f"The last look is at {at[-1]:,} rows, so that is the largest size, and not n={n:,}.")
    if by != "rows" and n is None:
        raise ValueError(f"Looks by {by} need the number of subjects to enrol. Pass it as n=.")
    return Looks(by, tuple(at), n or int(at[-1]))
