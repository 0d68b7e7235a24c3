"""What the analyst wants to learn, as a flat vector of labelled elements."""

import difflib
import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise

from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.graph.to_numpy import BatchFormula, fold
from pymc_samplesize.model.graph.tools import among, is_array, shape_of
from pymc_samplesize.model.read.frozen import FrozenModel, resolve_name
from pymc_samplesize.model.read.parameters import Parameters

type TargetSpec = str | Variable | Callable[[pm.Model], Variable] | Sequence[Any]

MOST_ELEMENTS = 200


class Target:
    """The target's elements, followed in ``graph`` by any denominators that can pass through zero."""

    def __init__(
        self, frozen: FrozenModel, parameters: Parameters, spec: TargetSpec, coords: Mapping[str, Any] | None
    ) -> None:
        self._parameters = parameters
        model = frozen.model
        named = [_resolve(model, each) for each in (spec if isinstance(spec, list | tuple) else [spec])]
        if not named:
            raise ModelError("target is empty. Name a free variable or a Deterministic of the model.")
        self.labels: list[str] = []
        pieces, unused = [], set(coords or {})
        for name, variable in named:
            if used := among(frozen.observed, [variable]):
                raise ModelError(
                    f"The target '{name}' is, or depends on, the observed variable '{used[0].name}'. "
                    "Choose a free variable, or a Deterministic of free variables."
                )
            [piece] = fold(frozen.copy([variable]))[0]
            if not parameters.names_in([piece]):
                raise ModelError(f"The target '{name}' depends on no free variable, so data cannot inform it.")
            dims = model.named_vars_to_dims.get(name) or getattr(variable.type, "dims", ())
            axes = []
            for axis, length in enumerate(shape_of(piece)):
                dim = (dims[axis] if axis < len(dims) else None) or f"{name}_dim_{axis}"
                labels = list(model.coords.get(dim) or range(length))
                if coords and dim in coords:
                    positions = _positions(name, dim, labels, coords[dim])
                    piece, labels = pt.take(piece, positions, axis=axis), [labels[i] for i in positions]
                    unused.discard(dim)
                axes.append(labels)
            if len(self.labels) + np.prod([len(labels) for labels in axes]) > MOST_ELEMENTS:
                raise ModelError(
                    f"The target '{name}' has more than {MOST_ELEMENTS} elements. Select some with coords=, "
                    "or give a function that summarises them."
                )
            self.labels += [f"{name}[{', '.join(map(str, at))}]" if at else name for at in itertools.product(*axes)]
            pieces.append(piece.ravel().astype("float64"))
        if unused:
            raise ModelError(f"coords names {sorted(unused)}, which the target does not have as dims.")
        self.name = ", ".join(self.labels) if len(self.labels) <= 3 else _each_of([name for name, _ in named])
        self.depends_on = parameters.names_in(pieces)
        self.elements = pt.concatenate(pieces)
        self.written = pt.concatenate([*pieces, *self._denominators(pieces)])
        [self.graph] = parameters.in_terms_of_z([self.written])

    def __call__(self, z: np.ndarray) -> np.ndarray:
        """Evaluate ``graph`` over the leading axes of z."""
        flat = z.reshape(-1, z.shape[-1])
        return self._formula(len(flat), flat)[0].reshape(*z.shape[:-1], -1)

    def element(self, position: int) -> Callable[[np.ndarray], np.ndarray]:
        return lambda z: self(z)[..., position]

    @cached_property
    def _formula(self) -> BatchFormula:
        return BatchFormula([self._parameters.z], [self.graph])

    def _denominators(self, pieces: list[Variable]) -> list[Variable]:
        found = []
        for node in toposort(pieces):
            op = node.op.scalar_op if isinstance(node.op, Elemwise) else None
            is_negative_power = isinstance(op, ps.Pow) and is_array(node.inputs[1]) and (node.inputs[1].data < 0).all()
            if isinstance(op, ps.TrueDiv | ps.Reciprocal) or is_negative_power:
                found.append(node.inputs[1 if isinstance(op, ps.TrueDiv) else 0].ravel().astype("float64"))
        found = [each for each in found if self._parameters.names_in([each])]
        if not found:
            return []
        rng = np.random.default_rng(0)
        z = rng.normal(size=(256, self._parameters.size)) * np.geomspace(0.1, 1e3, 256)[:, None]
        values = BatchFormula([self._parameters.z], self._parameters.in_terms_of_z(found))(len(z), z)
        crossing = [np.flatnonzero((x > 0).any(axis=0) & (x < 0).any(axis=0)) for x in values]
        return [each[at] for each, at in zip(found, crossing, strict=True) if len(at)]


def kept_variables(model: pm.Model, spec: TargetSpec, names: Sequence[Any]) -> list[Variable]:
    """The target's variables, and those of the model that are named."""
    targets = [_resolve(model, each)[1] for each in (spec if isinstance(spec, list | tuple) else [spec])]
    return [*targets, *(model[name] for x in names if (name := resolve_name(x, list(model.named_vars))))]


def _each_of(names: list[str]) -> str:
    return "each element of " + ", ".join(names)


def _resolve(model: pm.Model, spec: Any) -> tuple[str, Variable]:
    if isinstance(spec, Variable):
        return spec.name or "the target", spec
    if callable(spec):
        expression = spec(model)
        if not isinstance(expression, Variable):
            raise TypeError(f"A target function must return an expression of the model, not {expression!r}.")
        name = getattr(spec, "__name__", "<lambda>")
        return expression.name or ("the target" if name == "<lambda>" else name), expression
    if not isinstance(spec, str):
        raise TypeError(f"target must be a name, a list of names or a function of the model, not {spec!r}.")
    name = resolve_name(spec, list(model.named_vars))
    if name is None:
        choices = [variable.name for variable in model.free_RVs + model.deterministics]
        close = difflib.get_close_matches(spec, choices, n=1)
        hint = f" Did you mean '{close[0]}'?" if close else ""
        raise ModelError(f"The model has no variable '{spec}'.{hint} The target can be one of {choices}.")
    return name, model.named_vars[name]


def _positions(name: str, dim: str, labels: list[Any], wanted: Any) -> list[int]:
    chosen = list(wanted) if np.ndim(wanted) else [wanted]
    if not chosen or any(label not in labels for label in chosen):
        raise ModelError(f"coords asks for {wanted!r} along '{dim}' of '{name}', which has {labels[:20]}.")
    return [labels.index(label) for label in chosen]


def target_gradient(target: Target, z: np.ndarray) -> np.ndarray:
    """By central differences, as (true values, size, elements), so that a target needs no JAX form."""
    steps = 1e-5 * np.maximum(np.abs(z), 1e-2)[:, None] * np.eye(z.shape[1])
    change = target(z[:, None] + steps) - target(z[:, None] - steps)
    return change[..., : len(target.labels)] / (2 * np.einsum("bii->bi", steps)[..., None])
