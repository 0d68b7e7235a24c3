"""Finds each row's visit in a longitudinal model, for ``Attrition``."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.subtensor import AdvancedSubtensor

from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.graph.to_numpy import fold
from pymc_samplesize.model.graph.tools import among, is_array, shape_of
from pymc_samplesize.model.read.frozen import FrozenModel, resolve_name
from pymc_samplesize.model.read.outcome import Observed


def in_long_form(observed: Observed, subjects: int) -> tuple[Observed, np.ndarray]:
    """A table of subjects by visits as one row for each cell, subject by subject. Also gives each row's column."""
    node, shape = observed.rv.owner, observed.values.shape
    if not isinstance(node.op, RandomVariable) or any(node.op.ndims_params) or len(shape) != 2 or subjects not in shape:
        raise ModelError(
            f"Attrition needs a row of '{observed.name}' for each subject and visit. Write it in long form, with an "
            "index that gives each row's subject."
        )
    by_visit = shape[0] != subjects
    cells = np.divmod(np.arange(observed.values.size), shape[0 if by_visit else 1])
    at = cells[::-1] if by_visit else cells
    indices = tuple(map(pt.constant, at))
    parameters = [
        x.ravel()[0] if all(x.type.broadcastable) else pt.broadcast_to(x, shape)[indices]
        for x in node.op.dist_params(node)
    ]
    [rv] = fold([node.op.make_node(node.inputs[0], (observed.values.size,), *parameters).outputs[1]])[0]
    stand_in = pt.tensor(dtype=observed.stand_in.dtype, shape=(observed.values.size,))
    weights = None if observed.weights is None else pt.constant(observed.weights.data[at])
    return replace(observed, rv=rv, stand_in=stand_in, values=observed.values[at], weights=weights), cells[1]


def times_of(frozen: FrozenModel, observed: Sequence[Observed], time: Any, rows: int) -> Any:
    """One for each row, where the outcomes are in long form already."""
    if isinstance(time, str) and (name := resolve_name(time, list(frozen.data))):
        time = frozen.data[name].data
    elif isinstance(time, str):
        dims = frozen.model.named_vars_to_dims
        along = [x for name, x in frozen.theta.items() if time in (dims.get(name) or ())]
        found = [
            node.inputs[1 + i].data
            for node in toposort([each.rv for each in observed])
            if isinstance(node.op, AdvancedSubtensor) and among(along, node.inputs[:1])
            for i, length in zip(node.op.idx_list, shape_of(node.inputs[0]), strict=False)
            if isinstance(i, int)
            and is_array(node.inputs[1 + i])
            and length == frozen.model.dim_lengths[time].eval(mode="FAST_COMPILE")
        ]
        if not found:
            raise ModelError(
                f"Attrition's time={time!r} is neither a pm.Data of the model, which has {list(frozen.data)}, nor a "
                "dim that its rows index. Name one, or give the time of each row, as in Attrition(0.1, time=weeks)."
            )
        time = found[0]
    if np.shape(time) != (rows,):
        raise ModelError(
            f"Attrition's time has shape {np.shape(time)}, but there are {rows:,} rows. Give one for each."
        )
    return time
