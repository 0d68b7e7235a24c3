"""Grows a hierarchical model by whole groups: each new one gets new effects and brings its rows along."""

import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

from pymc_samplesize.attrition import Attrition
from pymc_samplesize.data.attrition import visit_numbers
from pymc_samplesize.data.nesting import Axis, Copies
from pymc_samplesize.errors import ModelError, reraise_if_ours
from pymc_samplesize.model.graph.resize import resize, value_constants
from pymc_samplesize.model.graph.rewrites import simplified
from pymc_samplesize.model.graph.to_numpy import Formula
from pymc_samplesize.model.graph.tools import is_array
from pymc_samplesize.model.grow.by_rows import FUNCTION_FORM
from pymc_samplesize.model.grow.group_copies import GroupCopier
from pymc_samplesize.model.grow.options import GrowthOptions
from pymc_samplesize.model.grow.template import Known, Template
from pymc_samplesize.model.grow.visits import in_long_form, times_of
from pymc_samplesize.model.read.frozen import FrozenModel, resolve_name, stable_density
from pymc_samplesize.model.read.groupings import Groupings
from pymc_samplesize.model.read.latent import LatentStructure
from pymc_samplesize.model.read.observed import refuse_bounds_from_outcomes
from pymc_samplesize.model.read.outcome import Observed
from pymc_samplesize.model.read.parameters import Parameters
from pymc_samplesize.model.read.targets import Target
from pymc_samplesize.sizes import GROUP_SIZE, Point
from pymc_samplesize.wording import listed


def local_axes(frozen: FrozenModel, latent: LatentStructure, grow: object) -> dict[str, int]:
    """The free variables that ``grow`` lengthens, and along which axis."""
    model = frozen.model
    if grow is None:
        grow = next(iter(model.named_vars_to_dims.get(frozen.observed[0].name) or ()), None)
    if not isinstance(grow, str):
        return {}
    if grow not in model.dim_lengths and (name := resolve_name(grow, list(frozen.theta))) and frozen.theta[name].ndim:
        return latent.like(name)
    return latent.along(grow)


