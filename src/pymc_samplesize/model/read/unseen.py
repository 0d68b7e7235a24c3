"""Integrates out the values that a study never sees: a discrete latent value, or a missing one, in each row.

They are simulated with the outcomes, and only the likelihood does without them. A *unit* is one position along their
first axis, with the outcomes that depend on it. Units are independent, so each has a small integral of its own.
"""

import itertools
import math
import operator
import warnings
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph import Apply, Variable, vectorize_graph
from pytensor.tensor import TensorVariable
from scipy.special import ndtr

from pymc_samplesize import tuning
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.graph.to_numpy import BatchFormula, Formula
from pymc_samplesize.model.graph.tools import among, applies, flatten, rebuild, shape_of
from pymc_samplesize.model.read.frozen import FrozenModel, stable_density
from pymc_samplesize.model.read.outcome import Observed, Rule, parents_first, support_of
from pymc_samplesize.model.read.parameters import Parameters
from pymc_samplesize.wording import listed

# A change in a latent class goes unnoticed in one try about half of the time.
_TRIES = 64
_LOG_OF_ZERO = -1e30


class NotSummable(ModelError):
    """The values that are not seen do not fall into small independent units."""


def summable(model: pm.Model, kept: Collection[Variable]) -> list[str]:
    """The discrete vectors with few values on which only observed variables depend, and none of ``kept``."""
    found: list[str] = []
    for rv in reversed(model.free_RVs):
        others = [x for x in model.free_RVs if x is not rv and x.name not in found]
        is_plain = isinstance(rv, TensorVariable) and rv.ndim and not rv.name.endswith("_unobserved")
        if is_plain and not rv.dtype.startswith("float") and not among([rv], [*others, *model.potentials, *kept]):
            [prior] = FrozenModel(model).copy([rv.owner.op.make_node(*rv.owner.inputs).default_output()])
            if len(support_of(prior)) and shape_of(prior)[0] > 1 and among([rv], model.observed_RVs):
                found.insert(0, rv.name)
    return found


def with_rules(frozen: FrozenModel, observed: Sequence[Observed]) -> list[Observed]:
    """A missing value on which nothing else depends needs no rule, as its weight of 0 leaves it out."""
    hidden = [
        x
        for x in observed
        if x.is_unseen.any() and (x.rv.owner.op.ndim_supp or among([x.stand_in], [other.rv for other in observed]))
    ]
    continuous = [x for x in hidden if x.values.dtype.kind == "f"]
    rule = Rule.GAUSSIAN if continuous and _is_quadratic(frozen, observed, continuous) else Rule.QUADRATURE
    rules = {x.name: rule if x.values.dtype.kind == "f" else Rule.SUM for x in hidden}
    return [replace(x, rule=rules.get(x.name)) for x in observed]


def _is_quadratic(frozen: FrozenModel, observed: Sequence[Observed], moved: Sequence[Observed]) -> bool:
    """Whether the log likelihood has no third difference along a line through all these values at once."""
    total = pt.add(*(pm.logp(x.rv, x.stand_in, warn_rvs=False).sum() for x in observed), 0.0)
    formula = Formula([*frozen.theta.values(), *(x.stand_in for x in observed)], stable_density([total]))
    rng, probes = np.random.default_rng(0), Parameters(frozen).probes
    lines = {x.name: 3 * (x.values.std() or 1) * rng.normal(size=x.values.shape) * x.is_unseen for x in moved}
    for i in range(2):
        theta = [probes[name][i] for name in frozen.theta]
        along = [formula(*theta, *(x.values + t * lines.get(x.name, 0) for x in observed))[0] for t in (-2, 0, 2, 4)]
        if not abs(np.diff(along, 3)[0]) <= 1e-9 * np.abs(along).max() < np.inf:
            return False
    return True


@dataclass(frozen=True)
class Part:
    """An observed variable as a term holds it, at the size of a tile."""

    observed: Observed
    rv: Variable
    value: Variable
    weights: Variable | None

    @property
    def logp(self) -> Variable:
        logp = pm.logp(self.rv, self.value, warn_rvs=False)
        if self.weights is None or self.observed.rule:
            return logp
        return pt.switch(self.weights > 0, self.weights * logp, 0.0)


@dataclass(frozen=True, eq=False)
class _Column:
    """One value in each unit, which some of them do not see."""

    part: Part
    at: tuple[int, ...]

    @property
    def is_unseen(self) -> Variable:
        return pt.eq(self.of(self.part.weights), 0)

    def of(self, x: Variable) -> Variable:
        return x[:, *self.at] if self.at else x

    def set_in(self, value: Variable, column: Variable) -> Variable:
        chosen = np.zeros(self.part.observed.values.shape[1:], bool)
        chosen[self.at] = True
        column = pt.shape_padright(column, len(self.at)).astype(value.dtype)
        return pt.switch(pt.eq(self.part.weights, 0) & chosen, column, value)


