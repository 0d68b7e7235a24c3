"""Checks of the numbers that users pass."""

import math
from collections.abc import Callable, Sized
from numbers import Real
from typing import Any

import numpy as np

# Doubles count exactly up to here, with room to spare.
MOST_N = 10**15
# This many studies take about a gigabyte, and give a rate to 0.05%.
MOST_DATASETS = 10**6
# In a list of sizes or goals, and in a grid.
MOST_VALUES = 10**4

type Seed = int | np.integer | np.random.Generator | None


def finite(name: str, value: Any) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def positive(name: str, value: Any) -> float:
    if finite(name, value) <= 0:
        raise ValueError(f"{name} must be greater than 0, not {value!r}.")
    return float(value)


def share(name: str, value: Any) -> float:
    if not 0 < finite(name, value) < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, not {value!r}. Write 90% as 0.9.")
    return float(value)


def count(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if finite(name, value) < least or value != int(value):
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if value > most:
        raise ValueError(f"{name} can be at most {most:,}, not {int(value):,}.")
    return int(value)


def size(name: str, value: Any) -> int:
    return count(name, value, most=MOST_N)


def study_count(value: Any, least: int = 2) -> int:
    return count("datasets", value, least, MOST_DATASETS)


def entropy(random_seed: Seed) -> int:
    """Return the integer that keys every random number of a design. A Generator is left as it was."""
    if isinstance(random_seed, np.random.Generator):
        twin = type(random_seed.bit_generator)()
        twin.state = random_seed.bit_generator.state
        return int(np.random.Generator(twin).integers(2**62))
    if random_seed is None:
        return int(np.random.default_rng().integers(2**62))
    return count("random_seed", random_seed, least=0)


def each[T](check: Callable[[str, Any], T], name: str, values: Any) -> list[T]:
    if isinstance(values, Sized) and np.iterable(values) and len(values) > MOST_VALUES:
        raise ValueError(f"{name} can have at most {MOST_VALUES:,} values, not {len(values):,}.")
    if np.ndim(values) > 1 or not np.size(values):
        raise ValueError(f"{name} is empty, or has several axes. Give one value or a list of values.")
    return [check(name, value) for value in np.ravel(values).tolist()]


def datasets(given: int | None) -> int | None:
    return None if given is None else study_count(given)


def names(name: str, given: Any) -> tuple[str, ...]:
    """One name or several. A variable stands for its name."""
    if given is None:
        return ()
    each = given if isinstance(given, list | tuple) else [given]
    found: tuple = tuple(dict.fromkeys(getattr(x, "name", x) for x in each))
    if not all(isinstance(x, str) for x in found):
        raise TypeError(f"{name} must be a name or a list of names, not {given!r}.")
    return found
