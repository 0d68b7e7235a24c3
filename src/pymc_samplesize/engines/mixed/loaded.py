"""Data sets in a mixed model's layout: the cross-products of Normal rows, and the columns of the others."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from pymc_samplesize.data.batch import Batch
from pymc_samplesize.engines.mixed.layout import Layout, RowLayout
from pymc_samplesize.engines.mixed.taylor import Taylor


class LoadedData:
    """``tolerance`` is for Newton's steps, and ``width`` is about the largest array that one lane needs."""

    def __init__(self, layout: Layout, data: Batch, tolerance: float) -> None:
        self.layout, self.tolerance = layout, tolerance
        self.curved, self.kernels = [x for x in layout.rows if x.kernel], [x.kernel for x in layout.rows if x.kernel]
        self.columns: list[list[np.ndarray]] = []
        self.normal: list[tuple[RowLayout, np.ndarray, np.ndarray]] = []
        self._coefficients: list[tuple[np.ndarray, np.ndarray]] = []
        fixed, to_slots = layout.prior, []
        for rows in layout.rows:
            weights, *columns = _columns(rows, data)
            if rows.kernel:
                self.columns.append(
                    [weights, *rows.kernel.columns(columns, columns[0].shape[:2] if columns else (0, 0))]
                )
                continue
            y = np.where(weights > 0, columns[0], 0)
            self.normal.append((rows, weights, y))
            for terms, by_row in zip(rows.terms, (-weights, weights * y, -weights * y * y, -weights), strict=True):
                coefficients = terms.from_rows @ rows.merged(by_row)
                if coefficients.shape[1] == 1:
                    fixed = fixed + layout.collapsed(terms, coefficients[:, 0])
                else:
                    self._coefficients.append((coefficients, terms.monomial))
                    to_slots.append(terms.to_slots)
        to_slots += [terms.to_slots for rows in self.curved for terms in rows.terms]
        self._to_slots = sparse.hstack([fixed, *to_slots], format="csr")
        self.width = max(self._to_slots.shape[1] // 2, layout.pattern.slots // 2, *(x.count for x in self.curved))

    def entries(self, monomials: np.ndarray, owners: np.ndarray, expansions: Sequence[Taylor]) -> np.ndarray:
        """Of the matrix that gives the log density, less the hyperparameters' prior."""
        parts, constant = [monomials, *(x[:, owners] * monomials[at] for x, at in self._coefficients)], 0.0
        for rows, expansion in zip(self.curved, expansions, strict=True):
            own, by_row = expansion.coefficients()
            constant = constant + own
            for terms, x in zip(rows.terms, by_row, strict=True):
                parts.append(terms.from_rows @ rows.merged(x) * monomials[terms.monomial])
        entries = self._to_slots @ np.concatenate(parts)
        entries[-1] -= 2 * constant
        return entries


def _columns(layout: RowLayout, data: Batch) -> list[np.ndarray]:
    """The rows' weights and columns, as (rows, data sets or 1, ...)."""
    rows = layout.rows
    if rows.term is None:
        return [np.ones((layout.count, 1)), *(x[0][:, None] for x in rows.columns(1))]
    tiles = data.terms[rows.term].take(data.index)
    shape = len(data), tiles.count
    flat = [np.broadcast_to(x, (*shape, *x.shape[2:])).reshape(-1, *x.shape[2:]) for x in tiles.arrays[1:]]
    columns = [x.reshape(len(data), -1, *x.shape[2:]) for x in rows.columns(shape[0] * shape[1], *flat)]
    weights = np.repeat(tiles.by_row[0], layout.each, axis=1)
    weights = weights[:1] if (weights == weights[:1]).all() else weights
    return [np.ascontiguousarray(x[:, : layout.count].swapaxes(0, 1)) for x in (weights, *columns)]
