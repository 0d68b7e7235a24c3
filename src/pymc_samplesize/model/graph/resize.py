"""Rebuilds a generative graph with other lengths along its growing axes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.custom import CustomSymbolicDistRV
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.truncated import TruncatedRV
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Alloc, MakeVector
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Reshape, SpecifyShape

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
    axis: int = 0,
) -> list[Variable]:
    """Apply ``replacements``, and change each length in ``lengths``: along ``axis``, for a distribution.

    This is a guess, as lengths can coincide. The caller must prove the result.
    """

    def resized(shape: np.ndarray, is_size: bool) -> np.ndarray:
        entries = [
            length if is_size and i != axis else lengths.get(length, length)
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
        if isinstance(node.op, SymbolicRandomVariable):
            draws = node.default_output()
            batch = np.array(shape_of(draws)[: draws.ndim - node.op.ndim_supp], dtype="int64")
            # The old inner graph would reject the new inputs, so PyMC rebuilds it from an unchecked node.
            unchecked = Apply(node.op, inputs, [output.type() for output in node.outputs]).default_output()
            rebuilt = change_dist_size(unchecked, tuple(resized(batch, True).tolist()))
            return [rebuilt if output is draws else output for output in node.outputs]
        if isinstance(node.op, OpFromGraph):
            return resize(node.op.inner_outputs, dict(zip(node.op.inner_inputs, inputs, strict=True)), lengths, axis)
        return None

    return rebuild(outputs, replacements, remake)


def _with_new_inner_graph(
    node: Apply, inputs: list[Variable], lengths: Mapping[int, int], axis: int
) -> Sequence[Variable]:
    op = node.op
    inner = {old: new.type() for old, new in zip(op.inner_inputs, inputs, strict=True)}
    outputs = resize(op.inner_outputs, inner, lengths, axis)
    remade = type(op)(inputs=list(inner.values()), outputs=outputs, extended_signature=op.extended_signature)
    return remade.make_node(*inputs).outputs
