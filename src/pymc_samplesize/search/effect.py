"""The smallest effect that a study of a given size can show."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtri

from pymc_samplesize.criteria import Criterion
from pymc_samplesize.errors import OutsideSupport, Unreachable
from pymc_samplesize.search.solver import Solver

_MOST_STEPS = 40


def varied_name(solver: Solver, criterion: Criterion, vary: str | None) -> str:
    labels = np.array(solver.labels)[criterion.applies_to(solver.labels)].tolist()
    if len(labels) > 1:
        raise ValueError(f"A smallest effect is for one element. Give the criterion a target= from {labels}.")
    if (name := solver.scalar_named(vary or labels[0])) is None:
        raise ValueError(
            f"{vary or labels[0]!r} is not a scalar free variable. Pass vary= one of {list(solver.scalars)}."
        )
    return name


def smallest(
    given: Callable[[Any], Solver], n: int, criterion: Criterion, name: str, datasets: int | None
) -> tuple[float, float]:
    """The Normal score of the power is nearly straight in the true value, so a few secant steps find it."""

    def excess(value: float) -> tuple[float, float]:
        chance, error = given({name: value}).chance(n, [criterion], datasets)
        # A simulated chance of 0 or 1 is only known to be within about its error of that.
        chance = np.clip(chance, max(error / 2, 1e-12), 1 - max(error / 2, 1e-12))
        score = float(ndtri(chance))
        return score - float(ndtri(criterion.wanted)), error * np.sqrt(2 * np.pi) * np.exp(score**2 / 2)

    valid, value, unit = _first_guess(given, n, criterion, name)
    tried: dict[float, float] = {}
    for step in range(_MOST_STEPS):
        try:
            tried[value], error = excess(value)
        except OutsideSupport:
            value = (value + valid) / 2
            continue
        valid, score = value, tried[value]
        gap, far = (0.2, 0.3) if error else (0, 0)
        others = [x for x in tried if gap < abs(tried[x] - score) and abs(tried[x]) < 2.5]
        if others:
            near = min(others, key=lambda x: abs(x - value))
            if (secant := (value - near) / (score - tried[near])) * unit > 0:
                unit = secant
        if abs(score) < 1e-9 or (others and abs(score) < 3 * error):
            return value - score * unit, abs(unit) * error
        if abs(score) <= far and not others:
            # A second value must lie far enough off for its slope to show through the noise.
            value -= unit * np.copysign(0.6, score)
        else:
            value -= unit * score * (1 if abs(score) < 2.5 else 1 + step)
        sides = [[x for x in tried if (tried[x] < 0) == low] for low in (True, False)]
        if all(sides) and abs(score) > far:
            low, high = sorted(min(side, key=lambda x: abs(x - valid)) for side in sides)
            value = value if low < value < high else (low + high) / 2
    raise Unreachable(
        f"At n = {n:,}, no value of {name!r} was found at which {criterion!r} is just met. Raise n, or ask for less."
    )


def _first_guess(given: Callable[[Any], Solver], n: int, criterion: Criterion, name: str) -> tuple[float, float, float]:
    """A value that is possible, a guess, and the change in value that adds 1 to the score."""
    claim, draws = criterion.claim, given(None).samples([n], 128)[0].true_values()[name]
    assert claim
    typical, at = float(np.median(draws)), int(np.argmax(criterion.applies_to(given(None).labels)))
    step = 1e-4 * (abs(typical) or float(draws.std()) or 1)
    here, there = (given({name: x}).samples([n], 128, [criterion])[0] for x in (typical, typical - step))
    slope, sd = np.median(here.truth[:, at] - there.truth[:, at]) / step, np.median(here.posterior().sd[:, at])
    if not slope:
        raise ValueError(f"The target does not depend on {name!r}. Pass vary= a variable that moves it.")
    side = -1 if claim.side == "below" else 1
    wanted = claim.edges[-1] + side * sd * (ndtri(claim.threshold) + ndtri(criterion.wanted))
    return typical, float(typical + (wanted - np.median(here.truth[:, at])) / slope), float(side * sd / slope)
