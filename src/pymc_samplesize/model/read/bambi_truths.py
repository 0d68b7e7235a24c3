"""True values in the terms that Bambi reports, as values of the free variables of the converted model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.graph.tools import among
from pymc_samplesize.model.read.frozen import resolve_name
from pymc_samplesize.wording import listed


class BambiTruths:
    """``scales`` names the scale of each non-centred effect, and ``dims`` the dims that ``model`` has renamed."""

    def __init__(self, model: pm.Model, scales: Mapping[str, str], dims: Mapping[str, str], centred: bool) -> None:
        self._model, self._scales, self._dims, self._centred = model, scales, dims, centred
        self._free = [rv.name for rv in model.free_RVs]
        by_row = [name for name, each in model.named_vars_to_dims.items() if "__obs__" in each]
        self._derived = {
            x.name: [rv.name for rv in among(model.free_RVs, [x])] for x in model.deterministics if x.name not in by_row
        }

    def __call__(self, prior: Any) -> Any:
        if isinstance(prior, xr.DataTree):
            prior = (prior["posterior"] if "posterior" in prior.children else prior).to_dataset()
        if isinstance(prior, xr.Dataset):
            return self._from_posterior(prior)
        if isinstance(prior, Mapping):
            return self._from_values({getattr(name, "name", name): value for name, value in prior.items()})
        if isinstance(prior, pm.Model):
            self._refuse_derived_variables(prior)
        return prior

    def _from_posterior(self, posterior: xr.Dataset) -> xr.Dataset:
        if not {"chain", "draw"} <= set(posterior.dims):
            return posterior
        draws = {}
        for name, x in posterior.data_vars.items():
            draws[str(name)] = x.rename({old: new for old, new in self._dims.items() if old in x.dims})
        # Bambi drops the standardised effects that it sampled.
        for effect, scale in self._scales.items():
            if f"{effect}_offset" not in draws and effect in draws and scale in draws:
                draws[f"{effect}_offset"] = draws[effect] / draws[scale]
        missing = [name for name in self._free if name not in draws]
        unused = [name for name in draws if name not in self._model.named_vars]
        unused += [name for name, free in self._derived.items() if name in draws and set(free) & set(missing)]
        if missing and unused:
            raise ModelError(
                f"The posterior has {listed(unused)}, which cannot be used, and lacks {listed(missing)}. Fit it "
                "with the same terms and aliases as this model, or drop the variables that should not be used."
            )
        found = {name: draws[name] for name in self._free if name in draws}
        return xr.Dataset(found, attrs=posterior.attrs) if found else posterior

    def _from_values(self, values: dict[Any, Any]) -> dict[Any, Any]:
        found = dict(values)
        for name in (name for name in self._derived if name in values):
            effects, scale = _numbers(values[name]), _numbers(values.get(self._scales.get(name)))
            if effects is None or scale is None or f"{name}_offset" in values:
                raise self._not_free(name)
            if not (scale > 0).all():
                raise ModelError(f"'{self._scales[name]}' must be above 0, not {scale}.")
            del found[name]
            found[f"{name}_offset"] = effects / scale
        return found

    def _refuse_derived_variables(self, prior: pm.Model) -> None:
        if self._centred and "__obs__" in prior.coords:
            raise ModelError(
                "The design prior is a Bambi model's back end, whose intercept is that of centred predictors and not "
                "the one that Bambi reports. Give a dict, a fit, or a pm.Model of your own."
            )
        drawn = [rv.name for rv in prior.free_RVs]
        offered = drawn + [x.name for x in prior.deterministics]
        for name, free in self._derived.items():
            is_implied = not resolve_name(name, drawn) and all(resolve_name(each, offered) for each in free)
            if resolve_name(name, offered) and not is_implied:
                raise self._not_free(name)

    def _not_free(self, name: str) -> ModelError:
        remedy = "Give true values for those instead"
        if name in self._scales:
            remedy += (
                f", give both '{name}' and '{self._scales[name]}' as numbers in a dict, or make the model with "
                "noncentered=False"
            )
        return ModelError(
            f"'{name}' is not a free variable: Bambi computes it from {listed(self._derived[name])}. {remedy}."
        )


def _numbers(value: Any) -> np.ndarray | None:
    if not np.isscalar(value) and not isinstance(value, list | tuple) and not hasattr(value, "__array__"):
        return None
    array = np.asarray(value)
    return array if array.dtype.kind in "iuf" else None
