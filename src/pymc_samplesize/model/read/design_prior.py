"""Draws true values: from the design prior where one is given, and from the model's prior elsewhere."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph import Variable

from pymc_samplesize.errors import ModelError, OutsideSupport
from pymc_samplesize.model.graph.to_numpy import BatchFormula
from pymc_samplesize.model.graph.tools import among
from pymc_samplesize.model.read.frozen import FrozenModel, resolve_name, stable_density
from pymc_samplesize.model.read.parameters import Parameters, Values
from pymc_samplesize.model.read.plausible import plausible_values, wide_priors
from pymc_samplesize.model.read.stated import (
    OneElement,
    Source,
    from_entry,
    from_posterior,
    refuse_determined,
    shared_names,
    stated_names,
)
from pymc_samplesize.wording import listed, paste_line

LEVER = "the quantile of "
_INNER = "in the design prior, "


class NeedsDesignPrior(ModelError):
    """True values cannot be drawn from some of the model's priors."""


class DrawsOverflow(NeedsDesignPrior):
    """Some parents are too extreme for their children to be drawn."""


class DesignPrior:
    """``specs`` are in the forms that ``Design`` takes. Later ones override earlier ones."""

    def __init__(self, parameters: Parameters, specs: Sequence[Any], local: Sequence[str] = ()) -> None:
        self.parameters, self._specs, self._local = parameters, specs, local
        self._stated = stated_names(parameters, specs)
        self._inverses: dict[str, BatchFormula | None] = {}
        self._inner: list[_FromModel] = []
        self._sources = [source for spec in specs for source in self._read(spec)]
        rng = np.random.default_rng(0)
        given = self._given(8, rng)
        self.given = [name for name in parameters.names if name in given]
        self.own = [name for name in parameters.names if name not in given or np.isnan(given[name]).any()]
        self._refuse_priors_that_cannot_draw()
        self._refuse_values_outside_the_model(rng)

    def with_values(self, values: Any) -> "DesignPrior":
        return DesignPrior(self.parameters, [*self._specs, values], self._local)

    def draw(
        self, size: int, rng: np.random.Generator, fixed: Values | None = None, without: Collection[str] = ()
    ) -> Values:
        """Draw the free variables, ``without`` some that no other depends on. Those in ``fixed`` take the values
        given, and their children follow.

        ``fixed`` may also hold, under any of ``levers``, the quantiles to put a variable at. NaN leaves an element
        free.
        """
        theta = self._given(size, rng, fixed) | (fixed or {})
        for name, stream in zip(self.parameters.names, rng.spawn(len(self.parameters.names)), strict=True):
            if name in without:
                continue
            if name not in theta:
                theta[name] = self._from_model(name, size, theta, stream)
                if (shares := theta.get(LEVER + name)) is not None:
                    theta[name] = np.where(np.isnan(shares), theta[name], self._quantiles(name, theta, shares))
            elif name in self.own and name not in (fixed or {}):
                fresh = self._from_model(name, size, theta, stream)
                theta[name] = np.where(np.isnan(theta[name]), fresh, theta[name])
        shapes = self.parameters.shapes
        return {name: np.broadcast_to(theta[name], (size, *shapes[name])) for name in shapes if name not in without}

    @cached_property
    def levers(self) -> dict[str, tuple[tuple[int, ...], list[str]]]:
        """For tails that have no marginal density: by key, the shape, and the model's variables that it moves.

        They are those of variables with parents, and of the variables of a design prior that is a model.
        """
        found = {
            LEVER + name: (self.parameters.shapes[name], [name])
            for name in self.parameters.names
            if name not in self.given and self.parameters.parents[name] and self.quantile_function(name)
        }
        for source in self._inner:
            found |= source.levers
        return found

    def quantile_function(self, name: str) -> BatchFormula | None:
        """Of a variable's parents and the probability, where PyMC knows it."""
        parameters = self.parameters
        if name not in self._inverses:
            self._inverses[name], share = None, pt.tensor(dtype="float64", shape=parameters.shapes[name])
            if name not in {*parameters.discrete, *parameters.custom_transforms} and share.type.ndim <= 1:
                with suppress(NotImplementedError):
                    value = pm.icdf(parameters.priors[name], share, warn_rvs=False)
                    inputs = [*(parameters.theta[parent] for parent in parameters.parents[name]), share]
                    self._inverses[name] = BatchFormula(inputs, stable_density([value]))
        return self._inverses[name]

    def _quantiles(self, name: str, theta: Values, shares: np.ndarray) -> np.ndarray:
        function, parents = self.quantile_function(name), self.parameters.parents[name]
        assert function
        return function(len(shares), *(theta[parent] for parent in parents), np.nan_to_num(shares, nan=0.5))[0]

    def marginal_density(self, name: str) -> Callable[[np.ndarray], np.ndarray] | None:
        """The log density of each element of a variable that is drawn on its own, where it is known."""
        parameters = self.parameters
        if name in parameters.discrete or name in parameters.custom_transforms:
            return None
        law = parameters.priors[name] if name not in self.given and not parameters.parents[name] else None
        for spec in self._specs:
            if not isinstance(spec, Mapping) and name in self.given:
                law = None
            for key, value in spec.items() if isinstance(spec, Mapping) else ():
                law = value if resolve_name(key, parameters.names) == name else law
        if isinstance(law, Variable) and getattr(law.owner.op, "ndim_supp", None) == 0:
            value = parameters.theta[name]
            formula = BatchFormula([value], stable_density([pm.logp(law, value)]))
            return lambda values: formula(len(values), values)[0]
        return getattr(law, "logpdf", None) if hasattr(law, "ppf") or hasattr(law, "icdf") else None

    def _given(self, size: int, rng: np.random.Generator, fixed: Values | None = None) -> Values:
        given: Values = {}
        for source, stream in zip(self._sources, rng.spawn(len(self._sources)), strict=True):
            drawn = source(size, stream, fixed) if isinstance(source, _FromModel) else source(size, stream)
            given |= {name: np.where(np.isnan(x), given[name], x) if name in given else x for name, x in drawn.items()}
        return given

    def _from_model(self, name: str, size: int, theta: Values, rng: np.random.Generator) -> np.ndarray:
        try:
            draws = self.parameters.draw(name, size, theta, rng)
        except NotImplementedError as error:
            raise self._needs([name], f"'{name}' has no way to draw values") from error
        except ValueError as error:
            parents = self.parameters.parents[name] or [name]
            raise DrawsOverflow(
                self._needs(parents, f"{listed(parents)} gives values that overflow in '{name}' ({error})")
            ) from error
        return self._respecting_transform(name, draws, theta, rng) if name in self._constrained else draws

    def _respecting_transform(
        self, name: str, draws: np.ndarray, theta: Values, rng: np.random.Generator
    ) -> np.ndarray:
        """Forward draws ignore a transform that narrows the support, so sort them, or redraw the misfits."""
        draws = np.array(draws)
        if self._constrained[name]:
            return np.sort(draws, axis=-1)
        misfits = np.flatnonzero(~self._allowed(name, draws))
        for _ in range(200):
            if not len(misfits):
                return draws
            fresh = self.parameters.draw(name, max(len(misfits), 256), theta, rng)
            fresh = fresh[self._allowed(name, fresh)][: len(misfits)]
            draws[misfits[: len(fresh)]] = fresh
            misfits = misfits[len(fresh) :]
        raise self._needs([name], f"'{name}' has a transform that rules out nearly all of its draws")

    def _z_with(self, name: str, draws: np.ndarray) -> np.ndarray:
        others = {key: np.repeat(x[-1:], len(draws), axis=0) for key, x in self.parameters.probes.items()}
        return self.parameters.to_z(others | {name: draws})

    def _allowed(self, name: str, draws: np.ndarray) -> np.ndarray:
        z = self._z_with(name, draws)
        back = np.isclose(self.parameters.to_theta(z)[name], draws, rtol=1e-4, atol=1e-9)
        return back.reshape(len(draws), -1).all(axis=1)

    @cached_property
    def _constrained(self) -> dict[str, bool]:
        """The variables whose transform narrows their support, and whether sorting draws from the result."""
        found, rng = {}, np.random.default_rng(0)
        for name in set(self.own) & set(self.parameters.custom_transforms):
            parents = {key: np.repeat(x[-1:], 2000, axis=0) for key, x in self.parameters.probes.items()}
            draws = self.parameters.draw(name, 2000, parents, rng)
            if self._allowed(name, draws).all():
                continue
            if self.parameters.parents[name]:
                raise self._needs([name], f"'{name}' has both parents and a constraining transform")
            found[name] = draws.ndim > 1 and self._sorts(name, draws[:16])
        return found

    def _sorts(self, name: str, draws: np.ndarray) -> bool:
        ordered = np.sort(draws, axis=-1)
        density = BatchFormula(
            [self.parameters.theta[name]],
            [pm.logp(self.parameters.priors[name], self.parameters.theta[name]).sum()],
        )
        return bool(self._allowed(name, ordered).all() and np.allclose(density(16, ordered), density(16, draws)))

    def _refuse_priors_that_cannot_draw(self) -> None:
        parameters, causes, names = self.parameters, [], set()
        if flat := [name for name in parameters.improper if name in self.own]:
            causes.append(f"{listed(flat)} is flat, which is fine for the analysis but cannot draw true values")
            names.update(flat)
        for potential, changed in parameters.in_potentials.items():
            affected = set(changed)
            for name in reversed(parameters.names):
                affected.update(parameters.parents[name] if name in affected else ())
            if own := [name for name in self.own if name in affected]:
                causes.append(f"{listed(own)} is changed by the Potential '{potential}', which draws ignore")
                names.update(own)
        if causes:
            raise self._needs(names, ". The prior of ".join(causes))

    def _needs(self, names: Collection[str], cause: str) -> NeedsDesignPrior:
        """Vague priors get values too, or they would be the next obstacle."""
        wide = [name for name in wide_priors(self.parameters) if name in self.own]
        line = paste_line(plausible_values(self.parameters, [*names, *wide]))
        return NeedsDesignPrior(
            f"The prior of {cause}. Paste this line, and put in the numbers or distributions that you expect"
            f"{', beside those that you gave' if self.given else ''}:\n{line}"
        )

    def _refuse_values_outside_the_model(self, rng: np.random.Generator) -> None:
        if not self.given:
            return
        theta = self.draw(512, rng)
        z = self.parameters.to_z(theta)
        densities, back = self.parameters.log_prior_terms(z), self.parameters.to_theta(z)
        for name in self.given:
            kept = np.isclose(back[name], theta[name], rtol=1e-3, atol=1e-3).reshape(512, -1).all(axis=1)
            inside = np.isfinite(z[:, self.parameters.slices[name]]).all(axis=1) & (densities[name] > -np.inf)
            if (outside := ~(inside & kept)).any():
                raise OutsideSupport(
                    f"The design prior gives '{name}' the value {theta[name][outside][0]}, which is outside "
                    "the support of its prior in the model, or on the edge. Choose values strictly inside."
                )

    def _read(self, spec: Any) -> list[Source]:
        if isinstance(spec, xr.DataTree | xr.Dataset):
            return [from_posterior(self.parameters, spec, self._local, self._stated)]
        if isinstance(spec, pm.Model):
            self._inner.append(_FromModel(self.parameters, spec, self._stated))
            return [self._inner[-1]]
        if isinstance(spec, OneElement):
            return [spec.source(self.parameters)]
        if isinstance(spec, Mapping):
            return [from_entry(self.parameters, name, value) for name, value in spec.items()]
        raise TypeError(
            "design_prior must be a dict from names to numbers or distributions, a pm.Model, a DataTree with a "
            f'posterior, or "posterior", not {spec!r}.'
        )


