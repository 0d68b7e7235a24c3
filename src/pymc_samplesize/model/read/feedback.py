"""Finds observed values that also feed the likelihood as data, where a simulated study would leave them frozen.

Another variable's outcome is replaced by its simulated value. A variable's own outcome cannot be, and is refused.
Summaries of many rows, such as a mean that centres a predictor, stay as they are in the model.
"""

import graphlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.shape import Shape, Shape_i

from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.graph.resize import value_constants
from pymc_samplesize.model.graph.to_numpy import Formula, fold
from pymc_samplesize.model.graph.tools import among, rebuild, shape_of
from pymc_samplesize.model.read.frozen import FrozenModel
from pymc_samplesize.model.read.latent import LOCATION_SCALE
from pymc_samplesize.model.read.outcome import Observed, parents_first
from pymc_samplesize.model.read.traces import Trace, columns_beside, follows, is_linear, looks_real, trace_of


def _row_by_row(expression: Variable, replacements: Mapping[Variable, Variable]) -> Variable:
    def keep_summaries(node: Apply, inputs: list[Variable]) -> Sequence[Variable] | None:
        is_summary = isinstance(node.op, CAReduce) and (node.op.axis is None or 0 in node.op.axis)
        return node.outputs if is_summary or isinstance(node.op, Shape | Shape_i) else None

    return rebuild([expression], replacements, keep_summaries)[0]


def _entries(value: Variable, data: Variable) -> np.ndarray:
    """The flat positions in ``data`` from which the observed values come."""
    positions = pt.constant(np.arange(data.data.size).reshape(data.data.shape))

    def pass_through(node: Apply, inputs: list[Variable]) -> list[Variable] | None:
        traced = [x for x in inputs if positions in set(ancestors([x]))]
        if traced and isinstance(node.op, Elemwise):
            return [max(traced, key=lambda x: np.prod(shape_of(x)))]
        return node.outputs if isinstance(node.op, CAReduce) else None

    return Formula([], rebuild([value], {data: positions}, pass_through))()[0].astype(int)


def _moves_with(source: Variable, data: Variable, entries: np.ndarray) -> bool:
    changed = data.data.copy()
    changed.flat[entries] = np.where(changed.flat[entries] == 1, 0, 1)
    before, after = Formula([], [source, _row_by_row(source, {data: pt.constant(changed)})])()
    return not np.array_equal(before, after, equal_nan=True)


def _from_data(frozen: FrozenModel, user: Observed, other: Observed, source: Variable) -> Variable | None:
    """Where both come from one ``pm.Data``."""
    value = frozen.value_of(frozen.model[other.name])
    for data in among(among(frozen.data.values(), [source]), [value]):
        if not _moves_with(source, data, entries := _entries(value, data)):
            continue
        if user is other or not np.array_equal(data.data.flat[entries], other.values):
            raise _refusal(user.name, other.name, f"the pm.Data '{data.name}'")
        outcome = other.stand_in.astype("float64")
        if not np.array_equal(entries, np.arange(data.data.size).reshape(data.data.shape)):
            outcome = (
                pt.constant(data.data.ravel().astype(float))[entries.ravel()]
                .set(outcome.ravel())
                .reshape(data.data.shape)
            )
        return _row_by_row(source, {data: outcome.astype(data.dtype) if other.values.dtype.kind != "f" else outcome})
    return None


def _is_copy(x: np.ndarray, y: np.ndarray) -> bool:
    """A few totals show a link only by their digits. Small or round numbers agree by accident."""
    if y.size > 16 or x.size != y.size or not np.array_equal(x.ravel(), y.ravel()):
        return False
    digits = [len(np.format_float_positional(abs(value)).replace(".", "").strip("0")) for value in np.unique(y * 1.0)]
    return sum(count for count in digits if count > 1) >= 4


