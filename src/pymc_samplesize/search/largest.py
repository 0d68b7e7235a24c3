"""The largest size of a study with looks, at which it succeeds with a given chance."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from pymc_samplesize import progress
from pymc_samplesize.errors import Unreachable
from pymc_samplesize.search.solver import Request
from pymc_samplesize.sizes import round_up

_FIRST, _MOST = 4096, 2**17
# Within this share of a simulated size, an error of 10% in the slope moves n by 0.4%.
_NEAR = 0.04
_MOST_MOVES = 14

# Of a size and a number of studies: a chance and its standard error.
type Chance = Callable[[int, int], tuple[float, float]]


@dataclass(frozen=True)
class Largest:
    n: int
    interval: tuple[int, int]
    error: float
    converged: bool
    datasets: int


def _score(chance: float, error: float) -> tuple[float, float]:
    least = max(error / 2, 1e-9)
    score = float(ndtri(np.clip(chance, least, 1 - least)))
    return score, error * math.sqrt(2 * math.pi) * math.exp(score**2 / 2)


def largest(with_looks: Chance, without: Chance, start: int, wanted: float, request: Request, step: int) -> Largest:
    """The Normal score of the chance is nearly straight in log n, with about the slope it has ``without`` looks."""
    sizes = max(1, round(start / 1.4)), math.ceil(start * 1.4)
    low, high = (_score(*without(n, _FIRST))[0] for n in sizes)
    slope = max((high - low) / math.log(sizes[1] / sizes[0]), 0.05)
    n, count, gaps = round_up(start, step), _FIRST, {}
    for _ in range(_MOST_MOVES):
        score, noise = _score(*with_looks(n, count))
        gaps[n] = score - float(ndtri(wanted))
        if far := [size for size in gaps if abs(math.log(size / n)) > 0.25]:
            slope = max((gaps[far[-1]] - gaps[n]) / math.log(far[-1] / n), 0.05)
        move = float(np.clip(-gaps[n] / slope, -1, 1))
        crossing, error = n * math.exp(move), math.hypot(noise / slope, 0.15 * move)
        progress.estimate(f"So far n = {crossing:,.0f}")
        if crossing > request.max_n and n >= request.max_n:
            raise Unreachable(
                f"With these looks, no n up to max_n={request.max_n:,} will do. Ease the goal or the futility rule."
            )
        if abs(move) > max(_NEAR, 1.5 * noise / slope, step / n):
            n = min(round_up(crossing, step), request.max_n)
        elif error > request.rtol and count < _MOST and noise / slope > 0.8 * request.rtol:
            count = min(_MOST, 128 * math.ceil(count * (noise / slope / (0.8 * request.rtol)) ** 2 / 128 + 1))
            n = round_up(crossing, step) if abs(move) > _NEAR / 2 else n
        else:
            break
    ends = [round_up(crossing * math.exp(x * error), step) for x in (0, -1.96, 1.96)]
    return Largest(ends[0], (ends[1], ends[2]), error * crossing, error <= max(1.25 * request.rtol, step / n), count)
