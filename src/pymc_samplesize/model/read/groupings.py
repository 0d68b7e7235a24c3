"""Which of a model's variables and constants lie along the groups that grow, or along anything nested in those."""

from collections.abc import Mapping, Sequence

import numpy as np
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.subtensor import AdvancedSubtensor

from pymc_samplesize.data.nesting import Axis, group_of_each
from pymc_samplesize.model.graph.tools import among, is_array, shape_of
from pymc_samplesize.model.read.parameters import Parameters


class Groupings:
    """Each of ``factors`` names the variables along one grouping, with their axes. All here is a guess, to be proved.

    Attributes
    ----------
    roots, axes : list of Axis
        The factors, and those followed by all that lies within them.
    variables : dict
        For each variable that grows, by name, the ``Axis`` at each of its own that does.
    indices : dict
        For each constant that picks out groups, its own axis and theirs.
    """

    def __init__(
        self, parameters: Parameters, graphs: Sequence[Variable], factors: Sequence[Mapping[str, int]]
    ) -> None:
        self._parameters, self._nodes = parameters, list(toposort(graphs))
        self._behind = {x: {name} for name, x in parameters.theta.items()}
        for node in self._nodes:
            names = set().union(*(self._behind.get(x, ()) for x in node.inputs))
            self._behind.update(dict.fromkeys(node.outputs, names))
        self.variables: dict[str, dict[int, Axis]] = {}
        self.indices: dict[Variable, tuple[Axis, Axis]] = {}
        self.axes: list[Axis] = []
        for factor in factors:
            self.axes.append(Axis(next(parameters.shapes[name][at] for name, at in factor.items())))
            for name, at in factor.items():
                self.variables.setdefault(name, {})[at] = self.axes[-1]
        self.roots = list(self.axes)
        while self._add_nested():
            pass

    def _names_along(self, axis: Axis) -> set[str]:
        return {name for name, axes in self.variables.items() if axis in axes.values()}

    def _indices_into(self, names: set[str], length: int) -> list[Variable]:
        found, usual = (
            [],
            {at for name in names for at, x in self.variables.get(name, {}).items() if x.length == length},
        )
        for node in self._nodes:
            if isinstance(node.op, AdvancedSubtensor) and names & self._behind.get(node.inputs[0], set()):
                shape = shape_of(node.inputs[0])
                fitting = [at for at, size in enumerate(shape) if size == length]
                # Where two axes are as long, the groups lie along the one that they have in their own variables.
                for at in [at for at in fitting if at in usual][:1] or fitting[:1]:
                    index = node.op.idx_list[at] if at < len(node.op.idx_list) else None
                    found += [node.inputs[1 + index]] if isinstance(index, int) else []
        return [x for x in found if is_array(x) and x.dtype != "bool" and x.data.size == max(x.data.shape, default=0)]

    def _of_length(self, length: int) -> Axis:
        """Of entries that lie within groups."""
        if not (known := [x for x in self.axes if x.length == length and x.parents]):
            self.axes.append(Axis(length))
        return known[0] if known else self.axes[-1]

    def _add_nested(self) -> bool:
        """Follow the indices into each axis, and take in one more variable whose entries lie within its groups."""
        for axis in self.axes:
            for index in self._indices_into(self._names_along(axis), axis.length):
                groups = index.data.ravel() % axis.length
                if len(np.unique(groups)) > axis.length / 2 or len(groups) >= axis.length:
                    own = axis if np.array_equal(groups, np.arange(axis.length)) else self._of_length(len(groups))
                    if own is not axis:
                        own.lies_within(axis, groups)
                    self.indices[index] = own, axis
        for name, shape in self._parameters.shapes.items():
            for at, length in enumerate(shape if name not in self.variables else ()):
                if length > 1 and not self._has_another_dim(name, at) and (nested := self._nested_axis(name, length)):
                    self.variables[name] = {at: nested}
                    return True
        return False

    def _has_another_dim(self, name: str, at: int) -> bool:
        """One placeholder cluster in each region does not make the regions grow with the clusters."""
        parameters = self._parameters
        own = parameters.dim_of(name, at)
        as_long = [
            parameters.dim_of(other, position)
            for other, axes in self.variables.items()
            for position, axis in axes.items()
            if axis in self.roots and axis.length == parameters.shapes[name][at]
        ]
        return own is not None and any(as_long) and own not in as_long

    def _nested_axis(self, name: str, length: int) -> Axis | None:
        if known := [x for x in self.axes if x.length == length and x.parents]:
            return known[0]
        for index in self._indices_into({name}, length):
            if index in self.indices:
                return self.indices[index][1]
            for rows in (x for x in self.axes if x.length == index.data.size):
                inner = index.data.ravel() % length
                outer = {x: group_of_each(inner, y, length) for x, y in rows.parents.items() if x.length <= length}
                if parents := {x: groups for x, groups in outer.items() if groups is not None}:
                    self.axes.append(Axis(length, parents))
                    return self.axes[-1]
        return None

    def along(self, shape: tuple[int, ...], constant: Variable | None = None) -> dict[int, Axis]:
        """The axes of an array that grow.

        Where lengths coincide, a ``constant`` goes with the variables that it meets.
        """
        if constant in self.indices:
            return {int(np.argmax(shape)): self.indices[constant][0]}
        users = [node.outputs[0] for node in self._nodes if constant in node.inputs or constant in node.outputs]
        met = {name for x in users for name in self._behind[x]}
        found: dict[int, Axis] = {}
        for at, length in enumerate(shape):
            fitting = [x for x in self.axes if x.length == length and x not in found.values()]
            rivals = {name for name in met - set(self.variables) if length in self._parameters.shapes[name]}
            own = [x for x in fitting if met & self._names_along(x)]
            if len(fitting) > 1:
                indexed = [self.indices[x][0] for x in among(self.indices, users)]
                own = [x for x in fitting if x in indexed] or own
            if own := own or [x for x in fitting if x.parents or not rivals]:
                found[at] = own[0]
        return found
