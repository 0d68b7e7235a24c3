"""Rebuilds a generative graph with other lengths along its growing axes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.custom import CustomSymbolicDistRV
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.truncated import TruncatedRV
from pymc.exceptions import NotConstantValueError
from pymc.pytensorf import collect_default_updates
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.basic import Alloc, MakeVector
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Reshape, SpecifyShape

from pymc_samplesize.model.graph.private import resizes
from pymc_samplesize.model.graph.shifted import ShiftedRV
from pymc_samplesize.model.graph.tools import is_array, rebuild, shape_of


def _shape_slots(node: Apply) -> range:
    """Which of a node's inputs give lengths rather than values."""
    if isinstance(node.op, Alloc | SpecifyShape | Reshape):
        return range(1, len(node.inputs))
    if isinstance(node.op, MakeVector) and node.op.dtype == "int64":
        return range(len(node.inputs))
    op = node.op.base_rv_op if isinstance(node.op, TruncatedRV) else node.op
    if isinstance(op, RandomVariable):
        return range(1, 2)
    if isinstance(op, SymbolicRandomVariable) and op.extended_signature:
        (_, slot, _), _ = op.get_input_output_type_idxs(op.extended_signature)
        if slot is not None:
            return range(slot, slot + 1)
    return range(0)


def value_constants(outputs: Sequence[Variable]) -> list[Variable]:
    """The constant arrays of a graph, apart from those that only give a shape."""
    found = {
        variable: None
        for node in toposort(outputs)
        for slot, variable in enumerate(node.inputs)
        if is_array(variable) and slot not in _shape_slots(node)
    }
    return list(found)


def resize(
    outputs: Sequence[Variable],
    replacements: Mapping[Variable, Variable],
    lengths: Mapping[int, int],
    axis: int | tuple[int, ...] = 0,
) -> list[Variable]:
    """Apply ``replacements``, and change each length in ``lengths``: along ``axis``, for a distribution.

    This is a guess, as lengths can coincide. The caller must prove the result.
    """

    def resized(shape: np.ndarray, is_size: bool) -> np.ndarray:
        entries = [
            length if is_size and i not in np.atleast_1d(axis) else lengths.get(length, length)
            for i, length in enumerate(shape.ravel().tolist())
        ]
        return np.array(entries, dtype=shape.dtype).reshape(shape.shape)

    def remake(node: Apply, inputs: list[Variable]) -> Sequence[Variable] | None:
        is_random = isinstance(node.op, RandomVariable | SymbolicRandomVariable)
        for slot in _shape_slots(node):
            if is_array(old := node.inputs[slot]):
                inputs[slot] = pt.constant(resized(old.data, is_random))
        if isinstance(node.op, RandomVariable):
            return node.op.make_node(*inputs).outputs
        if isinstance(node.op, CustomSymbolicDistRV):
            return _with_new_inner_graph(node, inputs, lengths, axis)
        if isinstance(node.op, ShiftedRV):
            return [node.op.rv_op(*inputs)]
        if isinstance(node.op, SymbolicRandomVariable):
            draws = node.default_output()
            try:
                batch = np.array(shape_of(draws)[: draws.ndim - node.op.ndim_supp], dtype="int64")
                size = tuple(resized(batch, True).tolist())
            except NotConstantValueError:
                size = _open_size(node, inputs)
            if isinstance(node.op, TruncatedRV) and isinstance(node.op.base_rv_op, SymbolicRandomVariable):
                # The base distribution has an inner graph of its own, which is not among the inputs.
                base = node.op.base_rv_op.make_node(*node.inputs[:-2])
                remade = remake(base, inputs[:-2]) or ()
                rebuilt = _truncated(node, remade[base.default_output().index], inputs, size)
            else:
                # The old inner graph would reject the new inputs, so PyMC rebuilds it from an unchecked node.
                unchecked = Apply(node.op, inputs, [output.type() for output in node.outputs]).default_output()
                rebuilt = change_dist_size(unchecked, size)
            return [rebuilt if output is draws else output for output in node.outputs]
        if isinstance(node.op, OpFromGraph):
            return resize(node.op.inner_outputs, dict(zip(node.op.inner_inputs, inputs, strict=True)), lengths, axis)
        return None

    return rebuild(outputs, replacements, remake)


