"""Weighted samples of a table's rows that stand for all of them."""

from functools import cached_property

import numpy as np

_ROWS_FOR_GRAM = 2**14
_ROWS_FOR_EACH_MOMENT = 16


class RowSampler:
    """``values`` holds the distinct rows, standardised, and ``counts`` how often a study has each.

    Sampling is systematic, and favours rows of high ``leverage`` so that no rare level is missed.
    """

    def __init__(self, values: np.ndarray, counts: np.ndarray, leverage: np.ndarray) -> None:
        self._values, self._counts, self._total = values, counts, counts.sum()
        influence = counts * leverage
        self._chance = (counts / self._total + influence / influence.sum()) / 2
        self._cumulative, self._last = np.cumsum(self._chance), np.flatnonzero(counts)[-1]
        self._pairs = np.triu_indices(1 + values.shape[1])

    def sample(self, rows: int, offsets: np.ndarray, *, matched: bool) -> tuple[np.ndarray, np.ndarray]:
        """Positions and weights, for each offset between 0 and 1.

        With ``matched``, the weights give nearly the table's own means, variances and correlations. Otherwise
        the luck of each sample would pass for a difference between studies.
        """
        grid = (np.arange(rows) + offsets[:, None]) / rows
        at = np.minimum(np.searchsorted(self._cumulative, grid, side="right"), self._last)
        weights = self._counts[at] / self._chance[at]
        weights /= weights.sum(axis=1, keepdims=True)
        if matched and rows >= _ROWS_FOR_EACH_MOMENT * len(self._pairs[0]):
            for some in np.array_split(np.arange(len(at)), 1 + at.size * self._values.shape[1] // 2**20):
                x = _with_ones(self._values[at[some]])
                for _ in range(2):
                    weights[some] *= self._adjustment(x, weights[some])
        return at, weights * (self._total / weights.sum(axis=1, keepdims=True))

    def _adjustment(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The regression estimator of survey sampling, with the products of pairs of columns as regressors."""
        excess = ((x * weights[..., None]).mT @ x - self._moments)[:, *self._pairs]
        form = np.zeros((len(x), *self._moments.shape))
        form[:, *self._pairs] = (excess[:, None] @ self._inverse_gram)[:, 0]
        return (1 - np.einsum("bri,bri->br", x @ form, x)).clip(0.2, 2)

    @cached_property
    def _moments(self) -> np.ndarray:
        x = _with_ones(self._values)
        return (x.T * self._counts) @ x / self._total

    @cached_property
    def _inverse_gram(self) -> np.ndarray:
        gram = np.zeros(2 * self._pairs[0].shape)
        many = self.sample(_ROWS_FOR_GRAM, np.array([0.5]), matched=False)
        for at, weights in zip(*(x.reshape(16, -1) for x in many), strict=True):
            x = _with_ones(self._values[at])
            products = x[:, self._pairs[0]] * x[:, self._pairs[1]]
            gram += (products.T * weights) @ products / self._total
        return np.linalg.pinv(gram, rcond=1e-10, hermitian=True)


def _with_ones(x: np.ndarray) -> np.ndarray:
    return np.concatenate([np.ones((*x.shape[:-1], 1)), x], axis=-1)
