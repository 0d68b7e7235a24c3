"""What a model's dims and data say of its arms, and of which outcomes belong to the same people."""

import itertools
from collections.abc import Mapping

import numpy as np
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.subtensor import AdvancedSubtensor

from pymc_samplesize.data.arms import MOST_ARMS
from pymc_samplesize.model.graph.tools import among
from pymc_samplesize.model.read.frozen import FrozenModel
from pymc_samplesize.model.read.outcome import Observed
from pymc_samplesize.model.read.terms import LikelihoodTerm


def _text_labels(frozen: FrozenModel, name: str, length: int) -> list[str] | None:
    dim = next(iter(frozen.model.named_vars_to_dims.get(name) or ()), None)
    labels = list(frozen.model.coords.get(dim) or ())
    are_names = all(isinstance(x, str) for x in labels) and len(set(labels)) == len(labels)
    return list(map(str, labels)) if are_names and len(labels) == length else None


def labels_of_counts(frozen: FrozenModel, observed: Observed) -> np.ndarray | None:
    """The coords of a vector of counts."""
    shape = observed.batch_shape
    labels = _text_labels(frozen, observed.name, shape[0]) if len(shape) == 1 and shape[0] <= MOST_ARMS else None
    return None if labels is None else np.array(labels)


def labels_of_codes(frozen: FrozenModel, codes: Variable) -> list[str] | None:
    """The coords of a variable that this ``pm.Data`` indexes."""
    model = frozen.model
    for node in toposort(model.observed_RVs):
        if isinstance(node.op, AdvancedSubtensor) and len(node.inputs) == 2 and node.inputs[1] is model[codes.name]:
            indexed = node.inputs[0]
            dim = next(iter(model.named_vars_to_dims.get(indexed.name) or ()), None)
            if indexed.ndim == 1 and (labels := _text_labels(frozen, indexed.name, len(model.coords.get(dim) or ()))):
                return labels
    return None


def are_same_people(
    frozen: FrozenModel, first: LikelihoodTerm, second: LikelihoodTerm, sources: Mapping[Variable, Variable]
) -> bool:
    """Whether two terms share a dim, a ``pm.Data`` of rows, or a covariate."""

    def dim(term: LikelihoodTerm) -> str | None:
        dims = frozen.model.named_vars_to_dims.get(term.names[0])
        return dims[term.observed[0].axis] if dims else None

    def data(term: LikelihoodTerm) -> set[Variable]:
        return set(among(frozen.data.values(), [sources.get(x, x) for x, _ in term.origins]))

    pairs = itertools.product(first.columns, second.columns)
    is_shared = any(np.ptp(1.0 * a) > 0 and np.array_equal(a, b) for a, b in pairs)
    return is_shared or bool(data(first) & data(second)) or (dim(first) is not None and dim(first) == dim(second))
