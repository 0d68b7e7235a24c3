"""Reads the observed variables of a model, and refuses those that cannot be simulated faithfully."""

import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from pymc_samplesize import tuning
from pymc_samplesize.errors import ModelError, Obstacle
from pymc_samplesize.model.graph.resize import resizable, resize, value_constants
from pymc_samplesize.model.graph.to_numpy import BatchFormula, fold
from pymc_samplesize.model.graph.tools import among, is_array, shape_of, wide
from pymc_samplesize.model.read.feedback import with_outcomes_linked
from pymc_samplesize.model.read.frozen import FrozenModel, stable_density
from pymc_samplesize.model.read.outcome import Observed, parents_first
from pymc_samplesize.model.read.parameters import Parameters
from pymc_samplesize.model.read.terms import LikelihoodTerm
from pymc_samplesize.model.read.traces import columns_beside, is_lagged
from pymc_samplesize.model.read.unseen import with_rules
from pymc_samplesize.model.read.unsupported import FiniteCovariates
from pymc_samplesize.wording import listed

_COUNTED_IN_TRIALS = ("binomial", "beta_binomial", "multinomial", "dirichlet_multinomial")


def read_observed(
    frozen: FrozenModel, bounds: Mapping[str, Variable] | None = None, *, as_written: bool = False
) -> tuple[list[Observed], dict[Variable, Variable]]:
    """Return the observed variables, and the expression behind each constant in their graphs.

    ``bounds`` replaces the "lower" or "upper" bound of the censored variable, or as "upper of y", that of y.
    With ``as_written``, for real data,
    outcomes that also serve as covariates are left as they are.
    """
    values = {rv: frozen.observed_values(rv) for rv in frozen.observed}
    stand_ins = {rv: pt.tensor(dtype=wide(rv.type.dtype), shape=y.shape) for rv, y in values.items()}
    graphs = []
    for rv, y in values.items():
        if not y.size:
            raise ModelError(f"'{rv.name}' has no rows. Give it a few pilot or placeholder rows.")
        if np.isnan(y).any():
            raise ModelError(f"'{rv.name}' has missing values. Drop those rows, or use placeholders.")
        try:
            [graph] = resizable(
                frozen.copy([frozen.as_drawn(rv)], {other: x for other, x in stand_ins.items() if other is not rv})
            )
            _check_shape(graph, y)
        except (ValueError, TypeError) as error:
            raise ModelError(
                f"The observed values of '{rv.name}', of shape {y.shape}, do not match the shape of its "
                "parameters, so each value would meet every row. Flatten a column with .ravel(), or give "
                "the parameters the same shape."
            ) from error
        if bounds and isinstance(graph.owner.op, CensoredRV):
            dist, lower, upper = graph.owner.inputs
            upper = bounds.get(f"upper of {rv.name}", bounds.get("upper", upper))
            graph = graph.owner.op.rv_op(dist, bounds.get("lower", lower), upper, size=y.shape)
        graphs.append(graph)
    graphs, sources = fold(graphs)
    for rv, graph in zip(values, graphs, strict=True):
        FiniteCovariates(rv.name, [graph], sources).check_model()
        if any(np.isnan(constant.data).any() for constant in value_constants([graph])):
            raise ModelError(f"A covariate of '{rv.name}' has missing values. Drop or fill those rows.")
    observed = [
        Observed(rv.name, graph, stand_ins[rv], values[rv].astype(stand_ins[rv].dtype), weights=_weights(frozen, rv))
        for rv, graph in zip(values, graphs, strict=True)
    ]
    observed = [_one_row_each(frozen, each) for each in observed]
    if not as_written:
        observed = with_outcomes_linked(frozen, observed, sources)
    constants = [*value_constants([x.rv for x in observed]), *(x.weights for x in observed if x.weights is not None)]
    return parents_first(with_rules(frozen, observed)), {x: x for x in constants} | sources


def _weights(frozen: FrozenModel, rv: Variable) -> Variable | None:
    weights = frozen.weights(rv)
    return None if weights is None or (weights == 1).all() else pt.constant(weights.astype(float))


