"""Grows a model by calling a function of n."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pymc as pm

from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.even import RowTable
from pymc_samplesize.model.frozen import FrozenModel
from pymc_samplesize.model.layout import Layout, Reading, SizedPart
from pymc_samplesize.model.observed import (
    check_model,
    has_lagged_outcome,
    linked,
    read_observed,
    refuse_bounds_from_outcomes,
    trials_of,
)
from pymc_samplesize.model.parameters import Parameters
from pymc_samplesize.model.parts import TILE, Observed, Part, row_part, whole_part
from pymc_samplesize.model.targets import Target, TargetSpec
from pymc_samplesize.model.template import size_of

# Past this size the function's own rows are reused, if they have settled, rather than built.
_LARGEST_BUILT = 2**18
_MOST_PARAMETERS = 20_000
_MOST_COUPLED_ROWS = 20_000


class SizeRefused(ModelError):
    """The model cannot be built, or cannot be fitted in reasonable time, at this size."""


class FunctionGrowth:
    """See ``layout.Growth``."""

    proportional = False

    def __init__(
        self,
        build: Callable[[int], pm.Model],
        target: TargetSpec,
        coords: Mapping[str, Any] | None,
        *,
        first: int = 120,
        unit: str = "",
        local: Sequence[str] = (),
        named_like: Target | None = None,
        pilot: bool = False,
    ) -> None:
        self._named_like, self._pilot = named_like, pilot
        self._build, self._target, self._coords = build, target, coords
        self._readings: list[Reading] = []
        self._built = lru_cache(maxsize=8)(self._read)
        self.notes: list[str] = []
        self.local = local
        self.first = self._built(first)
        name, size = next(iter(self.first.sizes.items()))
        kind = "rows" if trials_of(self.first.parts[0].part.observed[0]) is None else "trials"
        self.unit = unit or (f"{kind} of {name}" if size == first else "as the model function counts")

    def at(self, n: int) -> Layout:
        self._refuse_if_too_large(n)
        if n <= _LARGEST_BUILT or all(sized.part.whole for sized in self.first.parts):
            return self._built(n)
        half, largest = self._built(_LARGEST_BUILT // 2), self._built(_LARGEST_BUILT)
        pairs = list(zip(half.parts, largest.parts, strict=True))
        if half.reading is not largest.reading or not all(_settled(*pair) for pair in pairs):
            raise SizeRefused(
                f"The model function's covariates or priors still change at n = {_LARGEST_BUILT:,}, so a study "
                f"of n = {n:,} cannot be made from its rows, and is too large to build."
            )
        scales = [n / largest.n if large.rows > small.rows else 1 for small, large in pairs]
        parts = [
            SizedPart(sized.part, sized.source, round(sized.rows * scale))
            for sized, scale in zip(largest.parts, scales, strict=True)
        ]
        grown = {name: sized.rows for sized in parts if not sized.part.whole for name in sized.part.names}
        return Layout(n, largest.reading, parts, {**largest.sizes, **grown})

    def _refuse_if_too_large(self, n: int) -> None:
        """Judge from a small model, as building a large one could exhaust the memory."""
        if n <= 10 * self.first.n:
            return
        small, large = self.first, self._built(2 * self.first.n)
        steps = (n - small.n) / small.n
        parameters = (large.reading.parameters.size - small.reading.parameters.size) * steps
        coupled = (_coupled_values(large) - _coupled_values(small)) * steps
        if parameters > _MOST_PARAMETERS or coupled > _MOST_COUPLED_ROWS:
            raise SizeRefused(
                f"At n = {n:,} the model would have more than {_MOST_PARAMETERS:,} parameters or dependent rows."
            )

    def _read(self, n: int) -> Layout:
        try:
            model = self._build(n)
        except ModelError:
            raise
        except Exception as error:
            raise SizeRefused(f"The model function failed at n = {n}: {error!r}") from error
        if not isinstance(model, pm.Model):
            raise TypeError(f"The model function must return a pm.Model, not {type(model).__name__}.")
        frozen = FrozenModel(model)
        check_model(frozen)
        parameters = Parameters(frozen)
        observed, _ = read_observed(frozen)
        for each in () if self._pilot else observed:
            refuse_bounds_from_outcomes(each)
        parts = [_part(parameters, group) for group in linked(observed)]
        reading = Reading(parameters, Target(frozen, parameters, self._target, self._coords), parts)
        if self._named_like:
            reading.target.labels, reading.target.name = self._named_like.labels, self._named_like.name
        if self._readings and reading.target.labels != self._readings[0].target.labels:
            raise ModelError("The target's elements change with n. Select some with coords=.")
        if (known := next((each for each in self._readings if each.same_as(reading)), None)) is None:
            self._readings = [*self._readings[:1], *self._readings[1:][-6:], reading]
        reading = known or reading
        sized = [
            SizedPart(part, RowTable(new.columns, new.template_rows), new.template_rows)
            for part, new in zip(reading.parts, parts, strict=True)
        ]
        return Layout(n, reading, sized, {each.name: size_of(each) for each in observed})


def _part(parameters: Parameters, group: list[Observed]) -> Part:
    trials = [x for each in group if (x := trials_of(each)) is not None]
    is_aggregated = trials and group[0].values.size <= TILE
    part = None if is_aggregated else row_part(parameters, group)
    if part and has_lagged_outcome(part):
        raise ModelError(
            f"A predictor of '{group[0].name}' is its own value in an earlier row, which a simulated study "
            "would treat as fixed. Write the series with pm.AR or as a CustomDist."
        )
    return part or whole_part(parameters, group, trials)


def _coupled_values(layout: Layout) -> int:
    return sum(y.size for sized in layout.parts if sized.part.whole for y in sized.part.template_outcomes)


def _settled(small: SizedPart, large: SizedPart) -> bool:
    """Whether the covariates have the same means and spreads at both sizes."""
    rng = np.random.default_rng(0)
    for a, b in zip(small.source.rows(small.rows, 1, rng), large.source.rows(large.rows, 1, rng), strict=True):
        a, b = (np.nan_to_num(x[0].astype(float), posinf=0, neginf=0) for x in (a, b))
        change = abs(a.mean(0) - b.mean(0)) + abs(a.std(0) - b.std(0))
        if (change > 0.05 * b.std(0)).any():
            return False
    return True
