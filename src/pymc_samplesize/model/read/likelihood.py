"""The likelihood of a model's own observed data, and the family of its outcome, as NumPy functions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm

from pymc_samplesize.model.graph.to_numpy import BatchFormula
from pymc_samplesize.model.read.frozen import FrozenModel
from pymc_samplesize.model.read.functions import ModelFunctions
from pymc_samplesize.model.read.observed import read_observed
from pymc_samplesize.model.read.parameters import Parameters
from pymc_samplesize.model.read.targets import Target, TargetSpec
from pymc_samplesize.model.read.terms import whole_term

_VALUES_AT_ONCE = 2**21


@dataclass(frozen=True)
class Outcome:
    """The one observed variable. ``parameters`` gives those of PyTensor's distribution ``kind``, for a batch of z."""

    kind: str
    values: np.ndarray
    parameters: Callable[[np.ndarray], list[np.ndarray]]


def outcome_of(functions: ModelFunctions) -> Outcome | None:
    [observed, *others] = [each for term in functions.terms for each in term.observed]
    node, parameters = observed.rv.owner, functions.parameters
    kinds = ("bernoulli", "binomial", "poisson", "exponential", "gamma", "normal", "categorical", "multinomial")
    if others or observed.weights is not None or getattr(node.op, "name", None) not in kinds:
        return None
    formula = BatchFormula([parameters.z], parameters.in_terms_of_z(list(node.op.dist_params(node))))
    return Outcome(node.op.name, observed.values, lambda z: formula(len(z), z))


class Likelihood:
    def __init__(self, model: pm.Model, target: TargetSpec, coords: Mapping[str, Any] | None) -> None:
        frozen = FrozenModel(model)
        self.parameters = Parameters(frozen)
        self.target = Target(frozen, self.parameters, target, coords)
        self._term = whole_term(self.parameters, read_observed(frozen, as_written=True)[0])
        self.functions = ModelFunctions(self.parameters, self.target, [self._term])

    def __call__(self, z: np.ndarray) -> np.ndarray:
        found, outcomes = [], self._term.template_outcomes
        for some in np.array_split(z, min(len(z), 1 + len(z) * self._term.values_per_row // _VALUES_AT_ONCE)):
            inputs, repeated = (
                [np.broadcast_to(x, (len(some), *x.shape)) for x in xs] for xs in (self._term.columns, outcomes)
            )
            found.append(self._term.log_likelihood(self.parameters.to_theta(some), inputs, repeated)[:, 0])
        return np.concatenate(found)

    def log_prior(self, z: np.ndarray) -> np.ndarray:
        return np.sum(list(self.parameters.log_prior_terms(z).values()), axis=0)
