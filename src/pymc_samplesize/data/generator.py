"""Covariate rows that a function draws afresh for each study. It is always called with the study's own n."""

import threading
from collections.abc import Callable
from functools import cache, cached_property, lru_cache

import numpy as np

from pymc_samplesize import tuning
from pymc_samplesize.data.batch import tiled
from pymc_samplesize.data.row_sampling import CountedRows, Sampling, as_matrix
from pymc_samplesize.errors import SizeRefused

type Draw = Callable[[int, np.random.Generator], list[np.ndarray]]

_ROWS_IN_A_POOL = 4 * 10**8
_VALUES_KEPT = 2**23
# Most functions with blocks or arms can give this many rows.
_PROBES, _PROBED_ROWS, _PROBED_COLUMNS = 600, 2520, 64


class _Pool:
    """Tables of n rows for large studies to share, and as many of them as their differences call for.

    Attributes
    ----------
    error : float
        The most that the luck of these tables is likely to move the mean posterior variance, as a share of it.
    """

    def __init__(self, draw: Draw, n: int, most: int, entropy: int, least_spread: float) -> None:
        self._draw, self._n, self._most, self._entropy = draw, n, most, entropy
        first = [self._table(i) for i in range(8 if n <= 2**21 else 4)]
        self.distinct = max(len(table.counts) for table in first)
        spread = max(_spread(first), least_spread)
        values = self.distinct * as_matrix(first[0].columns, len(first[0].counts)).shape[1]
        most_tables = max(len(first), min(_ROWS_IN_A_POOL // n, _VALUES_KEPT // values))
        self.size = int(np.clip((spread / tuning.POOL_ERROR) ** 2, len(first), most_tables)) if spread else 1
        self.error = spread / np.sqrt(self.size)
        self.table = cache(lambda i: first[i] if i < len(first) else self._table(i))

    def _table(self, index: int) -> CountedRows:
        columns = self._draw(self._n, np.random.default_rng([self._entropy, index]))
        return CountedRows.of(columns, self._n).reduced(self._most)


def _spread(tables: list[CountedRows]) -> float:
    """How much the information in tables like these can differ: by that of a regression, or by their rarest level."""
    matrices = [np.column_stack([as_matrix(x.columns, len(x.counts)), np.ones(len(x.counts))]) for x in tables]
    if all(
        np.array_equal(x, matrices[0]) and np.array_equal(t.counts, tables[0].counts)
        for x, t in zip(matrices, tables, strict=True)
    ):
        return 0.0
    pooled = np.concatenate(matrices)
    varies = np.r_[np.ptp(pooled[:, :-1], axis=0) > 0, True]
    centre, scale = np.r_[pooled.mean(axis=0)[:-1], 0], np.r_[pooled.std(axis=0)[:-1], 1]
    standard = [(x - centre)[:, varies] / scale[varies] for x in matrices]
    variances = np.array(
        [np.diag(np.linalg.pinv((x.T * t.counts) @ x, hermitian=True)) for x, t in zip(standard, tables, strict=True)]
    )
    fewest = np.median([table.rarity.min() for table in tables])
    return float(max((variances.std(axis=0, ddof=1) / variances.mean(axis=0)).max(), fewest**-0.5))


class RowGenerator:
    """See ``RowTable``. Each data set's rows depend on its seed alone."""

    def __init__(self, draw: Draw, entropy: int) -> None:
        self._draw, self._entropy = draw, entropy
        self._pools = lru_cache(maxsize=6)(lambda n, most: _Pool(draw, n, most, entropy, self._spread_between_studies))
        self._lock = threading.Lock()

    def rows(self, n: int, seeds: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        each = [self._draw(n, np.random.default_rng(seed)) for seed in seeds]
        return [np.stack(column) for column in zip(*each, strict=True)]

    def seen(self, n: int, seeds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.ones((1, n))

    def between(self, start: int, end: int, looks: tuple[int, int]) -> "RowGenerator":
        """Rows of the last look's table. They arrive in the order given if a smaller study begins in the same way."""
        first, last = looks
        short, long = (self._draw(n, np.random.default_rng(n)) for n in (first, last))
        begins = [
            len(a) > 1 and np.ptp(a, axis=0).any() and np.array_equal(a, b[: len(a)])
            for a, b in zip(short, long, strict=True)
        ]

        def draw(n: int, rng: np.random.Generator) -> list[np.ndarray]:
            columns = self._draw(last, rng)
            order = np.arange(last) if any(begins) else rng.permutation(last)
            return [column[order[start : start + n]] for column in columns]

        return RowGenerator(draw, self._entropy)

    @cached_property
    def _spread_between_studies(self) -> float:
        """The part of the spread that more rows do not average away, as where each study has its own prevalence.

        A few large tables would miss a rare kind of study. Here it shows as agreement between random halves of many.
        """
        rng, rows, moments = np.random.default_rng([self._entropy, 2**31]), _PROBED_ROWS, []
        for _ in range(_PROBES):
            try:
                table = as_matrix(self._draw(rows, rng), rows)[rng.permutation(rows), :_PROBED_COLUMNS]
            except SizeRefused:
                # With blocks of an odd size nothing is known, so the pool is as large as it may be.
                return 1.0
            halves = table.reshape(2, rows // 2, -1)
            moments.append([halves.mean(axis=1), halves.var(axis=1)])
        means, variances = np.moveaxis(np.array(moments), 1, 0)
        usual = variances.mean(axis=(0, 1)) + means.var(axis=(0, 1)) + 1e-300
        found = 0.0
        for x in (means / np.sqrt(usual), usual / (variances + usual / 100)):
            first, second = np.moveaxis(x - x.mean(axis=0), 1, 0)
            shared = (first * second).mean(axis=0)
            is_sure = shared > tuning.SURE * first.std(axis=0) * second.std(axis=0) / np.sqrt(_PROBES)
            found = max(found, float(np.sqrt(shared[is_sure].max(initial=0))))
        return found

    def _pool(self, n: int, most: int = 0) -> _Pool:
        if n > tuning.MOST_DRAWN_ROWS:
            raise SizeRefused(
                f"A covariates or censoring function is called with at most {tuning.MOST_DRAWN_ROWS:,} rows, and this "
                f"study has {n:,}. For a larger one, give a table of rows to reuse."
            )
        with self._lock:
            return self._pools(n, tuning.MOST_DISTINCT_ROWS if most <= 2 * tuning.MOST_DISTINCT_ROWS else most)

    def distinct(self, n: int) -> int:
        if n <= tuning.SETTLED_ROWS or (found := self._pool(n).distinct) >= tuning.MOST_DISTINCT_ROWS:
            return n
        return found

    def error(self, n: int) -> float:
        return self._pool(n).error if n > tuning.SETTLED_ROWS else 0.0

    def weighted(
        self, n: int, most: int, seeds: np.ndarray, rng: np.random.Generator, sampling: Sampling
    ) -> tuple[list[np.ndarray], np.ndarray]:
        pool, offsets = self._pool(n, most), rng.random(len(seeds))
        # The Fisher information only guides the search, which a few tables can do.
        size = min(pool.size, 16) if sampling is Sampling.OWN else pool.size
        pieces: list[list[np.ndarray]] = [[]] * len(seeds)
        for index in np.unique(seeds % size).tolist():
            owners = np.flatnonzero(seeds % size == index)
            columns, weights = sampling.of(pool.table(index), most, offsets[owners])
            for i, owner in enumerate(owners):
                pieces[owner] = [x[i % len(x)] for x in (weights, *columns)]
        rows = max(len(piece[0]) for piece in pieces)
        padded = [[tiled(x[None], rows, zero_padding=not i)[0, 0] for i, x in enumerate(piece)] for piece in pieces]
        weights, *columns = map(np.stack, zip(*padded, strict=True))
        return columns, weights
