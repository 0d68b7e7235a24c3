"""Studies of times to an event, as they stand at a look.

Each look cuts the same subjects' histories at its own date.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pymc_samplesize.data.batch import Batch, Tiles, tiled
from pymc_samplesize.data.follow_up import Followed
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.grow.sized import SizedModel, SizedTerm
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.simulation.datasets.draw import Compression, drawn_at, simulate


@dataclass
class _Histories:
    """Of one term's subjects, as (data sets, subjects). ``times`` run to the event or to loss, whenever that is."""

    columns: list[np.ndarray]
    weights: np.ndarray
    entry: np.ndarray
    loss: np.ndarray
    times: np.ndarray

    @classmethod
    def drawn(cls, sized: SizedTerm, source: Followed, theta: Values, rng: np.random.Generator) -> Self:
        size, rows, tile = len(next(iter(theta.values()))), sized.rows, sized.term.tile
        seeds, (for_entry, for_dropout, for_times) = rng.integers(2**62, size=size), rng.spawn(3)
        entry, loss = source.arrivals(rows, size, for_entry)
        columns, weights = source.inner.rows(rows, seeds, rng), source.seen(rows, seeds, for_dropout)
        inputs = [tiled(x, tile) for x in source.with_bounds(columns, loss)]
        times = drawn_at(sized.term, theta, tiled(weights, tile), inputs, for_times).by_row[-1][:, :rows]
        return cls(columns, weights, entry, loss, times)

    @property
    def event_dates(self) -> np.ndarray:
        return np.where((self.times < self.loss) & (self.weights > 0), self.entry + self.times, np.inf)

    def until(self, date: np.ndarray, source: Followed, tile: int) -> Tiles:
        has_entered = self.entry < date
        bounds = np.where(has_entered, np.minimum(date - self.entry, self.loss), 1.0)
        inputs = [tiled(x, tile) for x in source.with_bounds(self.columns, bounds)]
        weights = tiled(self.weights * has_entered, tile, zero_padding=True)
        return Tiles(weights, inputs, [tiled(np.minimum(self.times, bounds), tile)])


@dataclass(frozen=True)
class AtDate:
    """Makes the data up to one look: when so many "rows" have entered, at so many "events", or at a "time"."""

    by: str
    at: float
    follows_model = True

    @property
    def token(self) -> Hashable:
        return self

    def __call__(self, model: SizedModel, theta: Values, rng: np.random.Generator) -> Batch:
        streams = dict(zip(model.terms, rng.spawn(len(model.terms)), strict=True))
        sources = {sized: sized.source for sized in model.terms if isinstance(sized.source, Followed)}
        histories = {sized: _Histories.drawn(sized, x, theta, streams[sized]) for sized, x in sources.items()}
        entry = np.hstack([x.entry for x in histories.values()])
        events = np.hstack([x.event_dates for x in histories.values()])
        if self.by == "events":
            # The margin keeps the event that triggers the look from being censored at its own time.
            date = np.sort(events)[:, min(int(self.at), events.shape[1]) - 1] * (1 + 1e-9)
            # A study whose events fall short ends when it has no one left to follow.
            ends = np.hstack([x.entry + x.times for x in histories.values()]).max(axis=1) * (1 + 1e-9)
            date = np.minimum(date, ends)
        elif self.by == "rows" and self.at < model.n:
            date = np.sort(entry)[:, math.ceil(self.at / model.n * entry.shape[1]) - 1] * (1 + 1e-9)
        else:
            date = np.full(len(entry), self.at if self.by == "time" else model.duration)
        terms = [
            histories[sized].until(date[:, None], sources[sized], sized.term.tile)
            if sized in sources
            else simulate(replace(model, terms=[sized]), theta, Compression(), streams[sized])[0].terms[0]
            for sized in model.terms
        ]
        enrolled = (entry < date[:, None]).mean(axis=1) * model.n
        return Batch(
            terms, np.arange(len(date)), np.column_stack([enrolled, (events < date[:, None]).sum(axis=1), date])
        )


def refuse_other_outcomes(model: SizedModel) -> None:
    followed = [sized.source for sized in model.terms if isinstance(sized.source, Followed)]
    growing = [sized for sized in model.terms if sized.grows]
    if len(followed) < len(growing) or followed[0].subjects < sum(sized.rows for sized in growing):
        raise ModelError(
            "Looks in calendar time need one censored time for each subject, as it is not known when other outcomes "
            "would be seen. Plan the looks with that outcome alone."
        )
