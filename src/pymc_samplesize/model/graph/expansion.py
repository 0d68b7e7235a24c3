"""Multiplies a graph out, as far as it is a polynomial in some latent variables.

Whatever else it depends on, and cannot be worked out at once, becomes an *atom*: an unknown of its own.
"""

import math
import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pytensor.scalar as ps
from pymc.logprob.abstract import MeasurableOp
from pytensor.compile.ops import ViewOp
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Alloc, Join, MakeVector
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Sum
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor, IncSubtensor, Subtensor

from pymc_samplesize.model.graph.polynomial import Polynomial, runs
from pymc_samplesize.model.graph.tools import applies, is_array, is_live, shape_of

# A larger expression is multiplied out, so that the atoms are the same for any number of groups.
_LARGEST_ATOM = 16
MOVES = AdvancedSubtensor | Alloc | DimShuffle | Reshape | SpecifyShape | Subtensor | ViewOp
_WRITES = AdvancedIncSubtensor | IncSubtensor


class Kind(NamedTuple):
    """``degree`` is None for what is no polynomial. The others say what a variable depends on."""

    degree: int | None
    latent: bool = False
    hyper: bool = False
    rows: bool = False

    @property
    def is_data(self) -> bool:
        return self.degree == 0 and not self.hyper


def _moved(node: Apply) -> int:
    """How many of a node's first inputs it only moves into its output."""
    if isinstance(node.op, Join | MakeVector):
        return len(node.inputs)
    return 2 if isinstance(node.op, _WRITES) else int(isinstance(node.op, MOVES))


def _degree(node: Apply, kinds: Sequence[Kind]) -> int | None:
    degrees = [x.degree for x in kinds if x.degree is not None]
    if len(degrees) < len(kinds) or not node.outputs[0].type.dtype.startswith("float"):
        return None
    if moved := _moved(node):
        return max(degrees) if all(x.is_data for x in kinds[moved:]) else None
    is_sum = isinstance(node.op, Sum) or (isinstance(node.op, CumOp) and node.op.mode == "add")
    if is_sum or applies(node, ps.Add | ps.Sub | ps.Neg | ps.Identity | ps.Cast):
        return max(degrees)
    if applies(node, ps.Mul):
        return sum(degrees)
    if applies(node, ps.Sqr) or (applies(node, ps.Pow) and is_array(x := node.inputs[1]) and (x.data == 2).all()):
        return 2 * degrees[0]
    if applies(node, ps.Second) or (applies(node, ps.Switch) and kinds[0].is_data):
        return max(degrees[1:])
    return degrees[0] if applies(node, ps.TrueDiv) and kinds[1].is_data else None


class Kinds:
    """The kind of each variable of some graphs, up to degree ``most``. Any other input is no polynomial."""

    def __init__(
        self,
        outputs: Sequence[Variable],
        latent: Collection[Variable],
        hyper: Collection[Variable],
        rows: Collection[Variable] = (),
        most: int = 1,
    ) -> None:
        self._known = dict.fromkeys(hyper, Kind(0, hyper=True)) | dict.fromkeys(rows, Kind(0, rows=True))
        self._known |= dict.fromkeys(latent, Kind(1, latent=True))
        self._outputs, self._nodes = outputs, list(toposort(outputs))
        for node in self._nodes:
            kinds = [self[x] for x in node.inputs]
            kind = Kind(0, *(any(x[i] for x in kinds) for i in (1, 2, 3)))
            if isinstance(node.op, MeasurableOp):
                kind = kind._replace(degree=None)
            elif any(x.degree != 0 for x in kinds) or (kind.hyper and kind.rows):
                degree = _degree(node, kinds)
                kind = kind._replace(degree=None if degree is None or degree > most else degree)
            self._known.update(dict.fromkeys(node.outputs, kind))

    def __getitem__(self, variable: Variable) -> Kind:
        if variable in self._known:
            return self._known[variable]
        return Kind(0, hyper=True) if is_live(variable) else Kind(0 if isinstance(variable, Constant) else None)

    @property
    def frontier(self) -> list[Variable]:
        """The largest polynomials: the outputs, and those that something else is made from."""
        used = [x for node in self._nodes if self[node.outputs[0]].degree is None for x in node.inputs]
        return [x for x in dict.fromkeys([*self._outputs, *used]) if self[x].degree is not None]

    @property
    def predictors(self) -> list[Variable]:
        return [x for x in self.frontier if self[x].latent]


def _performed(node: Apply, arrays: Iterable[Any]) -> list[Any]:
    results: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, list(arrays), results)
    return [x for [x] in results]


