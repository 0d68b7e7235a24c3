"""Recognises a covariate that was computed from an outcome outside the model. Only their values can show it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

_FUNCTIONS = ("log", "log1p", "square", "sqrt", "abs", "exp", "reciprocal")
_ROWS_COMPARED = 400
_LOG_COINCIDENCE = np.log(1e-7)


def looks_real(y: np.ndarray) -> bool:
    """Placeholders that are constant, evenly spaced or repeating line up with covariates by accident."""
    y = y.ravel().astype(float)
    repeats = any(np.array_equal(y[period:], y[:-period]) for period in range(1, min(len(y) // 2, 64) + 1))
    is_enough = len(y) >= 16 or len(np.unique(y)) >= 5
    return is_enough and not repeats and len(np.unique(np.diff(y).round(9))) > 2


def is_linear(x: np.ndarray, y: np.ndarray) -> bool:
    with np.errstate(all="ignore"):
        return bool(np.ptp(x) > 0 and abs(np.corrcoef(x.ravel(), y.ravel())[0, 1]) > 1 - 1e-10)


def columns_beside(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """As (values of y, columns). There are none unless x has something for each value of y."""
    is_alike = x.shape[: y.ndim] == y.shape or x.squeeze().shape == y.squeeze().shape
    return np.nan_to_num(x.astype(float).reshape(y.size, -1), posinf=0, neginf=0) if is_alike else np.zeros((y.size, 0))


@dataclass(frozen=True)
class Trace:
    """A column as ``offset + slope * y + curve * function(y)``. The first two can differ between rows."""

    offset: np.ndarray
    slope: np.ndarray
    curve: float = 0
    function: str = "abs"


def _exact_fit(column: np.ndarray, basis: list[np.ndarray]) -> np.ndarray | None:
    matrix = np.column_stack([np.ones(len(column)), *basis])
    if not np.isfinite(matrix).all() or len(column) < matrix.shape[1] + 3:
        return None
    scale = np.abs(matrix).max(axis=0).clip(1e-300)
    # A few rows are enough to rule out nearly every candidate.
    for rows in (slice(None, None, 1 + len(column) // _ROWS_COMPARED), slice(None)):
        found = np.linalg.lstsq(matrix[rows] / scale, column[rows])[0]
        if not np.abs(matrix[rows] / scale @ found - column[rows]).max() < 1e-6 * np.ptp(column):
            return None
    return np.where(np.abs(found) > 1e-6 * np.ptp(column), found, 0) / scale


def trace_of(column: np.ndarray, y: np.ndarray, covariates: np.ndarray) -> Trace | None:
    """Tries y itself, the usual transforms of it, and its products with the other covariates."""
    ones = np.ones(len(y))
    if np.array_equal(column, y):
        return Trace(0 * ones, ones)
    if not np.ptp(column):
        return None
    if (fit := _exact_fit(column, [y])) is not None:
        return Trace(fit[0] * ones, fit[1] * ones)
    for name in _FUNCTIONS if len(np.unique(y)) > 4 else ():
        with np.errstate(all="ignore"):
            if (fit := _exact_fit(column, [y, getattr(np, name)(y)])) is not None:
                return Trace(fit[0] * ones, fit[1] * ones, fit[2], name)
    is_telling = len(np.unique(column)) > 5 or np.count_nonzero(column != np.median(column)) >= 8
    for x in covariates.T[:64] if is_telling else ():
        fit = _exact_fit(column, [x, y, x * y])
        if fit is not None and fit[3] and _exact_fit(column, [x]) is None and _is_free_of(x, y, column):
            return Trace(fit[0] + fit[1] * x, fit[2] + fit[3] * x)
    return None


def _is_free_of(x: np.ndarray, y: np.ndarray, product: np.ndarray) -> bool:
    """Of two columns that differ by a factor of y, the fixed one is the less related to y."""
    with np.errstate(all="ignore"):
        related = [np.nan_to_num(abs(np.corrcoef(np.abs(each), np.abs(y))[0, 1])) for each in (x, product)]
    return not follows(x, y) and (related[0] < related[1] or len(np.unique(x)) < len(np.unique(product)))


def follows(column: np.ndarray, y: np.ndarray) -> bool:
    """Whether y decides the column, or orders it, far beyond what chance would give."""
    counts, repeats = (np.unique(x, return_counts=True)[1] for x in (column, y))
    order = np.lexsort((column, y))
    steps, is_tie = np.diff(column[order]), np.diff(y[order]) == 0
    if len(counts) < 2 or steps[is_tie].any():
        return False
    if (steps >= 0).all() or (steps <= 0).all():
        return bool(gammaln(counts + 1).sum() - gammaln(len(y) + 1) < _LOG_COINCIDENCE)
    return bool((repeats - 1).sum() * np.log(counts.max() / len(y)) < _LOG_COINCIDENCE)


def is_lagged(columns: np.ndarray, y: np.ndarray) -> bool:
    """Whether a column holds earlier values of y, in a series or in a panel sorted by subject or by time."""
    if len(y) < 10 or not columns.size or not looks_real(y):
        return False
    lags = np.arange(1, max(len(y) // 2 + 1, min(13, len(y) - 8)))
    for lag in lags[(lags < 13) | (len(y) % lags == 0)].tolist():
        earlier = slice(min(len(y) - lag, _ROWS_COMPARED))
        later = slice(lag, lag + earlier.stop)
        varies = np.ptp(columns[later], axis=0) > 0
        x = columns[later][:, varies]
        if not x.size or earlier.stop < 8:
            continue
        if np.ptp(y[earlier]) and lag < 13 and any(is_linear(each, y[earlier]) for each in x.T):
            return True
        # A panel's first waves hold values that y lacks. Chance would match later values of y as often as earlier ones.
        backward = columns[earlier][:, varies]
        for share, by_chance in zip(_matches(x, y[earlier]), _matches(backward, y[later]), strict=True):
            base = np.maximum(by_chance, np.unique(y[earlier], return_counts=True)[1].max() / len(x))
            excess = share - base
            if ((excess > 0.3 * (1 - base)) & (excess > 5 * np.sqrt(base * (1 - base) / len(x)))).any():
                return True
    return False


def _matches(x: np.ndarray, y: np.ndarray) -> Iterator[np.ndarray]:
    """The share of each column that equals y: as it is, centred, and also scaled."""
    with np.errstate(all="ignore"):
        moves = np.diff(y) != 0
        slope = np.median(np.diff(x, axis=0)[moves] / np.diff(y)[moves, None], axis=0) if moves.any() else np.nan
        for gaps in (x - y[:, None], x / slope - y[:, None]):
            tolerance = 1e-9 * np.ptp(y)
            yield (np.abs(gaps) <= tolerance).mean(axis=0)
            yield (np.abs(gaps - np.median(gaps, axis=0)) <= tolerance).mean(axis=0)