def _with_new_inner_graph(
    node: Apply, inputs: list[Variable], lengths: Mapping[int, int], axis: int | tuple[int, ...]
) -> Sequence[Variable]:
    op = node.op
    # Shapes cannot be worked out from the nodes of an inner graph, so copy them first.
    copies = {x: x.type() for x in op.inner_inputs}
    inner = {old: new.type() for old, new in zip(copies.values(), inputs, strict=True)}
    outputs = resize(rebuild(op.inner_outputs, copies), inner, lengths, axis)
    arguments = list(inner.values())
    if any(isinstance(x, SharedVariable) and isinstance(x.type, RandomType) for x in ancestors(outputs[:1])):
        # PyMC gives each distribution that it rebuilds a new random stream, which must be an input here.
        arguments = [x for x in arguments if not isinstance(x.type, RandomType)]
        updates = collect_default_updates(outputs[:1], inputs=arguments, must_be_shared=False)
        arguments, outputs = [*arguments, *updates], [outputs[0], *updates.values()]
    remade = _keeping_parameters(type(op))(inputs=arguments, outputs=outputs, extended_signature=op.extended_signature)
    return remade.make_node(*inputs).outputs


def _open_size(node: Apply, inputs: list[Variable]) -> Any:
    """The size of a distribution inside a ``CustomDist``, which follows from the size that is passed in."""
    if slots := _shape_slots(node):
        return inputs[slots[0]]
    parts = [x for x in inputs if x.owner and isinstance(x.owner.op, RandomVariable | SymbolicRandomVariable)]
    size = _open_size(parts[-1].owner, parts[-1].owner.inputs)
    return tuple(size[i] for i in range(node.default_output().ndim - node.op.ndim_supp))


def _truncated(node: Apply, base: Variable, inputs: list[Variable], size: Any) -> Variable:
    return node.op.rv_op(base, *inputs[-2:], node.op.max_n_steps, size=size)


def resizable(outputs: Sequence[Variable]) -> list[Variable]:
    """The same graph, in which each ``CustomDist`` keeps its present parameters when PyMC changes its size."""

    def remake(node: Apply, inputs: list[Variable]) -> Sequence[Variable] | None:
        if isinstance(node.op, CustomSymbolicDistRV):
            return _as_kind(_keeping_parameters(type(node.op)), node.op).make_node(*inputs).outputs
        if isinstance(node.op, TruncatedRV) and isinstance(node.op.base_rv_op, CustomSymbolicDistRV):
            draws = node.default_output()
            [base] = resizable([node.op.base_rv_op.make_node(*inputs[:-2]).default_output()])
            rebuilt = _truncated(node, base, inputs, shape_of(draws))
            return [rebuilt if output is draws else output for output in node.outputs]
        return None

    return rebuild(outputs, {}, remake)


def _as_kind(kind: type, op: Any) -> Any:
    inner = {x: x.type() for x in op.inner_inputs}
    outputs = rebuild(op.inner_outputs, inner)
    return kind(inputs=list(inner.values()), outputs=outputs, extended_signature=op.extended_signature)


class _KeepsParameters:
    """PyMC resizes a ``CustomDist`` with the parameters that it was first given, and each wrapper resizes its parts."""

    first_kind: type


def _keeping_parameters(kind: type) -> type:
    if issubclass(kind, _KeepsParameters):
        return kind
    return type(kind.__name__, (_KeepsParameters, kind), {"first_kind": kind})


@resizes(_KeepsParameters)
def _change_size(op: Any, rv: Variable, new_size: Any, expand: bool = False) -> Variable:
    old_size, *others = rv.owner.inputs
    if expand:
        new_size = (*new_size, *shape_of(rv)[: rv.ndim - op.ndim_supp])
    size = pt.as_tensor(new_size, dtype="int64", ndim=1)
    if isinstance(old_size.type, pt.TensorType) and shape_of(old_size) == shape_of(size):
        return op.make_node(size, *others).default_output()
    # Only the user's function can give a graph with other axes, so take that from PyMC and restore the parameters.
    first = _as_kind(op.first_kind, op)
    node = change_dist_size(first.make_node(old_size, *others).default_output(), size).owner
    return _with_new_inner_graph(node, [size, *others], {}, 0)[0]
