"""A study's size as a point with one entry for each thing that can grow, and what it costs."""

import bisect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pymc_samplesize import arguments

type Point = Mapping[str, int]

GROUP_SIZE = "size"


def apportion(total: int, shares: np.ndarray) -> np.ndarray:
    """Whole numbers in proportion to ``shares`` that add up to ``total``."""
    edges = np.round(np.cumsum(shares, dtype=float) * (total / shares.sum()))
    return np.diff(edges, prepend=0).astype("int64").reshape(shares.shape)


def round_up(size: float, multiple: int) -> int:
    return max(1, math.ceil(size / multiple)) * multiple


def label_of(value: Any) -> str:
    value = getattr(value, "item", lambda: value)()
    return f"{value:g}" if isinstance(value, int | float) else str(value)


def renamed(given: Any, aliases: Mapping[str, str]) -> Any:
    """Arms that take their labels from coords also answer to their codes or positions."""
    return {aliases.get(label_of(key), key): x for key, x in given.items()} if isinstance(given, Mapping) else given


def by_axis(what: str, given: Mapping[Any, Any], axes: Sequence[str]) -> dict[str, Any]:
    """Match the user's keys to axes. An arm called "treated=1" also answers to 1."""
    found = {}
    for key, value in given.items():
        label = label_of(key)
        matches = [x for x in axes if x == label] or [x for x in axes if x.endswith((f"={label}", f"::{label}"))]
        if len(matches) != 1:
            raise ValueError(
                f"{what} names {key!r}, but this design's sizes are {list(axes)}. If the arms are rows of one observed "
                "variable, say which row is in which with Design(..., arms=)."
            )
        found[matches[0]] = value
    return found


@dataclass(frozen=True)
class Ray:
    """The sizes through one point as n grows. n is the sum of those ``counted``, and only ``growing`` ones change."""

    point: tuple[tuple[str, int], ...]
    growing: tuple[str, ...]
    counted: tuple[str, ...]

    @cached_property
    def n(self) -> int:
        sizes = dict(self.point)
        return sum(sizes[name] for name in self.counted)

    def scaled(self, n: float) -> dict[str, float]:
        growing = set(self.growing)
        return {name: size * n / self.n if name in growing else size for name, size in self.point}

    def at(self, n: int) -> dict[str, int]:
        exact = self.scaled(n)
        counted = apportion(n, np.array([exact[name] for name in self.counted])).tolist()
        return {name: max(1, round(size)) for name, size in exact.items()} | dict(
            zip(self.counted, counted, strict=True)
        )


class Costing:
    """The cost of a point, the multiples that its sizes must be, and which of them there is reason to vary.

    ``rows`` names the observed variable whose count is the number of groups times their size, if there is one.
    """

    def __init__(self, cost: Any, multiple_of: Any, axes: Sequence[str], rows: str | None = None) -> None:
        self.axes, self._rows = list(axes), rows
        self._function: Callable[..., Any] | None = cost if callable(cost) else None
        self._prices: dict[str, float] = {}
        own = self.axes[:1] if rows else self.axes
        if isinstance(cost, Mapping):
            self._prices = by_axis("cost", cost, [*own, *[rows] * bool(rows)])  # type: ignore[list-item]
            if missing := [name for name in own if name not in self._prices]:
                raise ValueError(f"cost must give the price of one more of each size, and lacks {missing}.")
        elif cost is not None and not callable(cost):
            self._prices = dict.fromkeys(own, cost)
        self._prices = {name: arguments.positive("cost", price) for name, price in self._prices.items()}
        if cost is None or (rows and not self._function and rows not in self._prices):
            self.axes = self.axes[:1]
        if isinstance(multiple_of, Mapping) and len(self.axes) == 1 < len(axes):
            raise ValueError("Sizes vary separately only under a cost. Give cost=, or one multiple_of for n itself.")
        given = (
            by_axis("multiple_of", multiple_of, self.axes)
            if isinstance(multiple_of, Mapping)
            else dict.fromkeys(own, multiple_of)
        )
        self.multiples = {name: arguments.count("multiple_of", given.get(name, 1)) for name in self.axes}

    def __call__(self, point: Point) -> float:
        if self._function:
            try:
                return arguments.positive("The cost", self._function(**point))
            except TypeError as error:
                raise TypeError(f"cost must be a function of {list(point)} that returns a number: {error}") from error
        counts = {**point, self._rows or "": math.prod(point.values())}
        return sum(price * counts[name] for name, price in self._prices.items())

    def most(self, name: str, others: Point, budget: float, limit: int) -> int:
        """The largest multiple along one axis that the budget allows, or 0."""
        step = self.multiples[name]

        def cost(size: int) -> float:
            return self({axis: others.get(axis, size) for axis in self.axes})

        return step * bisect.bisect_right(range(step, limit + 1, step), budget * (1 + 1e-12), key=cost)

    def within(self, name: str, budget: Any, limit: int) -> int:
        """The same where there is one axis, which the budget must allow some of."""
        self.refuse_small(budget)
        return self.most(name, {}, budget, limit)

    def refuse_small(self, budget: float) -> None:
        if (least := self(self.multiples)) > budget:
            raise ValueError(f"budget={budget:g} does not cover the smallest study, which costs {least:g}.")


@dataclass(frozen=True)
class Looks:
    """When a study of at most ``n`` is analysed: ``at`` so many "rows" or "events", or at each "time"."""

    by: str
    at: tuple[float, ...]
    n: int

    @classmethod
    def of_sizes(cls, sizes: Sequence[int]) -> "Looks":
        return cls("rows", tuple(sizes), sizes[-1])