class _FromModel:
    """Joint draws from a model that is written as a design prior."""

    def __init__(self, parameters: Parameters, model: pm.Model, given: Collection[str]) -> None:
        what, offered = (
            "The design prior's model",
            [variable.name for variable in model.free_RVs + model.deterministics],
        )
        refuse_determined(parameters, offered, given, what)
        frozen, self._shapes = FrozenModel(model), parameters.shapes
        self._names = shared_names(parameters, offered, what)
        moved = {
            rv.name: [name for name, key in self._names.items() if among([rv], [model[key]])] for rv in model.free_RVs
        }
        if unused := [name for name in moved if not moved[name]]:
            raise ModelError(
                f"{what} has {listed(unused)}, which the model lacks, so it would be ignored. The model's free "
                f"variables are {parameters.names}. Use those names, or leave it out."
            )
        self._prior = DesignPrior(Parameters(frozen), [])
        self._formula = BatchFormula(
            list(frozen.theta.values()), frozen.copy([model[key] for key in self._names.values()])
        )
        self._moved = moved

    @cached_property
    def levers(self) -> dict[str, tuple[tuple[int, ...], list[str]]]:
        shapes = self._prior.parameters.shapes
        return {
            _INNER + LEVER + name: (shapes[name], moved)
            for name, moved in self._moved.items()
            if self._prior.quantile_function(name)
        }

    def __call__(self, size: int, rng: np.random.Generator, fixed: Values | None = None) -> Values:
        own = {key.removeprefix(_INNER): x for key, x in (fixed or {}).items() if key.startswith(_INNER)}
        values = dict(zip(self._names, self._formula(size, *self._prior.draw(size, rng, own).values()), strict=True))
        for name, x in values.items():
            if x.shape[1:] != self._shapes[name]:
                raise ModelError(f"'{name}' has shape {x.shape[1:]} in the design prior, not {self._shapes[name]}.")
        return values
