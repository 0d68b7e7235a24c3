"""An observed variable, cut out of its model."""

import graphlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from pytensor.graph import Variable

from pymc_samplesize import tuning
from pymc_samplesize.model.graph.to_numpy import fold
from pymc_samplesize.model.graph.tools import among, is_array, shape_of


class Rule(Enum):
    SUM = auto()
    GAUSSIAN = auto()
    QUADRATURE = auto()


@dataclass(frozen=True)
class Observed:
    """An observed variable at the template's size. Other observed variables see it as ``stand_in``.

    ``weights`` is a constant like ``values`` that multiplies their log likelihood. It is 0 where a value is not seen.
    Where the likelihood still depends on such a value, ``rule`` says how it is integrated out.
    """

    name: str
    rv: Variable
    stand_in: Variable
    values: np.ndarray
    axis: int = 0
    weights: Variable | None = None
    rule: Rule | None = None

    @property
    def is_unseen(self) -> np.ndarray:
        return np.zeros(self.values.shape, bool) if self.weights is None else self.weights.data == 0

    @property
    def is_latent(self) -> bool:
        return self.weights is not None and not self.weights.data.any()

    @property
    def is_weighted(self) -> bool:
        """Whether the likelihood that is fitted differs from the law of the data."""
        return self.weights is not None and not np.isin(self.weights.data, (0, 1)).all()

    @property
    def batch_shape(self) -> tuple[int, ...]:
        op = self.rv.owner.op
        return self.values.shape[: self.values.ndim - getattr(op, "ndim_supp", 0)]


def parents_first(observed: Sequence[Observed]) -> list[Observed]:
    parents = {x.name: [o.name for o in observed if among([o.stand_in], [x.rv])] for x in observed}
    if not any(parents.values()):
        return list(observed)
    by_name = {each.name: each for each in observed}
    return [by_name[name] for name in graphlib.TopologicalSorter(parents).static_order()]


def support_of(rv: Variable) -> np.ndarray:
    """The values that a discrete variable can take, if they are few. Otherwise none."""
    node, (low, high) = rv.owner, (0, -1)
    given = list(node.op.dist_params(node)) if getattr(node.op, "ndims_params", None) else []
    name = getattr(node.op, "name", "")
    if name == "bernoulli":
        high = 1
    elif name == "categorical":
        high = shape_of(given[0])[-1] - 1
    elif name in ("binomial", "beta_binomial") and is_array(trials := fold(given[:1])[0][0]):
        high = trials.data.max()
    elif name == "discrete_uniform" and all(map(is_array, ends := fold(given)[0])):
        low, high = ends[0].data.min(), ends[1].data.max()
    return np.arange(int(low), int(high) + 1 if high - low < tuning.MOST_NODES else int(low))
