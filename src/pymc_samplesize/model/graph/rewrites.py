"""Rewrites of a log density that keep its value, and save JAX work."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise

from pymc_samplesize.model.graph import fast_math
from pymc_samplesize.model.graph.tools import Call, applies, is_array, rebuild

# For erfcx, PyTensor would ask for TensorFlow Probability.
_FAST: dict[type, Callable[..., Any]] = {
    ps.math.Erfcx: fast_math.erfcx,
    ps.math.Softplus: fast_math.softplus,
    ps.math.GammaLn: fast_math.gammaln,
    ps.Pow: fast_math.power,
}
_FREE_SHAPE: dict[type, Callable[..., Any]] = {
    ps.math.BetaInc: fast_math.betainc,
    ps.math.GammaInc: fast_math.gammainc,
    ps.math.GammaIncC: fast_math.gammaincc,
}


def simplified(outputs: Sequence[Variable]) -> list[Variable]:
    def remake(node: Apply, inputs: list[Variable]) -> list[Variable] | None:
        if _always_holds(node):
            return [pt.constant(np.ones(node.outputs[0].type.shape, bool))]
        if applies(node, ps.math.Log1mexp) and (undone := _complement(inputs[0])) is not None:
            return [undone]
        # A count's chance of 0, which hurdles and most truncations need, comes as an incomplete beta or gamma function.
        if applies(node, ps.math.BetaInc) and _is_one(inputs[1]):
            return [inputs[2] ** inputs[0] * inputs[1]]
        if applies(node, ps.math.GammaIncC) and _is_one(inputs[0]):
            return [pt.exp(-inputs[1]) * inputs[0]]
        return None

    return rebuild(outputs, {}, remake)


def _is_one(x: Variable) -> bool:
    return is_array(x) and bool((x.data == 1).all())


def _always_holds(node: Apply) -> bool:
    """PyMC checks that an inverse link is in range, which would cost more than the density itself."""
    if not applies(node, ps.GE | ps.LE | ps.GT) or None in node.outputs[0].type.shape:
        return False
    high, low = node.inputs[::-1] if applies(node, ps.LE) else node.inputs
    if is_array(low) and applies(high.owner, ps.Exp if applies(node, ps.GT) else ps.Exp | ps.math.Sigmoid):
        return bool((low.data <= 0).all())
    is_bounded = not applies(node, ps.GT) and is_array(high) and applies(low.owner, ps.math.Sigmoid)
    return bool(is_bounded and (high.data >= 1).all())


def _complement(log_chance: Variable) -> Variable | None:
    """log(1 - chance), where the chance was itself found as a complement, as a CDF is from a survival function."""
    node = log_chance.owner
    if applies(node, ps.math.Log1mexp):
        return node.inputs[0]
    if is_array(log_chance) and (log_chance.data == -np.inf).all():
        return pt.constant(np.zeros_like(log_chance.data))
    if applies(node, ps.Switch):
        first, second = map(_complement, node.inputs[1:])
        return None if first is None or second is None else pt.switch(node.inputs[0], first, second)
    return None


def with_fast_math(z: Variable, outputs: Sequence[Variable]) -> list[Variable]:
    of_parameters = {z}
    for node in toposort(outputs):
        of_parameters.update(node.outputs if of_parameters.intersection(node.inputs) else ())

    def remake(node: Apply, inputs: list[Variable]) -> list[Variable] | None:
        function = _FAST.get(type(node.op.scalar_op)) if isinstance(node.op, Elemwise) else None
        if isinstance(node.op, Elemwise) and of_parameters.intersection(node.inputs[:-1]):
            function = _FREE_SHAPE.get(type(node.op.scalar_op), function)
        # An exponent from the data can be a whole number, to which a negative base has a power.
        if function is fast_math.power and node.inputs[1] not in of_parameters:
            return None
        if function is fast_math.softplus and applies(inputs[0].owner, ps.Neg):
            function, inputs = partial(fast_math.softplus, sign=-1), inputs[0].owner.inputs
        result = node.outputs[0].type
        return [Call(function, result)(*inputs)] if function and result.dtype == "float64" else None

    return rebuild(outputs, {}, remake)
