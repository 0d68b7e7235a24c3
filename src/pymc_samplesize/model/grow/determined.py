"""True values that are stated for a Deterministic, such as a hazard ratio, as those of the free variable behind it."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pymc as pm

from pymc_samplesize.model.graph.tools import among
from pymc_samplesize.model.grow.choice import first_built
from pymc_samplesize.model.read.frozen import FrozenModel, resolve_name
from pymc_samplesize.model.read.inverse import Inverse, Quantity
from pymc_samplesize.model.read.parameters import Parameters
from pymc_samplesize.model.read.stated import stated_names
from pymc_samplesize.model.read.targets import Target


class Translated(dict):
    """``given`` keeps the values as they were stated."""

    given: Mapping[Any, Any]


def with_free_variables(model: Any, stated: Any) -> Any:
    """Whatever cannot be translated is left as it is, to be refused by name."""
    if not isinstance(stated, dict) or not any(isinstance(x, Real) for x in stated.values()):
        return stated
    if not isinstance(model, pm.Model):
        try:
            model = first_built(model)
        # Reading the function reports its failure properly.
        except Exception:
            return stated
    names = [x.name for x in getattr(model, "deterministics", ()) if not x.ndim and among(model.free_RVs, [x])]
    keys = [key for key, x in stated.items() if resolve_name(key, names) and isinstance(x, Real)]
    if not keys:
        return stated
    frozen = FrozenModel(model)
    parameters, found = Parameters(frozen), Translated(stated)
    found.given = stated
    for key in keys:
        target = Target(frozen, parameters, key, None)
        quantity = target.element(0)
        inverse = Inverse.of(parameters, quantity) or Inverse.of(parameters, _holding(parameters, quantity, found))
        if inverse and not parameters.shapes[inverse.name] and inverse.name not in stated_names(parameters, [found]):
            found[inverse.name] = inverse.own_value(target.name, found.pop(key))
    return found


def _holding(parameters: Parameters, quantity: Quantity, stated: Mapping[Any, Any]) -> Quantity:
    """With the scalars that are stated held at their values, so that a difference of two rates fixes the other rate."""
    theta = {name: x[-1:].copy() for name, x in parameters.probes.items()}
    is_held = np.zeros(parameters.size, bool)
    for key, x in stated.items():
        name = resolve_name(key, parameters.names)
        if name and isinstance(x, Real) and not parameters.shapes[name]:
            theta[name][...], is_held[parameters.slices[name]] = x, True
    with np.errstate(all="ignore"):
        held = parameters.to_z(theta)[0]
    return lambda z: quantity(np.where(is_held, held, z))
