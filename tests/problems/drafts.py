"""What a kind of problem hands to the generator, and the small draws that all kinds make."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np


class Unsuitable(Exception):
    """The draw is flat, tied or far-fetched, and is made again."""


@dataclass
class Draft:
    """A problem whose goal still lacks its number."""

    about: str
    build: Callable  # () -> the model, or a function of n
    target: str
    goal: object
    studies: Callable  # n -> all the studies of that size
    size: int  # where the answer should fall
    step: int = 1  # multiple_of
    smallest: int = 1  # below this, `studies` is not defined
    truth: dict = field(default_factory=dict)  # numbers, or (PyMC's name for a distribution, *its parameters)
    options: dict = field(default_factory=dict)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def tidy(number, figures=3):
    return float(f"{number:.{figures}g}")


def log_uniform(rng, low, high):
    return tidy(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_size(rng, low, high, step=1):
    return step * int(np.ceil(round(log_uniform(rng, low, high)) / step))
