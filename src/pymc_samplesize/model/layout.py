"""A model at one size: all that simulation and fitting need to know of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from pymc_samplesize.model.enrolment import Arms, RowSource, Trials
from pymc_samplesize.model.graphs import live_in, same_graphs
from pymc_samplesize.model.parameters import Parameters
from pymc_samplesize.model.parts import Part
from pymc_samplesize.model.targets import Target
from pymc_samplesize.sizes import Ray


@dataclass(frozen=True, eq=False)
class Reading:
    """The functions of a model. They hold for any number of rows, so each is compiled once."""

    parameters: Parameters
    target: Target
    parts: Sequence[Part]

    @cached_property
    def live(self) -> list:
        """The data that may change between calls."""
        return live_in([*self.graphs(), *self.parameters.priors.values()])

    def same_as(self, other: "Reading") -> bool:
        mine, theirs = self._inputs(), other._inputs()
        return [x.type for x in mine] == [x.type for x in theirs] and any(
            same_graphs(graphs(self), mine, graphs(other), theirs) for graphs in (Reading._written, Reading.graphs)
        )

    def _written(self) -> list:
        return [*self.parameters.written, self.target.graph, *(part.written for part in self.parts)]

    def _inputs(self) -> list:
        rows = [x for part in self.parts for x in (*part.inputs, *part.outcomes)]
        return [self.parameters.z, *self.parameters.theta.values(), *rows]

    def graphs(self) -> list:
        return [self.parameters.log_prior, self.target.graph, *(part.logp for part in self.parts)]


@dataclass(frozen=True, eq=False)
class SizedPart:
    """``named`` holds the data behind ``source``'s rows, by name, or None if some have no name."""

    part: Part
    source: RowSource
    rows: int
    grows: bool = True
    named: Mapping[str, np.ndarray] | None = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Layout:
    """``sizes`` gives the rows or trials of each observed variable."""

    n: int
    reading: Reading
    parts: Sequence[SizedPart]
    sizes: Mapping[str, int]

    @property
    def enrolment(self) -> dict[str, tuple[int, float]]:
        """The number enrolled and the chance of completing, for each arm that is known by name."""
        return {
            name: (count, sized.source.kept[name])
            for sized in self.parts
            if isinstance(sized.source, Arms | Trials)
            for name, count in sized.source.enrolled(sized.rows).items()
        }


class Growth(Protocol):
    """A way to get a model at any size.

    Attributes
    ----------
    unit : str
        What n counts.
    first : Layout
        The model at a size that is known to work.
    proportional : bool
        Whether the information is known to grow in proportion to n.
    local : sequence of str
        The free variables that grow with n.
    fresh : sequence of str
        Those of them whose true values a pilot cannot give, as none of their groups was in it.
    axes : dict
        The sizes that can vary on their own, at the model's values.
    counted : tuple of str
        The axes whose sum is n.
    rows_in_groups : str or None
        The observed variable whose rows are the number of groups times their size, if both can vary.
    notes : list of str
        What was assumed, for the plan.
    """

    unit: str
    first: Layout
    proportional: bool
    local: Sequence[str]
    fresh: Sequence[str]
    axes: Mapping[str, float]
    counted: tuple[str, ...]
    rows_in_groups: str | None
    notes: list[str]

    def at(self, n: int) -> Layout: ...

    def along(self, ray: Ray) -> "Growth":
        """The same model with its sizes in other proportions. It shares the readings."""
