"""Censored outcomes whose events are rare. The censored rows are tallied, and only the events are drawn."""

import numpy as np

from pymc_samplesize.data.batch import Tiles, by_dataset, flat_tiles, tiled
from pymc_samplesize.data.row_sampling import WeightedRows
from pymc_samplesize.model.graph.to_numpy import BatchFormula
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.model.read.terms import LikelihoodTerm


class _CensoredRows:
    """Each row's bounds in each data set, and the probability below each."""

    def __init__(self, term: LikelihoodTerm, theta: Values, rows: WeightedRows) -> None:
        assert term.event_law
        self._term, self._theta, self._size = term, theta, len(next(iter(theta.values())))
        (columns, self.counts), (bounds, self._quantile) = rows, term.event_law
        self._columns = [np.broadcast_to(x, (self._size, *x.shape[1:])) for x in columns]
        *self._bounds, self._low, high = self._at_rows(bounds, columns, self.counts.shape[1])
        self.chances = np.nan_to_num(np.stack([high - self._low, self._low, 1 - high], axis=2)).clip(0, 1)

    def _at_rows(self, formula: BatchFormula, arrays: list[np.ndarray], length: int) -> list[np.ndarray]:
        tiles = -(-length // self._term.tile)
        repeated, flat = flat_tiles(self._theta, [tiled(x, self._term.tile) for x in arrays], tiles)
        found = formula(self._size * tiles, *self._term.parameters.ordered(repeated), *flat)
        return [by_dataset(x, tiles).reshape(self._size, -1)[:, :length] for x in found]

    def tiles(self, censored: np.ndarray, at: np.ndarray, shares: np.ndarray, weights: np.ndarray) -> Tiles:
        """With these counts at each bound, and events in the rows ``at``, at these quantiles of their range."""
        own, tile = np.arange(self._size)[:, None], self._term.tile
        levels = self._low[own, at] + self.chances[own, at, 0] * shares
        [times] = self._at_rows(self._quantile, [*(x[own, at] for x in self._columns), levels], at.shape[1])
        sides = [i for i, bound in enumerate(self._bounds) if np.isfinite(bound).any()]
        outcomes = np.hstack(
            [*(np.where(np.isfinite(self._bounds[i]), self._bounds[i], times[:, :1]) for i in sides), times]
        )
        weights = np.hstack([*(censored[..., i] for i in sides), weights], dtype=float)
        inputs = [tiled(np.concatenate([*[x] * len(sides), x[own, at]], axis=1), tile) for x in self._columns]
        return Tiles(tiled(weights, tile, zero_padding=True), inputs, [tiled(outcomes, tile)])


def rare_events(
    term: LikelihoodTerm, theta: Values, rows: WeightedRows, most: int, rng: np.random.Generator
) -> tuple[Tiles, np.ndarray]:
    """Return the tiles, and the data sets that expect at most so many events."""
    found = _CensoredRows(term, theta, rows)
    covered = (found.counts * found.chances[..., 0]).sum(axis=1) <= most
    whole = (found.counts * covered[:, None] + rng.random(found.chances.shape[:2])).astype("int64")
    tallies = rng.multinomial(whole, found.chances)
    # Each study's events come first in a row of equal length.
    totals = tallies[..., 0].sum(axis=1)
    is_event = np.arange(totals.max(initial=1)) < totals[:, None]
    at = np.zeros(is_event.shape, int)
    at[is_event] = np.repeat(np.tile(np.arange(whole.shape[1]), len(whole)), tallies[..., 0].ravel())
    return found.tiles(tallies[..., 1:], at, rng.random(at.shape), is_event), covered


def expected_count(term: LikelihoodTerm, theta: Values, rows: WeightedRows) -> float:
    """Of events, over these true values. Drawn rows would hold too few to count."""
    found = _CensoredRows(term, theta, rows)
    return float((found.counts * found.chances[..., 0]).sum(axis=1).mean())


def expected_tally(term: LikelihoodTerm, theta: Values, rows: WeightedRows, nodes: int) -> Tiles:
    """The expected counts at the bounds, and ``nodes`` evenly spread events in each row."""
    found = _CensoredRows(term, theta, rows)
    expected = found.counts[..., None] * found.chances
    at = np.tile(np.repeat(np.arange(expected.shape[1]), nodes), (len(expected), 1))
    shares = np.resize((np.arange(nodes) + 0.5) / nodes, at.shape)
    return found.tiles(expected[..., 1:], at, shares, np.repeat(expected[..., 0], nodes, axis=1) / nodes)
