"""Picks the way in which a model grows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm

from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.frozen import FrozenModel
from pymc_samplesize.model.function_form import FunctionGrowth
from pymc_samplesize.model.groups import TARGET, GroupBuilder, local_axes
from pymc_samplesize.model.layout import Growth, Layout
from pymc_samplesize.model.observed import check_model
from pymc_samplesize.model.parameters import Parameters
from pymc_samplesize.model.targets import Target, TargetSpec
from pymc_samplesize.model.template import RowsNotSeparable, TemplateGrowth


def growth_of(
    model: Any,
    target: TargetSpec,
    coords: Mapping[str, Any] | None,
    grow: Any,
    covariates: Any,
    censoring: Any,
    live: Mapping[str, Any] | None = None,
) -> Growth:
    options = {"covariates": covariates, "censoring": censoring}
    if not isinstance(model, pm.Model):
        _refuse_options(options | {"grow": grow}, "A function of n builds each study itself, so put it there")
        return FunctionGrowth(model, target, coords)
    frozen = FrozenModel(model, live)
    check_model(frozen)
    parameters = Parameters(frozen)
    wanted = Target(frozen, parameters, target, coords)
    unit = f"groups ({grow})" if grow else f"rows of {model.observed_RVs[0].name}"
    if not (local := local_axes(frozen, grow)):
        try:
            return TemplateGrowth(frozen, parameters, wanted, grow, covariates, censoring)
        except RowsNotSeparable:
            # Perhaps each row has a free variable of its own, which grows with it.
            rows = frozen.observed_values(model.observed_RVs[0]).shape[:1]
            local = {name: 0 for name, shape in parameters.shapes.items() if shape and shape[:1] == rows}
            if grow is not None or not local:
                raise
    _refuse_options(options, "New groups reuse the model's own rows. Give Design a function of n instead")
    builder = GroupBuilder(frozen, parameters, wanted, local)
    first = builder.groups if grow else min(builder.groups, 60)
    return FunctionGrowth(builder, TARGET, None, first=first, unit=unit, local=list(local), named_like=wanted)


def _refuse_options(options: Mapping[str, Any], remedy: str) -> None:
    for name, value in options.items():
        if value is not None:
            raise ModelError(f"{name}= cannot be used here. {remedy}.")


def as_observed(model: pm.Model, target: TargetSpec, coords: Mapping[str, Any] | None) -> Layout:
    """The model with its own rows and bounds, for fitting its observed data."""
    return FunctionGrowth(lambda n: model, target, coords, pilot=True).first


def pilot_rows(layout: Layout) -> int:
    """How many observed rows the model holds, or 0 if they are plainly placeholders."""
    parts = [sized.part for sized in layout.parts]
    varied = all(len(np.unique(y)) > 1 for part in parts for y in part.template_outcomes)
    return sum(part.template_rows for part in parts) if varied and not any(part.whole for part in parts) else 0
