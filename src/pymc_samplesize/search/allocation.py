"""Chooses several sizes at once: the cheapest that meet the criteria, or the best within a budget.

Near a point, a shortfall is taken as a sum of terms in 1/size and 1/(size × size). That is exact for arms and for
clusters, the prior aside. The cost is flat at the optimum, so a small error there costs next to nothing.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy.optimize import minimize

from pymc_samplesize.sizes import Costing, Point, round_up

MOST_AXES = 8
# How far from its centre a surface is trusted.
_REACH = 8
_MOST_ROUNDS = 20


class Surface:
    """Fitted to the shortfalls at some points, with one column for each criterion and element."""

    def __init__(self, axes: Sequence[str], centre: Point, shortfalls: Mapping[tuple[int, ...], np.ndarray]) -> None:
        self.axes, self.centre, self.scale = axes, centre, 1.0
        terms = self._terms(dict(zip(axes, np.array(list(shortfalls)).T, strict=True)))
        values = np.nan_to_num(list(shortfalls.values()), posinf=1e12).clip(1e-12, 1e12).T
        self._weights = np.array([np.linalg.lstsq(terms / x[:, None], np.ones(len(x)))[0] for x in values]).T

    def _terms(self, point: Mapping[str, Any]) -> np.ndarray:
        inverses = np.broadcast_arrays(*(self.centre[name] / np.asarray(point[name]) for name in self.axes))
        return np.stack(
            [np.ones_like(inverses[0]), *inverses, *(a * b for a, b in itertools.combinations(inverses, 2))], -1
        )

    def columns(self, point: Mapping[str, Any]) -> np.ndarray:
        return self.scale * self._terms(point) @ self._weights

    def __call__(self, point: Mapping[str, Any]) -> np.ndarray:
        return self.columns(point).max(axis=-1)

    def needed(self, name: str, others: Mapping[str, float], goal: float = 1) -> float:
        """The size along one axis, as a real number, at which the shortfall falls to ``goal``."""
        floor, at_one = (self.columns({**others, name: x}) for x in (np.inf, 1))
        return float(np.where(floor < goal, (at_one - floor) / np.maximum(goal - floor, 1e-300), np.inf).max())


class Allocator:
    """``shortfalls`` gives them at a point. Points lie on a ladder of ratio ``step``, so that they come up again.

    n is the sum of the ``counted`` sizes.
    """

    def __init__(
        self,
        shortfalls: Callable[[Point], np.ndarray],
        costing: Costing,
        budget: float | None,
        max_n: int,
        step: float,
        counted: Sequence[str] = (),
    ) -> None:
        self._counted = counted
        self._costing, self._budget, self._max_n, self._step = costing, budget, max_n, step
        self._axes, self._reach = costing.axes, float(_REACH)
        self._shortfalls = cache(lambda sizes: shortfalls(dict(zip(self._axes, sizes, strict=True))))
        if len(self._axes) > MOST_AXES:
            raise ValueError(f"A cost can vary at most {MOST_AXES} sizes, and this design has {len(self._axes)}.")

    def _price(self, point: Point) -> float:
        """The cost, made to soar as n nears ``max_n``. The room that is left is for the error of a surface."""
        excess = sum(point[name] for name in self._counted) / (0.97 * self._max_n) if self._budget is None else 0
        return self._costing(point) * float(np.clip(excess, 1, 100)) ** 30

    def settle(self, start: Mapping[str, float], scaled: Sequence[str]) -> dict[str, int]:
        """Fit surfaces until the best point lies at the centre of the last. The ``scaled`` sizes first meet the goal.

        A surface is only a local picture. Once it has led to a point that is no better, it is trusted less far.
        """
        first, rungs = np.array([start[name] for name in self._axes], dtype=float), np.zeros(len(self._axes), int)
        along = np.isin(self._axes, scaled).astype(int)
        rungs, best_so_far = self._to_goal(first, rungs, along)
        self.surface = self._fitted(first, rungs)
        for _ in range(_MOST_ROUNDS):
            best = self.best()
            moves = np.log([best[name] / self.surface.centre[name] for name in self._axes]) / math.log(self._step)
            if np.abs(moves).max() <= 0.5 or self._reach < self._step:
                break
            moved = np.round(np.log([best[name] for name in self._axes] / first) / math.log(self._step)).astype(int)
            moved, merit = self._to_goal(first, moved, along)
            if merit < best_so_far or best_so_far == np.inf:
                rungs, best_so_far = moved, merit
                self.surface = self._fitted(first, rungs)
            else:
                self._reach = math.sqrt(self._reach)
        return best

    def _to_goal(self, first: np.ndarray, rungs: np.ndarray, along: np.ndarray) -> tuple[np.ndarray, float]:
        """Scale a point to about the goal, or the budget. Also gives what the goal costs in those proportions."""
        for _ in range(8):
            sizes = self._point(first, rungs)
            cost, shortfall = (
                self._price(dict(zip(self._axes, sizes, strict=True))),
                float(self._shortfalls(sizes).max()),
            )
            factor = np.clip(
                self._budget / cost if self._budget else shortfall, 1 / 30, min(30, self._max_n / max(sizes))
            )
            moved = rungs + along * round(math.log(factor) / math.log(self._step) * 0.8)
            if self._point(first, moved) == sizes:
                break
            rungs = moved
        return rungs, cost * shortfall if self._budget or shortfall < self._step**2 else np.inf

    def _point(self, first: np.ndarray, rungs: np.ndarray, moves: np.ndarray | int = 0) -> tuple[int, ...]:
        lowest = np.ceil(np.log(1.5 / first) / math.log(self._step)) + 1
        return tuple(np.round(first * self._step ** (np.maximum(rungs, lowest) + moves)).clip(1).astype(int).tolist())

    def _fitted(self, first: np.ndarray, rungs: np.ndarray) -> Surface:
        units = np.eye(len(rungs), dtype=int)
        moves = [0 * rungs, *units, *-units, *(-a - b for a, b in itertools.combinations(units, 2))]
        points = [self._point(first, rungs, x) for x in moves]
        return Surface(
            self._axes, dict(zip(self._axes, points[0], strict=True)), {x: self._shortfalls(x) for x in points}
        )

    def best(self, goal: float = 1, *, whole: bool = False) -> dict[str, int]:
        """On the present surface. The first size follows from the others, which take turns to move.

        Unless ``whole``, the first is a real number while they do, so that its rounding does not sway them.
        """
        lead, *rest = self._axes
        centre, multiples = self.surface.centre, self._costing.multiples

        def options(name: str, around: float, reach: float) -> set[int]:
            sizes = (around * np.geomspace(1 / reach, reach, 25)).clip(
                centre[name] / self._reach, centre[name] * self._reach
            )
            return {max(1, round(min(x, self._max_n) / multiples[name])) * multiples[name] for x in sizes}

        def score(others: Point) -> float:
            return self._completed(others, goal, whole)[0]

        corners = (
            {name: round_up(centre[name] * x, multiples[name]) for name in rest}
            for x in (1, self._reach, 1 / self._reach)
        )
        smooth = self._real_optimum(goal)
        others = min(
            [*corners, {name: max(1, round(smooth[name] / multiples[name])) * multiples[name] for name in rest}],
            key=score,
        )
        if score(others) == np.inf:
            factor = self._reach if self._budget is None else 1 / self._reach
            return {name: min(self._max_n, round_up(size * factor, multiples[name])) for name, size in centre.items()}
        for reach, name in itertools.product(
            [self._reach**2, 4, 2, 1.3, 1.1, 1.02] * (1 if len(rest) == 1 else 3), rest
        ):
            others = min(
                (others | {name: x} for x in sorted(options(name, others[name], reach) | {others[name]})), key=score
            )
        size = np.clip(
            self._completed(others, goal, whole)[1],
            centre[lead] / self._reach,
            min(self._max_n, centre[lead] * self._reach),
        )
        return {lead: round_up(size, multiples[lead]) if self._budget is None else max(1, int(size)), **others}

    def _real_optimum(self, goal: float) -> dict[str, float]:
        """Where several elements bind at once, no size can move alone, so all must move together."""
        centre, budget = np.array([self.surface.centre[name] for name in self._axes], dtype=float), self._budget

        def point(x: np.ndarray) -> dict[str, float]:
            return dict(zip(self._axes, centre * np.exp(x[:-1]), strict=True))

        def log_cost(x: np.ndarray) -> float:
            whole = {name: max(1, int(size)) for name, size in point(x).items()}
            base = self._price(whole)
            rises = (
                (size - whole[name]) * (self._price(whole | {name: whole[name] + 1}) - base)
                for name, size in point(x).items()
            )
            return math.log(max(base + sum(rises), 1e-300))

        # The last variable is the log of the shortfall, which is held at the goal unless there is a budget.
        reach, level = math.log(self._reach), math.log(goal)
        constraints = [{"type": "ineq", "fun": lambda x: 1 - self.surface.columns(point(x)) / np.exp(x[-1])}]
        constraints += [{"type": "ineq", "fun": lambda x: math.log(budget) - log_cost(x)}] if budget else []
        bounds = [*((max(-reach, -math.log(size)), reach) for size in centre), (-50, 50) if budget else (level, level)]
        start = np.r_[0 * centre, math.log(max(float(self.surface(self.surface.centre)), 1e-20)) if budget else level]
        found = minimize(
            (lambda x: x[-1]) if budget else log_cost,
            start,
            method="SLSQP",
            bounds=bounds,
            constraints=constraints,
            tol=1e-9,
        )
        return point(np.nan_to_num(found.x))

    def _completed(self, others: Point, goal: float, whole: bool) -> tuple[float, float]:
        """What is to be made small, and the first size that goes with these others."""
        lead, step = self._axes[0], self._costing.multiples[self._axes[0]]

        def cost(size: int) -> float:
            return self._price({lead: size, **others})

        if self._budget is not None:
            if not (size := self._costing.most(lead, others, self._budget, self._max_n)):
                return np.inf, 1
            spare = (
                0 if whole else step * min(1, (self._budget - cost(size)) / max(cost(size + step) - cost(size), 1e-300))
            )
            return float(self.surface({lead: size + spare, **others})), size
        if not (needed := max(self.surface.needed(lead, others, goal), 1)) <= self._max_n:
            return np.inf, 1
        size = round_up(needed, step)
        return cost(size) if whole or size == step else np.interp(
            needed, [size - step, size], [cost(size - step), cost(size)]
        ), needed

    def growing(self, point: Point) -> tuple[str, ...]:
        """The sizes that a stricter goal makes larger, as it does arms and not the size of a cluster."""
        budget, self._budget = self._budget, None
        try:
            now, stricter = (self.best(float(self.surface(point)) / factor) for factor in (1, 3))
        finally:
            self._budget = budget
        return tuple(name for name in self._axes if stricter[name] > 1.7 * now[name]) or tuple(self._axes)

    def calibrate(self, point: Mapping[str, float], shortfall: float) -> None:
        """Scale the surface to pass through what simulation found."""
        self.surface.scale *= shortfall / float(self.surface(point))

    def rounded(self, crossing: Mapping[str, float], growing: Iterable[str]) -> dict[str, int]:
        """The best point with whole multiples next to this one."""
        multiples, (lead, *rest) = self._costing.multiples, growing
        above = {name: round_up(crossing[name] - 1e-9, multiples[name]) for name in self._axes}
        points = [above] if self._budget is None and self.surface(above) <= 1 else []
        for sizes in itertools.product(*([above[name], above[name] - multiples[name]] for name in rest)):
            others = {name: size for name, size in above.items() if name != lead} | dict(zip(rest, sizes, strict=True))
            if not all(sizes):
                continue
            if self._budget is not None:
                size = self._costing.most(lead, others, self._budget, self._max_n)
            elif (needed := self.surface.needed(lead, others)) <= 1.1 * above[lead] + multiples[lead]:
                size = round_up(needed - 1e-9, multiples[lead])
            else:
                continue
            points += [{name: others.get(name, size) for name in self._axes}] * bool(size)
        return min(
            points or [above if self._budget is None else dict(multiples)],
            key=self._costing if self._budget is None else self.surface,
        )  # type: ignore[arg-type]
