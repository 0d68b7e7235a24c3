"""Linear predictors as matrices that hold for all hyperparameters, and the products of their columns."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from pymc_samplesize.model.graph.polynomial import Polynomial, distinct_rows, runs

# Beyond this share of entries, BLAS is quicker than a sparse product.
_DENSE = 0.15


class Matrix:
    """A sparse matrix whose full rows are held densely, or whose full columns are, if it is ``transposed``."""

    def __init__(self, matrix: sparse.csr_array, *, transposed: bool = False) -> None:
        is_full = (np.diff(matrix.indptr) > _DENSE * matrix.shape[1]) & (matrix.shape[1] > 32)
        is_full &= is_full.sum() > 4
        self._full, self._transposed = np.flatnonzero(is_full), transposed
        self._dense = matrix[self._full].toarray()
        rest = sparse.diags_array(1.0 * ~is_full) @ matrix
        rest.eliminate_zeros()
        self._rest = sparse.csr_array(rest.T if transposed else rest)

    def __matmul__(self, right: np.ndarray) -> np.ndarray:
        result = self._rest @ right
        if len(self._full) and self._transposed:
            result += self._dense.T @ right[self._full]
        elif len(self._full):
            result[self._full] = self._dense @ right
        return result


def stacked_factors(factors: Sequence[np.ndarray]) -> np.ndarray:
    """Tables of factors, one below another."""
    width = max(x.shape[1] for x in factors)
    return np.concatenate([np.pad(x, ((0, 0), (0, width - x.shape[1]))) for x in factors])


class Predictors:
    """Each is a matrix times the values of ``columns``, which are products of atoms and at most one latent value."""

    def __init__(self, polynomials: Sequence[Polynomial]) -> None:
        factors = stacked_factors([np.zeros((1, 1), "int32"), *(x.factors for x in polynomials)])
        self.columns, which = distinct_rows(factors)
        self.rows = polynomials[0].size
        edges = np.cumsum([1, *(len(x.weight) for x in polynomials)])
        self.matrices = [
            sparse.csr_array((x.weight, (x.element, which[start:stop])), (self.rows, len(self.columns)))
            for x, start, stop in zip(polynomials, edges, edges[1:], strict=False)
        ]
        ones = np.ones(self.rows), (np.arange(self.rows), np.zeros(self.rows, int))
        self._one = sparse.csr_array(ones, (self.rows, len(self.columns)))

    def product(self, first: int | None, second: int | None) -> tuple[np.ndarray, Matrix]:
        """The terms of the product of two predictors, and what takes a weight for each row to their coefficients.

        None stands for the number 1, and a square is halved.
        """
        left, right = (self._one if i is None else self.matrices[i] for i in (first, second))
        rows = np.repeat(np.arange(self.rows), np.diff(left.indptr))
        starts = np.arange(len(rows)) if first == second else right.indptr[rows]
        mine, theirs = runs(starts, right.indptr[rows + 1] - starts)
        weights = left.data[mine] * right.data[theirs]
        if first == second:
            weights *= np.where(mine == theirs, 0.5, 1)
        pairs, which = distinct_rows(np.column_stack([left.indices[mine], right.indices[theirs]]))
        factors = np.column_stack([self.columns[pairs[:, 0]], self.columns[pairs[:, 1]]])
        return factors, Matrix(sparse.csr_array((weights, (which, rows[mine])), (len(pairs), self.rows)))
