"""The log posterior density of batches of data sets, and its derivatives, compiled once by JAX."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from pytensor.graph import Variable

from pymc_samplesize import progress
from pymc_samplesize.data.batch import Batch, Tiles
from pymc_samplesize.errors import reraise_if_ours
from pymc_samplesize.model.graph.to_jax import compiler_options, to_jax, with_live
from pymc_samplesize.model.read.functions import ModelFunctions
from pymc_samplesize.model.read.latent import Centring
from pymc_samplesize.model.read.terms import LikelihoodTerm

MANY = 12
_VALUES_HELD = 2**21
_AHEAD = 2


class NotDifferentiable(Exception):
    """JAX cannot evaluate or differentiate this model."""


def translated(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Callable[..., Sequence[jax.Array]]:
    try:
        return to_jax(inputs, outputs)
    except NotImplementedError as error:
        raise NotDifferentiable(str(error).splitlines()[0]) from error


class Kernel:
    """A function of one item, compiled once for a fixed number of items."""

    def __init__(
        self, function: Callable[..., Any], width: int, example: Sequence[tuple[tuple, Any]], live: list
    ) -> None:
        self.width, self._live = width, live
        self._function = function
        self._arguments = [jax.ShapeDtypeStruct((width, *shape), dtype) for shape, dtype in example]
        self._lock = threading.Lock()
        self._compiled: Any = None

    def compile(self) -> Any:
        with self._lock, jax.enable_x64(True):
            if self._compiled is None:
                # Any operation of the user's can lack a JAX form or a derivative, and fail in its own way.
                try:
                    function = jax.jit(with_live(jax.vmap(self._function), self._live))
                    lowered = function.lower(self._live_values(), *self._arguments)
                    self._values_per_call = sum(math.prod(x.shape) for x in lowered.out_info)
                    self._compiled = lowered.compile(compiler_options())
                except Exception as error:
                    reraise_if_ours(error)
                    raise NotDifferentiable(str(error).strip().splitlines()[0]) from error
            return self._compiled

    def _live_values(self) -> list[np.ndarray]:
        return [variable.get_value() for variable in self._live]

    def cut(self, *arrays: np.ndarray) -> list[list[np.ndarray]]:
        """The arguments of each call that these items take. The last is filled up with copies."""
        calls = [[x[at : at + self.width] for x in arrays] for at in range(0, len(arrays[0]), self.width)]
        if lacking := -len(arrays[0]) % self.width:
            calls[-1] = [np.concatenate([x, np.broadcast_to(x[:1], (lacking, *x.shape[1:]))]) for x in calls[-1]]
        return calls

    def joined(self, count: int, calls: Sequence[Sequence[Any]]) -> list[np.ndarray]:
        """The results of those calls, for the first ``count`` items."""
        compiled, live = self.compile(), self._live_values()
        with jax.enable_x64(True):
            results = [compiled(live, *arguments) for arguments in calls]
        return [np.concatenate(list(map(np.asarray, each)))[:count] for each in zip(*results, strict=True)]

    def each(self, points: np.ndarray, data: Tiles) -> np.ndarray:
        """The first result, for every tile of every data set."""
        calls = self._calls(points, data, np.arange(len(points)), 0, len(points) * data.count)
        return np.concatenate([call[0] for call in calls])

    def _calls(
        self, points: np.ndarray, data: Tiles | None, index: Any, first: int, stop: int
    ) -> Iterator[list[np.ndarray]]:
        compiled, count, live = self.compile(), data.count if data else 1, self._live_values()
        under_way: deque = deque()
        for at in range(first, stop, self.width):
            progress.tick()
            owners, tiles = np.divmod(np.minimum(np.arange(at, at + self.width), stop - 1), count)
            with jax.enable_x64(True):
                results = compiled(live, points[owners], *(data.gather(index[owners], tiles) if data else ()))
            # JAX works in the background, so it need not wait while the next arguments are gathered.
            under_way.append((results, stop - at))
            while len(under_way) > (_AHEAD if at + self.width < stop else 0):
                results, used = under_way.popleft()
                yield [np.asarray(x)[:used] for x in results]

    def summed(self, points: np.ndarray, data: Tiles | None = None, index: Any = None) -> list[np.ndarray]:
        """Evaluate at one point, or set of points, for each data set, and add up over its tiles."""
        self.compile()
        count = data.count if data else 1
        # The order of each sum must not depend on the other data sets, or a plan would depend on the batch size.
        held, totals = max(1, _VALUES_HELD // self._values_per_call) * self.width // count, []
        for first in range(0, len(points), max(held, 1)):
            calls = self._calls(points, data, index, first * count, min(first + max(held, 1), len(points)) * count)
            if held:
                columns = map(np.concatenate, zip(*calls, strict=True))
                totals.append([x.reshape(-1, count, *x.shape[1:]).sum(axis=1) for x in columns])
            else:
                sums = ([x.sum(axis=0, keepdims=True) for x in call] for call in calls)
                totals.append(reduce(lambda a, b: list(map(np.add, a, b)), sums))
        return [np.concatenate(each) for each in zip(*totals, strict=True)]


def _weighted(rows: Callable[..., jax.Array], z: jax.Array, weights: jax.Array, *data: jax.Array) -> jax.Array:
    return weights * jnp.where(weights > 0, rows(z, *data), 0)


def _sum(function: Callable[..., jax.Array], *arguments: jax.Array) -> jax.Array:
    return function(*arguments).sum()


def _with_derivatives(function: Callable[..., jax.Array], z: jax.Array, *data: jax.Array) -> tuple:
    def with_gradient(z: jax.Array) -> tuple:
        value, gradient = jax.value_and_grad(function)(z, *data)
        return gradient, (value, gradient)

    hessian, (value, gradient) = jax.jacfwd(with_gradient, has_aux=True)(z)
    return value, gradient, hessian


def _at_points(function: Callable[..., jax.Array], points: jax.Array, *data: jax.Array) -> tuple:
    return (jax.vmap(lambda z: function(z, *data))(points),)


def _row_scores(rows: Callable[..., jax.Array], z: jax.Array, weights: jax.Array, *data: jax.Array) -> tuple:
    by_row = jax.jacfwd(lambda z: rows(z, *data).reshape(len(weights), -1).sum(axis=1))(z)
    return (jnp.where(weights[:, None] > 0, by_row, 0),)


def _scores(rows: Callable[..., jax.Array], z: jax.Array, weights: jax.Array, *data: jax.Array) -> tuple:
    [scores] = _row_scores(rows, z, weights, *data)
    return weights @ scores, (scores.T * weights) @ scores


def _first(function: Callable[..., Sequence[jax.Array]], *arguments: jax.Array) -> jax.Array:
    return function(*arguments)[0]


class Density:
    """Raises ``NotDifferentiable`` where JAX cannot serve.

    Attributes
    ----------
    log_prior : callable
        Of z, for use inside JAX.
    log_likelihoods : list of callable
        For each term, of z and one tile's ``Tiles.arrays``, for use inside JAX.
    """

    def __init__(self, functions: ModelFunctions) -> None:
        parameters = functions.parameters
        if parameters.discrete:
            raise NotDifferentiable(f"'{parameters.discrete[0]}' is discrete")
        self._functions = functions
        self.size = size = parameters.size
        self.log_prior = partial(_first, translated([parameters.z], [parameters.log_prior]))
        rows = [
            partial(_first, translated([parameters.z, *p.inputs, *p.outcomes], parameters.in_terms_of_z([p.factors])))
            for p in functions.terms
        ]
        self.log_likelihoods = [partial(_sum, partial(_weighted, each)) for each in rows]
        self._set = points = 16 if size <= MANY else 32
        one, many = [((size,), "float64")], [((points, size), "float64")]

        self.live = functions.live
        kernel = partial(Kernel, live=self.live)

        def width(cost: int) -> int:
            # Wider calls would outgrow a processor's cache, but each call to an accelerator has a high cost.
            wider = 0 if jax.default_backend() == "cpu" else 4
            return 2 ** int(np.clip(np.rint(17 + wider - np.log2(cost)), 1, 8 + wider))

        def kernels(of: Callable, of_terms: Sequence[Callable], z: list, cost: int) -> list[Kernel]:
            return [
                kernel(
                    partial(of, function),
                    width(cost * max(16, term.tile * term.values_per_row)),
                    z + _tile_types(term),
                )
                for function, term in zip(of_terms, functions.terms, strict=True)
            ]

        self._prior_derivatives = kernel(
            partial(_with_derivatives, self.log_prior), width(size**2 + 1000 + size * parameters.collected_values), one
        )
        self._prior_points = kernel(
            partial(_at_points, self.log_prior), width(points * (size + parameters.collected_values + 16)), many
        )
        self._derivatives = kernels(_with_derivatives, self.log_likelihoods, one, max(8, size // 2))
        self._points = kernels(_at_points, self.log_likelihoods, many, points // 2)
        self._scores = kernels(_scores, rows, one, max(8, size // 2))
        self._row_scores = kernels(_row_scores, rows, one, max(8, size // 2))

    @cached_property
    def centring(self) -> tuple[Centring, Callable[[jax.Array], Sequence[jax.Array]]]:
        """The group effects, and their locations and log scales as a JAX function of z."""
        found = self._functions.latent.centring
        return found, to_jax([self._functions.parameters.z], found.graphs)

    def compile(self, *, points: bool) -> None:
        """Compile side by side what will be needed. A kernel that fails says so when it is used."""
        kernels = [*self._derivatives, *self._scores, self._prior_derivatives]
        with ThreadPoolExecutor(2) as pool:
            for kernel in kernels + [*self._points, self._prior_points] * points:
                pool.submit(kernel.compile)

    def prior_derivatives(self, z: np.ndarray) -> list[np.ndarray]:
        return self._prior_derivatives.summed(z)

    def derivatives(self, z: np.ndarray, data: Batch) -> list[np.ndarray]:
        """The log density, gradient and Hessian at one point for each data set."""
        return self._total(self._prior_derivatives, self._derivatives, z, data)

    def at_points(self, points: np.ndarray, data: Batch) -> np.ndarray:
        """At (data sets, points, size): a multiple of 16 points, or of 32 with ``MANY`` parameters."""
        sets = points.reshape(-1, self._set, self.size)
        owners = np.repeat(np.arange(len(data)), len(sets) // len(data))
        return self._total(self._prior_points, self._points, sets, data.take(owners))[0].reshape(points.shape[:2])

    def scores(self, z: np.ndarray, data: Batch) -> list[list[np.ndarray]]:
        """For each term, the weighted sums over rows of the score and of its outer product."""
        return [k.summed(z, tiles, data.index) for k, tiles in zip(self._scores, data.terms, strict=True)]

    def row_scores(self, term: int, z: np.ndarray, tiles: Tiles) -> np.ndarray:
        """As (data sets, rows, size)."""
        return self._row_scores[term].each(z, tiles).reshape(len(z), -1, self.size)

    @staticmethod
    def _total(prior: Kernel, kernels: list[Kernel], z: np.ndarray, data: Batch) -> list[np.ndarray]:
        terms = [kernel.summed(z, tiles, data.index) for kernel, tiles in zip(kernels, data.terms, strict=True)]
        return [sum(each[1:], each[0]) for each in zip(prior.summed(z), *terms, strict=True)]


def _tile_types(term: LikelihoodTerm) -> list[tuple[tuple, Any]]:
    return [((term.tile,), "float64"), *((x.type.shape, x.dtype) for x in (*term.inputs, *term.outcomes))]
