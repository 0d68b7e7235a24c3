"""Picks the way in which a model grows."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pymc_samplesize.attrition import Attrition
from pymc_samplesize.data.arms import arm_labels
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.graph.tools import rebuild
from pymc_samplesize.model.grow.by_function import FunctionGrowth, refuse_too_many
from pymc_samplesize.model.grow.by_groups import GroupBuilder, local_axes
from pymc_samplesize.model.grow.by_rows import FUNCTION_FORM, RowsOrTrials, TemplateGrowth
from pymc_samplesize.model.grow.by_time import SeriesBuilder, time_points
from pymc_samplesize.model.grow.options import GrowthOptions, loss_in_words, roles_in_words
from pymc_samplesize.model.grow.sized import Growth, SizedModel
from pymc_samplesize.model.grow.template import TARGET
from pymc_samplesize.model.read.collapsed import collapsible
from pymc_samplesize.model.read.frozen import FrozenModel
from pymc_samplesize.model.read.functions import ModelFunctions
from pymc_samplesize.model.read.latent import LatentStructure
from pymc_samplesize.model.read.observed import check_model, linked, read_observed, refuse_unexplained
from pymc_samplesize.model.read.parameters import Parameters
from pymc_samplesize.model.read.targets import Target, TargetSpec, kept_variables
from pymc_samplesize.model.read.terms import RowsNotSeparable, whole_term
from pymc_samplesize.model.read.unseen import NotSummable, summable
from pymc_samplesize.sizes import GROUP_SIZE, Point, Ray
from pymc_samplesize.wording import listed

# The size at which a function is first built, if it takes one size and if it takes several.
_FIRST, _FIRST_OF_SEVERAL = 120, 16
_MOST_FIRST_GROUPS, _MOST_FIRST_TIMES = 200, 500


def growth_of(
    model: Any,
    target: TargetSpec,
    coords: Mapping[str, Any] | None,
    options: GrowthOptions,
    entropy: int,
    live: Mapping[str, Any] | None = None,
) -> tuple[Growth, dict[str, np.ndarray]]:
    """Also gives any of a pilot's observed values that must be put back into each simulated study."""
    grow, rows = (
        options.grow,
        {"covariates": options.covariates, "censoring": options.censoring, "accrual": options.accrual},
    )
    if not isinstance(model, pm.Model):
        _refuse_options(rows | {"grow": grow}, "A function of n builds each study itself, so put it there")
        _refuse_attrition(options)
        return _by_function(model, target, coords, options), {}
    kept = kept_variables(model, target, [*options.stated, *options.collected])
    summed, names = summable(model, kept), [rv.name for rv in model.observed_RVs]
    if grow in (None, names, *names) and len(names) == 1 and not options.after_pilot and not options.fixed:
        summed += collapsible(model, kept)
    if summed:
        # Latent values that belong to groups of rows are summed out once the groups have been copied.
        with suppress(RowsNotSeparable, NotSummable):
            frozen, parameters, wanted = _read(
                FrozenModel(model, live, options.collected, summed=summed), target, coords
            )
            if not any(_factors(frozen, parameters, grow).values()):
                by_rows = replace(options, grow=names) if frozen.collapsed else options
                return _by_rows(frozen, parameters, wanted, by_rows, entropy), {}

    frozen, parameters, wanted = _read(FrozenModel(model, live, options.collected), target, coords)
    if length := time_points(frozen, grow):
        _refuse_options(
            rows | {"arms": options.arms, "dropout": options.dropout},
            f"A series has no rows that stand alone. {FUNCTION_FORM[:-1]}",
        )
        return _by_time(frozen, SeriesBuilder(frozen, parameters, wanted, length), wanted, options), {}
    factors, counts_rows = _factors(frozen, parameters, grow), grow is None
    if any(factors.values()) and (others := [name for name, local in factors.items() if not local]):
        raise ModelError(f"grow={grow!r} names groups, but no free variable lies along {listed(others)}.")
    if not any(factors.values()):
        try:
            return _by_rows(frozen, parameters, wanted, options, entropy), {}
        except (RowsNotSeparable, RowsOrTrials) as error:
            # Perhaps each row has a free variable of its own, which grows with it.
            shape = frozen.observed_values(frozen.observed[0]).shape
            latent = LatentStructure(parameters, [each.rv for each in read_observed(frozen, as_written=True)[0]])
            local = latent.of_length(shape[0]) if shape else {}
            is_sampled = set(local) <= set(latent.names) and not set(local) & set(wanted.depends_on)
            if not local or (isinstance(error, RowsOrTrials) and not is_sampled):
                raise
            factors, counts_rows = {frozen.observed[0].name: local}, True
            parameters = Parameters(frozen)
    if not options.after_pilot:
        del rows["censoring"]
    _refuse_options(rows, "New groups reuse the model's own rows. Give Design a function of n instead")
    return _by_groups(frozen, GroupBuilder(frozen, parameters, wanted, factors, options), wanted, options, counts_rows)