class Expansion:
    """Numbers the latent values from 1, and then the atoms as it meets them."""

    def __init__(self, latent: Sequence[Variable]) -> None:
        self.atoms: list[Variable] = []
        self._lasting: dict[Variable, Any] = {}
        self._next = 1
        for variable in latent:
            self._number(variable)
        self.latent_size = self._next - 1

    def _number(self, variable: Variable) -> Polynomial:
        found = self._lasting[variable] = Polynomial.unknowns(shape_of(variable), self._next)
        self._next += found.size
        return found

    def __call__(self, variable: Variable, kinds: Kinds, rows: Mapping[Variable, np.ndarray]) -> Polynomial:
        """``rows`` gives the covariates."""
        return _polynomial(self._value(variable, kinds, dict(rows)))

    def _value(self, variable: Variable, kinds: Kinds, passing: dict[Variable, Any]) -> Any:
        kind, node = kinds[variable], variable.owner
        known = passing if kind.rows else self._lasting
        if variable in known:
            return known[variable]
        if isinstance(variable, Constant):
            return variable.data
        if kind.hyper and not (kind.latent or kind.rows) and _is_atom(variable, kinds):
            self.atoms.append(variable)
            return self._number(variable)
        inputs = [self._value(x, kinds, passing) for x in node.inputs]
        known[variable] = _performed(node, inputs)[variable.index] if kind.is_data else _applied(node, inputs)
        return known[variable]


def _is_atom(variable: Variable, kinds: Kinds) -> bool:
    node = variable.owner
    if node is None or _degree(node, [kinds[x] for x in node.inputs]) is None:
        return True
    return not isinstance(node.op, MOVES) and math.prod(shape_of(variable)) <= _LARGEST_ATOM


def _polynomial(value: Any) -> Polynomial:
    return value if isinstance(value, Polynomial) else Polynomial.constant(value)


def _applied(node: Apply, inputs: list[Any]) -> Polynomial:
    if isinstance(node.op, Elemwise):
        return _elementwise(node, inputs)
    if moved := _moved(node):
        return _after_moving(node, list(map(_polynomial, inputs[:moved])), inputs[moved:])
    [x] = inputs
    axes = tuple(range(len(x.shape))) if node.op.axis is None else tuple(np.atleast_1d(node.op.axis))
    if isinstance(node.op, Sum):
        total = x.positions.sum(axis=axes, keepdims=True)
        into = np.broadcast_to(np.arange(total.size).reshape(total.shape), x.shape)
        return x.summed(into, np.squeeze(total, axes).shape)
    stride, flat = math.prod(x.shape[axes[0] + 1 :]), x.positions.ravel()
    into, back = runs(0 * flat, flat // stride % x.shape[axes[0]] + 1)
    return x.take(into - stride * back).summed(into, x.shape)


def _after_moving(node: Apply, sources: list[Polynomial], others: list[Any]) -> Polynomial:
    """The operation itself shows where each element goes, when it is given their numbers."""
    offsets = np.cumsum([0, *(x.size for x in sources)])
    numbers = [np.asarray(x.positions + offset, float) for x, offset in zip(sources, offsets, strict=False)]
    everything = Polynomial.end_to_end(sources) if len(sources) > 1 else sources[0]
    if isinstance(node.op, _WRITES) and not node.op.set_instead_of_inc:
        [once] = _performed(node, [0 * numbers[0], 1 + 0 * numbers[1], *others])
        [added] = _performed(node, [0 * numbers[0], numbers[1], *others])
        # What is added to one place twice is lost here, and the proof of the whole density then fails.
        return sources[0] + everything.take(np.where(once == 1, added, 0).astype(int)) * _polynomial(once == 1)
    return everything.take(np.asarray(_performed(node, [*numbers, *others])[0]).astype(int))


def _elementwise(node: Apply, inputs: list[Any]) -> Polynomial:
    if applies(node, ps.TrueDiv):
        return inputs[0] * _polynomial(1 / inputs[1])
    if applies(node, ps.Switch):
        return _polynomial(inputs[0] != 0) * _polynomial(inputs[1]) + _polynomial(inputs[0] == 0) * _polynomial(
            inputs[2]
        )
    first, *others = map(_polynomial, inputs)
    if applies(node, ps.Add | ps.Mul):
        return reduce(operator.add if applies(node, ps.Add) else operator.mul, others, first)
    if applies(node, ps.Sub):
        return first + -others[0]
    if applies(node, ps.Second):
        return others[0].broadcast_to(np.broadcast_shapes(first.shape, others[0].shape))
    if applies(node, ps.Sqr | ps.Pow):
        return first * first
    return -first if applies(node, ps.Neg) else first