def _columns(parts: Sequence[Part]) -> list[_Column]:
    """Parents come first."""
    by_name = {part.observed.name: part for part in parts}
    hidden = [by_name[each.name] for each in parents_first([part.observed for part in parts]) if each.rule]
    return [
        _Column(part, at)
        for part in hidden
        for at in np.ndindex(part.observed.values.shape[1:])
        if np.atleast_1d(part.observed.is_unseen)[:, *at].any()
    ]


def integrated(parts: Sequence[Part], joint: Variable, nodes: int = tuning.MISSING_NODES) -> Variable:
    """``joint`` is each unit's log likelihood with every value in view."""
    # Only the inputs of a graph can still be found in it once it has been rewritten.
    inputs = {part.value: part.value.type() for part in parts}
    joint, *rvs = rebuild([joint, *(part.rv for part in parts)], inputs)
    columns = _columns([replace(x, rv=rv, value=inputs[x.value]) for x, rv in zip(parts, rvs, strict=True)])
    [total] = stable_density([joint])
    discrete = [x for x in columns if x.part.observed.rule is Rule.SUM]
    for column in (x for x in reversed(columns) if x not in discrete):
        is_gaussian = column.part.observed.rule is Rule.GAUSSIAN
        total = _gaussian_integral(total, column) if is_gaussian else _quadrature(total, column, nodes)
    total = _sum(total, discrete) if discrete else total
    return rebuild([total], {new: old for old, new in inputs.items()})[0]


def refuse_too_many_nodes(parts: Sequence[Part]) -> None:
    counts = []
    for each in (column.part.observed for column in _columns(parts)):
        nodes = 3 if each.rule is Rule.GAUSSIAN else tuning.MISSING_NODES
        counts.append(len(support_of(each.rv)) if each.rule is Rule.SUM else nodes)
        if each.axis or not each.batch_shape or (each.rule is not Rule.GAUSSIAN and each.rv.owner.op.ndim_supp):
            counts.append(0)
    if not 0 < math.prod(counts) <= tuning.MOST_NODES:
        names = listed([part.observed.name for part in parts if part.observed.rule])
        raise NotSummable(
            f"The missing values of {names} cannot be integrated out row by row. That takes independent rows, each "
            "with at most five that enter linearly under Normal errors, or two otherwise, and counts with a known "
            "largest value. Fill them with placeholders, and allow for their loss with dropout=."
        )


def _at_nodes(graph: Variable, columns: Sequence[_Column], nodes: Sequence[Variable]) -> Variable:
    """As (nodes, units), from the same for each column."""
    values, stand_ins = dict[Variable, Variable](), {}
    for column, each in zip(columns, nodes, strict=True):
        value, stand_in = column.part.value, pt.tensor(dtype=each.dtype, shape=graph.type.shape[-1:])
        values[value] = column.set_in(values.get(value, value), stand_in)
        stand_ins[stand_in] = each
    with warnings.catch_warnings(action="ignore"):
        return vectorize_graph(rebuild([graph], values)[0], stand_ins)


def _sum(total: Variable, columns: Sequence[_Column]) -> Variable:
    supports = [support_of(x.part.observed.rv) for x in columns]
    table = np.array(list(itertools.product(*supports))).T[..., None]
    # A value that is seen must be counted once, and not once for each that it could have had.
    counted = reduce(operator.and_, (x.is_unseen | (k == k.min()) for x, k in zip(columns, table, strict=True)))
    nodes = [
        pt.constant(k) + pt.zeros_like(x.of(x.part.value), dtype="int64") for x, k in zip(columns, table, strict=True)
    ]
    terms = _at_nodes(_with_finite_logs(total), columns, nodes)
    return _log_sum(pt.switch(counted & ~pt.isnan(terms), terms, -np.inf))


def _with_finite_logs(graph: Variable) -> Variable:
    """A latent value can make a chance exactly 0, whose log would make the gradient NaN even where it is not used."""

    def remake(node: Apply, inputs: list[Variable]) -> list[Variable] | None:
        if not applies(node, ps.Log | ps.Log1p):
            return None
        is_zero = pt.eq(inputs[0], 0 if applies(node, ps.Log) else -1)
        return [pt.switch(is_zero, _LOG_OF_ZERO, node.op(pt.switch(is_zero, 1.0, inputs[0])))]

    return rebuild([graph], {}, remake)[0]


def _log_sum(terms: Variable) -> Variable:
    top = disconnected_grad(terms.max(axis=0))
    top = pt.switch(pt.isinf(top), 0.0, top)
    return top + pt.log(pt.exp(terms - top).sum(axis=0))


def _gaussian_integral(total: Variable, column: _Column) -> Variable:
    """Any three points give it exactly. Those about the variable's own mean lose the fewest digits."""
    node, shape = column.part.rv.owner, column.part.value.type.shape
    given = node.op.dist_params(node) if node.op.name in ("normal", "multivariate_normal") else (0.0, 1.0)
    sd = pt.sqrt(pt.diagonal(given[1], axis1=-2, axis2=-1)) if node.op.ndim_supp else given[1]
    mean, sd = (column.of(pt.broadcast_to(x, shape)) for x in flatten(list(map(pt.as_tensor, (given[0], sd)))))
    values = _at_nodes(total, [column], [mean + np.array([[-1.0], [0], [1]]) * sd])
    down, middle, up = values[0], values[1], values[2]
    bend = pt.switch(column.is_unseen, 2 * middle - up - down, 1.0)
    rest = (up - down) ** 2 / (8 * bend) + pt.log(sd) + pt.log(2 * np.pi / bend) / 2
    return middle + pt.switch(column.is_unseen, rest, 0.0)