class GroupBuilder(Template):
    """Builds the model with any numbers of groups, once it has shown that it can rebuild the template.

    ``factors`` gives, by name, the variables along each grouping that grows. One that is nested in the first does not
    grow of itself: it is then what the size of a group counts. After a pilot, the model's own groups come first.

    Attributes
    ----------
    groups : dict
        The template's number of each factor's groups.
    local : list of str
        The variables that grow.
    """

    def __init__(
        self,
        frozen: FrozenModel,
        parameters: Parameters,
        target: Target,
        factors: Mapping[str, Mapping[str, int]],
        options: GrowthOptions,
    ) -> None:
        super().__init__(frozen, parameters, target, options.censoring)
        for each in self._observed:
            refuse_bounds_from_outcomes(each)
        lengths = {name: next(parameters.shapes[x][at] for x, at in local.items()) for name, local in factors.items()}
        columns = self._to_long_form(next(iter(lengths.values()))) if isinstance(options.dropout, Attrition) else None
        graphs = [*(each.rv for each in self._observed), *self._priors.values(), self._target]
        self._inner = _nested_factor(parameters, graphs, factors)
        self.groups = {name: length for name, length in lengths.items() if name != self._inner}
        self._groupings = groupings = Groupings(parameters, graphs, [factors[name] for name in self.groups])
        self.local = [name for name in parameters.names if name in groupings.variables]
        if shared := [x for x in frozen.collected if set(parameters.in_potentials[x.name]) & set(self.local)]:
            raise ModelError(
                f"'{shared[0].name}' is collected, but depends on the groups that grow. Give the groups in hand "
                "effects of their own, or use Design.from_pilot to add groups to those that the model holds."
            )
        grown = [*(each.rv for each in self._observed), *(self._priors[name] for name in self.local), self._target]
        constants = {x: groupings.along(x.data.shape, x) for x in value_constants(grown)}
        constants |= {x.weights: groupings.along(x.values.shape, x.rv) for x in self._observed if x.weights is not None}
        self._constants = {x: axes for x, axes in constants.items() if axes}
        self._copier = GroupCopier(groupings, self._constants, options.after_pilot)
        self._copies = lru_cache(maxsize=2)(self._study)
        outcomes = [groupings.along(each.values.shape, each.rv).get(0) for each in self._observed]
        self._rows = max((x for x in outcomes if x and x.parents), key=lambda x: x.length, default=None)
        self._within = self._rows if len(groupings.roots) == 1 and len(groupings.axes) == 2 else None
        if self._inner:
            name, at = next(iter(factors[self._inner].items()))
            self._within = groupings.variables[name][at]
        self._visits = self._visit_numbers(options.dropout, columns) if isinstance(options.dropout, Attrition) else None
        with warnings.catch_warnings(action="ignore"):
            self._prove()

    def __call__(self, point: Point) -> pm.Model:
        return self._build(self._copies(tuple(point.items())))

    def _study(self, sizes: tuple[tuple[str, int], ...]) -> Copies:
        point = dict(sizes)
        size = point.get(GROUP_SIZE) if GROUP_SIZE not in self.groups else None
        return self._copier.study([point[name] for name in self.groups], self._within, size)

    def for_each_row(self, values: np.ndarray, point: Point) -> np.ndarray:
        """The values of the template's rows, or of their groups, for the rows of a study."""
        axis = self._groupings.along(values.shape).get(0)
        if self._rows and axis in self._rows.parents and not any(len(x.values) == len(values) for x in self._observed):
            values = values[self._rows.parents[axis]]
        return self._taken(values, self._copies(tuple(point.items())))

    def visits(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """The subject and the visit of each of a study's rows."""
        assert self._rows and self._visits is not None
        copies = self._copies(tuple(point.items()))
        return copies.groups(self._rows, self._subjects), self._visits[copies.entries(self._rows)]

    @property
    def rows(self) -> tuple[str, float] | None:
        """What the groups share out, and how many each has on average, if that can be changed."""
        if self._within is None or (self._visits is not None and not self._inner):
            return None
        name = self._inner or next(x.name for x in self._observed if x.values.shape[:1] == (self._within.length,))
        return name, self._within.length / self._groupings.roots[0].length

    @property
    def held(self) -> list[str]:
        return [each.name for each in self._observed if not self._groupings.along(each.values.shape)]

    def collected(self) -> dict[str, np.ndarray]:
        """The pilot's observed values, which come first in every study."""
        return {each.name: each.values for each in self._observed if any(self._copier.own.values())}

    def _to_long_form(self, subjects: int) -> np.ndarray | None:
        """Gives each row's visit, if the outcomes were a table."""
        columns = None
        for i, each in enumerate(self._observed):
            if each.values.ndim > 1 and subjects in each.values.shape:
                self._observed[i], columns = in_long_form(each, subjects)
        return columns

    def _visit_numbers(self, attrition: Attrition, columns: np.ndarray | None) -> np.ndarray:
        root, name = self._groupings.roots[0], attrition.subject
        self._subjects = root if name is None else self._axis_named(name)
        if self._rows is None or self._subjects not in self._rows.parents:
            raise ModelError(f"Attrition needs several rows for each group of {name or next(iter(self.groups))!r}.")
        times = (
            times_of(self._frozen, self._observed, attrition.time, self._rows.length) if columns is None else columns
        )
        visits = visit_numbers(times, self._rows.parents[self._subjects])
        for variable, axes in self._groupings.variables.items() if name is None else ():
            for inner in (
                self._rows.parents[x] for x in axes.values() if root in x.parents and x in self._rows.parents
            ):
                if len(np.unique(np.column_stack([inner, visits]), axis=0)) > len(np.unique(inner)):
                    raise ModelError(
                        f"The groups of '{variable}' also come to several visits, so say who leaves: pass "
                        f"subject={variable!r} to Attrition, or subject={next(iter(self.groups))!r}."
                    )
        return visits

    def _axis_named(self, name: str) -> Axis:
        local = local_axes(self._frozen, LatentStructure(self._parameters, []), name)
        found = [self._groupings.variables.get(variable, {}).get(at) for variable, at in local.items()]
        if not (axis := next(filter(None, found), None)):
            raise ModelError(f"Attrition's subject={name!r} must name the groups that grow, or groups nested in them.")
        return axis

    @property
    def empty_groups(self) -> int:
        root = self._groupings.roots[0]
        members = [x.parents[root] for x in self._groupings.axes if root in x.parents]
        return root.length - len(np.unique(np.concatenate(members))) if members else 0

    def _taken(self, array: np.ndarray, copies: Copies, axes: Mapping[int, Axis] | None = None) -> np.ndarray:
        for at, axis in (self._groupings.along(array.shape) if axes is None else axes).items():
            array = array.take(copies.entries(axis), at)
        return array

    def _build(self, copies: Copies) -> pm.Model:
        groupings, new = self._groupings, dict[Variable, Variable]()
        for constant, axes in self._constants.items():
            if constant in groupings.indices:
                groups = copies.groups(*groupings.indices[constant])
                new[constant] = pt.constant(groups.reshape([-1 if x > 1 else 1 for x in constant.data.shape]))
            else:
                new[constant] = pt.constant(self._taken(constant.data, copies, axes))

        def lengths(own: Mapping[int, Axis]) -> dict[int, int]:
            return {axis.length: len(copies.entries(axis)) for axis in (*reversed(groupings.axes), *own.values())}

        def prior(name: str, known: Known) -> Variable:
            rv, axes = self._priors[name], groupings.variables.get(name, {})
            if not axes:
                return resize([rv], known, {})[0]
            # A multivariate prior, such as ZeroSumNormal, holds its length as a parameter.
            counts = {
                x: pt.constant([len(copies.entries(axis))], dtype="int64")
                for x, axis in itertools.product(rv.owner.inputs, axes.values())
                if is_array(x)
                and x.dtype.startswith("int")
                and rv.owner.op.ndim_supp
                and x.data.tolist() == [axis.length]
            }
            return resize([rv], new | known | counts, lengths(axes), tuple(axes))[0]

        def outcome(each: Observed, known: Known) -> tuple[Variable, Callable[[np.ndarray], np.ndarray]]:
            axes = groupings.along(each.values.shape, each.rv)
            [rv] = resize([each.rv], new | known, lengths(axes), tuple(axes)) if axes else resize([each.rv], known, {})
            return rv, partial(self._taken, copies=copies, axes=axes)

        return self._assembled(prior, outcome, lambda graph, known: resize([graph], new | known, lengths({}))[0])

    def _prove(self) -> None:
        """With its groups shuffled, the model must keep its density and its target. It must also grow."""
        orders = [np.random.default_rng(i).permutation(length) for i, length in enumerate(self.groups.values())]
        copies = self._copier.of([np.roll(x, 1) if (np.diff(x) > 0).all() else x for x in orders])
        theta = {name: values[2] for name, values in self._parameters.probes.items()}
        shuffled = theta | {name: self._taken(theta[name], copies, x) for name, x in self._groupings.variables.items()}
        try:
            density, target = self._density_and_target(theta)
            new_density, new_target = self._density_and_target(shuffled, self._build(copies))
            self({name: length + 3 + i for i, (name, length) in enumerate(self.groups.items())}).logp()
        # A wrong guess can fail anywhere in PyTensor or PyMC.
        except Exception as error:
            reraise_if_ours(error)
            raise self._refusal() from error
        if not (np.isfinite(density) and np.isclose(density, new_density, rtol=1e-8)):
            raise self._refusal()
        if not self._reproduces_design():
            raise self._refusal()
        if not np.allclose(target, new_target, rtol=1e-8):
            raise ModelError(
                f"The target depends on particular elements of {listed(self.local)}, whose groups are the "
                "ones being added. Choose a target that all groups share, or grow the rows of the present groups."
            )

    def _reproduces_design(self) -> bool:
        """At twice its own size, the grown model must have the likelihood of two copies of the template.

        Each copy of a group gets that group's effects for this.
        """
        probe = {name: values[2] for name, values in self._parameters.probes.items()}
        copies = self._copier.of(self._copier.arrivals([2 * length for length in self.groups.values()]))
        copied = probe | {name: self._taken(probe[name], copies, x) for name, x in self._groupings.variables.items()}

        def log_likelihoods(frozen: FrozenModel, theta: dict[str, np.ndarray]) -> np.ndarray:
            observed = self._read(frozen, as_written=True)
            terms = [pm.logp(each.rv, each.stand_in, warn_rvs=False).sum() for each in observed]
            formula = Formula(
                [*frozen.theta.values(), *(each.stand_in for each in observed)], simplified(stable_density(terms))
            )
            found = formula(*(theta[name] for name in frozen.theta), *(each.values for each in observed))
            return np.array([x / each.values.size for x, each in zip(found, observed, strict=True)])

        twice = FrozenModel(self._build(copies))
        return np.allclose(log_likelihoods(twice, copied), log_likelihoods(self._frozen, probe), rtol=1e-8)

    def _refusal(self) -> ModelError:
        lengths = [length for shape in self._parameters.shapes.values() for length in shape]
        own = [axis.length for axes in self._groupings.variables.values() for axis in axes.values()]
        advice = "A row must pick one group of each factor by an index, as in effects[group]."
        if shared := [length for length in own if lengths.count(length) > own.count(length)]:
            advice = (
                f"There are {shared[0]} of them, and {shared[0]} of something else: try another number of placeholders."
            )
        return ModelError(
            f"The groups of {listed(self.local)} could not be shown to be exchangeable, each with rows of its own, so "
            f"they cannot be reused for a larger study. {advice} {FUNCTION_FORM}"
        )


def _nested_factor(
    parameters: Parameters, graphs: Sequence[Variable], factors: Mapping[str, Mapping[str, int]]
) -> str | None:
    """The factor that lies within the first, if any."""
    names = list(factors)
    for outer, inner in itertools.permutations(names, 2):
        if set(factors[inner]) <= set(Groupings(parameters, graphs, [factors[outer]]).variables):
            if [outer, inner] != names:
                raise ModelError(
                    f"{inner!r} is nested in {outer!r}, and grows with it. Pass grow={[outer, inner]!r}, in that order "
                    "and with nothing else, to choose both under a cost."
                )
            return inner
    return None
