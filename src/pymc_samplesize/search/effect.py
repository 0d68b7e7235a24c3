"""The smallest effect that a study of a given size can show."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtri

from pymc_samplesize.criteria import Assurance
from pymc_samplesize.errors import Unreachable
from pymc_samplesize.results.characteristics import binomial_error
from pymc_samplesize.search.solver import Solver

_MOST_STEPS = 40


def varied_name(solver: Solver, criterion: Assurance, vary: str | None) -> str:
    labels = np.array(solver.labels)[criterion.applies_to(solver.labels)].tolist()
    if len(labels) > 1:
        raise ValueError(f"A smallest effect is for one element. Give the criterion a target= from {labels}.")
    if (name := solver.scalar_named(vary or labels[0])) is None:
        raise ValueError(
            f"{vary or labels[0]!r} is not a scalar free variable. Pass vary= one of {list(solver.scalars)}."
        )
    return name


def smallest(
    given: Callable[[Any], Solver], n: int, criterion: Assurance, name: str, datasets: int | None
) -> tuple[float, float]:
    """The Normal score of the power is nearly straight in the true value, so a few secant steps find it."""

    def excess(value: float) -> tuple[float, float]:
        solver = given({name: value})
        chance, error = solver.exact_chance(n, [criterion]), 0.0
        if chance is None:
            met = solver.looks([n], datasets, [criterion])[0].met([criterion]).all(axis=1)
            chance, error = (met.sum() + 0.5) / (len(met) + 1), float(binomial_error(met.mean(), len(met)))
        score = float(ndtri(np.clip(chance, 1e-12, 1 - 1e-12)))
        return score - float(ndtri(criterion.probability)), error * np.sqrt(2 * np.pi) * np.exp(score**2 / 2)

    valid, value, unit = _first_guess(given, n, criterion, name)
    tried: dict[float, float] = {}
    for step in range(_MOST_STEPS):
        try:
            tried[value], error = excess(value)
        # The value lies outside the variable's support.
        except ValueError:
            value = (value + valid) / 2
            continue
        valid, score = value, tried[value]
        others = [x for x in tried if 0.2 * (error > 0) < abs(tried[x] - score) and abs(tried[x]) < 2.5]
        if (
            others
            and (slope := (value - (near := min(others, key=lambda x: abs(x - value)))) / (score - tried[near])) * unit
            > 0
        ):
            unit = slope
        if abs(score) < 1e-9 or (others and abs(score) < 3 * error):
            return value - score * unit, abs(unit) * error
        value -= (
            unit
            * (score if abs(score) > 0.3 * (error > 0) or others else np.copysign(0.6, score))
            * (1 if abs(score) < 2.5 else 1 + step)
        )
        ends = [
            min((x for x in tried if (tried[x] < 0) == low), key=lambda x: abs(x - valid), default=None)
            for low in (True, False)
        ]
        if None not in ends and not min(ends) < value < max(ends) and (not error or abs(score) > 0.3):  # type: ignore[type-var, operator]
            value = sum(ends) / 2  # type: ignore[arg-type]
    raise Unreachable(
        f"At n = {n:,}, no value of {name!r} was found at which {criterion!r} is just met. Raise n, or ask for less."
    )


def _first_guess(given: Callable[[Any], Solver], n: int, criterion: Assurance, name: str) -> tuple[float, float, float]:
    """A value that is possible, a guess, and the change in value that adds 1 to the score."""
    draws = given(None).simulate(n, 128)["prior"][name.replace("/", "|")]
    typical, at = float(draws.median()), int(np.argmax(criterion.applies_to(given(None).labels)))
    step = 1e-4 * (abs(typical) or float(draws.std()) or 1)
    here, there = (given({name: x}).looks([n], 128, [criterion])[0] for x in (typical, typical - step))
    slope, sd = np.median(here.truth[:, at] - there.truth[:, at]) / step, np.median(here.posterior().sd[:, at])
    if not slope:
        raise ValueError(f"The target does not depend on {name!r}. Pass vary= a variable that moves it.")
    side = -1 if criterion.claim == "below" else 1
    wanted = criterion.edges[-1] + side * sd * (ndtri(criterion.posterior_prob) + ndtri(criterion.probability))
    return typical, float(typical + (wanted - np.median(here.truth[:, at])) / slope), float(side * sd / slope)