def _read(frozen: FrozenModel, target: TargetSpec, coords: Any) -> tuple[FrozenModel, Parameters, Target]:
    check_model(frozen)
    refuse_too_many(sum(math.prod(x.type.shape) for x in frozen.theta.values()), "The model has")
    parameters = Parameters(frozen)
    return frozen, parameters, Target(frozen, parameters, target, coords)


def _factors(frozen: FrozenModel, parameters: Parameters, grow: Any) -> dict[str, dict[str, int]]:
    latent, names = LatentStructure(parameters, []), list(grow) if isinstance(grow, list | tuple) else [grow]
    return {_factor_name(name, frozen): local_axes(frozen, latent, name) for name in names}


def _by_rows(
    frozen: FrozenModel, parameters: Parameters, wanted: Target, options: GrowthOptions, entropy: int
) -> TemplateGrowth:
    _refuse_attrition(options)
    if options.after_pilot:
        _add_to_prior(frozen, parameters)
    return TemplateGrowth(frozen, parameters, wanted, options, entropy)


def _by_time(frozen: FrozenModel, builder: SeriesBuilder, wanted: Target, options: GrowthOptions) -> FunctionGrowth:
    if options.after_pilot:
        raise ModelError(
            "A series cannot be continued from a pilot. Plan its whole length, with Design(..., design_prior=idata)."
        )
    fixed = frozen.observed_named(options.fixed, "fixed")
    refuse_unexplained(builder.held, fixed)
    growth = FunctionGrowth(
        builder,
        Ray((("n", min(builder.length, _FIRST if builder.local else _MOST_FIRST_TIMES)),), ("n",), ("n",)),
        TARGET,
        None,
        unit=f"time points of {frozen.observed[0].name}",
        local=builder.local,
        named_like=wanted,
        in_hand=[each.name for each in frozen.collected],
    )
    words = "each study is a new series with the model's own time step"
    growth.in_words = "; ".join([words, *builder.unseen_in_words, *roles_in_words(frozen, fixed)])
    return growth


def _factor_name(grow: Any, frozen: FrozenModel) -> str:
    return str(getattr(grow, "name", grow) or frozen.observed[0].name).removesuffix("__factor_dim")


def _refuse_attrition(options: GrowthOptions) -> None:
    if isinstance(options.dropout, Attrition):
        raise ModelError(
            "Attrition needs to know each row's subject. Give Design the model itself, with an effect for each "
            "subject, "
            'and name their dim or Bambi column, as in grow="subject".'
        )


def _add_to_prior(frozen: FrozenModel, parameters: Parameters) -> None:
    """The pilot's rows are the same in every study, so their likelihood joins the prior."""
    for group in linked(read_observed(frozen, as_written=True)[0]):
        term = whole_term(parameters, group)
        own = map(pt.constant, [*term.columns, *term.template_outcomes])
        [logp] = rebuild([term.logp], dict(zip([*term.inputs, *term.outcomes], own, strict=True)))
        parameters.collected += parameters.in_terms_of_z([logp.sum()])
        parameters.in_collected += parameters.names_in([logp])
        parameters.collected_values += term.values_per_row


def size_names(function: Callable[..., Any]) -> list[str]:
    """A model function's sizes: its arguments that have no default."""
    given = inspect.signature(function).parameters.values()
    return [x.name for x in given if x.default is x.empty and x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)]


def _first_ray(function: Callable[..., Any]) -> Ray:
    names = tuple(size_names(function))
    if len(names) > 1:
        return Ray(tuple((name, _FIRST_OF_SEVERAL) for name in names), names, names[:1])
    return Ray((("n", _FIRST),), ("n",), ("n",))


def first_built(function: Callable[..., Any]) -> Any:
    return built(function, dict(_first_ray(function).point))


def _by_function(function: Any, target: TargetSpec, coords: Any, options: GrowthOptions) -> FunctionGrowth:
    ray = _first_ray(function)

    def arms(point: Point, frozen: FrozenModel) -> np.ndarray:
        if not isinstance(options.arms, str) or options.arms not in frozen.data:
            raise ModelError(f"With a model function, arms must name one of its pm.Data: {list(frozen.data)}.")
        return arm_labels(frozen.data[options.arms].data, options.arms)

    def build(point: Point) -> pm.Model:
        return function(**point) if len(point) > 1 else function(point["n"])

    labels = None if options.arms is None else arms
    return FunctionGrowth(
        build,
        ray,
        target,
        coords,
        arms=labels,
        dropout=options.dropout,
        in_hand=options.collected,
        fixed=options.fixed,
        kept=options.stated,
    )


