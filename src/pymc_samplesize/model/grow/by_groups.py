"""Grows a hierarchical model by whole groups: each new one gets new effects and brings its rows along."""

import warnings
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

from pymc_samplesize.data.row_sampling import as_matrix, row_codes
from pymc_samplesize.data.table import RowTable
from pymc_samplesize.errors import ModelError, reraise_if_ours
from pymc_samplesize.model.graph.resize import resize, value_constants
from pymc_samplesize.model.graph.to_numpy import Formula, fold
from pymc_samplesize.model.graph.tools import is_array
from pymc_samplesize.model.grow.by_rows import FUNCTION_FORM
from pymc_samplesize.model.read.frozen import FrozenModel, resolve_name, stable_density
from pymc_samplesize.model.read.latent import LatentStructure
from pymc_samplesize.model.read.observed import read_observed
from pymc_samplesize.model.read.parameters import Parameters
from pymc_samplesize.model.read.targets import Target
from pymc_samplesize.sizes import GROUP_SIZE, Point
from pymc_samplesize.wording import listed

TARGET = "the target"


def local_axes(frozen: FrozenModel, latent: LatentStructure, grow: object) -> dict[str, int]:
    """The free variables that ``grow`` lengthens, and along which axis."""
    model = frozen.model
    if grow is None:
        grow = next(iter(model.named_vars_to_dims.get(frozen.observed[0].name) or ()), None)
    if not isinstance(grow, str):
        return {}
    if grow not in model.dim_lengths and (name := resolve_name(grow, list(frozen.theta))) and frozen.theta[name].ndim:
        return latent.of_length(frozen.theta[name].type.shape[0])
    return latent.along(grow)


class _Chosen(NamedTuple):
    """The template's group behind each of a study's, and the rows that each new one has, if not its own."""

    groups: np.ndarray
    size: int | None = None


