"""Reads the true values that a user states. Every name that is given is used or refused."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph import Variable

from pymc_samplesize.data.frames import clean_column
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.graph.to_numpy import BatchFormula
from pymc_samplesize.model.read.frozen import resolve_name
from pymc_samplesize.model.read.parameters import Parameters, Values
from pymc_samplesize.wording import listed

# Joint draws of some variables, given how many are wanted. NaN marks elements left to the model's prior.
type Source = Callable[[int, np.random.Generator], Values]


@dataclass(frozen=True)
class OneElement:
    """A true value for one element of a variable. The others keep what earlier design priors give them."""

    name: str
    element: int
    value: float

    @property
    def token(self) -> Hashable:
        return self

    def source(self, parameters: Parameters) -> Source:
        values = np.full(parameters.shapes[self.name], np.nan)
        values.flat[self.element] = self.value
        return lambda size, rng: {self.name: np.broadcast_to(values, (size, *values.shape))}


def from_entry(parameters: Parameters, key: Any, value: Any) -> Source:
    name = resolve_name(key, parameters.names)
    if name is None:
        refuse_determined(parameters, [key], [], "The design prior")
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


def from_posterior(
    parameters: Parameters, pilot: xr.DataTree | xr.Dataset, local: Sequence[str], given: Collection[str]
) -> Source:
    """``given`` names the variables that any of the design priors gives."""
    posterior = pilot["posterior"] if "posterior" in getattr(pilot, "children", ()) else pilot
    if not {"chain", "draw"} <= set(posterior.dims):
        raise ModelError("The design prior has no posterior draws. Pass the result of pm.sample on the pilot.")
    draws, offered = {}, list(map(str, posterior.data_vars))
    refuse_determined(parameters, offered, [*given, *local], "The pilot")
    names = shared_names(parameters, offered, "The pilot")
    known = [*parameters.names, *parameters.determined]
    # PyMC can also store a variable on its unconstrained scale.
    unknown = [key for key in offered if not resolve_name(key, known) and not key.endswith("__")]
    if unknown and (missing := [name for name in parameters.names if name not in {*names, *given, *local}]):
        raise ModelError(
            f"The pilot has {listed(unknown)}, which the model lacks, and lacks {listed(missing)}, whose true values "
            "would come from the model's prior. Rename its variables, or pass just "
            f"idata.posterior.dataset[{list(names.values())}]."
        )
    for name, key in names.items():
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
            if not set(draws[dim].values.tolist()) & set(np.asarray(parameters.coords[dim]).tolist()):
                raise ModelError(
                    f"The pilot's labels along '{dim}' of '{name}' are none of the model's, so it would not be used."
                )
            draws = draws.reindex({dim: list(parameters.coords[dim])})
        else:
            draws = draws.assign_coords({dim: np.arange(draws.sizes[dim])}).reindex({dim: np.arange(length)})
    return draws.values.reshape(-1, *shape).astype(float)


def shared_names(parameters: Parameters, offered: list[str], what: str) -> dict[str, str]:
    names = {name: key for key in offered if (name := resolve_name(key, parameters.names))}
    if not names:
        raise ModelError(f"{what} has {offered}, but the model's free variables are {parameters.names}.")
    return names


def _offered(spec: Any) -> list[str]:
    if isinstance(spec, pm.Model):
        return [variable.name for variable in spec.free_RVs + spec.deterministics]
    if "posterior" in getattr(spec, "children", ()):
        return list(spec["posterior"].data_vars)
    return list(spec) if isinstance(spec, Mapping) else []


def stated_names(parameters: Parameters, specs: Sequence[Any]) -> set[str]:
    """The free variables that these design priors give."""
    return {name for spec in specs for key in _offered(spec) if (name := resolve_name(key, parameters.names))}


def refuse_determined(parameters: Parameters, offered: Sequence[Any], given: Collection[str], what: str) -> None:
    """A value for a Deterministic would be ignored, unless the free variables behind it are all ``given`` too."""
    for key in offered:
        name = None if resolve_name(key, parameters.names) else resolve_name(key, list(parameters.determined))
        if name and (missing := [x for x in parameters.determined[name] if x not in given]):
            raise ModelError(
                f"{what} gives '{name}', which is not a free variable of the model but a Deterministic, so it cannot "
                f"be given true values. Give {listed(missing)} instead, from which it follows."
            )


def refuse_partial_pilot(model: pm.Model, pilot: Any, others: Sequence[Any]) -> None:
    offered, names = [key for spec in (pilot, *others) for key in _offered(spec)], [rv.name for rv in model.free_RVs]
    given = {resolve_name(key, names) for key in offered}
    if missing := [name for name in names if name not in given]:
        raise ModelError(
            f"The pilot's fit lacks {listed(missing)}, whose true values would then ignore its data. Store every free "
            "variable when sampling, or give those a design_prior."
        )
