"""Grows a series along its time axis."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.timeseries import GARCH11RV, AutoRegressiveRV, EulerMaruyamaRV, RandomWalkRV
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.extra_ops import CumOp

from pymc_samplesize.errors import ModelError, SizeRefused, reraise_if_ours
from pymc_samplesize.model.graph.resize import resize, value_constants
from pymc_samplesize.model.graph.tools import among, shape_of
from pymc_samplesize.model.grow.by_rows import FUNCTION_FORM
from pymc_samplesize.model.grow.template import Known, Template
from pymc_samplesize.model.read.frozen import FrozenModel
from pymc_samplesize.model.read.parameters import Parameters
from pymc_samplesize.model.read.targets import Target
from pymc_samplesize.sizes import Point
from pymc_samplesize.wording import listed

# Where each kind of series has its number of steps among its inputs.
_STEPS = {AutoRegressiveRV: 3, RandomWalkRV: 2, GARCH11RV: 5, EulerMaruyamaRV: 1}
_ANY_AXIS = tuple(range(8))


def time_points(frozen: FrozenModel, grow: Any) -> int | None:
    """The length of the model's series, if the outcomes have one value for each time and ``grow`` allows that."""
    model, shape = frozen.model, frozen.observed_values(frozen.observed[0]).shape
    priors = {name: frozen.distribution(name) for name in frozen.theta}
    graphs = priors | {rv.name: frozen.copy([frozen.as_drawn(rv)])[0] for rv in frozen.observed}
    for node in toposort(list(graphs.values())):
        if type(node.op) in _STEPS:
            series = node.default_output()
            axis = series.ndim - node.op.ndim_supp
        elif isinstance(node.op, CumOp) and node.op.mode == "add" and node.outputs[0].ndim == 1:
            series, axis = node.outputs[0], 0
        else:
            continue
        length, name = shape_of(series)[axis], next((name for name, x in graphs.items() if x is series), None)
        is_latent = any(x.ndim and length - x.type.shape[0] in (0, 1) for x in among(frozen.theta.values(), [series]))
        if length not in shape or not (name or is_latent):
            continue
        # Several series side by side are rows, unless the time axis is asked for.
        if grow is None and (len(shape) == 1 or shape[0] == length):
            return length
        if isinstance(grow, str) and (
            grow == name or (grow in model.dim_lengths and model.dim_lengths[grow].eval(mode="FAST_COMPILE") == length)
        ):
            return length
    return None


class SeriesBuilder(Template):
    """Builds the model with any number of time points. Covariates must be constant or seasonal, so that they go on."""

    def __init__(self, frozen: FrozenModel, parameters: Parameters, target: Target, length: int) -> None:
        super().__init__(frozen, parameters, target)
        graphs = [*self._priors.values(), *(each.rv for each in self._observed), *self._potentials]
        self._steps = [node.inputs[_STEPS[type(node.op)]] for node in toposort(graphs) if type(node.op) in _STEPS]
        self.length, self._lengths = length, {length, length - 1, *(int(x.data) for x in self._steps)}
        self.local = [name for name, shape in parameters.shapes.items() if self._lengths & set(shape)]
        self._periods = {x: self._period(x.data) for x in value_constants(graphs) if self._lengths & set(x.data.shape)}
        if set(target.depends_on) & set(self.local):
            raise ModelError(
                f"The target depends on particular times of {listed(self.local)}, which are the ones being added. "
                f"Choose a target that all times share. {FUNCTION_FORM}"
            )
        self._prove()

    @property
    def held(self) -> list[str]:
        return [each.name for each in self._observed if not self._lengths & set(each.values.shape)]

    def _axis(self, array: np.ndarray) -> int:
        return next(axis for axis, length in enumerate(array.shape) if length in self._lengths)

    def _period(self, array: np.ndarray) -> int:
        x = np.moveaxis(array, self._axis(array), 0).astype(float)
        for period in np.flatnonzero(np.isclose(x, x[0]).reshape(len(x), -1).all(axis=1))[1:].tolist():
            if 2 * period <= len(x) and np.allclose(x[period:], x[:-period]):
                return period
        raise ModelError(
            "The series has a covariate or a trend that neither stays constant nor repeats, so its later values are "
            f"not known. {FUNCTION_FORM}"
        )

    def __call__(self, point: Point) -> pm.Model:
        [n] = point.values()
        if n <= self.length - min(self._lengths):
            raise SizeRefused(f"The series needs more than {n} time points.")
        lengths = {old: old + n - self.length for old in self._lengths}

        def continued(array: np.ndarray, period: int | None = None) -> np.ndarray:
            if not self._lengths & set(array.shape):
                return array
            old = array.shape[axis := self._axis(array)]
            return array.take(np.arange(lengths[old]) % (period or old), axis)

        new = {x: pt.constant(continued(x.data, period)) for x, period in self._periods.items()}
        new |= {x: pt.constant(lengths[int(x.data)], dtype="int64") for x in self._steps}

        def grown(graph: Variable, known: Known) -> Variable:
            return resize([graph], new | known, lengths, _ANY_AXIS)[0]

        return self._assembled(
            lambda name, known: grown(self._priors[name], known),
            lambda each, known: (grown(each.rv, known), continued),
            grown,
        )

    def _prove(self) -> None:
        """At its own length the model must keep its density, and at another it must have one."""
        refusal = ModelError(f"The series could not be rebuilt with another number of time points. {FUNCTION_FORM}")
        try:
            theta = {name: x[2] for name, x in self._parameters.probes.items()}
            own, rebuilt = (self._density_and_target(theta, x)[0] for x in (None, self({"n": self.length})))
            longer = self({"n": self.length + 7})
            theta = {name: x[2] for name, x in Parameters(FrozenModel(longer)).probes.items()}
            is_sound = np.isclose(own, rebuilt, rtol=1e-8) and not np.isnan(self._density_and_target(theta, longer)[0])
        # A wrong guess can fail anywhere in PyTensor or PyMC.
        except Exception as error:
            reraise_if_ours(error)
            raise refusal from error
        if not is_sound:
            raise refusal