def _one_row_each(frozen: FrozenModel, each: Observed) -> Observed:
    """Weights that are whole numbers count identical observations, and each of those gets a row."""
    if each.weights is None or not are_counts(counts := each.weights.data):
        return each
    if counts.sum() > tuning.MOST_BUILT:
        raise ModelError(f"The weights of '{each.name}' can count at most {tuning.MOST_BUILT:,} observations.")
    at = np.repeat(np.arange(len(counts)), counts.astype(int))
    rows = {x: pt.constant(x.data[at]) for x in value_constants([each.rv]) if x.data.shape[:1] == counts.shape}
    refusal = ModelError(
        f"The rows of '{each.name}' could not be repeated by their weights. Give each observation a row, as with "
        "data.loc[data.index.repeat(weights)], and leave weighted() out."
    )
    try:
        [rv] = resize([each.rv], rows, {len(counts): len(at)})
        logps = stable_density([pm.logp(rv, each.values[at]), pm.logp(each.rv, each.values)[at]])
        found, expected = BatchFormula(list(frozen.theta.values()), logps)(
            2, *(x[:2] for x in Parameters(frozen).probes.values())
        )
    except (ValueError, TypeError, AssertionError) as error:
        raise refusal from error
    if not np.allclose(found, expected):
        raise refusal
    return Observed(each.name, rv, pt.tensor(dtype=each.stand_in.dtype, shape=at.shape), each.values[at])


def are_counts(weights: np.ndarray) -> bool:
    return weights.ndim == 1 and weights.max() > 1 and not (weights % 1).any()


def _check_shape(rv: Variable, y: np.ndarray) -> None:
    op = rv.owner.op
    shapes = [shape_of(rv)]
    if getattr(op, "ndims_params", None) is not None and op.ndim_supp == 0:
        pairs = zip(op.dist_params(rv.owner), op.ndims_params, strict=False)
        shapes += [shape_of(param)[: param.ndim - core] for param, core in pairs]
    if np.broadcast_shapes(y.shape, *shapes) != y.shape:
        raise ValueError(f"The shapes {shapes} do not broadcast to {y.shape}.")


def linked(observed: Sequence[Observed]) -> list[list[Observed]]:
    """Group the variables that depend on one another, as they must be simulated together."""
    groups: list[list[Observed]] = []
    for each in observed:
        parents = [group for group in groups if among((o.stand_in for o in group), [each.rv])]
        if not parents:
            groups.append([each])
            continue
        parents[0] += [o for group in parents[1:] for o in group] + [each]
        groups = [group for group in groups if not any(group is other for other in parents[1:])]
    return [sorted(group, key=lambda each: each.is_latent) for group in groups]


def trials_of(observed: Observed, *, asked_for: bool = False) -> Variable | None:
    """The constant that holds the trials of a Binomial or a relative. Rows of one trial each are plain rows."""
    node = observed.rv.owner
    if getattr(node.op, "name", None) not in _COUNTED_IN_TRIALS:
        return None
    trials = node.op.dist_params(node)[0]
    return (
        trials if is_array(trials) and (asked_for or not (observed.batch_shape and (trials.data == 1).all())) else None
    )


def as_one_row(observed: Observed) -> Observed:
    """Give a single observed number an axis of rows."""
    if observed.values.ndim:
        return observed
    stand_in = pt.tensor(dtype=observed.stand_in.dtype, shape=(1,))
    return Observed(observed.name, change_dist_size(observed.rv, 1), stand_in, observed.values[None])


def refuse_bounds_from_outcomes(observed: Observed) -> None:
    if not isinstance(observed.rv.owner.op, CensoredRV):
        return
    y = observed.values.ravel()
    for sign, bound in zip((-1, 1), observed.rv.owner.inputs[1:], strict=True):
        if not is_array(bound) or len(np.unique(bound.data)) == 1:
            continue
        limit = np.broadcast_to(bound.data, observed.values.shape).ravel()
        if _tracks(sign * limit.astype(float), sign * y.astype(float)):
            end = float(f"{sign * np.max(sign * y):.3g}")
            bounds = end if sign > 0 else (end, None)
            raise Obstacle(
                f"The censoring bounds of '{observed.name}' follow its observed values, so in a simulated "
                "study the rows that were not censored never could be. Give the planned study's bounds: a function "
                "such as lambda n, rng: rng.uniform(180, 730, n), or one for all rows, as in\n"
                f"    censoring={bounds}",
                censoring=bounds,
            )


