"""Stand-ins for operations that PyTensor would run once for each data set, or that must not run twice."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.timeseries import AutoRegressiveRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.graph import Apply, Op, Variable
from pytensor.graph.traversal import toposort
from pytensor.scan.op import Scan
from pytensor.tensor import TensorType
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from pymc_samplesize import progress
from pymc_samplesize.memory import Memory
from pymc_samplesize.model.graph.tools import among, flatten, is_black_box, rebuild, without_checks

_REJECTION_ROUNDS = 8
_MOST_REMEMBERED = 2**23
# Solvers written in Fortran or C often keep their state in globals.
_one_box_at_a_time = threading.RLock()

# Of a random generator, and of arrays that all have a leading batch axis.
type BatchFunction = Callable[..., Sequence[np.ndarray]]
# Makes a ``BatchFormula``.
type Compiler = Callable[[Sequence[Variable], Sequence[Variable]], Callable[..., list[np.ndarray]]]


class InBatches(Op):
    """Applies a ``BatchFunction``. The first input is a seed, and unless it ``is_batched`` none has a batch axis."""

    def __init__(self, function: BatchFunction, results: Sequence[TensorType], is_batched: bool = False) -> None:
        self.function, self._results, self._is_batched = function, results, is_batched

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [result() for result in self._results])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[Any]]) -> None:
        seeds, *arrays = inputs if self._is_batched else (np.asarray(x)[None] for x in inputs)
        size = max(map(len, (seeds, *arrays)))
        arrays = [np.broadcast_to(x, (size, *x.shape[1:])) for x in arrays]
        found = self.function(np.random.default_rng(seeds[0]), *arrays)
        for output, x, result in zip(outputs, found, self._results, strict=True):
            output[0] = np.asarray(x if self._is_batched else x[0], result.dtype)


def _applied(function: BatchFunction, inputs: Sequence[Variable], like: Sequence[Variable], is_random: bool) -> list:
    seed = pt.random.integers(0, 2**62, rng=pt.random.shared_rng(seed=0)) if is_random else pt.constant(0)
    return list(InBatches(function, [x.type for x in like]).make_node(seed, *inputs).outputs)


class Remembered(Op):
    """A black box that keeps its latest results, as each tile and each data set at one true value asks for them."""

    def __init__(self, node: Apply) -> None:
        self._node, self._known = node, Memory(_MOST_REMEMBERED)

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [x.type() for x in self._node.outputs])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[Any]]) -> None:
        key = hashlib.sha1(b"".join(x.tobytes() for x in inputs)).digest()
        if (found := self._known.get(key)) is None:
            progress.tick()
            results: list[list[Any]] = [[None] for _ in outputs]
            with _one_box_at_a_time:
                self._node.op.perform(self._node, [np.array(x) for x in inputs], results)
            found = [np.array(x, like.dtype) for [x], like in zip(results, node.outputs, strict=True)]
            if (size := 200 + sum(x.nbytes for x in found)) < _MOST_REMEMBERED:
                self._known.put(key, found, size)
        for output, x in zip(outputs, found, strict=True):
            output[0] = x


def stand_in(compiler: Compiler, node: Apply, inputs: list[Variable]) -> Sequence[Variable] | None:
    """The outputs of a node that has a faster form here."""
    op = node.op
    if is_black_box(node):
        return Remembered(node).make_node(*inputs).outputs
    if (
        isinstance(op, TruncatedRV)
        and isinstance(op.base_rv_op, RandomVariable)
        and not any(op.base_rv_op.ndims_params)
    ):
        _, size, *given = inputs
        spread = [pt.broadcast_to(x, tuple(size[i] for i in range(node.outputs[0].ndim))) for x in given]
        made = _applied(_Truncated(compiler, op.base_rv_op, given), spread, node.outputs[:1], is_random=True)
    elif isinstance(op, AutoRegressiveRV) and node.default_output().ndim == 1:
        made = _applied(partial(_autoregression, op.constant_term), inputs[:4], node.outputs[1:], is_random=True)
    elif isinstance(op, Scan) and _Loop.can_run(node):
        given, like = ([x for x in xs if not isinstance(x.type, RandomType)] for xs in (inputs, node.outputs))
        made = _applied(_Loop(compiler, op), given, like, is_random=len(given) < len(inputs))
    else:
        return None
    return [pt.random.shared_rng(seed=0) if isinstance(x.type, RandomType) else made.pop(0) for x in node.outputs]


def _autoregression(
    has_constant: bool, rng: np.random.Generator, rho: np.ndarray, sd: np.ndarray, first: np.ndarray, steps: np.ndarray
) -> list[np.ndarray]:
    # SciPy's filters take a while to import.
    from scipy.signal import lfilter, lfiltic

    shocks = rng.normal(size=(int(steps[0]), len(rho))).T * sd[:, None] + has_constant * rho[:, :1]
    lags = np.broadcast_to(rho[:, int(has_constant) :], first.shape)
    series = []
    for own, start, weights in zip(shocks, first, np.column_stack([np.ones(len(rho)), -lags]), strict=True):
        series.append(np.r_[start, lfilter([1], weights, own, zi=lfiltic([1], weights, start[::-1]))[0]])
    return [np.array(series)]


class _Loop:
    """A ``Scan`` whose every step is taken for the whole batch."""

    def __init__(self, compiler: Compiler, op: Scan) -> None:
        info = op.info
        self._sequences, self._taps, self._others = info.n_seqs, info.tap_array, info.n_nit_sot
        copies = {x: x.type() for x in op.inner_inputs}
        inputs, outputs = (
            [x for x in xs if not isinstance(x.type, RandomType)]
            for xs in (copies.values(), rebuild(op.inner_outputs, copies))
        )
        self._step = compiler(inputs, outputs)

    @staticmethod
    def can_run(node: Apply) -> bool:
        op = node.op
        untraced = op.outer_untraced_sit_sot(node.inputs)
        if op.info.as_while or op.info.n_mit_mot or not all(isinstance(x.type, RandomType) for x in untraced):
            return False
        copies = {x: x.type() for x in op.inner_inputs}
        steps = toposort(flatten(rebuild(op.inner_outputs, copies)))
        # A draw whose size changes from step to step, as in an LKJ prior, cannot be batched.
        return not among(copies.values(), [x.inputs[1] for x in steps if isinstance(x.op, RandomVariable)])

    def __call__(self, rng: np.random.Generator, steps: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
        sequences, rest = arrays[: self._sequences], arrays[self._sequences :]
        states, constants = [np.array(x) for x in rest[: len(self._taps)]], rest[len(self._taps) + self._others :]
        others = []
        for t in range(int(steps[0])):
            earlier = [x[:, t + tap - min(taps)] for x, taps in zip(states, self._taps, strict=True) for tap in taps]
            found = self._step(len(steps), *(x[:, t] for x in sequences), *earlier, *constants, rng=rng)
            for x, taps, new in zip(states, self._taps, found, strict=False):
                x[:, t - min(taps)] = new
            others.append(found[len(states) :])
        return [*states, *(np.stack(each, axis=1) for each in zip(*others, strict=True))]


class _Truncated:
    """Draws by rejection, and inverts the distribution function where that keeps failing."""

    def __init__(self, compiler: Compiler, op: RandomVariable, given: Sequence[Variable]) -> None:
        self._op, self._is_discrete = op, not op.dtype.startswith("float")
        parameters, value = [pt.scalar(dtype=x.dtype) for x in given[:-2]], pt.dscalar()
        base = op.make_node(pt.random.shared_rng(seed=0), None, *parameters).default_output()
        self._tails = cache(
            lambda: compiler([*parameters, value], without_checks([pm.logcdf(base, value), pm.logccdf(base, value)]))
        )

    def __call__(self, rng: np.random.Generator, *arrays: np.ndarray) -> list[np.ndarray]:
        *parameters, low, high = (x.ravel() for x in arrays)
        found, pending = np.zeros(len(low)), np.arange(len(low))
        for _ in range(_REJECTION_ROUNDS):
            found[pending] = self._op.rng_fn(rng, *(x[pending] for x in parameters), (len(pending),))
            if not len(pending := pending[(found[pending] < low[pending]) | (found[pending] > high[pending])]):
                break
        else:
            found[pending] = self._inverted([x[pending] for x in parameters], low[pending], high[pending], rng)
        return [found.reshape(arrays[0].shape)]

    def _inverted(
        self, parameters: list[np.ndarray], low: np.ndarray, high: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        def tails(x: np.ndarray, at: Any = slice(None)) -> np.ndarray:
            return np.array(self._tails()(len(x), *(each[at] for each in parameters), x))

        low, high = (low - self._is_discrete).clip(-1e15), high.astype(float).clip(max=1e15)
        start, end, share = tails(low), tails(high), rng.random(len(low))
        wanted = np.logaddexp(start + np.log(share), end + np.log1p(-share))
        # The smaller tail keeps its digits.
        is_upper, pending = wanted[1] < wanted[0], np.arange(len(low))
        for step in range(64):
            a, b = low[pending], high[pending]
            middle = np.sinh((np.arcsinh(a) + np.arcsinh(b)) / 2)
            if self._is_discrete:
                middle = np.floor(middle).clip(a + 1, np.minimum(b - 1, a + 2**step))
            below, above = tails(middle, pending)
            is_short = np.where(is_upper[pending], above > wanted[1, pending], below < wanted[0, pending])
            low[pending], high[pending] = np.where(is_short, middle, a), np.where(is_short, b, middle)
            if not len(pending := pending[high[pending] - low[pending] > self._is_discrete]):
                break
        return high
