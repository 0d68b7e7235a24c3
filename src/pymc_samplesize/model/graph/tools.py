"""Copies of PyTensor graphs with some variables replaced. The originals are never changed."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import constant_fold
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, Constant, Op, Variable, rewrite_graph
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorType
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.xtensor.type import XTensorType, as_xtensor

# Starts the name of data that keep their freedom to change.
LIVE = "live data: "

type Remake = Callable[[Apply, list[Variable]], Sequence[Variable] | None]


def rebuild(
    outputs: Sequence[Variable], replacements: Mapping[Variable, Variable], remake: Remake | None = None
) -> list[Variable]:
    """Copy a graph, letting shapes change. ``remake`` may supply a node's outputs from its new inputs."""
    copies = dict(replacements)
    for node in toposort(outputs, blockers=list(replacements)):
        inputs = [copies.get(variable, variable) for variable in node.inputs]
        made = remake(node, inputs) if remake else None
        if made is None:
            # The nodes of an inner graph are not Apply nodes, and cannot stand outside it.
            if isinstance(node, Apply) and all(map(operator.is_, inputs, node.inputs)):
                continue
            made = node.op.make_node(*inputs).outputs
        for old, new in zip(node.outputs, made, strict=False):
            copies.setdefault(old, new)
    return [copies.get(output, output) for output in outputs]


def flatten(outputs: Sequence[Variable]) -> list[Variable]:
    """Open every inner graph, and turn the shapes that are known into constants."""

    def remake(node: Apply, inputs: list[Variable]) -> Sequence[Variable] | None:
        if isinstance(node.op, OpFromGraph):
            inner = dict(zip(node.op.inner_inputs, inputs, strict=True))
            return rebuild(node.op.inner_outputs, inner, remake)
        if isinstance(node.op, Shape | Shape_i) and None not in inputs[0].type.shape:
            shape = np.array(inputs[0].type.shape, dtype="int64")
            return [pt.constant(shape if isinstance(node.op, Shape) else shape[node.op.i])]
        return None

    return rebuild(outputs, {}, remake)


def standing_for(variable: Variable, tensor: Variable) -> Variable:
    """``tensor``, labelled with the dims of ``variable`` if that comes from ``pymc.dims``."""
    return as_xtensor(tensor, dims=variable.type.dims) if isinstance(variable.type, XTensorType) else tensor


def without_dims(outputs: Sequence[Variable]) -> list[Variable]:
    """Turn the operations of ``pymc.dims`` into plain tensor operations."""
    if not any(isinstance(variable.type, XTensorType) for variable in ancestors(outputs)):
        return list(outputs)
    tensors = [out.values if isinstance(out.type, XTensorType) else out for out in outputs]
    return list(rewrite_graph(tensors, include=("lower_xtensor",), clone=True))


def shape_of(variable: Variable) -> tuple[int, ...]:
    if None not in variable.type.shape:
        return variable.type.shape
    return tuple(int(length) for length in constant_fold([variable.shape])[0])


def same_graphs(
    first: Sequence[Variable], first_inputs: Sequence[Variable], second: Sequence[Variable], inputs: Sequence[Variable]
) -> bool:
    """Whether two graphs are the same function, each of its own inputs."""
    is_alike = len(first) == len(second) and [x.type for x in first_inputs] == [x.type for x in inputs]
    return is_alike and equal_computations(list(first), list(second), list(first_inputs), list(inputs))


def among(candidates: Iterable[Variable], outputs: Sequence[Variable]) -> list[Variable]:
    """The candidates that the outputs depend on."""
    used = set(ancestors(outputs))
    return [candidate for candidate in candidates if candidate in used]


def is_live(variable: Variable) -> bool:
    return isinstance(variable, SharedVariable) and (variable.name or "").startswith(LIVE)


def live_in(outputs: Sequence[Variable]) -> list[Variable]:
    return list(filter(is_live, ancestors(outputs)))


def is_array(variable: Variable) -> bool:
    return isinstance(variable, Constant) and isinstance(variable.type, TensorType)


def applies(node: Apply | None, scalar_op: Any) -> bool:
    """Whether a node applies this scalar operation to each element."""
    return node is not None and isinstance(node.op, Elemwise) and isinstance(node.op.scalar_op, scalar_op)


class Call(Op):
    """Applies a NumPy or JAX function in place of an operation that a back end lacks or runs slowly."""

    def __init__(self, function: Callable[..., Any], output_type: TensorType) -> None:
        self.function = function
        self.result_type = output_type

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [self.result_type()])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[Any]]) -> None:
        outputs[0][0] = np.asarray(self.function(*inputs), dtype=self.result_type.dtype)
