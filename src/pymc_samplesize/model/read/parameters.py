"""The free variables as one unconstrained vector z, with the analysis prior on it."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.random.basic import BernoulliRV, CategoricalRV

from pymc_samplesize.model.graph.private import is_default_transform
from pymc_samplesize.model.graph.to_numpy import PYTHON, BatchFormula, Formula
from pymc_samplesize.model.graph.tools import among, as_built, flatten, rebuild, shape_of, wide
from pymc_samplesize.model.read.frozen import FrozenModel, stable_density

type Values = dict[str, np.ndarray]


def as_pieces(vector: Variable, variables: Sequence[Variable]) -> dict[Variable, Variable]:
    """Each variable as its part of a vector that holds them end to end."""
    pieces, start = {}, 0
    for x in variables:
        stop = start + math.prod(x.type.shape)
        pieces[x] = (vector[start:stop].reshape(x.type.shape) if x.ndim else vector[start]).astype(x.dtype)
        start = stop
    return pieces


class _ManyDraws:
    """In place of a ``BatchFormula``: an LKJ prior has a loop inside, but PyMC can draw many at once."""

    vectorised = True

    def __init__(self, prior: Variable) -> None:
        size = pt.lscalar()
        self._formula = Formula([size], [change_dist_size(prior, (size,), expand=True)])

    def __call__(self, size: int, *_: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        return self._formula(size, rng=rng)


class Parameters:
    """Moves batches of parameter values between their own scale (theta) and z.

    ``values`` has an input for each variable's part of z, and ``factors`` the log prior's factors in terms of those.
    """

    def __init__(self, frozen: FrozenModel) -> None:
        self._model = model = frozen.model
        self.theta = frozen.theta
        self.names = list(self.theta)
        self.shapes = {name: variable.type.shape for name, variable in self.theta.items()}
        self.priors = {name: frozen.distribution(name) for name in self.names}
        self.parents = {name: self.names_in([prior]) for name, prior in self.priors.items()}
        self.discrete = [name for name in self.names if not self.theta[name].type.dtype.startswith("float")]
        self.improper = [
            name
            for name, prior in self.priors.items()
            if any(isinstance(node.op, FlatRV | HalfFlatRV) for node in toposort([prior]))
        ]
        self.in_potentials = {p.name: self.names_in([frozen.factor(p)]) for p in frozen.potentials}
        self.determined = {
            x.name: [rv.name for rv in ancestors([x], frozen.free) if rv in frozen.free] for x in model.deterministics
        }
        self.written_dims = {name: tuple(model.named_vars_to_dims.get(name) or ()) for name in self.names}
        self.dims = {name: dims for name, dims in self.written_dims.items() if dims and None not in dims}
        self.coords = {dim: labels for dim, labels in model.coords.items() if labels is not None}

        transforms = [model.rvs_to_transforms.get(rv) for rv in frozen.free]
        self.custom_transforms = [
            rv.name
            for rv, transform in zip(frozen.free, transforms, strict=True)
            if transform is not None and not is_default_transform(transform, self.priors[rv.name])
        ]
        self._unconstrained = frozen.copy(
            [
                rv if transform is None else transform.forward(rv, *rv.owner.inputs)
                for rv, transform in zip(frozen.free, transforms, strict=True)
            ]
        )
        shapes = [shape_of(variable) for variable in self._unconstrained]
        edges = np.cumsum([0, *(int(np.prod(shape)) for shape in shapes)]).tolist()
        self.size = edges[-1]
        self.slices = dict(zip(self.names, map(slice, edges, edges[1:]), strict=False))
        self.z = pt.tensor("z", dtype="float64", shape=(self.size,))
        self.values = {
            name: pt.tensor(dtype=wide(model.rvs_to_values[rv].dtype), shape=shape)
            for name, rv, shape in zip(self.names, frozen.free, shapes, strict=True)
        }
        written = [model.rvs_to_values[rv] for rv in frozen.free]
        stand_ins = {value: x.astype(value.dtype) for value, x in zip(written, self.values.values(), strict=True)}
        with as_built(model.free_RVs):
            of_values = model.replace_rvs_by_values(frozen.free)
        self._of_values = {
            variable: pt.specify_shape(value, variable.type.shape).astype(variable.type.dtype)
            for variable, value in zip(self.theta.values(), frozen.copy(of_values, stand_ins), strict=True)
        }
        factors = frozen.copy(frozen.log_densities([*frozen.free, *frozen.potentials]), stand_ins)
        self.factors = dict(zip([*self.names, *self.in_potentials], factors, strict=True))
        pieces = as_pieces(self.z, list(self.values.values()))
        self._of_z = dict(zip(self._of_values, rebuild(list(self._of_values.values()), pieces), strict=True))
        terms = rebuild(factors, pieces)
        self._factors, self._prior_terms = terms, [term.sum() for term in terms]
        self._draw: dict[str, BatchFormula | _ManyDraws] = {}
        self.collected: list[Variable] = []
        self.in_collected: list[str] = []
        self.collected_names = [x.name for x in frozen.collected]
        self.collected_values = sum(frozen.observed_values(x).size for x in frozen.collected if x in model.observed_RVs)

    @property
    def has_data(self) -> bool:
        """Whether the prior holds more than the free variables' own distributions."""
        return bool(self.collected or self.in_potentials)

    def dim_of(self, name: str, axis: int) -> str | None:
        dims = self.written_dims[name]
        return dims[axis] if axis < len(dims) else None

    def names_in(self, outputs: list[Variable]) -> list[str]:
        return [variable.name for variable in among(self.theta.values(), outputs)]

    def in_terms_of_z(self, outputs: list[Variable]) -> list[Variable]:
        return rebuild(outputs, self._of_z)

    def in_terms_of_values(self, outputs: list[Variable]) -> list[Variable]:
        return rebuild(outputs, self._of_values)

    @cached_property
    def log_prior(self) -> Variable:
        """The log density of z under the analysis prior, given any data already ``collected``."""
        return stable_density([pt.add(*self._prior_terms, *self.collected, 0.0)])[0]

    @property
    def written(self) -> list[Variable]:
        """The prior's factors as PyMC writes them, and the variables, in terms of z. They are quick to compare."""
        return flatten([*self.written_factors, *self._of_z.values()])

    @property
    def written_factors(self) -> list[Variable]:
        return flatten([*self._factors, *self.collected])

    def categories(self, name: str) -> int | None:
        """How many values a Bernoulli or Categorical variable takes."""
        node = self.priors[name].owner
        if isinstance(node.op, CategoricalRV):
            return shape_of(node.op.dist_params(node)[0])[-1]
        return 2 if isinstance(node.op, BernoulliRV) else None

    def ordered(self, theta: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        return [theta[name] for name in self.names]

    def to_z(self, theta: Mapping[str, np.ndarray]) -> np.ndarray:
        size = len(theta[self.names[0]])
        pieces = self._to_z(size, *self.ordered(theta))
        return np.concatenate([piece.reshape(size, -1) for piece in pieces], axis=1, dtype=float)

    def to_theta(self, z: np.ndarray) -> Values:
        return dict(zip(self.names, self._to_theta(len(z), z), strict=True))

    def log_prior_terms(self, z: np.ndarray) -> Values:
        """Each free variable's log density given its parents, and then each Potential."""
        return dict(zip([*self.names, *self.in_potentials], self._terms(len(z), z), strict=True))

    def forget_prior(self) -> None:
        """Drop what was worked out from the prior, after one of its hyperparameters has changed."""
        for name in ("forward_draws", "prior_precision"):
            vars(self).pop(name, None)

    def draw(self, name: str, size: int, theta: Values, rng: np.random.Generator) -> np.ndarray:
        """Draw one variable forward from its prior, given its parents in ``theta``."""
        parents = self.parents[name]
        if name not in self._draw:
            self._draw[name] = BatchFormula([self.theta[p] for p in parents], [self.priors[name]])
            if not self._draw[name].vectorised and not parents and "lkj" in str(self.priors[name].owner.op).lower():
                self._draw[name] = _ManyDraws(self.priors[name])
        return self._draw[name](size, *(theta[p] for p in parents), rng=rng)[0]

    def draws_quickly(self, name: str) -> bool:
        return name not in self._draw or self._draw[name].vectorised

    @cached_property
    def probes(self) -> Values:
        """Unremarkable values, from spread to nearly central, at which to compare graphs."""
        rng = np.random.default_rng(0)
        scales = np.array([1.0, 0.5, 0.1, 1e-2, 1e-4])[:, None]
        z = scales * rng.normal(size=(len(scales), self.size))
        z[1] = np.abs(z[1])
        for name in self.discrete:
            at = self.slices[name]
            z[:, at] = self.draw(name, len(z), self.to_theta(z), rng).reshape(len(z), -1)
        return self.to_theta(z)

    @cached_property
    def initial(self) -> np.ndarray:
        """Where ``pm.sample`` would start, but for a little noise that breaks any symmetry."""
        model, probe = self._model, self.to_z(self.probes)[-1]
        with as_built(model.free_RVs), pytensor.config.change_flags(mode=PYTHON):
            point = model.initial_point(random_seed=0)
        z = np.concatenate([np.ravel(point[model.rvs_to_values[model[name]].name]) for name in self.names], dtype=float)
        for name in self.discrete:
            probe[self.slices[name]] = 0
        return np.where(np.isfinite(z), z, 0) + probe

    @cached_property
    def forward_draws(self) -> tuple[np.ndarray, list[str]]:
        """Rough draws of z from the analysis prior, and the variables for which a probe had to stand in."""
        rng, size = np.random.default_rng(0), int(np.clip(2**20 // self.size, 64, 512))
        theta = {name: np.repeat(values[-1:], size, axis=0) for name, values in self.probes.items()}
        undrawn = []
        for name in self.names:
            try:
                theta[name] = self.draw(name, size, theta, rng)
            except (NotImplementedError, ValueError):
                undrawn.append(name)
        return self.to_z(theta), undrawn

    @cached_property
    def prior_precision(self) -> np.ndarray:
        """The inverse squared spread of each entry of z under the analysis prior, or 0 where it is unknown."""
        z, undrawn = self.forward_draws
        low, high = np.quantile(np.nan_to_num(z, posinf=1e100, neginf=-1e100), [0.16, 0.84], axis=0)
        precision = np.divide(4, (high - low) ** 2, out=np.zeros(self.size), where=high > low)
        for name in undrawn:
            precision[self.slices[name]] = 0
        return precision

    @cached_property
    def _to_z(self) -> BatchFormula:
        return BatchFormula(list(self.theta.values()), self._unconstrained)

    @cached_property
    def _to_theta(self) -> BatchFormula:
        return BatchFormula([self.z], list(self._of_z.values()))

    @cached_property
    def _terms(self) -> BatchFormula:
        return BatchFormula([self.z], stable_density(self._prior_terms))
