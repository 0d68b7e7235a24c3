"""Copies of PyTensor graphs with some variables replaced. The originals are never changed."""

import copy
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.abstract import MeasurableOp
from pymc.pytensorf import constant_fold
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import FromFunctionOp
from pytensor.graph import Apply, Constant, Op, Variable, rewrite_graph
from pytensor.graph.basic import equal_computations
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorType
from pytensor.tensor.basic import Alloc, AllocEmpty, MakeVector
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor
from pytensor.xtensor.type import XTensorType, as_xtensor

from pymc_samplesize import progress

# Starts the name of data that keep their freedom to change.
LIVE = "live data: "
# PyTensor changes its global flags while it compiles, which another thread's compilation would pick up.
compiling = progress.TimedLock()
_MOVES_VALUES = AdvancedSubtensor | Alloc | DimShuffle | Reshape | SpecifyShape | Subtensor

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
            made = _applied_to(node, inputs)
        for old, new in zip(node.outputs, made, strict=False):
            copies.setdefault(old, new)
    return [copies.get(output, output) for output in outputs]


def _applied_to(node: Apply, inputs: list[Variable]) -> list[Variable]:
    """A node's operation on new inputs, which may have more bits than the old."""
    op, pairs = node.op, list(zip(node.inputs, inputs, strict=True))
    if _has_fixed_types(op):
        inputs = [new.astype(old.dtype) if _is_narrow(old) else new for old, new in pairs]
    elif isinstance(op, CAReduce | MakeVector) and any(old.dtype != new.dtype for old, new in pairs):
        op = _wide_op(op)
    return op.make_node(*inputs).outputs


def flatten(outputs: Sequence[Variable], first: Remake | None = None) -> list[Variable]:
    """Open every inner graph, turn the shapes that are known into constants, and compute in 64 bits.

    ``first`` may remake a node before it is opened.
    """

    def remake(node: Apply, inputs: list[Variable]) -> Sequence[Variable] | None:
        if first and (made := first(node, inputs)):
            return made
        if isinstance(node.op, OpFromGraph):
            inner = dict(zip(node.op.inner_inputs, inputs, strict=True))
            return rebuild(node.op.inner_outputs, inner, remake)
        if isinstance(node.op, AllocEmpty):
            return [pt.zeros(inputs, node.op.dtype)]
        if isinstance(node.op, Shape | Shape_i) and None not in inputs[0].type.shape:
            shape = np.array(inputs[0].type.shape, dtype="int64")
            return [pt.constant(shape if isinstance(node.op, Shape) else shape[node.op.i])]
        return None

    return promoted(rebuild(outputs, {}, remake), draws=True)


def wide(dtype: Any) -> str:
    """The type in which we hold numbers of this kind."""
    dtype = np.dtype(dtype)
    return {"f": "float64", "i": "int64", "u": "int64"}.get(dtype.kind, dtype.name)


def _is_narrow(variable: Variable) -> bool:
    return isinstance(variable.type, TensorType) and variable.type.dtype != wide(variable.type.dtype)


def promoted(outputs: Sequence[Variable], *, draws: bool = False) -> list[Variable]:
    """Do all arithmetic in 64 bits, with a sign. PyTensor holds 8 in one byte, and may take its exp in two.

    Random variables keep their type unless they are only for ``draws``, as PyMC cannot find the density of a cast.
    An operation whose input types are fixed gets them by a cast, which goes when its inner graph is opened.
    """

    def remake(node: Apply, inputs: list[Variable]) -> Sequence[Variable] | None:
        op = node.op
        if _has_fixed_types(op) or isinstance(op, _MOVES_VALUES) or (isinstance(op, RandomVariable) and not draws):
            return None
        if applies(node, ps.Cast):
            return [inputs[0].astype(wide(node.outputs[0].dtype))] if _is_narrow(node.outputs[0]) else None
        if _makes_floats_without_float64(node, inputs):
            return op.make_node(*(x.astype("float64") for x in inputs)).outputs
        if any(map(_is_narrow, node.outputs)):
            return _wide_op(op).make_node(*(x.astype(wide(x.dtype)) if _is_narrow(x) else x for x in inputs)).outputs
        return None

    return rebuild(outputs, {}, remake)


def _has_fixed_types(op: Op) -> bool:
    core = getattr(op, "core_op", op)
    return isinstance(core, HasInnerGraph) or bool(getattr(core, "itypes", None))


