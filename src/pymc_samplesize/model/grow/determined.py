"""True values that are stated for a Deterministic, such as a hazard ratio, as those of the free variable behind it."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import pymc as pm

from pymc_samplesize.model.graph.tools import among
from pymc_samplesize.model.grow.choice import first_built
from pymc_samplesize.model.read.frozen import FrozenModel, resolve_name
from pymc_samplesize.model.read.inverse import Inverse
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
        inverse = Inverse.of(parameters, target.element(0))
        if inverse and not parameters.shapes[inverse.name] and inverse.name not in stated_names(parameters, [found]):
            found[inverse.name] = inverse.own_value(target.name, found.pop(key))
    return found
