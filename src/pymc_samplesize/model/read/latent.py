"""A model's latent effects: which they are, and what scales them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.multivariate import ZeroSumNormalRV
from pytensor.graph import Variable
from pytensor.graph.traversal import explicit_graph_inputs, toposort
from pytensor.tensor.elemwise import DimShuffle

from pymc_samplesize.model.graph.to_numpy import BatchFormula
from pymc_samplesize.model.graph.tools import applies, is_live
from pymc_samplesize.model.read.parameters import Parameters

# The positions of the location and the scale among a distribution's parameters.
LOCATION_SCALE = {"t": (1, 2)} | dict.fromkeys(["normal", "lognormal", "laplace", "cauchy", "logistic"], (0, 1))


@dataclass(frozen=True)
class Centring:
    """For each entry of z: ``centred`` or ``scaled`` marks group effects, whose location and log scale follow.

    ``graphs`` are functions of z. Effects can be nested up to ``depth`` levels.
    """

    centred: np.ndarray
    scaled: np.ndarray
    graphs: list[Variable]
    depth: int


class LatentStructure:
    """``likelihood`` holds the distributions of the observed variables."""

    def __init__(self, parameters: Parameters, likelihood: Sequence[Variable]) -> None:
        self._parameters, self._likelihood = parameters, likelihood

    @cached_property
    def effects(self) -> list[str]:
        """The vectors whose scale is itself a parameter, whether it is in their prior or multiplies them."""
        is_effect = self.centring.centred | self.centring.scaled
        return [name for name, at in self._parameters.slices.items() if is_effect[at].any()]

    @cached_property
    def names(self) -> list[str]:
        """The variables that are discrete, effects, or drawn given hyperparameters that the likelihood never sees."""
        parameters, seen = self._parameters, self._parameters.names_in(list(self._likelihood))
        nested = [x for x in seen if np.prod(parameters.shapes[x]) > 1 and set(parameters.parents[x]) - set(seen)]
        return list(dict.fromkeys([*parameters.discrete, *self.effects, *nested]))

    def along(self, dim: str) -> dict[str, int]:
        """The variables that have this dim, and on which axis."""
        return {name: dims.index(dim) for name, dims in self._parameters.written_dims.items() if dim in dims}

    def like(self, name: str) -> dict[str, int]:
        """The variables that are as long as this one, unless their dims tell them apart."""
        parameters = self._parameters
        dim, same = parameters.dim_of(name, 0), self.of_length(parameters.shapes[name][0])
        return {x: 0 for x in same if not parameters.dim_of(x, 0)} | self.along(dim) if dim else same

    def of_length(self, length: int) -> dict[str, int]:
        return {name: 0 for name, shape in self._parameters.shapes.items() if shape[:1] == (length,)}

    @cached_property
    def centring(self) -> Centring:
        """Any answer here leaves the posterior exact. A wrong one only slows the sampler."""
        parameters = self._parameters
        centred, scaled = np.zeros(parameters.size, bool), np.zeros(parameters.size, bool)
        locations: list[Variable] = []
        scales: list[Variable] = []
        levels: dict[str, int] = {}
        for name, at in parameters.slices.items():
            size, shape = at.stop - at.start, parameters.shapes[name]
            location, scale = _prior_location_scale(parameters, name)
            if size > 1 and scale is not None and parameters.names_in([scale]):
                centred[at] = True
            elif size > 1 and not parameters.parents[name] and (scale := self._multiplier(name)) is not None:
                scaled[at], location = True, pt.zeros(())
            else:
                location, scale = pt.zeros(()), pt.ones(())
            parents = parameters.names_in([location, scale])
            levels[name] = 1 + max((levels.get(each, 0) for each in parents), default=-1)
            flat = shape if np.prod(shape) == size else (size,)
            for found, x in ((locations, location), (scales, scale)):
                found.append(pt.broadcast_to(x if flat == shape else x.ravel()[0], flat).ravel().astype("float64"))
        graphs = parameters.in_terms_of_z([pt.concatenate(locations), pt.log(pt.concatenate(scales))])
        return Centring(centred, scaled, graphs, max(levels.values()))

    def _multiplier(self, name: str) -> Variable | None:
        """The positive function of smaller variables that a variable is multiplied by in the likelihood."""
        parameters = self._parameters
        effect, shape = parameters.theta[name], parameters.shapes[name]
        smaller = {x for x in parameters.theta.values() if np.prod(x.type.shape) < np.prod(shape)}
        nodes, views = list(toposort(self._likelihood)), [effect]
        for view in views:
            for node in (node for node in nodes if view in node.inputs):
                is_view = isinstance(node.op, DimShuffle) or "Subtensor" in type(node.op).__name__
                if is_view and view is node.inputs[0]:
                    views.append(node.outputs[0])
                for factor in node.inputs if applies(node, ps.Mul) else ():
                    inputs = {x for x in explicit_graph_inputs([factor]) if not is_live(x)}
                    is_single = all(factor.type.broadcastable)
                    fits = is_single or (view is effect and factor.ndim == len(shape))
                    if inputs and inputs <= smaller and fits and _is_positive(parameters, factor):
                        return factor.ravel()[0] if is_single else factor
        return None


def _prior_location_scale(parameters: Parameters, name: str) -> tuple[Variable, Variable | None]:
    node = parameters.priors[name].owner
    if isinstance(node.op, ZeroSumNormalRV):
        return pt.zeros(()), node.op.dist_params(node)[0]
    slots = LOCATION_SCALE.get(getattr(node.op, "name", ""))
    if slots is None or name in parameters.custom_transforms:
        return pt.zeros(()), None
    location, scale = (node.op.dist_params(node)[slot] for slot in slots)
    return location, scale


def _is_positive(parameters: Parameters, expression: Variable) -> bool:
    z = 3 * np.random.default_rng(0).normal(size=(64, parameters.size))
    return bool((BatchFormula([parameters.z], parameters.in_terms_of_z([expression]))(64, z)[0] > 0).all())
