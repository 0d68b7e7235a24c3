"""Simulates data sets, row by row or in shorter forms that stand for any number of rows."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import logsumexp

from pymc_samplesize import tuning
from pymc_samplesize.data.arms import generator_of
from pymc_samplesize.data.batch import Batch, Tiles, by_dataset, flat_tiles, tiled
from pymc_samplesize.data.row_sampling import Sampling, WeightedRows
from pymc_samplesize.model.grow.sized import SizedModel, SizedTerm
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.model.read.terms import LikelihoodTerm
from pymc_samplesize.simulation.datasets.events import expected_count, expected_tally, rare_events

_LARGEST_SUPPORT = 16


@dataclass(frozen=True)
class Compression:
    """How data sets are held.

    Attributes
    ----------
    thinned : int or None
        Simulate at most this many rows, and weight them up to n. See ``thinning``.
    counts_up_to : int or None
        Tally how often each outcome occurs in each distinct row, which is exact at any n: for outcomes with
        few possible values and, if this is above 0, for counts below it. Normal outcomes need only two
        values in each distinct row, which have the mean and variance of them all.
    events : int
        Tally the censored rows, and draw only the events, in studies that expect at most this many. That is exact too.
    distinct : int
        With more distinct rows than this, the tallies are made in a weighted sample of them.
    """

    thinned: int | None = None
    counts_up_to: int | None = None
    events: int = 0
    distinct: int = tuning.MOST_DISTINCT_ROWS

    def draws_events(self, sized: SizedTerm) -> bool:
        return 0 < 2 * self.events < sized.rows and sized.term.event_law is not None

    def support(self, sized: SizedTerm) -> int:
        """How many outcomes to tally in this term, or 0 to simulate its rows."""
        if self.draws_events(sized):
            support = 2
        elif self.counts_up_to is None or not (sized.term.is_count or sized.term.is_normal):
            return 0
        else:
            support = 2 if sized.term.is_normal else finite_support(sized.term) or self.counts_up_to
        distinct = sized.source.distinct(sized.rows)
        if distinct <= self.distinct:
            return support if distinct * support < sized.rows else 0
        # A sample of the rows can stand for them all only while it has many for each parameter.
        return support if sized.rows > 4 * self.distinct > 400 * sized.term.parameters.size else 0

    def rows(self, sized: SizedTerm) -> int:
        if support := self.support(sized):
            events = self.events if self.draws_events(sized) else 0
            return support * min(sized.source.distinct(sized.rows), self.distinct) + events
        return min(sized.rows, self.thinned or sized.rows)

    def thins(self, sized: SizedTerm) -> bool:
        return not self.support(sized) and self.rows(sized) < sized.rows

    def is_exact(self, model: SizedModel) -> bool:
        """Whether the data sets have just the law of those simulated row by row."""
        return not any(
            self.thins(sized)
            or (
                self.support(sized)
                and (sized.source.distinct(sized.rows) > self.distinct or generator_of(sized.source))
            )
            for sized in model.terms
        )


@cache
def finite_support(term: LikelihoodTerm) -> int:
    """How many values from 0 up the outcome can take, if few. Otherwise 0."""
    if term.has_open_range:
        return 0
    values = np.arange(_LARGEST_SUPPORT + 1)
    columns = [column[None, :4096] for column in term.columns]
    logp = _outcome_logp(term, term.parameters.probes, columns, values)
    possible = (logp > -np.inf).any(axis=(0, 1))
    complete = np.abs(logsumexp(logp, axis=2)) < 1e-9
    return int(values[possible].max()) + 1 if complete.any() and not possible[-1] else 0


def _outcome_logp(term: LikelihoodTerm, theta: Values, columns: list[np.ndarray], values: np.ndarray) -> np.ndarray:
    """The log probability of each value in each row, as (data sets, rows, values)."""
    rows = columns[0].shape[1] if columns else 1
    inputs = [tiled(np.repeat(column, len(values), axis=1), term.tile) for column in columns]
    outcomes = tiled(np.tile(values, rows)[None], term.tile)
    repeated, flat = flat_tiles(theta, [*inputs, outcomes], outcomes.shape[1])
    logp = by_dataset(term.log_likelihood(repeated, flat[:-1], flat[-1:]), outcomes.shape[1])
    return logp.reshape(len(logp), -1)[:, : rows * len(values)].reshape(len(logp), rows, -1)


def _tally(
    term: LikelihoodTerm, theta: Values, rows: WeightedRows, support: int, rng: np.random.Generator | None
) -> tuple[Tiles, np.ndarray]:
    """Return the tiles, and the data sets in which larger outcomes are too unlikely to occur.

    With no ``rng``, the tallies are their expectations.
    """
    (columns, counts), size = rows, len(next(iter(theta.values())))
    values = np.arange(support, dtype=term.outcomes[0].dtype)
    chances = np.nan_to_num(np.exp(_outcome_logp(term, theta, columns, values)))
    total = chances.sum(axis=2)
    covered = (counts * (np.abs(1 - total) - 1e-12).clip(0)).sum(axis=1) < 1e-3
    chances = np.where(total[..., None] > 0, chances / total[..., None], 1 / support)
    if rng is None:
        weights = counts[..., None] * chances
    else:
        weights = rng.multinomial((counts + rng.random(total.shape)).astype("int64"), chances).astype(float)
    # An impossible outcome would give NaN derivatives even with no weight.
    outcomes = np.where(weights > 0, values, values[chances.argmax(axis=2)][..., None])
    inputs = [tiled(np.repeat(column, support, axis=1), term.tile) for column in columns]
    weights = tiled(weights.reshape(size, -1), term.tile, zero_padding=True)
    return Tiles(weights, inputs, [tiled(outcomes.reshape(size, -1), term.tile)]), covered


def _normal_values(
    term: LikelihoodTerm, theta: Values, columns: list[np.ndarray], standard: np.ndarray, weights: np.ndarray
) -> Tiles:
    """Normal outcomes at ``standard`` scores, which like their weights are (data sets or 1, rows, values)."""
    inputs = [tiled(np.repeat(column, standard.shape[2], axis=1), term.tile) for column in columns]
    scores = tiled(standard.reshape(len(standard), -1), term.tile)
    mean, sd = (by_dataset(x, scores.shape[1]) for x in term.mean_and_sd(*flat_tiles(theta, inputs, scores.shape[1])))
    return Tiles(tiled(weights.reshape(len(weights), -1), term.tile, zero_padding=True), inputs, [mean + sd * scores])


def _normal_pairs(term: LikelihoodTerm, theta: Values, rows: WeightedRows, rng: np.random.Generator) -> Tiles:
    (columns, counts), size = rows, len(next(iter(theta.values())))
    counts = np.floor(counts + rng.random((size, counts.shape[1])))[..., None]
    centre = rng.normal(size=counts.shape) / np.sqrt(counts.clip(1))
    spread = np.sqrt(2 * rng.standard_gamma((counts - 1).clip(0) / 2) / counts.clip(1))
    return _normal_values(term, theta, columns, centre + spread * [-1, 1], counts * [0.5, 0.5])


def _seeds(theta: Values, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(2**62, size=len(next(iter(theta.values()))))


def _drawn(sized: SizedTerm, theta: Values, rows: int, seeds: np.ndarray, rng: np.random.Generator) -> Tiles:
    term, source, (for_rows, for_outcomes, for_dropout) = sized.term, sized.source, rng.spawn(3)
    if rows == sized.rows:
        columns, weights = source.rows(rows, seeds, for_rows), source.seen(rows, seeds, for_dropout)
    else:
        columns, weights = source.weighted(sized.rows, rows, seeds, for_rows, Sampling.REPEATED)
    inputs = [tiled(column, term.tile) for column in columns]
    return drawn_at(term, theta, tiled(weights, term.tile, zero_padding=True), inputs, for_outcomes)


def drawn_at(
    term: LikelihoodTerm, theta: Values, weights: np.ndarray, inputs: list[np.ndarray], rng: np.random.Generator
) -> Tiles:
    outcomes = term.draw(*flat_tiles(theta, inputs, weights.shape[1]), rng)
    return Tiles(weights, inputs, [by_dataset(y, weights.shape[1]) for y in outcomes])


def simulate(
    model: SizedModel, theta: Values, form: Compression, rng: np.random.Generator, seeds: np.ndarray | None = None
) -> tuple[Batch, np.ndarray]:
    """Return the data sets, and which of them the form holds faithfully. Their ``seeds`` key any fresh covariates."""
    seeds = _seeds(theta, rng) if seeds is None else seeds
    terms, faithful = [], np.ones(len(seeds), bool)
    for sized, stream in zip(model.terms, rng.spawn(len(model.terms)), strict=True):
        if not (support := form.support(sized)):
            terms.append(_drawn(sized, theta, form.rows(sized), seeds, stream))
            continue
        rows = sized.source.weighted(sized.rows, form.distinct, seeds, stream, Sampling.SHARED)
        if sized.term.is_normal:
            terms.append(_normal_pairs(sized.term, theta, rows, stream))
        else:
            if form.draws_events(sized):
                tiles, covered = rare_events(sized.term, theta, rows, form.events, stream)
            else:
                tiles, covered = _tally(sized.term, theta, rows, support, stream)
            terms.append(tiles)
            faithful &= covered
    return Batch(terms, np.arange(len(seeds))), faithful


def _expected_support(term: LikelihoodTerm, counts_up_to: int) -> int:
    if term.is_normal:
        return 3
    if term.is_count:
        return finite_support(term) or counts_up_to
    return counts_up_to if counts_up_to and term.event_law else 0


def expected_rows(sized: SizedTerm, least: int = 512, counts_up_to: int = 0) -> int:
    """How many rows ``expected_data`` holds for this term."""
    rows = max(least // 16 if sized.term.whole else least, 6 * sized.term.parameters.size)
    if support := _expected_support(sized.term, counts_up_to):
        return support * min(sized.source.distinct(sized.rows), rows)
    return rows + (rows == sized.rows)


def expected_data(
    model: SizedModel, theta: Values, rng: np.random.Generator, least: int = 512, counts_up_to: int = 0
) -> tuple[Batch, np.ndarray]:
    """Weighted rows whose sums estimate the expected squared score, and which data sets they hold faithfully.

    Outcomes with few values are summed over, and Normal ones take a Gauss-Hermite rule. Others are drawn.
    """
    seeds = _seeds(theta, rng)
    terms, faithful = [], np.ones(len(seeds), bool)
    for sized in model.terms:
        rows, support = expected_rows(sized, least, counts_up_to), _expected_support(sized.term, counts_up_to)
        if sized.term.is_normal:
            columns, counts = sized.source.weighted(sized.rows, rows // 3, seeds, rng, Sampling.OWN)
            nodes = np.tile(np.sqrt(3) * np.array([-1, 0, 1]), (1, counts.shape[1], 1))
            terms.append(_normal_values(sized.term, theta, columns, nodes, counts[..., None] * [1, 4, 1] / 6))
        elif support:
            distinct = sized.source.weighted(sized.rows, rows // support, seeds, rng, Sampling.OWN)
            if sized.term.is_count:
                tiles, covered = _tally(sized.term, theta, distinct, support, None)
                faithful &= covered
            else:
                tiles = expected_tally(sized.term, theta, distinct, support)
            terms.append(tiles)
        else:
            terms.append(_drawn(sized, theta, rows, seeds % 16, rng))
    return Batch(terms, np.arange(len(seeds))), faithful


def expected_events(model: SizedModel, theta: Values, rng: np.random.Generator) -> dict[str, float]:
    """The mean number of rows that are not censored, for each censored variable."""
    events = {}
    for sized in model.terms:
        if sized.term.censored and sized.term.event_law and sized.rows > tuning.SETTLED_ROWS:
            rows = sized.source.weighted(sized.rows, 256, _seeds(theta, rng) % 16, rng, Sampling.OWN)
            events[sized.term.names[0]] = expected_count(sized.term, theta, rows)
        elif sized.term.censored:
            tiles = _drawn(sized, theta, min(sized.rows, 256), _seeds(theta, rng) % 16, rng)
            repeated, flat = flat_tiles(theta, [*tiles.inputs, *tiles.outcomes], tiles.count)
            seen = sized.term.is_event(repeated, flat[: len(tiles.inputs)], flat[len(tiles.inputs) :])
            by_row = by_dataset(seen.reshape(len(seen), sized.term.tile, -1).sum(axis=2), tiles.count)
            events[sized.term.names[0]] = float((tiles.weights * by_row).sum(axis=(1, 2)).mean())
    return events


def observed_data(model: SizedModel) -> Batch:
    """The model's own data, as a batch of one."""
    terms = []
    for term in (sized.term for sized in model.terms):
        weights = tiled(np.ones((1, term.template_rows)), term.tile, zero_padding=True)
        inputs, outcomes = ([tiled(x[None], term.tile) for x in xs] for xs in (term.columns, term.template_outcomes))
        terms.append(Tiles(weights, inputs, outcomes))
    return Batch(terms, np.zeros(1, int))
