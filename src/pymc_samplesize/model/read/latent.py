"""Finds group effects and their scales, so that a sampler can move between centred and non-centred forms.

Any answer here leaves the posterior exact. A wrong one only slows the sampler.
"""

from dataclasses import dataclass

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.multivariate import ZeroSumNormalRV
from pytensor.graph import Variable
from pytensor.graph.traversal import explicit_graph_inputs, toposort
from pytensor.tensor.elemwise import DimShuffle

from pymc_samplesize.model.graph.to_numpy import BatchFormula
from pymc_samplesize.model.graph.tools import applies
from pymc_samplesize.model.read.functions import ModelFunctions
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


def find_centring(functions: ModelFunctions) -> Centring:
    parameters = functions.parameters
    centred, scaled = np.zeros(parameters.size, bool), np.zeros(parameters.size, bool)
    locations: list[Variable] = []
    scales: list[Variable] = []
    levels: dict[str, int] = {}
    for name, at in parameters.slices.items():
        size, shape = at.stop - at.start, parameters.shapes[name]
        location, scale = _prior_location_scale(parameters, name)
        if size > 1 and scale is not None and parameters.names_in([scale]):
            centred[at] = True
        elif size > 1 and not parameters.parents[name] and (scale := _multiplier(functions, name)) is not None:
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


def _prior_location_scale(parameters: Parameters, name: str) -> tuple[Variable, Variable | None]:
    node = parameters.priors[name].owner
    if isinstance(node.op, ZeroSumNormalRV):
        return pt.zeros(()), node.op.dist_params(node)[0]
    slots = LOCATION_SCALE.get(getattr(node.op, "name", ""))
    if slots is None or name in parameters.custom_transforms:
        return pt.zeros(()), None
    location, scale = (node.op.dist_params(node)[slot] for slot in slots)
    return location, scale


def _multiplier(functions: ModelFunctions, name: str) -> Variable | None:
    """The positive function of smaller variables that a variable is multiplied by in the likelihood."""
    parameters = functions.parameters
    effect, shape = parameters.theta[name], parameters.shapes[name]
    smaller = {x for x in parameters.theta.values() if np.prod(x.type.shape) < np.prod(shape)}
    for term in functions.terms:
        rvs = [each.rv for each in term.observed]
        nodes = list(toposort(rvs))
        views = [effect]
        for view in views:
            for node in (node for node in nodes if view in node.inputs):
                if applies(node, ps.Mul):
                    for factor in node.inputs:
                        inputs = set(explicit_graph_inputs([factor])) - set(functions.live)
                        is_single = all(factor.type.broadcastable)
                        fits = is_single or (view is effect and factor.ndim == len(shape))
                        if inputs and inputs <= smaller and fits and _is_positive(parameters, factor):
                            return factor.ravel()[0] if is_single else factor
                elif view is node.inputs[0] and (
                    isinstance(node.op, DimShuffle) or "Subtensor" in type(node.op).__name__
                ):
                    views.append(node.outputs[0])
    return None


def _is_positive(parameters: Parameters, expression: Variable) -> bool:
    z = 3 * np.random.default_rng(0).normal(size=(64, parameters.size))
    return bool((BatchFormula([parameters.z], parameters.in_terms_of_z([expression]))(64, z)[0] > 0).all())
