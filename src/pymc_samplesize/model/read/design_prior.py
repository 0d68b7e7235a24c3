"""Draws true values: from the design prior where one is given, and from the model's prior elsewhere."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph import Variable

from pymc_samplesize.data.frames import clean_column
from pymc_samplesize.errors import ModelError, OutsideSupport
from pymc_samplesize.model.graph.to_numpy import BatchFormula
from pymc_samplesize.model.read.frozen import FrozenModel, stable_density
from pymc_samplesize.model.read.parameters import Parameters, Values
from pymc_samplesize.model.read.targets import resolve_name
from pymc_samplesize.wording import listed

# Joint draws of some variables, given how many are wanted. NaN marks elements left to the model's prior.
type Source = Callable[[int, np.random.Generator], Values]


class DrawsOverflow(ModelError):
    """Some parents are too extreme for their children to be drawn."""


class DesignPrior:
    """``specs`` are in the forms that ``Design`` takes. Later ones override earlier ones."""

    def __init__(self, parameters: Parameters, specs: Sequence[Any], local: Sequence[str] = ()) -> None:
        self.parameters, self._specs, self._local = parameters, specs, local
        self._sources = [source for spec in specs for source in self._read(spec)]
        rng = np.random.default_rng(0)
        given = self._given(8, rng)
        self.given = [name for name in parameters.names if name in given]
        self.own = [name for name in parameters.names if name not in given or np.isnan(given[name]).any()]
        self._refuse_priors_that_cannot_draw()
        self._refuse_values_outside_the_model(rng)

    def with_values(self, values: Any) -> "DesignPrior":
        return DesignPrior(self.parameters, [*self._specs, values], self._local)

    def draw(self, size: int, rng: np.random.Generator, fixed: Values | None = None) -> Values:
        """Draw every free variable. Those in ``fixed`` take the values given, and their children follow."""
        theta = self._given(size, rng) | (fixed or {})
        for name, stream in zip(self.parameters.names, rng.spawn(len(self.parameters.names)), strict=True):
            if name not in theta:
                theta[name] = self._from_model(name, size, theta, stream)
            elif name in self.own and name not in (fixed or {}):
                fresh = self._from_model(name, size, theta, stream)
                theta[name] = np.where(np.isnan(theta[name]), fresh, theta[name])
        shapes = self.parameters.shapes
        return {name: np.broadcast_to(theta[name], (size, *shapes[name])) for name in self.parameters.names}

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

    def _given(self, size: int, rng: np.random.Generator) -> Values:
        streams = rng.spawn(len(self._sources))
        return {
            name: x for source, r in zip(self._sources, streams, strict=True) for name, x in source(size, r).items()
        }

    def _from_model(self, name: str, size: int, theta: Values, rng: np.random.Generator) -> np.ndarray:
        try:
            draws = self.parameters.draw(name, size, theta, rng)
        except NotImplementedError as error:
            raise _needs_design_prior([name], "has no way to draw values") from error
        except ValueError as error:
            parents = self.parameters.parents[name] or [name]
            raise DrawsOverflow(
                _needs_design_prior(parents, f"gives values that overflow in '{name}' ({error})")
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
        raise _needs_design_prior([name], "has a transform that rules out nearly all of its draws")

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
                raise _needs_design_prior([name], "has both parents and a constraining transform")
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
        if flat := [name for name in self.parameters.improper if name in self.own]:
            raise _needs_design_prior(flat, "is flat, which is fine for the analysis but cannot draw true values")
        for potential, names in self.parameters.in_potentials.items():
            affected = set(names)
            for name in reversed(self.parameters.names):
                affected.update(self.parameters.parents[name] if name in affected else ())
            if own := [name for name in self.own if name in affected]:
                raise _needs_design_prior(own, f"is changed by the Potential '{potential}', which draws ignore")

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
            return [_from_posterior(self.parameters, spec, self._local)]
        if isinstance(spec, pm.Model):
            return [_from_model(self.parameters, spec)]
        if isinstance(spec, Mapping):
            return [_from_entry(self.parameters, name, value) for name, value in spec.items()]
        raise TypeError(
            "design_prior must be a dict from names to numbers or distributions, a pm.Model, a DataTree with a "
            f'posterior, or "posterior", not {spec!r}.'
        )


def _needs_design_prior(names: Sequence[str], cause: str) -> ModelError:
    entries = ", ".join(f'"{name}": ...' for name in names)
    return ModelError(
        f"The prior of {listed(names)} {cause}. Say what values you expect, as numbers or distributions: "
        f"design_prior={{{entries}}}"
    )


def _from_entry(parameters: Parameters, key: Any, value: Any) -> Source:
    name = resolve_name(key, parameters.names)
    if name is None:
        raise ModelError(
            f"'{key}' is not a free variable of the model, so it cannot be given true values. "
            f"The free variables are {parameters.names}."
        )
    shape = parameters.shapes[name]
    try:
        draw = _sampler(name, value, shape)
        draw(2, np.random.default_rng(0))
    except ModelError:
        raise
    except (ValueError, TypeError) as error:
        raise ModelError(f"The true values given for '{name}' do not fit its shape {shape}: {error}") from error
    return lambda size, rng: {name: draw(size, rng)}


def _sampler(name: str, value: Any, shape: tuple[int, ...]) -> Callable[[int, np.random.Generator], np.ndarray]:
    """Elements are drawn independently where a distribution has fewer axes than the variable."""
    if isinstance(value, Variable):
        if value.name:
            raise ModelError(
                f"The design prior of '{name}' belongs to a model. Write it with .dist(), or pass that model."
            )
        batch = shape[: len(shape) - getattr(value.owner.op, "ndim_supp", 0)]
        formula = BatchFormula([], [pm.distributions.shape_utils.change_dist_size(value, batch)])
        return lambda size, rng: formula(size, rng=rng)[0].reshape(size, *shape)
    if hasattr(value, "rvs") or (hasattr(value, "sample") and hasattr(value, "icdf")):

        def draw(size: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
            return value.rvs(size=size, random_state=rng) if hasattr(value, "rvs") else value.sample(size, rng=rng)

        support = np.ndim(draw((2, *shape), np.random.default_rng(0))) - 1 - len(shape)
        return lambda size, rng: draw((size, *shape[: len(shape) - support]), rng).reshape(size, *shape)
    if isinstance(value, list | tuple) and any(isinstance(x, Variable) or hasattr(x, "rvs") for x in value):
        each = [_sampler(name, x, shape[1:]) for x in value]
        return lambda size, rng: np.stack([draw(size, rng) for draw in each], axis=1).reshape(size, *shape)
    fixed = np.broadcast_to(clean_column(name, value, np.zeros(1)), shape)
    return lambda size, rng: np.broadcast_to(fixed, (size, *shape))


def _from_model(parameters: Parameters, model: pm.Model) -> Source:
    frozen = FrozenModel(model)
    offered = [variable.name for variable in model.free_RVs + model.deterministics]
    names = _shared_names(parameters, offered, "The design prior's model")
    prior = DesignPrior(Parameters(frozen), [])
    formula = BatchFormula(list(frozen.theta.values()), frozen.copy([model[name] for name in names.values()]))

    def draw(size: int, rng: np.random.Generator) -> Values:
        values = dict(zip(names, formula(size, *prior.draw(size, rng).values()), strict=True))
        for name, x in values.items():
            if x.shape[1:] != parameters.shapes[name]:
                raise ModelError(
                    f"'{name}' has shape {x.shape[1:]} in the design prior, not {parameters.shapes[name]}."
                )
        return values

    return draw


def _from_posterior(parameters: Parameters, pilot: xr.DataTree | xr.Dataset, local: Sequence[str]) -> Source:
    posterior = pilot["posterior"] if "posterior" in getattr(pilot, "children", ()) else pilot
    if not {"chain", "draw"} <= set(posterior.dims):
        raise ModelError("The design prior has no posterior draws. Pass the result of pm.sample on the pilot.")
    draws = {}
    for name, key in _shared_names(parameters, list(map(str, posterior.data_vars)), "The pilot").items():
        if name not in local:
            draws[name] = _aligned(parameters, name, posterior[key].transpose("chain", "draw", ...))
    count = posterior.sizes["chain"] * posterior.sizes["draw"]

    def draw(size: int, rng: np.random.Generator) -> Values:
        at = rng.integers(count, size=size)
        return {name: x[at] for name, x in draws.items()}

    return draw


def _aligned(parameters: Parameters, name: str, draws: xr.DataArray) -> np.ndarray:
    """Match a pilot's groups to the model's by label, with NaN for those that it did not have."""
    shape = parameters.shapes[name]
    if draws.ndim - 2 != len(shape) or draws.isnull().any():
        raise ModelError(f"The pilot's draws of '{name}' have missing values, or not the model's shape {shape}.")
    dims = parameters.dims.get(name, ())
    if dims and set(dims) == set(draws.dims[2:]):
        draws = draws.transpose("chain", "draw", *dims)
    for dim, length in zip(draws.dims[2:], shape, strict=True):
        if dim in dims and dim in parameters.coords and dim in draws.coords:
            draws = draws.reindex({dim: list(parameters.coords[dim])})
        else:
            draws = draws.assign_coords({dim: np.arange(draws.sizes[dim])}).reindex({dim: np.arange(length)})
    return draws.values.reshape(-1, *shape).astype(float)


def _shared_names(parameters: Parameters, offered: list[str], what: str) -> dict[str, str]:
    names = {name: key for key in offered if (name := resolve_name(key, parameters.names))}
    if not names:
        raise ModelError(f"{what} has {offered}, but the model's free variables are {parameters.names}.")
    return names
