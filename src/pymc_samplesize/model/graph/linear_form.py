"""Rewrites that keep a graph's value wherever its parameters are valid, and lay bare what is linear in it."""

import itertools
import operator
from collections.abc import Callable, Sequence

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Split
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.linalg import solve_triangular
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.math import Dot

from pymc_samplesize.model.graph.expansion import MOVES, Kinds
from pymc_samplesize.model.graph.to_numpy import fold
from pymc_samplesize.model.graph.tools import applies, rebuild, shape_of, without_checks


def in_simple_operations(outputs: Sequence[Variable], inputs: Sequence[Variable]) -> list[Variable]:
    """With matrix algebra on the ``inputs`` as sums of products."""
    outputs = without_checks(outputs)
    reached = _made_from(inputs, outputs)

    def expand(node: Apply, new: list[Variable]) -> Sequence[Variable] | None:
        if node.outputs[0] not in reached:
            return None
        core = getattr(node.op, "core_op", node.op)
        if isinstance(core, Dot):
            return [_product(*new)]
        if isinstance(node.op, Split):
            axis = node.op.axis if len(new) == 2 else int(new[1].data)
            edges = np.cumsum([0, *(shape_of(x)[axis] for x in node.outputs)]).tolist()
            return [
                new[0][(slice(None),) * (axis % new[0].ndim) + (slice(*ends),)] for ends in itertools.pairwise(edges)
            ]
        if isinstance(core, SolveTriangular):
            identity = pt.constant(np.eye(shape_of(new[0])[-1]))
            inverse = solve_triangular(new[0], identity, lower=core.lower, unit_diagonal=core.unit_diagonal, b_ndim=2)
            return [_product(inverse, new[1][..., None])[..., 0] if core.b_ndim == 1 else _product(inverse, new[1])]
        if applies(node, ps.TrueDiv) and node.inputs[1] in reached:
            return [new[0] * reciprocal(new[1])]
        return None

    return fold(rebuild(outputs, {}, expand))[0]


def _made_from(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> set[Variable]:
    reached = set(inputs)
    for node in toposort(outputs):
        if reached.intersection(node.inputs):
            reached.update(node.outputs)
    return reached


def _product(left: Variable, right: Variable) -> Variable:
    return (left[..., None] * right[..., None, :, :]).sum(axis=-2)


def _factor_by_factor(
    x: Variable, function: Callable[[Variable], Variable], combine: Callable[..., Variable]
) -> Variable:
    node = x.owner
    if node and isinstance(node.op, MOVES):
        return node.op.make_node(_factor_by_factor(node.inputs[0], function, combine), *node.inputs[1:]).outputs[0]
    if applies(node, ps.Mul):
        return combine(*(_factor_by_factor(each, function, combine) for each in node.inputs))
    return function(x.astype("float64"))


def reciprocal(x: Variable) -> Variable:
    """Taken before values are spread over rows."""
    return _factor_by_factor(x, pt.reciprocal, pt.mul)


def log_size(x: Variable) -> Variable:
    return _factor_by_factor(x, lambda each: pt.log(abs(each)), pt.add)


def indexed_first(outputs: Sequence[Variable], kinds: Kinds) -> list[Variable]:
    """``exp(effects)[group]`` as ``exp(effects[group])``, so that what is not linear is done row by row."""
    curved: set[Variable] = set()

    def moved(x: Variable, move: Callable[[Variable], Variable], shape: tuple[int, ...]) -> Variable:
        if x in curved and x.owner and isinstance(x.owner.op, Elemwise):
            result = x.owner.op(*(moved(each, move, shape) for each in x.owner.inputs))
            curved.add(result)
            return result
        if all(x.type.broadcastable) and x not in curved and not kinds[x].latent:
            return x.dimshuffle(())
        return move(x if shape_of(x) == shape else pt.broadcast_to(x, shape))

    def remake(node: Apply, new: list[Variable]) -> Sequence[Variable]:
        if isinstance(node.op, MOVES) and new[0] in curved and not all(new[0].type.broadcastable):
            result = moved(new[0], lambda x: node.op.make_node(x, *new[1:]).outputs[0], shape_of(new[0]))
            curved.add(result)
            return [result]
        is_same = all(map(operator.is_, new, node.inputs))
        made = node.outputs if is_same else node.op.make_node(*new).outputs
        if kinds[node.outputs[0]].degree is None and kinds[node.outputs[0]].latent:
            curved.update(made)
        return made

    return rebuild(outputs, {}, remake)