class GroupBuilder:
    """Builds the model with any number of groups, once it has shown that it can rebuild the template.

    After a pilot, the model's own groups come first, as they are.
    """

    def __init__(
        self,
        frozen: FrozenModel,
        parameters: Parameters,
        target: Target,
        local: dict[str, int],
        after_pilot: bool = False,
    ) -> None:
        self._frozen, self._parameters, self._local = frozen, parameters, local
        self.groups = next(parameters.shapes[name][axis] for name, axis in local.items())
        self._observed, _ = read_observed(frozen)
        self._priors = dict(zip(parameters.names, fold(list(parameters.priors.values()))[0], strict=True))
        self._target = target.elements
        self._potentials = fold([frozen.factor(x) for x in frozen.potentials])[0]
        rvs = [each.rv for each in self._observed]
        if shared := [x for x in frozen.collected if set(parameters.in_potentials[x.name]) & set(local)]:
            raise ModelError(
                f"'{shared[0].name}' is collected, but depends on the groups that grow. Give the groups in hand "
                "effects of their own, or use Design.from_pilot to add groups to those that the model holds."
            )
        self._members = LatentStructure(parameters, rvs).memberships(list(local), self.groups)
        self._constants = value_constants([*rvs, *(self._priors[name] for name in local), self._target])
        self._table = self._describe_groups()
        self._own = np.arange(self.groups * after_pilot)
        self._within: dict[int, RowTable] = {}
        with warnings.catch_warnings(action="ignore"):
            self._prove()

    def __call__(self, point: Point) -> pm.Model:
        return self._build(self._chosen(point))

    def _chosen(self, point: Point) -> _Chosen:
        new = self._table.arrivals(next(iter(point.values())))
        return _Chosen(np.r_[self._own, new], point.get(GROUP_SIZE) if len(point) > 1 else None)

    def for_each_row(self, values: np.ndarray, point: Point) -> np.ndarray:
        """The values of the template's rows, for the rows of a study."""
        return self._taken(values, self._chosen(point))

    @property
    def rows(self) -> tuple[str, float] | None:
        """The observed variable whose rows the groups share out, and their mean number, if that can be changed."""
        lengths = {len(members) for members in self._members.values()} - {self.groups}
        names = [each.name for each in self._observed if each.values.shape[:1] == tuple(lengths)]
        return (names[0], lengths.pop() / self.groups) if len(lengths) == 1 and names else None

    @property
    def held(self) -> list[str]:
        return [each.name for each in self._observed if self._growing_axis(each.values.shape) is None]

    def collected(self) -> dict[str, np.ndarray]:
        """The pilot's observed values, which come first in every study."""
        return {each.name: self._taken(each.values, _Chosen(self._own)) for each in self._observed if len(self._own)}

    def _rows_of(self, length: int) -> np.ndarray | None:
        """The group of each entry along an axis of this length, if it grows."""
        by_length = {len(members): members for members in self._members.values()}
        return by_length.get(length, np.arange(length) if length == self.groups else None)

    def _growing_axis(self, shape: tuple[int, ...]) -> int | None:
        return next((axis for axis, length in enumerate(shape) if self._rows_of(length) is not None), None)

    def _describe_groups(self) -> RowTable:
        """Features of each group whose shares must be kept: its size, its mean covariates, and its pattern.

        The pattern tells counterbalanced lists apart, which have the same means. No two groups count as equal, so a
        study as large as the model has just the model's groups.
        """
        columns = [np.bincount(members, minlength=self.groups) for members in self._members.values()]
        by_length: dict[int, list[np.ndarray]] = {}
        for constant in self._constants:
            if constant not in self._members and (axis := self._growing_axis(constant.data.shape)) is not None:
                length = constant.data.shape[axis]
                by_length.setdefault(length, []).append(as_matrix([np.moveaxis(constant.data, axis, 0)], length))
        for length, blocks in by_length.items():
            rows, members = np.concatenate(blocks, axis=1), np.asarray(self._rows_of(length))
            sizes = np.bincount(members, minlength=self.groups).clip(1)
            columns += [(np.bincount(members, x, self.groups) / sizes).round(9) for x in rows.T]
            # A column that numbers something within the groups, such as classes in schools, is no part of a pattern.
            shared = rows[:, [len(np.unique(x)) <= max(2 * sizes.max(), 12) for x in rows.T]]
            marks = np.random.default_rng(0).integers(2**20, size=length)[row_codes(shared)]
            columns.append(np.unique(np.bincount(members, marks, self.groups), return_inverse=True)[1])
        return RowTable(columns, self.groups, all_distinct=True)

    def _entries(self, length: int, chosen: _Chosen) -> tuple[np.ndarray, np.ndarray]:
        """The template's entries that the chosen groups bring, and the new group of each."""
        members = self._rows_of(length)
        each = [np.flatnonzero(members == group) for group in chosen.groups]
        if chosen.size and length != self.groups:
            for i in range(len(self._own), len(each)):
                each[i] = self._resized(int(chosen.groups[i]), each[i], length, chosen.size)
        return np.concatenate(each), np.repeat(np.arange(len(each)), list(map(len, each)))

    def _resized(self, group: int, rows: np.ndarray, length: int, size: int) -> np.ndarray:
        """A group's rows, reused evenly."""
        if len(rows) and group not in self._within:
            columns = [
                np.moveaxis(x.data, x.data.shape.index(length), 0)[rows]
                for x in self._constants
                if length in x.data.shape
            ]
            self._within[group] = RowTable(columns, len(rows))
        return rows[self._within[group].positions(size)] if len(rows) else rows

    def _taken(self, array: np.ndarray, chosen: _Chosen, axis: int | None = None) -> np.ndarray:
        axis = self._growing_axis(array.shape) if axis is None else axis
        return array if axis is None else array.take(self._entries(array.shape[axis], chosen)[0], axis)

    def _build(self, chosen: _Chosen) -> pm.Model:
        lengths = {
            length: len(self._entries(length, chosen)[0]) for length in (self.groups, *map(len, self._members.values()))
        }
        new: dict[Variable, Variable] = {}
        for constant in self._constants:
            if constant in self._members:
                groups = self._entries(constant.data.size, chosen)[1]
                new[constant] = pt.constant(groups.reshape([-1 if x > 1 else 1 for x in constant.data.shape]))
            elif self._growing_axis(constant.data.shape) is not None:
                new[constant] = pt.constant(self._taken(constant.data, chosen))
        graphs = [*self._priors.values(), *(each.rv for each in self._observed)]
        streams = {
            x: pt.random.shared_rng(seed=0)
            for x in ancestors(graphs)
            if x.owner is None and isinstance(x.type, RandomType)
        }
        known = dict(streams)
        with pm.Model(model=None) as model:
            for name, prior in self._priors.items():
                if name in self._local:
                    # A multivariate prior, such as ZeroSumNormal, holds its length as a parameter.
                    counts = {
                        x: pt.constant(np.full_like(x.data, len(chosen.groups), dtype="int64"))
                        for x in prior.owner.inputs
                        if is_array(x)
                        and x.dtype.startswith("int")
                        and prior.owner.op.ndim_supp
                        and x.data.tolist() == [self.groups]
                    }
                    [rv] = resize([prior], new | known | counts, lengths, self._local[name])
                else:
                    [rv] = resize([prior], known, {})
                transform = self._frozen.model.rvs_to_transforms[self._frozen.model[name]]
                is_custom = name in self._parameters.custom_transforms or transform is None
                options = {"default_transform": transform} if is_custom else {}
                known[self._parameters.theta[name]] = model.register_rv(rv, name, **options)
            for each in self._observed:
                axis = self._growing_axis(each.values.shape)
                [rv] = resize(
                    [each.rv],
                    known if axis is None else new | known,
                    {} if axis is None else lengths,
                    axis or 0,
                )
                known[each.stand_in] = model.register_rv(rv, each.name, observed=self._taken(each.values, chosen))
            for potential, graph in zip(self._frozen.potentials, self._potentials, strict=True):
                pm.Potential(
                    potential.name, resize([graph], known, {} if potential in self._frozen.collected else lengths)[0]
                )
            pm.Deterministic(TARGET, resize([self._target], new | known, lengths)[0])
        return model

    def _prove(self) -> None:
        """With its groups shuffled, the model must keep its density and its target. It must also grow."""
        order = np.random.default_rng(0).permutation(self.groups)
        order = np.roll(order, 1) if (order == np.arange(self.groups)).all() else order
        theta = {name: values[2] for name, values in self._parameters.probes.items()}
        shuffled = theta | {name: theta[name].take(order, axis) for name, axis in self._local.items()}
        try:
            density, target = _evaluate(self._frozen, theta, self._target)
            model = self._build(_Chosen(order))
            frozen = FrozenModel(model)
            new_density, new_target = _evaluate(frozen, shuffled, frozen.copy([model[TARGET]])[0])
            self({"groups": self.groups + 3}).logp()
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
                f"The target depends on particular elements of {listed(list(self._local))}, whose groups are the "
                "ones being added. Choose a target that all groups share, or grow the rows of the present groups."
            )

    def _reproduces_design(self) -> bool:
        """At twice its own size, the grown model must have the likelihood of two copies of the template.

        All groups get the same effects for this, so that it does not matter which is which.
        """
        probe = {name: values[2] for name, values in self._parameters.probes.items()}

        def log_likelihood(frozen: FrozenModel, groups: int) -> float:
            theta = probe | {name: probe[name].take(np.zeros(groups, int), axis) for name, axis in self._local.items()}
            observed = read_observed(frozen, as_written=True)[0]
            terms = [
                pm.logp(each.rv, each.stand_in, warn_rvs=False).sum() for each in observed if each.name not in self.held
            ]
            formula = Formula(
                [*frozen.theta.values(), *(each.stand_in for each in observed)], stable_density([pt.add(*terms, 0.0)])
            )
            return float(formula(*(theta[name] for name in frozen.theta), *(each.values for each in observed))[0])

        twice = self._build(_Chosen(self._table.arrivals(2 * self.groups)))
        return bool(
            np.isclose(
                log_likelihood(FrozenModel(twice), 2 * self.groups),
                2 * log_likelihood(self._frozen, self.groups),
                rtol=1e-8,
            )
        )

    def _refusal(self) -> ModelError:
        return ModelError(
            f"The groups of {listed(list(self._local))} could not be shown to be exchangeable, each with rows of "
            f"its own, so they cannot be reused for a larger study. {FUNCTION_FORM}"
        )


def _evaluate(frozen: FrozenModel, theta: dict[str, np.ndarray], target: Variable) -> list[np.ndarray]:
    """The joint log density at the model's own observed values, and the target."""
    terms = [pm.logp(frozen.distribution(name), x, warn_rvs=False).sum() for name, x in frozen.theta.items()]
    observed, _ = read_observed(frozen, as_written=True)
    terms += [pm.logp(each.rv, each.stand_in, warn_rvs=False).sum() for each in observed]
    inputs = [*frozen.theta.values(), *(each.stand_in for each in observed)]
    formula = Formula(inputs, [*stable_density([pt.add(*terms)]), target])
    return formula(*theta.values(), *(each.values for each in observed))
