"""Graphs as JAX functions that are safe to differentiate."""

import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.mode import JAX
from pytensor.graph import Apply, FunctionGraph, Variable
from pytensor.tensor.elemwise import Elemwise

from pymc_samplesize.model.graph.private import jax_backend
from pymc_samplesize.model.graph.rewrites import simplified, with_fast_math
from pymc_samplesize.model.graph.tools import Call, applies, is_array, live_in, rebuild

# Each can halve the time on a CPU: the widest vectors, and library calls only for dots, as others split fused loops.
_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}
_traced = threading.local()


def to_jax(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Callable[..., Sequence[jax.Array]]:
    """Translate a graph whose first input is z. Call the result inside ``with_live``, under ``jax.enable_x64``."""
    live = live_in(outputs)
    stand_ins = [variable.type() for variable in live]
    with jax_backend() as backend, jax.enable_x64(True), warnings.catch_warnings(action="ignore"):
        backend.jax_funcify.register(Call, lambda op, **_: op.function)
        outputs = rebuild(outputs, dict(zip(live, stand_ins, strict=True)))
        graph = FunctionGraph([*inputs, *stand_ins], outputs, clone=True)
        JAX.optimizer.rewrite(graph)
        graph = FunctionGraph(graph.inputs, simplified(graph.outputs), clone=True)
        guarded = with_fast_math(graph.inputs[0], _guard_switches(graph))
        function = backend.jax_funcify(FunctionGraph(graph.inputs, guarded, clone=True))
    return lambda *arguments: function(*arguments, *(_traced.live[variable] for variable in live))


def with_live(function: Callable[..., Any], live: Sequence[Variable]) -> Callable[..., Any]:
    """Add a first argument: the values of the live data, for the translated graphs that ``function`` calls."""

    def traced(values: Sequence[jax.Array], *arguments: Any) -> Any:
        _traced.live = dict(zip(live, values, strict=True))
        return function(*arguments)

    return traced


@cache
def compiler_options() -> dict[str, Any]:
    """Those of ``_OPTIONS`` that this version of XLA knows. They apply to our own functions alone."""
    known = {}
    for name, value in _OPTIONS.items():
        with suppress(jax.errors.JaxRuntimeError):
            jax.jit(lambda: 0).lower().compile({name: value})
            known[name] = value
    return known


def jit(function: Callable[..., Any], live: Sequence[Variable]) -> Callable[..., Any]:
    compiled = jax.jit(with_live(function, live), compiler_options=compiler_options())
    return lambda *arguments: compiled([variable.get_value() for variable in live], *arguments)


def _where_taken(taken: bool, condition: jax.Array, x: jax.Array) -> jax.Array:
    return jnp.where((condition != 0) == taken, x, jax.lax.stop_gradient(x))


def _differentiated_uses(graph: FunctionGraph, variable: Variable) -> list[tuple[Apply, int]]:
    uses = [use for use in graph.clients[variable] if not (use[0].outputs and use[0].outputs[0].type.dtype == "bool")]
    return uses or graph.clients[variable]


def _guard_switches(graph: FunctionGraph) -> list[Variable]:
    """Stop the gradient of the branch that a switch does not take, where 0 × inf would make it NaN."""
    order = graph.toposort()
    guards: dict[Apply, list[tuple[int, Variable, bool]]] = {}
    for switch in (node for node in order if applies(node, ps.Switch)):
        condition, *branches = switch.inputs
        if any(is_array(branch) and np.isinf(branch.data).all() for branch in branches):
            continue
        for slot in (1, 2):
            inside: set[Apply] = set()
            for node in reversed(order[: order.index(switch)]):
                result = node.outputs[0]
                if (
                    isinstance(node.op, Elemwise)
                    and result.type.shape == switch.outputs[0].type.shape
                    and all(use[0] in inside or use == (switch, slot) for use in _differentiated_uses(graph, result))
                ):
                    inside.add(node)
            for node in inside:
                for i, x in enumerate(node.inputs):
                    if x.owner not in inside and x.type.dtype.startswith("float") and not is_array(x):
                        guards.setdefault(node, []).append((i, condition, slot == 1))

    def remake(node: Apply, inputs: list[Variable]) -> None:
        # Each condition comes from the unguarded graph, so none depends on a guard of its own.
        for i, condition, taken in guards.get(node, ()):
            result = pt.switch(condition, inputs[i], inputs[i]).type
            inputs[i] = Call(partial(_where_taken, taken), result)(condition, inputs[i])

    return rebuild(graph.outputs, {}, remake)
