"""Graphs as NumPy functions over a leading batch axis. They need no compiler, so they are ready at once."""

import copy
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.custom import CustomDistRV
from pymc.logprob.abstract import MeasurableOp
from pytensor.compile.mode import Mode
from pytensor.graph import Apply, Constant, Variable, vectorize_graph
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorType
from pytensor.tensor.basic import Join
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.basic import BernoulliRV, CategoricalRV
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.subtensor import AdvancedSubtensor

from pymc_samplesize import progress
from pymc_samplesize.model.graph.batched import InBatches, stand_in
from pymc_samplesize.model.graph.tools import Call, among, compiling, flatten, is_array, rebuild

PYTHON = Mode(linker="py", optimizer=None)
# A Scan keeps its working arrays on the operation, which all copies of a graph share.
_one_loop_at_a_time = threading.RLock()

# PyTensor's Python back end would run these one element at a time.
_UFUNCS: dict[type, Callable[..., Any]] = {
    ps.Cast: lambda x: x,
    ps.Identity: lambda x: x,
    ps.Clip: lambda x, low, high: np.where(x < low, low, np.minimum(x, high)),
    ps.Second: lambda like, x: np.broadcast_to(x, np.broadcast_shapes(np.shape(like), np.shape(x))),
    ps.math.Softplus: lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    ps.math.Sigmoid: lambda x: 1 / (1 + np.exp(-x)),
    ps.math.Log1mexp: lambda x: np.where(x < -0.7, np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
}


def _categorical(rng: np.random.Generator, p: np.ndarray, size: Any) -> np.ndarray:
    chances, total, found = rng.random(p.shape[:-1] if size is None else size), 0.0, 0
    for column in np.moveaxis(p, -1, 0)[:-1]:
        total = total + column
        found = found + (chances >= total)
    return found + np.zeros(chances.shape, int)


def _bernoulli(rng: np.random.Generator, p: np.ndarray, size: Any) -> np.ndarray:
    if not (p.min() >= 0 and p.max() <= 1):
        raise ValueError("a probability is not between 0 and 1")
    return rng.random(p.shape if size is None else size) < p


# PyTensor draws categories in a Python loop, and coins through SciPy's checks and a binomial sampler.
_DRAWS: dict[type, Callable[..., np.ndarray]] = {CategoricalRV: _categorical, BernoulliRV: _bernoulli}


def _with_ufuncs(node: Apply, inputs: list[Variable]) -> list[Variable] | None:
    if draw := _DRAWS.get(type(node.op)):
        op = copy.copy(node.op)
        op.rng_fn = draw
        return op.make_node(*inputs).outputs
    if isinstance(node.op, Elemwise) and (ufunc := _UFUNCS.get(type(node.op.scalar_op))):
        return [Call(ufunc, node.outputs[0].type)(*inputs)]
    if isinstance(node.op, Blockwise) and node.op.batch_ndim(node) == 1:
        if isinstance(node.op.core_op, InBatches):
            return InBatches(node.op.core_op.function, [x.type for x in node.outputs], True).make_node(*inputs).outputs
        if _is_take(node.op.core_op, inputs):
            return [Call(_take_in_each, node.outputs[0].type)(*inputs)]
        if isinstance(node.op.core_op, Join) and hasattr(node.op.core_op, "axis"):
            return [Call(partial(_join_in_each, node.op.core_op.axis), node.outputs[0].type)(*inputs)]
    return None


def _is_take(op: Any, inputs: list[Variable]) -> bool:
    """Whether arrays of whole numbers, all with as many axes, index the leading axes."""
    indices = inputs[1:]
    is_leading = isinstance(op, AdvancedSubtensor) and list(getattr(op, "idx_list", ())) == list(range(len(indices)))
    return is_leading and all(x.type.dtype != "bool" and x.ndim == indices[0].ndim for x in indices)


def _take_in_each(x: np.ndarray, *indices: np.ndarray) -> np.ndarray:
    return x[np.arange(len(x)).reshape(-1, *[1] * (indices[0].ndim - 1)), *indices]


def _join_in_each(axis: int, *arrays: np.ndarray) -> np.ndarray:
    size = max(map(len, arrays))
    return np.concatenate([np.broadcast_to(x, (size, *x.shape[1:])) for x in arrays], axis=axis + (axis >= 0))


def _opened(outputs: Sequence[Variable]) -> list[Variable]:
    return flatten(outputs, partial(stand_in, BatchFormula))


class Formula:
    """A graph as a function of arrays. Each random stream in it is seeded afresh from ``rng``."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        outputs = rebuild(_opened(outputs), {}, _with_ufuncs)
        roots = [v for v in ancestors(outputs) if v.owner is None and isinstance(v.type, RandomType)]
        streams = {root: root.type() for root in roots}
        self._streams = len(streams)
        self._dtypes = [variable.type.dtype for variable in inputs]
        self._lock = threading.Lock()
        loops = any(isinstance(getattr(node.op, "core_op", node.op), HasInnerGraph) for node in toposort(outputs))
        self._turn = _one_loop_at_a_time if loops else nullcontext()
        self._compile = partial(
            pytensor.function,
            [*inputs, *streams.values()],
            rebuild(outputs, streams),
            mode=PYTHON,
            on_unused_input="ignore",
            accept_inplace=True,
            trust_input=True,
        )
        self._idle = [self._make()]

    def _make(self) -> Callable[..., list[np.ndarray]]:
        with compiling:
            return self._compile()

    def __call__(self, *arrays: Any, rng: np.random.Generator | None = None) -> list[np.ndarray]:
        progress.tick()
        seeds = rng.integers(2**62, size=self._streams) if rng else ()
        typed = (np.asarray(array, dtype) for array, dtype in zip(arrays, self._dtypes, strict=True))
        # A PyTensor function holds its working arrays, so each busy thread needs its own.
        with self._turn, self._lock:
            function = self._idle.pop() if self._idle else self._make()
        try:
            with self._turn, np.errstate(all="ignore"):
                return function(*typed, *map(np.random.default_rng, seeds))
        finally:
            self._idle.append(function)


class BatchFormula:
    """A graph mapped over a leading axis that all inputs share, with independent randomness along it."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        outputs = _opened(outputs)
        used = among(inputs, outputs)
        self._used = [i for i, variable in enumerate(inputs) if variable in used]
        self.vectorised = not any(_draws_one_at_a_time(node) for node in toposort(outputs))
        self._formula = Formula(*_vectorise(used, outputs)) if self.vectorised else Formula(used, outputs)

    def __call__(self, size: int, *arrays: Any, rng: np.random.Generator | None = None) -> list[np.ndarray]:
        used = [arrays[i] for i in self._used]
        if self.vectorised:
            results = self._formula(np.zeros(size), *used, rng=rng)
            return [np.broadcast_to(result, (size, *result.shape[1:])) for result in results]
        each = [self._formula(*(array[i] for array in used), rng=rng) for i in range(size)]
        return [np.stack(results) for results in zip(*each, strict=True)]


def _draws_one_at_a_time(node: Apply) -> bool:
    if isinstance(node.op, RandomVariable):
        return isinstance(node.op, CustomDistRV) or not node.op.dist_params(node)
    return isinstance(node.op, HasInnerGraph) and any(isinstance(v.type, RandomType) for v in node.inputs)


def _vectorise(inputs: list[Variable], outputs: list[Variable]) -> tuple[list[Variable], list[Variable]]:
    zero = pt.scalar(dtype="int8")

    # A draw that depends on no input would otherwise be shared by the whole batch.
    def tie_to_batch(node: Apply, new: list[Variable]) -> list[Variable] | None:
        if isinstance(node.op, RandomVariable):
            return node.op.make_node(*new[:2], new[2] + zero, *new[3:]).outputs
        return None

    tied = rebuild(outputs, {}, tie_to_batch)
    batched = {v: pt.tensor(dtype=v.type.dtype, shape=(None, *v.type.shape)) for v in [zero, *inputs]}
    with warnings.catch_warnings(action="ignore"):
        results = vectorize_graph(tied, batched)
    pairs = zip(outputs, results, strict=True)
    return list(batched.values()), [new if new.ndim > old.ndim else new[None] for old, new in pairs]


def fold(outputs: Sequence[Variable]) -> tuple[list[Variable], dict[Variable, Variable]]:
    """Evaluate whatever depends on no input. Return the new graph, and each constant's former expression."""
    fixed: set[Variable] = set()
    frontier: dict[Variable, None] = {}

    def is_fixed(variable: Variable) -> bool:
        return isinstance(variable, Constant) or variable in fixed

    for node in toposort(outputs):
        if all(map(is_fixed, node.inputs)) and not isinstance(node.op, MeasurableOp):
            fixed.update(node.outputs)
        else:
            frontier.update(dict.fromkeys(filter(is_fixed, node.inputs)))
    frontier.update(dict.fromkeys(filter(is_fixed, outputs)))
    expressions = [v for v in frontier if isinstance(v.type, TensorType) and not is_array(v)]
    values = Formula([], expressions)() if expressions else []
    constants = {v: _constant(value, v.type.dtype) for v, value in zip(expressions, values, strict=True)}
    sources = {constants.get(v, v): v for v in frontier if isinstance(v.type, TensorType)}
    return rebuild(outputs, constants), sources


def _constant(value: np.ndarray, dtype: str) -> Variable:
    """In the type of the expression that it replaces, unless that would round it."""
    with np.errstate(all="ignore"):
        narrowed = value.astype(dtype)
    return pt.constant(narrowed if np.array_equal(narrowed, value) else value)
