"""A private copy of a Bambi model, which can be built and pickled. Bambi is not imported."""

import copy
from collections.abc import Iterator
from typing import Any


def is_bambi(model: Any) -> bool:
    return any(kind.__module__.startswith("bambi.") and kind.__name__ == "Model" for kind in type(model).__mro__)


def detached(model: Any) -> Any:
    """An unbuilt copy. A formula holds the stack frame that made it, so keep only the names that it looks up there."""
    designs = [component.design for component in model.conditional_parameters.values()]
    calls = [call for design in designs for call in _calls(design)]
    namespace: dict[str, Any] = {}
    for call in calls:
        # A variable that shares a column's name must not stand in for the column when new rows lack it.
        outside = variables_in(call.call) - set(model.data.columns)
        functions = {part.callee.partition(".")[0] for part in _parts(call.call) if hasattr(part, "callee")}
        namespace |= {name: call.env.namespace[name] for name in outside | functions if name in call.env.namespace}
    environment = type(designs[0].env)([namespace])
    in_place_of: dict[int, Any] = {id(holder.env): environment for holder in (*designs, *calls)}
    twin = copy.deepcopy(model, in_place_of | {id(model.backend): None})
    twin.built = False
    return twin


def variables_in(expression: Any) -> set[str]:
    """The variables that a call in a formula, or one of its arguments, reads."""
    return {part.name for part in _parts(expression) if hasattr(part, "name")}


def _parts(expression: Any) -> Iterator[Any]:
    yield expression
    for argument in (*getattr(expression, "args", ()), *getattr(expression, "kwargs", {}).values()):
        yield from _parts(argument)


def _calls(design: Any) -> list[Any]:
    terms = list(design.model.common_terms)
    for group in design.model.group_terms:
        terms += [group.expr, group.factor]
    if design.response is not None:
        terms.append(design.response.term.term)
    return [part for term in terms for part in getattr(term, "components", ()) if hasattr(part, "call")]