def _tracks(limit: np.ndarray, y: np.ndarray) -> bool:
    """Whether upper limits were made from the values, rather than known before them."""
    censored = np.isclose(limit, y)
    others, seen = limit[~censored], y[~censored]
    if not len(others) or (censored.any() and np.isinf(others).all()):
        return True
    with np.errstate(all="ignore"):
        copies = len(np.unique(seen)) > 2 and any(np.allclose(x, x[0]) for x in (others - seen, others / seen))
    apart = len(np.unique(limit[censored])) > 2 and (np.ptp(others) == 0 or others.min() > limit[censored].max())
    return bool(copies or (apart and len(others) > 2))


def refuse_lagged_outcome(term: LikelihoodTerm, further_advice: str = "") -> None:
    for y, block in itertools.product(term.template_outcomes, term.columns):
        if is_lagged(columns_beside(block, y), y.ravel().astype(float)):
            raise ModelError(
                f"A predictor of {listed(term.names)} is its own value in an earlier row, which a simulated study "
                f"would treat as fixed. Write the series with pm.AR or as a CustomDist. {further_advice}".rstrip()
            )


def check_model(frozen: FrozenModel) -> None:
    """Refuse a model with nothing to learn, nothing to simulate, or data in a Potential."""
    model = frozen.model
    if model.observed_RVs and not frozen.observed:
        raise ModelError(
            "Every observed variable is collected, so none is left to grow. To add rows to them, use Design.from_pilot."
        )
    if not model.observed_RVs:
        raise ModelError(
            "The model has no observed variable, so there is no sample to size. Give the outcome "
            "observed= pilot or placeholder values. A likelihood in a Potential must become a CustomDist."
        )
    for rv in frozen.collected:
        if waiting := among(frozen.observed, list(rv.owner.inputs)):
            raise ModelError(f"'{rv.name}' is collected, but depends on '{waiting[0].name}', which is not.")
    if not model.free_RVs:
        raise ModelError("The model has no free variable, so there is nothing to learn. Give a parameter a prior.")
    parameter_sizes = {1, *(length for x in frozen.theta.values() for length in x.type.shape)}
    in_likelihood = []
    for potential in model.potentials:
        uses_outcomes = among(frozen.observed, [potential])
        if potential in frozen.collected and not uses_outcomes:
            continue
        graph = [] if uses_outcomes else fold(frozen.copy([potential]))[0]
        has_rows = any(set(x.data.shape) - parameter_sizes for x in value_constants(graph))
        has_density = any(x.name and x.name.endswith(("_logcdf", "_logccdf")) for x in ancestors([potential]))
        if uses_outcomes or has_rows or has_density:
            in_likelihood.append(potential.name)
    if in_likelihood:
        raise Obstacle(
            f"The Potential {listed(in_likelihood)} holds data, so it is part of the likelihood, but studies cannot be "
            "simulated from a Potential. If it holds censored rows, write them and the others as one pm.Censored "
            "variable, and give Design the planned follow-up as censoring=. Write any other likelihood as "
            "pm.CustomDist(logp=...), with random= or Design's simulator=. Only if its data are real and in hand, and "
            f"will not grow with n, as in a power prior, pass\n    "
            f"collected={json.dumps(in_likelihood, ensure_ascii=False)}",
            collected=(*(x.name for x in frozen.collected), *in_likelihood),
        )


def refuse_unexplained(held: Sequence[str], fixed: Sequence[str]) -> None:
    """An observed variable that does not grow is either in hand or still to come, and n depends on which."""
    if unexplained := [name for name in held if name not in fixed]:
        names = json.dumps(unexplained, ensure_ascii=False)
        raise Obstacle(
            f"The data of {listed(unexplained)} do not grow with n. If they are real and in hand, so that every study "
            f"will use just those values, pass\n    collected={names}\nIf they are still to be collected, at the size "
            f"that they have in the model, pass\n    fixed={names}\nIf they should grow too, leave grow= out, or "
            "give Design a function from n to the model.",
            fixed=(*fixed, *unexplained),
        )
    if growing := [name for name in fixed if name not in held]:
        raise ModelError(
            f"{listed(growing)} is named in fixed=, but it grows with n, or shares its rows with one that does."
        )


def refuse_other_data(frozen: FrozenModel, idata: Any) -> None:
    fitted = idata.children.get("observed_data", {})
    for rv in frozen.model.observed_RVs:
        values = frozen.observed_values(rv)
        seen = np.asarray(fitted[rv.name]) if rv.name in fitted else values
        if seen.dtype.kind in "biuf" and (seen.size != values.size or not np.allclose(seen.ravel(), values.ravel())):
            raise ModelError(f"The model's values of '{rv.name}' are not those that were fitted. Set them back.")
