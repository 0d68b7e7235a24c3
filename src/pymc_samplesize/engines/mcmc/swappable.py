"""A model's functions as a PyMC model whose data, and starting point, can be swapped without compiling again."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.model.transform.optimization import freeze_model
from pymc.step_methods import CompoundStep
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Variable, vectorize_graph

from pymc_samplesize.data.batch import Batch
from pymc_samplesize.model.graph.tools import rebuild
from pymc_samplesize.model.read.functions import ModelFunctions


class SwappableModel:
    """Its variables are the pieces of z, less the start where they are continuous."""

    def __init__(self, functions: ModelFunctions) -> None:
        self._parameters = parameters = functions.parameters
        with pm.Model(model=None) as self.model:
            start = pm.Data("start", np.zeros(parameters.size), shape=(parameters.size,))
            pieces = []
            for i, (name, at) in enumerate(parameters.slices.items()):
                piece = self._uniform_variable(f"z{i}", name, at.stop - at.start)
                pieces.append(piece.astype("float64") if name in parameters.discrete else piece + start[at])
            logp = parameters.log_prior
            for i, term in enumerate(functions.terms):
                tiles = [pt.vector(shape=(term.tile,)), *term.inputs, *term.outcomes]
                data = [
                    pm.Data(f"data{i}_{j}", np.zeros((2, *x.type.shape), x.dtype), shape=(None, *x.type.shape))
                    for j, x in enumerate(tiles)
                ]
                [rows] = parameters.in_terms_of_z([term.logp])
                by_tile = vectorize_graph(rows, dict(zip(tiles[1:], data[1:], strict=True)))
                logp += (data[0] * pt.switch(data[0] > 0, by_tile, 0)).sum()
            z = pt.specify_shape(pt.concatenate(pieces), (parameters.size,))
            pm.Potential("density", rebuild([logp], {parameters.z: z})[0])

    def _uniform_variable(self, label: str, name: str, size: int) -> Variable:
        """A variable that adds nothing to the density, of a kind that gets the right step method."""
        if name not in self._parameters.discrete:
            return pm.Flat(label, shape=size)
        categories = self._parameters.categories(name)
        if categories is None:
            return pm.DiscreteUniform(label, -(10**9), 10**9, shape=size)
        return pm.Categorical(label, np.full(categories, 1 / categories), shape=size)

    def data(self, data: Batch, position: int, start: np.ndarray) -> dict[str, np.ndarray]:
        arrays = {f"data{i}_{j}": x for i, term in enumerate(data.single(position)) for j, x in enumerate(term)}
        return arrays | {"start": start}

    def initial_values(self, start: np.ndarray) -> dict[str, np.ndarray]:
        return {
            f"z{i}": start[at].astype("int64") if name in self._parameters.discrete else 0 * start[at]
            for i, (name, at) in enumerate(self._parameters.slices.items())
        }

    def to_z(self, draws: Any, start: np.ndarray) -> np.ndarray:
        """Join the draws of each variable, by name, along their last axis."""
        pieces = [
            np.asarray(draws[f"z{i}"]) + (0 if name in self._parameters.discrete else start[at])
            for i, (name, at) in enumerate(self._parameters.slices.items())
        ]
        return np.concatenate(pieces, axis=-1, dtype=float)

    @property
    def has_gradient(self) -> bool:
        try:
            if self.model.continuous_value_vars:
                pt.grad(self.model.logp(), self.model.continuous_value_vars)
        except (NotImplementedError, NullTypeGradError):
            return False
        return True

    def step_method(self) -> CompoundStep:
        """The step methods that ``pm.sample`` would assign."""
        with self.model:
            continuous = self.model.continuous_value_vars
            steps = [(pm.NUTS if self.has_gradient else pm.Slice)(continuous)] if continuous else []
            for rv, name in zip(self.model.free_RVs, self._parameters.names, strict=True):
                if name in self._parameters.discrete:
                    gibbs = self._parameters.categories(name)
                    steps.append((pm.CategoricalGibbsMetropolis if gibbs else pm.Metropolis)([rv]))
        return CompoundStep(steps)

    def for_repeated_sampling(self) -> pm.Model:
        """A copy for which ``pm.sample`` keeps what it compiles."""
        return freeze_model(self.model)