def _from_values(user: Observed, other: Observed, constant: Variable) -> Variable | None:
    """Where plain arrays were used, and the other's outcome went into some columns of this one."""
    x, y = constant.data, other.values.ravel().astype(float)
    if _is_copy(x, other.values):
        return other.stand_in.reshape(x.shape).astype(x.dtype)
    columns = columns_beside(x, other.values)
    if not columns.size or not np.isfinite(x).all() or not looks_real(y):
        return None
    causes, covariates = (
        np.column_stack([np.ones(len(y)), *(columns_beside(c.data, other.values) for c in value_constants(rvs))])
        for rvs in ([other.rv], [user.rv, other.rv])
    )
    traces = [trace_of(column, y, covariates) for column in columns.T]
    for column, trace in zip(columns.T, traces, strict=True):
        if trace is None and follows(column, y) and not any(is_linear(column, each) for each in causes.T):
            raise ModelError(
                f"A predictor of '{user.name}' was computed from the observed values of '{other.name}', and would "
                f"keep the model's own values in every simulated study. Hold those of '{other.name}' in a pm.Data, "
                "and compute the predictor from it inside the model."
            )
    if not any(traces):
        return None
    made = pt.specify_shape(_rebuilt(x, columns, traces, other.stand_in), x.shape)
    return made.astype("float64") if x.dtype.kind == "f" else _as_whole(made, x)


def _as_whole(made: Variable, like: np.ndarray) -> Variable:
    return (pt.round(made) if made.dtype == "float64" else made).astype(like.dtype)


def _rebuilt(x: np.ndarray, columns: np.ndarray, traces: Sequence[Trace | None], outcome: Variable) -> Variable:
    if (
        len(traces) == 1
        and traces[0]
        and not (traces[0].offset.any() or traces[0].curve or (traces[0].slope != 1).any())
    ):
        return outcome.reshape(x.shape)
    y = outcome.reshape(x.shape) if len(traces) == 1 else pt.shape_padright(outcome, x.ndim - outcome.ndim)
    y = y.astype("float64")

    def stacked(parts: list[np.ndarray]) -> Variable:
        array = np.column_stack(parts).reshape(x.shape)
        return pt.constant(array[:1] if len(array) > 1 and (array == array[:1]).all() else array)

    zeros = np.zeros(len(columns))
    made = stacked([t.offset if t else column for t, column in zip(traces, columns.T, strict=True)])
    made = made + stacked([t.slope if t else zeros for t in traces]) * y
    for trace in (t for t in traces if t and t.curve):
        made = made + stacked([zeros + trace.curve * (t is trace) for t in traces]) * getattr(pt, trace.function)(y)
    return made


def _refuse_scale_from_outcome(user: Observed, constant: Variable) -> None:
    x, y = constant.data, user.values
    if x.squeeze().shape != y.squeeze().shape or not np.isfinite(x).all() or not looks_real(y):
        return
    slots, op = LOCATION_SCALE.get(getattr(user.rv.owner.op, "name", "")), user.rv.owner.op
    if slots and among([constant], [op.dist_params(user.rv.owner)[slots[1]]]) and len(np.unique(y)) >= 5:
        with np.errstate(all="ignore"):
            is_power = any(is_linear(np.log(x), np.log(np.abs(y) + shift)) for shift in (0, 0.5, 1))
        if is_power or is_linear(x, np.abs(y)):
            raise _refusal(user.name, user.name, "its scale")


def _refusal(user: str, outcome: str, route: str) -> ModelError:
    return ModelError(
        f"The observed values of '{outcome}' also feed the likelihood of '{user}', through {route}. A simulated study "
        "would keep the model's own values there while it drew new outcomes. Write a series with pm.AR or as a "
        "CustomDist in a function of n, a scale in terms of the mean, and another outcome by its variable."
    )


def with_outcomes_linked(
    frozen: FrozenModel, observed: Sequence[Observed], sources: Mapping[Variable, Variable]
) -> list[Observed]:
    """In an order in which each comes after the outcomes that it uses."""
    linked = {}
    for user in observed:
        links = {}
        for constant in value_constants([user.rv]):
            for other in (x for x in observed if not x.is_latent):
                link = _from_data(frozen, user, other, sources.get(constant, constant))
                if link is None and user is other:
                    _refuse_scale_from_outcome(user, constant)
                elif link is None and not among([user.stand_in], [other.rv]):
                    link = _from_values(user, other, constant)
                if link is not None:
                    links[constant] = fold([link])[0][0]
        linked[user.name] = replace(user, rv=rebuild([user.rv], links)[0])
    try:
        return parents_first(list(linked.values()))
    except graphlib.CycleError as error:
        raise _refusal(error.args[1][0], error.args[1][1], "each other") from None
