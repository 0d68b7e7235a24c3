"""A model in formulas, with the numbers of its priors."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pymc as pm
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.scalar import ScalarType
from pytensor.tensor import TensorType
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.type import RandomType
from pytensor.xtensor.type import XTensorType

from pymc_samplesize.model.graph.to_numpy import Formula
from pymc_samplesize.model.graph.tools import among
from pymc_samplesize.wording import short

_INFIX = {"Add": ("+", 1), "Sub": ("-", 1), "Mul": ("*", 2), "TrueDiv": ("/", 2), "Pow": ("^", 3), "Dot": ("@", 2)}
_INFIX |= {"LT": ("<", 0), "LE": ("<=", 0), "GT": (">", 0), "GE": (">=", 0), "EQ": ("==", 0), "NEQ": ("!=", 0)}
_UNSEEN = (
    "Alloc",
    "Cast",
    "CheckParameterValue",
    "DimShuffle",
    "Identity",
    "Reshape",
    "ScalarFromTensor",
    "SpecifyShape",
    "ViewOp",
)
# PyTensor's parameters, where they are not those by which users know a distribution. An empty name is left out.
_PARAMETERS = {
    "Censored": ("of", "lower", "upper"),
    "Exponential": ("mean",),
    "Gamma": ("shape", "scale"),
    "HalfNormal": ("", "sigma"),
    "LogNormal": ("mu", "sigma"),
    "MultivariateNormal": ("mu", "cov"),
    "NegativeBinomial": ("n", "p"),
    "Normal": ("mu", "sigma"),
    "StudentT": ("nu", "mu", "sigma"),
    "Weibull": ("shape", "scale"),
}
_LONGEST = 400
_TIGHT = 9


def in_formulas(model: pm.Model) -> list[str]:
    writer, lines = _Writer(model), []
    for name, x in model.named_vars.items():
        if x in model.basic_RVs:
            lines.append(f"{name} ~ {writer.definition(x)[0]}")
        elif x in model.data_vars:
            lines.append(f"{name}: data, {short(x.get_value() if hasattr(x, 'get_value') else x.data)}")
        else:
            lines.append(
                f"{name}{' adds to the log density:' if x in model.potentials else ' ='} {writer.definition(x)[0]}"
            )
    return lines


def _usual_branch(condition: str, if_true: str, if_false: str) -> int | None:
    """PyMC and Bambi guard against values outside the support, or on its edge, which is no part of the model."""
    if condition == "False" or if_true in ("-inf", short(np.finfo(float).eps)) or condition == f"{if_false} == 1":
        return 2
    return 1 if condition == "True" or if_false == "-inf" else None


class _Writer:
    """Each part comes with how tightly it binds, which decides on brackets."""

    def __init__(self, model: pm.Model) -> None:
        self._names = {x: name for name, x in model.named_vars.items()}
        self.part = cache(self._part)

    def _part(self, x: Variable) -> tuple[str, int]:
        return (self._names[x], _TIGHT) if x in self._names else self.definition(x)

    def _within(self, x: Variable, least: int) -> str:
        text, tightness = self.part(x)
        return text if tightness >= least else f"({text})"

    def _listed(self, inputs: Sequence[Variable]) -> str:
        return ", ".join(self.part(x)[0] for x in inputs)

    def definition(self, x: Variable) -> tuple[str, int]:
        if not isinstance(x.type, TensorType | XTensorType | ScalarType):
            return ":", _TIGHT
        if (
            isinstance(x.type, TensorType)
            and all(y.owner or isinstance(y, Constant) for y in ancestors([x]))
            and not among(self._names, [x])
        ):
            values = Formula([], [x])()[0]
            return short(values.flat[0] if values.size and (values == values.flat[0]).all() else values), _TIGHT
        text, tightness = self._applied(x.owner) if x.owner else (x.name or str(getattr(x, "data", "data")), _TIGHT)
        return (text, tightness) if len(text) <= _LONGEST else (f"{text[:_LONGEST]}...", 0)

    def _applied(self, node: Apply) -> tuple[str, int]:
        op = getattr(node.op, "core_op", node.op)
        kind, inputs = type(getattr(op, "scalar_op", op) if isinstance(op, Elemwise) else op).__name__, node.inputs
        if hasattr(node.op, "dist_params"):
            return self._distribution(node), _TIGHT
        if kind in _UNSEEN or kind == "Second":
            return self.part(inputs[kind == "Second"])
        texts = [self.part(x)[0] for x in inputs] if kind in ("AND", "Switch", "Add") else []
        if kind == "AND" and "False" in texts:
            return "False", _TIGHT
        if kind == "Switch" and (taken := _usual_branch(*texts)):
            return self.part(inputs[taken])
        if kind == "Add" and len(texts) == 2 and "0" in texts:
            return self.part(inputs[texts[0] == "0"])
        if kind in _INFIX:
            sign, tightness = _INFIX[kind]
            parts = [self._within(x, tightness + (i > 0 and sign in "-/^")) for i, x in enumerate(inputs)]
            return f" {sign} ".join(parts), tightness
        if kind == "Neg":
            return f"-{self._within(inputs[0], 2)}", 1
        if kind == "Reciprocal":
            return f"1 / {self._within(inputs[0], 3)}", 2
        if kind in ("Subtensor", "AdvancedSubtensor"):
            return f"{self._within(inputs[0], _TIGHT)}[{self._listed(inputs[1:]) or ':'}]", _TIGHT
        if kind in ("MakeVector", "Join"):
            return f"[{self._listed(inputs)}]", _TIGHT
        return f"{'logistic' if kind == 'Sigmoid' else kind.lower()}({self._listed(inputs)})", _TIGHT

    def _distribution(self, node: Apply) -> str:
        name = (
            type(node.op)
            .__name__.removesuffix("RV")
            .removesuffix("Clipped")
            .removesuffix("Beta" * ("Weibull" in type(node.op).__name__))
        )
        name = name.lstrip("_").removeprefix("Marginal")
        given = [x for x in node.op.dist_params(node) if not isinstance(x.type, RandomType)]
        if name == "Mixture":
            return f"Mixture(weights={self._listed(given[:1])}, of {self._listed(given[1:])})"
        if len(labels := _PARAMETERS.get(name, ())) != len(given):
            return f"{name}({self._listed(given)})"
        parts = [
            f"{label}={self.part(x)[0]}".removeprefix("of=") for label, x in zip(labels, given, strict=True) if label
        ]
        return f"{name}({', '.join(parts)})"
