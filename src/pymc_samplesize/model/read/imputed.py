"""Puts together again the variables that PyMC splits in two where their data have missing values."""

from dataclasses import dataclass

import pymc as pm
from pymc.distributions.distribution import PartialObservedRV
from pytensor.graph import Variable
from pytensor.tensor.elemwise import DimShuffle


@dataclass(frozen=True)
class Imputed:
    """``joined`` is what the rest of the model uses, and ``whole`` its distribution as the user wrote it."""

    joined: Variable
    whole: Variable
    observed: Variable
    unobserved: Variable


def imputed_in(model: pm.Model) -> list[Imputed]:
    found = []
    for joined in model.deterministics:
        observed, unobserved = (model.named_vars.get(f"{joined.name}_{end}") for end in ("observed", "unobserved"))
        if observed in model.observed_RVs and unobserved in model.free_RVs:
            found.append(Imputed(joined, _whole(joined, unobserved), observed, unobserved))
    return found


def _whole(joined: Variable, unobserved: Variable) -> Variable:
    node = unobserved.owner
    if isinstance(node.op, PartialObservedRV):
        return node.inputs[0]
    # The shape is that of the empty array that the two parts are set in, so it depends on neither.
    empty = joined.owner.inputs[0].owner.inputs[0]
    size = tuple(empty.shape[i] for i in range(joined.ndim - node.op.ndim_supp))
    return node.op.make_node(node.inputs[0], size, *map(_before_indexing, node.op.dist_params(node))).default_output()


def _before_indexing(parameter: Variable) -> Variable:
    while isinstance(parameter.owner.op, DimShuffle):
        parameter = parameter.owner.inputs[0]
    return parameter.owner.inputs[0]