def _quadrature(total: Variable, column: _Column, count: int) -> Variable:
    """Gauss-Hermite, in the Normal score of the variable's own distribution."""
    scores, weights = np.polynomial.hermite_e.hermegauss(count)
    part, level = column.part, pt.dscalar()
    try:
        quantile = pm.icdf(part.rv, level + pt.zeros_like(part.value), warn_rvs=False)
    except NotImplementedError as error:
        raise NotSummable(
            f"The missing values of '{part.observed.name}' cannot be integrated out, as PyMC has no quantiles for its "
            "distribution. Fill them with placeholders, and allow for their loss with dropout=."
        ) from error
    quantile, own = map(column.of, stable_density([quantile, part.logp]))
    nodes = vectorize_graph(quantile, {level: pt.constant(ndtr(scores).clip(1e-15, 1 - 1e-15))})
    terms = _at_nodes(total - pt.switch(column.is_unseen, own, 0.0), [column], [nodes])
    return _log_sum(terms + np.log(weights / weights.sum())[:, None])


def by_unit(parameters: Parameters, parts: Sequence[Part]) -> Variable:
    """The joint log likelihood of each unit, where outcomes may reach theirs by any route, such as an index."""
    hidden = [part.observed for part in parts if part.observed.rule]
    units, names = len(np.atleast_1d(hidden[0].values)), listed([each.name for each in hidden])
    if any(each.values.shape[:1] != (units,) for each in hidden):
        raise NotSummable(f"The values of {names} that are not seen do not share their rows.")
    total = pt.zeros(units)
    for part, owners in zip(parts, _owners(parameters, [part.observed for part in parts], units), strict=True):
        if (owners < 0).any():
            raise NotSummable(
                f"A value of '{part.observed.name}' depends on several of {names} that are not seen, so they cannot be "
                "integrated out one by one. Fill missing values with placeholders."
            )
        if owners.shape[:1] == (units,) and (np.arange(units) == owners.T).all():
            total += part.logp.sum(list(range(1, owners.ndim)))
        else:
            total += pt.zeros(units)[owners.ravel()].inc(part.logp.ravel())
    return pt.specify_shape(total, (units,))


def _owners(parameters: Parameters, observed: Sequence[Observed], units: int) -> list[np.ndarray]:
    """The unit on which each log likelihood depends, or -1 for several.

    Each bit of a unit's number is tried in turn.
    """
    inputs = [*parameters.theta.values(), *(x.stand_in for x in observed)]
    logp = BatchFormula(inputs, stable_density([pm.logp(x.rv, x.stand_in, warn_rvs=False) for x in observed]))
    theta = [np.repeat(x[:2], _TRIES // 2, axis=0) for x in parameters.ordered(parameters.probes)]
    rng, values = np.random.default_rng(0), {x.name: np.repeat(x.values[None], _TRIES, axis=0) for x in observed}
    for each in parents_first(observed):
        with suppress(NotImplementedError, ValueError):
            values[each.name] = BatchFormula(inputs, [each.rv])(_TRIES, *theta, *values.values(), rng=rng)[0]
    before = logp(_TRIES, *theta, *values.values())

    def reached_by(chosen: np.ndarray) -> list[np.ndarray]:
        moved = dict(values)
        for each in (x for x in observed if x.rule):
            old, support = values[each.name], support_of(each.rv)
            new = rng.choice(support, old.shape) if len(support) else old * rng.uniform(0.9, 1, old.shape)
            moved[each.name] = np.where(chosen.reshape(-1, *[1] * (old.ndim - 2)), new, old)
        pairs = zip(before, logp(_TRIES, *theta, *moved.values()), strict=True)
        return [(~np.isclose(a, b, rtol=1e-12, atol=0, equal_nan=True)).any(axis=0) for a, b in pairs]

    owners = [np.zeros(x.shape[1:], int) for x in before]
    for bit in range((units - 1).bit_length()):
        has_bit = np.arange(units) >> bit & 1 > 0
        for owner, ones, zeros in zip(owners, reached_by(has_bit), reached_by(~has_bit), strict=True):
            owner += np.where(ones & zeros, -4 * units, ones << bit)
    return owners


def unseen_in_words(observed: Sequence[Observed]) -> list[str]:
    words = []
    for each in observed:
        if each.is_latent:
            words.append(f"new values of '{each.name}' are drawn, and summed out in the analysis")
        elif missing := each.is_unseen.mean():
            words.append(f"{missing:.0%} of '{each.name}' is missing, in the model's own pattern")
        if each.is_weighted:
            words.append(f"rows keep their weights in '{each.name}'")
    return words
