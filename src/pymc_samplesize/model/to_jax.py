"""Graphs as JAX functions that are safe to differentiate."""

import importlib
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytensor.link.jax
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.mode import JAX
from pytensor.graph import Apply, FunctionGraph, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise

from pymc_samplesize.model import fast_math
from pymc_samplesize.model.graphs import Call, is_array, live_in, rebuild

_BACKEND = "pytensor.link.jax.dispatch"
# For erfcx, PyTensor would ask for TensorFlow Probability.
_FAST: dict[type, Callable[..., jax.Array]] = {
    ps.math.Erfcx: fast_math.erfcx,
    ps.math.Softplus: fast_math.softplus,
    ps.math.GammaLn: fast_math.gammaln,
    ps.Pow: fast_math.power,
}
# Each can halve the time on a CPU: the widest vectors, and library calls only for dots, as others split fused loops.
_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}
_private_modules: dict[str, Any] = {}
_lock = threading.Lock()
_traced = threading.local()


@contextmanager
def _backend() -> Iterator[Any]:
    """PyTensor's JAX back end, leaving JAX's global precision as it was.

    Importing the back end turns on 64-bit JAX for the whole process, and PyMC's own JAX samplers count
    on that. So unless the user has imported it, we keep our copy private and undo the switch.
    """
    with _lock:
        if _BACKEND in sys.modules:
            yield sys.modules[_BACKEND]
            return
        # The thread's own setting must not be mistaken for the global one.
        found: list[bool] = []
        reader = threading.Thread(target=lambda: found.append(jax.config.read("jax_enable_x64")))
        reader.start()
        reader.join()
        sys.modules.update(_private_modules)
        try:
            yield importlib.import_module(_BACKEND)
        finally:
            jax.config.update("jax_enable_x64", found[0])
            for name in [name for name in sys.modules if name.startswith(_BACKEND)]:
                _private_modules[name] = sys.modules.pop(name)
            vars(pytensor.link.jax).pop("dispatch", None)


def to_jax(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Callable[..., Sequence[jax.Array]]:
    """Translate a graph whose first input is z. Call the result inside ``with_live``, under ``jax.enable_x64``."""
    live = live_in(outputs)
    stand_ins = [variable.type() for variable in live]
    with _backend() as backend, jax.enable_x64(True), warnings.catch_warnings(action="ignore"):
        backend.jax_funcify.register(Call, lambda op, **_: op.function)
        outputs = rebuild(outputs, dict(zip(live, stand_ins, strict=True)))
        graph = FunctionGraph([*inputs, *stand_ins], outputs, clone=True)
        JAX.optimizer.rewrite(graph)
        guarded = _guard_switches(graph)
        guarded = rebuild(guarded, {}, partial(_with_fast_math, _downstream(graph.inputs[0], guarded)))
        function = backend.jax_funcify(FunctionGraph(graph.inputs, guarded, clone=True))
    return lambda *arguments: function(*arguments, *(_traced.live[variable] for variable in live))


def _downstream(source: Variable, outputs: Sequence[Variable]) -> set[Variable]:
    found = {source}
    for node in toposort(outputs):
        found.update(node.outputs if found.intersection(node.inputs) else ())
    return found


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


def _always_holds(node: Apply) -> bool:
    """PyMC checks that an inverse link is in range, which would cost more than the density itself."""
    if not _is_a(node, ps.GE | ps.LE) or None in node.outputs[0].type.shape:
        return False
    high, low = node.inputs if _is_a(node, ps.GE) else node.inputs[::-1]
    if is_array(low) and high.owner and _is_a(high.owner, ps.math.Sigmoid | ps.Exp):
        return bool((low.data <= 0).all())
    return bool(is_array(high) and low.owner and _is_a(low.owner, ps.math.Sigmoid) and (high.data >= 1).all())


def _with_fast_math(of_parameters: set[Variable], node: Apply, inputs: list[Variable]) -> list[Variable] | None:
    if _always_holds(node):
        return [pt.constant(np.ones(node.outputs[0].type.shape, bool))]
    function = _FAST.get(type(node.op.scalar_op)) if isinstance(node.op, Elemwise) else None
    # An exponent from the data can be a whole number, to which a negative base has a power.
    if function is fast_math.power and node.inputs[1] not in of_parameters:
        return None
    return [Call(function, node.outputs[0].type)(*inputs)] if function and node.outputs[0].dtype == "float64" else None


def _where_taken(taken: bool, condition: jax.Array, x: jax.Array) -> jax.Array:
    return jnp.where((condition != 0) == taken, x, jax.lax.stop_gradient(x))


def _is_a(node: Apply, scalar_op: Any) -> bool:
    return isinstance(node.op, Elemwise) and isinstance(node.op.scalar_op, scalar_op)


def _differentiated_uses(graph: FunctionGraph, variable: Variable) -> list[tuple[Apply, int]]:
    uses = [use for use in graph.clients[variable] if not (use[0].outputs and use[0].outputs[0].type.dtype == "bool")]
    return uses or graph.clients[variable]


def _guard_switches(graph: FunctionGraph) -> list[Variable]:
    """Stop the gradient of the branch that a switch does not take, where 0 × inf would make it NaN."""
    order = graph.toposort()
    guards: dict[Apply, list[tuple[int, Variable, bool]]] = {}
    for switch in (node for node in order if _is_a(node, ps.Switch)):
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
