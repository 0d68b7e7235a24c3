"""Rows' log densities to second order in their predictors. Arrays are (rows, lanes)."""

from collections.abc import Sequence

import numpy as np


class Taylor:
    """Of some rows' log density, to second order about their predictors ``at``."""

    def __init__(self, at: Sequence[np.ndarray], derivatives: Sequence[np.ndarray]) -> None:
        self.at, self.derivatives = list(at), list(derivatives)
        self._pairs = [(i, j) for i in range(len(at)) for j in range(i + 1)]

    def take(self, lanes: np.ndarray) -> "Taylor":
        return Taylor(*([x.take(lanes, axis=1) for x in each] for each in (self.at, self.derivatives)))

    def put(self, lanes: np.ndarray, other: "Taylor") -> None:
        for mine, theirs in zip([*self.at, *self.derivatives], [*other.at, *other.derivatives], strict=True):
            mine[:, lanes] = theirs

    def bend(self, offsets: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The Hessian times offsets."""
        hessian, size = dict(zip(self._pairs, self.derivatives[1 + len(offsets) :], strict=True)), len(offsets)
        return [dot([hessian[max(i, j), min(i, j)] for j in range(size)], offsets) for i in range(size)]

    def about(self, predictors: Sequence[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
        """Its value and slopes there."""
        offsets = [x - at for x, at in zip(predictors, self.at, strict=True)]
        value, *slopes = self.derivatives[: 1 + len(offsets)]
        moved = [slope + x for slope, x in zip(slopes, self.bend(offsets), strict=True)]
        return value + dot([a + b for a, b in zip(slopes, moved, strict=True)], offsets) / 2, moved

    def coefficients(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """The constant, and those of the products in ``RowLayout.terms``."""
        (value, *slopes), bends = self.derivatives[: 1 + len(self.at)], self.bend(self.at)
        constant = value.sum(axis=0)
        for at, slope, bend in zip(self.at, slopes, bends, strict=True):
            constant += np.einsum("il,il->l", at, bend) / 2 - np.einsum("il,il->l", at, slope)
        slopes = [np.subtract(slope, bend, out=bend) for slope, bend in zip(slopes, bends, strict=True)]
        return constant, [*slopes, *self.derivatives[1 + len(slopes) :]]

    def concave(self, lanes: np.ndarray) -> None:
        size = len(self.at)
        hessian, (rows, columns) = np.zeros((len(self.at[0]), len(lanes), size, size)), np.tril_indices(size)
        hessian[..., rows, columns] = np.stack([x[:, lanes] for x in self.derivatives[1 + size :]], axis=2)
        values, vectors = np.linalg.eigh(np.nan_to_num(hessian, posinf=0, neginf=0))
        hessian = (vectors * values.clip(max=0)[..., None, :]) @ vectors.mT
        for x, i, j in zip(self.derivatives[1 + size :], rows, columns, strict=True):
            x[:, lanes] = hessian[..., i, j]


def dot(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> np.ndarray:
    total = first[0] * second[0]
    for a, b in zip(first[1:], second[1:], strict=True):
        total += a * b
    return total
