"""A model at one size: all that simulation and fitting need to know of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from pymc_samplesize.data.arms import Arms, RowSource, Trials, in_arms_only
from pymc_samplesize.data.attrition import Leaving
from pymc_samplesize.data.follow_up import Followed
from pymc_samplesize.model.read.functions import ModelFunctions
from pymc_samplesize.model.read.terms import LikelihoodTerm
from pymc_samplesize.sizes import Ray


@dataclass(frozen=True, eq=False)
class SizedTerm:
    """``named`` holds the data behind ``source``'s rows, by name, or None if some have no name."""

    term: LikelihoodTerm
    source: RowSource
    rows: int
    grows: bool = True
    named: Mapping[str, np.ndarray] | None = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class SizedModel:
    """``sizes`` has the rows or trials of each observed variable, and ``groups`` counts factors that grow together."""

    n: int
    functions: ModelFunctions
    terms: Sequence[SizedTerm]
    sizes: Mapping[str, int]
    groups: Mapping[str, int] = field(default_factory=dict)

    @property
    def enrolment(self) -> dict[str, tuple[int, float]]:
        """The number enrolled and the chance of completing, for each arm that is known by name."""
        if leaving := [sized.source for sized in self.terms if isinstance(sized.source, Leaving)]:
            return dict(leaving[0].enrolment)
        sources = [(in_arms_only(sized.source), sized.rows) for sized in self.terms]
        return {
            name: (count, source.kept[name])
            for source, rows in sources
            if isinstance(source, Arms | Trials)
            for name, count in source.enrolled(rows).items()
        }

    @property
    def duration(self) -> float | None:
        """Of the whole study, where subjects enter over time."""
        followed = [sized.source for sized in self.terms if isinstance(sized.source, Followed)]
        return followed[0].accrual.end(followed[0].subjects) if followed else None


class Growth(Protocol):
    """A way to get a model at any size.

    Attributes
    ----------
    unit : str
        What n counts.
    first : SizedModel
        The model at a size that is known to work.
    proportional : bool
        Whether the same terms just get more rows or trials.
    is_steady : bool
        Whether the information is known to grow in proportion to n. It need not where a function gives the rows.
    in_words : str
        How a study is grown, for the plan.
    local : sequence of str
        The free variables that grow with n.
    fresh : sequence of str
        Those of them whose true values a pilot cannot give, as none of their groups was in it.
    axes : dict
        The sizes that can vary on their own, at the model's values.
    counted : tuple of str
        The axes whose sum is n.
    rows_in_groups : str or None
        The observed variable, or nested grouping, whose rows are the number of groups times their size, if both can
        vary.
    followers : dict
        For the axis of an outcome that is measured on the same people as an earlier one, the axis of that.
    aliases : dict
        For the code or position of an arm, the axis that has its label.
    notes : list of str
        What was assumed, for the plan.
    """

    unit: str
    first: SizedModel
    proportional: bool
    is_steady: bool
    in_words: str
    local: Sequence[str]
    fresh: Sequence[str]
    axes: Mapping[str, float]
    counted: tuple[str, ...]
    rows_in_groups: str | None
    followers: Mapping[str, str]
    aliases: Mapping[str, str]
    notes: list[str]

    def at(self, n: int) -> SizedModel: ...

    def is_literal(self, n: int) -> bool:
        """Whether the model at n is built as the user wrote it, and not from the rows of a smaller one."""

    def literal(self) -> "Growth":
        """The same growth, literal at every size that memory allows."""

    def along(self, ray: Ray) -> "Growth":
        """The same model with its sizes in other proportions. It shares the functions."""
