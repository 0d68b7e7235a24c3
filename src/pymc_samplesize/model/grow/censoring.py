"""The planned study's censoring bounds, in place of the model's."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pytensor.graph import Variable

from pymc_samplesize.data.frames import clean_column
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.graph.to_numpy import Formula
from pymc_samplesize.model.grow.covariates import first_that_works
from pymc_samplesize.model.read.frozen import FrozenModel
from pymc_samplesize.model.read.outcome import Observed

_SIDES = {"lower": -np.inf, "upper": np.inf}


class Censoring:
    """Takes a bound, a (lower, upper) pair, a dict with those keys, or a function (n, rng) that gives one.

    Attributes
    ----------
    bounds : dict
        By side, the constant to put in the graph. Those that vary by row are named, like a ``pm.Data``.
    """

    def __init__(self, frozen: FrozenModel, spec: Any) -> None:
        censored = [rv for rv in frozen.observed if isinstance(frozen.copy([rv])[0].owner.op, CensoredRV)]
        if len(censored) != 1:
            raise ModelError(
                f"censoring replaces the bounds of one observed pm.Censored variable, but the model has "
                f"{len(censored)}. Leave censoring out, or write the planned bounds into the model."
            )
        self._spec = spec
        _, upper = Formula([], frozen.copy(censored)[0].owner.inputs[1:])()
        self._lone_side = "upper" if np.isfinite(upper).any() or np.isinf(_).all() else "lower"
        shape = frozen.observed_values(censored[0]).shape
        example = first_that_works(lambda n: self._read(n, np.random.default_rng(0)), "censoring")[1]
        self.bounds = {
            side: pt.constant(np.resize(x, shape), name=f"censoring {side}") if x.ndim else pt.constant(x)
            for side, x in example.items()
        }

    def for_all_rows(self) -> dict[str, Variable]:
        if any(bound.ndim for bound in self.bounds.values()):
            raise ModelError(
                "Where groups grow, censoring must be one bound for all rows. For bounds that vary, give Design a "
                "function from n to the model."
            )
        return self.bounds

    def draw(self, n: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The bounds that vary by row, by the names of their constants."""
        return {f"censoring {side}": x for side, x in self._read(n, rng).items() if x.ndim}

    def _read(self, n: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        drawn = callable(self._spec)
        spec = self._spec(n, rng) if drawn else self._spec
        if isinstance(spec, tuple) and len(spec) == 2:
            spec = dict(zip(_SIDES, spec, strict=True))
        elif not isinstance(spec, Mapping):
            spec = {self._lone_side: spec}
        if not spec or not set(spec) <= set(_SIDES):
            raise ModelError(f"censoring takes the keys 'lower' and 'upper', not {sorted(spec)}.")
        bounds = {}
        for side, bound in spec.items():
            given = _SIDES[side] if bound is None else bound(n, rng) if callable(bound) else bound
            x = clean_column(f"censoring ({side})", given, np.zeros(1))
            if drawn or callable(bound):
                if x.ndim and len(x) != n:
                    raise ModelError(f"The censoring function was asked for {n} bounds, and gave {len(x)}.")
                bounds[side] = x if bound is None else np.broadcast_to(x, (n, *x.shape[1:]))
            else:
                bounds[side] = rng.choice(x, n) if x.ndim else x
        return bounds


def within_bounds(observed: Observed, bounds: Mapping[str, Variable]) -> Observed:
    """With values that the planned bounds allow."""
    if not bounds or not isinstance(observed.rv.owner.op, CensoredRV):
        return observed
    low, high = (bounds[side].data if side in bounds else end for side, end in _SIDES.items())
    return replace(observed, values=observed.values.clip(low, high).astype(observed.values.dtype))