def _makes_floats_without_float64(node: Apply, inputs: list[Variable]) -> bool:
    """NumPy and JAX then choose the precision from the inputs, whatever type PyTensor declares."""
    if not isinstance(node.op, Elemwise) or applies(node, ps.Switch | ps.Second):
        return False
    return node.outputs[0].dtype.startswith("float") and all(x.dtype != "float64" for x in inputs)


def _wide_op(op: Op) -> Op:
    """Sums, ranges and random variables, among others, hold the type of their result."""
    if stated := [name for name in ("dtype", "acc_dtype") if getattr(op, name, None)]:
        op = copy.copy(op)
    for name in stated:
        setattr(op, name, wide(getattr(op, name)))
    return op


@contextmanager
def as_built(rvs: Iterable[Variable]) -> Iterator[None]:
    """PyMC can transform and lower single-precision variables only under the ``floatX`` that made them."""
    floatX = "float32" if any(rv.dtype == "float32" for rv in rvs) else "float64"
    with compiling, pytensor.config.change_flags(floatX=floatX):
        yield


def standing_for(variable: Variable, tensor: Variable) -> Variable:
    """``tensor``, labelled with the dims of ``variable`` if that comes from ``pymc.dims``."""
    return as_xtensor(tensor, dims=variable.type.dims) if isinstance(variable.type, XTensorType) else tensor


def without_dims(outputs: Sequence[Variable]) -> list[Variable]:
    """Turn the operations of ``pymc.dims`` into plain tensor operations."""
    if not any(isinstance(variable.type, XTensorType) for variable in ancestors(outputs)):
        return list(outputs)
    tensors = [out.values if isinstance(out.type, XTensorType) else out for out in outputs]
    return list(rewrite_graph(tensors, include=("lower_xtensor",), clone=True))


def with_axes_kept(outputs: Sequence[Variable]) -> list[Variable]:
    """PyTensor's ``dot`` folds a stack of matrices into one, which would hide the axis of their rows."""

    def remake(node: Apply, inputs: list[Variable]) -> list[Variable] | None:
        if not isinstance(node.op, Reshape):
            return None
        product = inputs[0].owner
        if product and isinstance(product.op, DimShuffle) and product.op.drop:
            product = product.inputs[0].owner
        if not (product and isinstance(product.op, Dot)):
            return None
        folded, matrix = product.inputs
        if not (folded.owner and isinstance(folded.owner.op, Reshape)):
            return None
        stack, shape = folded.owner.inputs[0], node.outputs[0].type.shape
        if None in (*shape, *stack.type.shape) or stack.type.shape != (*shape[: stack.ndim - 1], matrix.type.shape[0]):
            return None
        kept = (stack[..., None] * matrix).sum(axis=-2)
        kept = kept[..., 0] if inputs[0].ndim == 1 else kept
        return [kept] if kept.type.shape == shape else None

    return rebuild(outputs, {}, remake)


def shape_of(variable: Variable) -> tuple[int, ...]:
    if None not in variable.type.shape:
        return variable.type.shape
    with compiling:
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


def is_black_box(node: Apply) -> bool:
    """Whether a node runs the user's own Python on arrays."""
    is_foreign = type(node.op).__module__.partition(".")[0] not in ("pytensor", "pymc", "pymc_samplesize")
    is_plain = not isinstance(node.op, HasInnerGraph) and all(isinstance(x.type, TensorType) for x in node.inputs)
    return (is_foreign or isinstance(node.op, FromFunctionOp)) and is_plain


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


def without_checks(outputs: Sequence[Variable]) -> list[Variable]:
    """Also with shapes as constants, and with no inner graphs but those of distributions."""

    def unwrap(node: Apply, new: list[Variable]) -> Sequence[Variable] | None:
        if isinstance(node.op, OpFromGraph) and not isinstance(node.op, MeasurableOp):
            return rebuild(node.op.inner_outputs, dict(zip(node.op.inner_inputs, new, strict=True)), unwrap)
        if isinstance(node.op, Shape | Shape_i):
            shape = np.array(shape_of(new[0]), dtype="int64")
            return [pt.constant(shape if isinstance(node.op, Shape) else shape[node.op.i])]
        if isinstance(node.op, CheckAndRaise):
            return new[:1]
        return None

    return rebuild(outputs, {}, unwrap)