def _by_groups(
    frozen: FrozenModel, builder: GroupBuilder, wanted: Target, options: GrowthOptions, counts_rows: bool
) -> tuple[Growth, dict[str, np.ndarray]]:
    observed, arms, collected = frozen.observed[0].name, options.arms, builder.collected()
    (name, groups), local = next(iter(builder.groups.items())), builder.local
    # The search starts small, as a large model is slow to look at.
    share = min(1, (60 if counts_rows else _MOST_FIRST_GROUPS) / groups)
    point = tuple((each, max(1, round(share * count))) for each, count in builder.groups.items())
    attrition = options.dropout if isinstance(options.dropout, Attrition) else None
    if isinstance(arms, str) and arms not in frozen.data:
        raise ModelError(
            f"arms={arms!r} is not among {list(frozen.data)}. Name a pm.Data, or give a label for each row."
        )
    fixed = frozen.observed_named(options.fixed, "fixed")
    if not options.after_pilot:
        refuse_unexplained(builder.held, fixed)
    labels = None
    if arms is not None:
        labels = arm_labels(frozen.data[arms].data, arms) if isinstance(arms, str) else arm_labels(arms)
    growth = FunctionGrowth(
        builder,
        Ray(point, tuple(builder.groups), (name,)),
        TARGET,
        None,
        unit="more " * options.after_pilot + (f"rows of {observed}" if counts_rows else f"groups ({name})"),
        local=local,
        named_like=wanted,
        arms=None if labels is None else lambda point, _: builder.for_each_row(labels, point),
        dropout=attrition.rate if attrition else options.dropout,
        visits=builder.visits if attrition else None,
        subjects=((attrition and attrition.subject) or name).removesuffix("__factor_dim"),
        in_hand=[each.name for each in frozen.collected],
        collected={key: len(np.atleast_1d(values)) for key, values in collected.items()},
    )
    kind = "rows" if counts_rows else "groups"
    counts = " and ".join(f"{x:,} {kind}{f' of {each}' * (len(point) > 1)}" for each, x in builder.groups.items())
    words = f"the model's {counts} are reused, each time with new values of {listed(local)}"
    growth.in_words = "; ".join(
        [words, *builder.unseen_in_words, *roles_in_words(frozen, fixed), *loss_in_words(options.dropout, groups=True)]
    )
    if builder.empty_groups:
        growth.notes.append(
            f"{builder.empty_groups} of the model's {groups} groups have no rows. n counts their copies too."
        )
    if rows := builder.rows:
        growth.axes, growth.rows_in_groups = {**growth.axes, GROUP_SIZE: rows[1]}, rows[0]
    return growth, collected


def _refuse_options(options: Mapping[str, Any], remedy: str) -> None:
    for name, value in options.items():
        if value is not None:
            raise ModelError(f"{name}= cannot be used here. {remedy}.")


def as_observed(
    model: pm.Model, target: TargetSpec, coords: Mapping[str, Any] | None, kept: Sequence[str], collected: Sequence[str]
) -> SizedModel:
    """The model with its own rows and bounds, for fitting its observed data. The ``kept`` are not summed out."""
    ray = Ray((("n", 1),), ("n",), ("n",))
    return FunctionGrowth(lambda _: model, ray, target, coords, as_observed=True, kept=kept, in_hand=collected).first


def pilot_rows(model: pm.Model) -> int:
    """How many observed rows the model holds, or 0 if they are plainly placeholders."""
    frozen = FrozenModel(model)
    outcomes = [np.atleast_1d(frozen.observed_values(rv)) for rv in frozen.observed]
    rows = sum(map(len, outcomes))
    return rows if rows > 3 and all(len(np.unique(y)) > 1 for y in outcomes) else 0


def given_collected(model: Any, axes: Mapping[str, float], collected: Sequence[str]) -> ModelFunctions:
    """The variables that the data in hand bear on, with those data in their prior and nothing else observed."""
    frozen = FrozenModel(built(model, axes), collected=collected, only_informed=True)
    if not frozen.free:
        raise ModelError(f"{listed(collected)} depends on no free variable, so it says nothing. Leave it out.")
    parameters = Parameters(frozen)
    return ModelFunctions(parameters, Target(frozen, parameters, lambda _: frozen.free[0].ravel()[0], None), [])


def built(model: Any, sizes: Mapping[str, float]) -> pm.Model:
    """The model itself, or what its function gives at these sizes."""
    if isinstance(model, pm.Model):
        return model
    given = {name: int(size) for name, size in sizes.items()}
    return model(**given) if len(size_names(model)) > 1 else model(*given.values())
