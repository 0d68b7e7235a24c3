"""The ways in which one term of a model grows: by rows, by trials, or not at all."""

from collections.abc import Mapping

import numpy as np
from pytensor.graph import Variable

from pymc_samplesize.data.arms import MOST_ARMS, Arms, RowSource, Trials, in_arms
from pymc_samplesize.data.generator import RowGenerator
from pymc_samplesize.data.table import RowTable
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.graph.to_numpy import Formula
from pymc_samplesize.model.graph.tools import rebuild
from pymc_samplesize.model.grow.sized import SizedTerm
from pymc_samplesize.model.read.observed import trials_of
from pymc_samplesize.model.read.outcome import Observed
from pymc_samplesize.model.read.terms import LikelihoodTerm
from pymc_samplesize.sizes import apportion

type Sized = tuple[SizedTerm, dict[str, int]]


class Rows:
    """``axes`` gives the template's size of each arm. ``at`` takes the factor by which each has grown."""

    def __init__(
        self,
        term: LikelihoodTerm,
        source: RowTable | RowGenerator,
        named: Mapping[str, np.ndarray] | None,
        labels: np.ndarray | None,
    ) -> None:
        self.term, self._table, self._named = term, source, named
        self.unit = f"rows of {term.names[0]}"
        self.labels = labels if labels is not None and len(labels) == getattr(source, "length", len(labels)) else None
        self.axes: dict[str, float] = {term.names[0]: term.template_rows}
        if self.labels is not None:
            self.axes = {str(x): np.mean(self.labels == x) * term.template_rows for x in dict.fromkeys(self.labels)}

    def lose(self, kept: Mapping[str, float]) -> None:
        self._source: RowSource = in_arms(self._table, self.labels, kept)

    def at(self, scales: Mapping[str, float]) -> Sized:
        shares = np.array([size * scales[name] for name, size in self.axes.items()])
        rows = max(1, round(shares.sum()))
        source = self._source.with_shares(shares) if isinstance(self._source, Arms) else self._source
        return SizedTerm(self.term, source, rows, named=self._named), dict.fromkeys(self.term.visible, rows)


class Counts:
    """A fixed set of rows whose trials, or exposures, grow."""

    def __init__(
        self,
        term: LikelihoodTerm,
        counts: Variable,
        sources: Mapping[Variable, Variable],
        unit: str,
        labels: np.ndarray | None,
    ) -> None:
        self.term, self.unit, self._template, self._name = term, unit, counts.data, counts.name or "trials"
        if counts.data.sum() <= 0 or (counts.data < 0).any():
            raise ModelError(f"The {unit} must be positive in the model, as they set the shares.")
        grown = counts.type()
        expressions = [sources.get(x, x) if x is not counts else x for x, _ in term.origins]
        self._columns = Formula([grown], rebuild(expressions, {counts: grown}))
        observed = term.observed[0]
        self._elements = (
            [f"{observed.name}{list(at)}" for at in np.ndindex(observed.batch_shape)]
            if 1 < np.prod(observed.batch_shape) <= MOST_ARMS
            else []
        )
        self.labels = labels if labels is not None and len(set(labels)) == len(labels) == counts.data.size else None
        names = self._elements if self.labels is None else self.labels.tolist()
        self.axes: dict[str, float] = {observed.name: counts.data.sum()}
        if len(names) == counts.data.size and counts.data.all():
            self.axes = dict(zip(names, counts.data.ravel().tolist(), strict=True))
        self._are_whole = self._template.dtype.kind != "f" or trials_of(observed, asked_for=True) is not None

    def lose(self, kept: Mapping[str, float]) -> None:
        if min(kept.values()) < 1 and not self._are_whole:
            raise ModelError(f"dropout needs rows or trials, and '{self._name}' is an exposure. Scale that instead.")
        self._kept = kept

    def at(self, scales: Mapping[str, float]) -> Sized:
        counts = self._template * np.resize([scales[name] for name in self.axes], self._template.shape)
        if self._are_whole:
            counts = apportion(max(1, round(counts.sum())), counts)
        observed = self.term.observed[0]
        shape = observed.batch_shape
        each = np.broadcast_to(np.reshape(counts, shape) if np.size(counts) == np.prod(shape) else counts, shape)
        sizes = dict(zip(self._elements, each.flat, strict=False)) or {observed.name: each.sum()}
        sized = SizedTerm(self.term, Trials(counts, self._columns, self._kept), 1, named={self._name: counts[None]})
        return sized, {name: round(float(size)) for name, size in sizes.items()}


class Held:
    def __init__(self, term: LikelihoodTerm) -> None:
        self.term = term

    def at(self, scales: Mapping[str, float]) -> Sized:
        sized = SizedTerm(self.term, RowTable([], 1), 1, grows=False)
        return sized, {each.name: size_of(each) for each in self.term.observed if not each.is_latent}


def size_of(observed: Observed) -> int:
    if (trials := trials_of(observed)) is not None and not observed.batch_shape:
        return int(trials.data)
    return observed.values.shape[observed.axis] if observed.values.ndim else 1
