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
from pymc_samplesize.model.read.terms import LikelihoodTerm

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


def follow_up_bounds(frozen: FrozenModel) -> dict[str, Variable]:
    """Placeholders for the upper bound of each censored variable, in the form that ``read_observed`` takes."""
    bounds = {}
    for rv in frozen.observed:
        if isinstance(frozen.copy([rv])[0].owner.op, CensoredRV):
            times = frozen.observed_values(rv)
            if times.ndim != 1 or times.dtype.kind != "f" or (times < 0).any():
                raise not_times(rv.name)
            bounds[f"upper of {rv.name}"] = pt.constant(np.full(times.shape, times.max() + 1.0), name="follow-up")
    if not bounds:
        raise ModelError(
            "accrual needs times to an event, and the model has no observed pm.Censored variable. Write them as "
            'pm.Censored("time", pm.Exponential.dist(hazard), lower=None, upper=24, observed=...), with any bound.'
        )
    return bounds


def not_times(name: str) -> ModelError:
    return ModelError(
        f"accrual needs '{name}' to hold one continuous time for each subject, which cannot be negative. If it holds "
        "log times, model the times themselves, as with pm.LogNormal."
    )


def refuse_other_than_times(term: LikelihoodTerm) -> None:
    columns = [np.resize(x, (term.tile, *x.shape[1:]))[None] for x in term.columns]
    theta = {name: x[-1:] for name, x in term.parameters.probes.items()}
    if (
        len(term.outcomes) > 1
        or np.isfinite(term.log_likelihood(theta, columns, [np.full((1, term.tile), -0.5)])).any()
    ):
        raise not_times(term.names[0])
