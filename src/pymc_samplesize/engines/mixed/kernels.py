"""The two things that JAX compiles for a mixed model. Neither depends on the number of groups or of rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort

from pymc_samplesize.engines.density import Kernel, translated
from pymc_samplesize.model.graph.expansion import Kinds
from pymc_samplesize.model.graph.to_numpy import BatchFormula
from pymc_samplesize.model.graph.tools import among, applies, live_in, rebuild, shape_of
from pymc_samplesize.model.read.frozen import stable_density

_ROWS = 2**14
_POINTS = 512


def _types(variables: Sequence[Variable]) -> list[tuple[tuple, Any]]:
    return [(x.type.shape, x.dtype) for x in variables]


class HyperKernel:
    """From hyperparameters, as (lanes, size), to a vector that is a function of them, as (length, lanes)."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        vector = pt.concatenate([x.ravel().astype("float64") for x in stable_density(outputs)])
        self._kernel = Kernel(translated(inputs, [vector]), _POINTS, _types(inputs), live_in(outputs))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self._kernel.joined(len(points), self._kernel.cut(points))[0].T)


class RowKernel:
    """The weighted log density of rows, and its derivatives in their predictors.

    ``inputs`` are the hyperparameters, the predictors and the columns of one row. What depends on the first alone, and
    what is slow and depends on the last alone, is worked out beforehand.
    """

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        (hyper, eta, *columns), [logp] = inputs, stable_density(outputs)
        kinds = Kinds([logp], [], [hyper], columns)
        nodes = list(toposort([logp]))

        def is_fixed(x: Variable) -> bool:
            return kinds[x].degree == 0 and not (kinds[x].hyper and kinds[x].rows)

        parts = list(dict.fromkeys(x for node in nodes if not is_fixed(node.outputs[0]) for x in node.inputs))
        parts = list(filter(is_fixed, [logp, *parts]))
        of_hyper = [x for x in parts if kinds[x].hyper]
        slow = [node.outputs[0] for node in nodes if applies(node, ps.math.GammaLn | ps.Log)]
        of_data = [x for x in parts if kinds[x].rows and among(slow, [x])]
        stand_ins = {x: pt.tensor(dtype=x.dtype, shape=shape_of(x)) for x in (*of_hyper, *of_data)}
        [logp] = rebuild([logp], stand_ins)
        plain = among(columns, [logp])
        self._of_hyper, self._of_data = BatchFormula([hyper], of_hyper), BatchFormula(columns, [*of_data, *plain])
        arguments = [eta, *stand_ins.values(), *plain]
        function = translated(arguments, [logp])
        self.size, self.has_hyperparameters = eta.type.shape[0], bool(of_hyper)
        types = [((), "float64")] * (self.size + 1) + _types(arguments[1:])
        self._kernels = [Kernel(partial(_weighted, function, self.size, x), _ROWS, types, []) for x in range(3)]

    def columns(self, columns: Sequence[np.ndarray], shape: tuple[int, int]) -> list[np.ndarray]:
        """What the kernel needs of some columns. All are (rows, data sets, ...)."""
        flat = [x.reshape(-1, 1, *x.shape[2:]) for x in columns]
        return [x.reshape(*shape, *x.shape[1:]) for x in self._of_data(shape[0] * shape[1], *flat)]

    def bound(self, points: np.ndarray, weights: np.ndarray, columns: Sequence[np.ndarray]) -> Callable:
        """For data as (rows, lanes, ...), a function of the predictors and of how many orders of derivatives to take.

        It gives the values, then the slopes, and then the lower triangle of the Hessian.
        """
        shared = [np.broadcast_to(x, (len(weights), *x.shape)) for x in self._of_hyper(len(points), points)]
        cut = self._kernels[0].cut
        with jax.enable_x64(True):
            fixed = jax.device_put(cut(*(x.reshape(-1, *x.shape[2:]) for x in (weights, *shared, *columns))))

        def evaluate(predictors: Sequence[np.ndarray], order: int) -> list[np.ndarray]:
            calls = [[*a, *b] for a, b in zip(cut(*(x.ravel() for x in predictors)), fixed, strict=True)]
            return [x.reshape(weights.shape) for x in self._kernels[order].joined(weights.size, calls)]

        return evaluate


def _weighted(function: Callable[..., Any], size: int, order: int, *arguments: jax.Array) -> tuple:
    eta, (weight, *others) = arguments[:size], arguments[size:]

    def value(*eta: jax.Array) -> jax.Array:
        return function(jnp.stack(eta), *others)[0]

    def slope(of: Callable[..., jax.Array], i: int) -> Callable[..., jax.Array]:
        return lambda *eta: jax.jvp(lambda x: of(*eta[:i], x, *eta[i + 1 :]), (eta[i],), (1.0,))[1]

    wanted = [value]
    if order:
        wanted += [slope(value, i) for i in range(size)]
    if order == 2:
        wanted += [slope(slope(value, i), j) for i in range(size) for j in range(i + 1)]
    return tuple(jnp.where(weight > 0, weight * each(*eta), 0) for each in wanted)
