"""Picks the way in which a model grows."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pymc_samplesize.attrition import Attrition
from pymc_samplesize.data.arms import arm_labels
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.graph.tools import rebuild
from pymc_samplesize.model.grow.by_function import FunctionGrowth, refuse_too_many
from pymc_samplesize.model.grow.by_groups import TARGET, GroupBuilder, local_axes
from pymc_samplesize.model.grow.by_rows import TemplateGrowth
from pymc_samplesize.model.grow.options import GrowthOptions, loss_in_words, roles_in_words
from pymc_samplesize.model.grow.sized import Growth, SizedModel
from pymc_samplesize.model.read.frozen import FrozenModel
from pymc_samplesize.model.read.functions import ModelFunctions
from pymc_samplesize.model.read.latent import LatentStructure
from pymc_samplesize.model.read.observed import check_model, linked, read_observed, refuse_unexplained
from pymc_samplesize.model.read.parameters import Parameters
from pymc_samplesize.model.read.targets import Target, TargetSpec
from pymc_samplesize.model.read.terms import RowsNotSeparable, whole_term
from pymc_samplesize.sizes import GROUP_SIZE, Point, Ray
from pymc_samplesize.wording import listed

# The size at which a function is first built, if it takes one size and if it takes several.
_FIRST, _FIRST_OF_SEVERAL = 120, 16
_MOST_FIRST_GROUPS = 200


def growth_of(
    model: Any,
    target: TargetSpec,
    coords: Mapping[str, Any] | None,
    options: GrowthOptions,
    entropy: int,
    live: Mapping[str, Any] | None = None,
) -> tuple[Growth, dict[str, np.ndarray]]:
    """Also gives any of a pilot's observed values that must be put back into each simulated study."""
    grow, rows = options.grow, {"covariates": options.covariates, "censoring": options.censoring}
    if not isinstance(model, pm.Model):
        _refuse_options(rows | {"grow": grow}, "A function of n builds each study itself, so put it there")
        _refuse_attrition(options)
        return _by_function(model, target, coords, options), {}
    frozen = FrozenModel(model, live, options.collected)
    check_model(frozen)
    refuse_too_many(sum(math.prod(x.type.shape) for x in frozen.theta.values()), "The model has")
    parameters = Parameters(frozen)
    wanted = Target(frozen, parameters, target, coords)
    latent = LatentStructure(parameters, [])
    names = list(grow) if isinstance(grow, list | tuple) else [grow]
    factors = {_factor_name(name, frozen): local_axes(frozen, latent, name) for name in names}
    if any(factors.values()) and (others := [name for name, local in factors.items() if not local]):
        raise ModelError(f"grow={grow!r} names groups, but no free variable lies along {listed(others)}.")
    if not any(factors.values()):
        _refuse_attrition(options)
        try:
            if options.after_pilot:
                _add_to_prior(frozen, parameters)
            return TemplateGrowth(frozen, parameters, wanted, options, entropy), {}
        except RowsNotSeparable:
            # Perhaps each row has a free variable of its own, which grows with it.
            shape = frozen.observed_values(frozen.observed[0]).shape
            local = latent.of_length(shape[0]) if shape else {}
            if grow is not None or not local:
                raise
            factors = dict.fromkeys(factors, local)
    _refuse_options(rows, "New groups reuse the model's own rows. Give Design a function of n instead")
    return _by_groups(frozen, GroupBuilder(frozen, parameters, wanted, factors, options), wanted, options)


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
        [logp] = rebuild([term.logp], dict(zip(term.outcomes, map(pt.constant, term.template_outcomes), strict=True)))
        parameters.collected += parameters.in_terms_of_z([logp.sum()])
        parameters.in_collected += parameters.names_in([logp])
        parameters.collected_values += term.values_per_row


def size_names(function: Callable[..., Any]) -> list[str]:
    """A model function's sizes: its arguments that have no default."""
    given = inspect.signature(function).parameters.values()
    return [x.name for x in given if x.default is x.empty and x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)]


def _by_function(function: Any, target: TargetSpec, coords: Any, options: GrowthOptions) -> FunctionGrowth:
    names = tuple(size_names(function))
    if len(names) > 1:
        ray = Ray(tuple((name, _FIRST_OF_SEVERAL) for name in names), names, names[:1])
    else:
        ray = Ray((("n", _FIRST),), ("n",), ("n",))

    def arms(point: Point, frozen: FrozenModel) -> np.ndarray:
        if not isinstance(options.arms, str) or options.arms not in frozen.data:
            raise ModelError(f"With a model function, arms must name one of its pm.Data: {list(frozen.data)}.")
        return arm_labels(frozen.data[options.arms].data, options.arms)

    def build(point: Point) -> pm.Model:
        return function(**point) if len(point) > 1 else function(point["n"])

    labels = None if options.arms is None else arms
    return FunctionGrowth(
        build, ray, target, coords, arms=labels, dropout=options.dropout, in_hand=options.collected, fixed=options.fixed
    )


def _by_groups(
    frozen: FrozenModel, builder: GroupBuilder, wanted: Target, options: GrowthOptions
) -> tuple[Growth, dict[str, np.ndarray]]:
    observed, arms, collected = frozen.observed[0].name, options.arms, builder.collected()
    (name, groups), local = next(iter(builder.groups.items())), builder.local
    # The search starts small, as a large model is slow to look at.
    share = min(1, (_MOST_FIRST_GROUPS if options.grow else 60) / groups)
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
        unit="more " * options.after_pilot + (f"groups ({name})" if options.grow else f"rows of {observed}"),
        local=local,
        named_like=wanted,
        arms=None if labels is None else lambda point, _: builder.for_each_row(labels, point),
        dropout=attrition.rate if attrition else options.dropout,
        visits=builder.visits if attrition else None,
        subjects=((attrition and attrition.subject) or name).removesuffix("__factor_dim"),
        in_hand=[each.name for each in frozen.collected],
        collected={key: len(np.atleast_1d(values)) for key, values in collected.items()},
    )
    kind = "groups" if options.grow else "rows"
    counts = " and ".join(f"{x:,} {kind}{f' of {each}' * (len(point) > 1)}" for each, x in builder.groups.items())
    words = f"the model's {counts} are reused, each time with new values of {listed(local)}"
    growth.in_words = "; ".join([words, *roles_in_words(frozen, fixed), *loss_in_words(options.dropout, groups=True)])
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


def as_observed(model: pm.Model, target: TargetSpec, coords: Mapping[str, Any] | None) -> SizedModel:
    """The model with its own rows and bounds, for fitting its observed data."""
    return FunctionGrowth(lambda _: model, Ray((("n", 1),), ("n",), ("n",)), target, coords, as_observed=True).first


def pilot_rows(model: SizedModel) -> int:
    """How many observed rows the model holds, or 0 if they are plainly placeholders."""
    terms = [sized.term for sized in model.terms]
    varied = all(len(np.unique(y)) > 1 for term in terms for y in term.template_outcomes)
    return sum(term.template_rows for term in terms) if varied and not any(term.whole for term in terms) else 0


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
