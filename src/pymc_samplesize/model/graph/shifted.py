"""A distribution less a shift, for those that have no location to move."""

from typing import Any

import pymc as pm
from pymc.distributions.distribution import Distribution, SymbolicRandomVariable
from pymc.logprob.transforms import Transform
from pytensor.graph import Variable


class ShiftedRV(SymbolicRandomVariable):
    extended_signature = "(),()->()"
    _print_name = ("Shifted", "\\operatorname{Shifted}")

    @classmethod
    def rv_op(cls, base: Variable, shift: Variable, size: Any = None) -> Variable:
        inner = [base.type(), shift.type()]
        return cls(inputs=inner, outputs=[inner[0] - inner[1]])(base, shift)


class Shifted(Distribution):
    """A ``CustomDist`` would lose its density when it is unpickled in another process."""

    rv_type = ShiftedRV
    rv_op = ShiftedRV.rv_op

    def logp(value: Any, base: Variable, shift: Variable) -> Variable:
        return pm.logp(base, value + shift, warn_rvs=False)

    def support_point(rv: Any, base: Variable, shift: Variable) -> Variable:
        return pm.distributions.distribution.support_point(base) - shift


class ShiftedTransform(Transform):
    """The base distribution's transform, for a ``ShiftedRV``."""

    name = "shifted"

    def __init__(self, transform: Transform) -> None:
        self._transform = transform

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        base, shift = inputs
        return self._transform.forward(value + shift, *base.owner.inputs)

    def backward(self, value: Variable, *inputs: Variable) -> Variable:
        base, shift = inputs
        return self._transform.backward(value, *base.owner.inputs) - shift

    def log_jac_det(self, value: Variable, *inputs: Variable) -> Variable:
        return self._transform.log_jac_det(value, *inputs[0].owner.inputs)
