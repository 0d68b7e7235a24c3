"""Quantities that fix one number of one free variable, as a hazard ratio fixes its log."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import brentq

from pymc_samplesize.errors import OutsideSupport
from pymc_samplesize.model.read.parameters import Parameters

_GRID = np.sinh(np.linspace(-30, 30, 601))

# Of z, with any leading axes.
type Quantity = Callable[[np.ndarray], np.ndarray]


def coordinates_behind(parameters: Parameters, quantity: Quantity) -> np.ndarray:
    """The entries of z on which it depends."""
    z = parameters.to_z(parameters.probes)[:3, None]
    found = []
    for at in np.array_split(np.arange(parameters.size), 1 + parameters.size**2 // 2**20):
        moved = z + 0.37 * (np.arange(parameters.size) == at[:, None])
        found.append(~np.isclose(quantity(moved), quantity(z), rtol=1e-11, atol=0, equal_nan=True).all(axis=0))
    return np.flatnonzero(np.concatenate(found))


def variable_at(parameters: Parameters, coordinate: int) -> str:
    return next(name for name, at in parameters.slices.items() if at.start <= coordinate < at.stop)


@dataclass(frozen=True)
class Inverse:
    """For a quantity that rises, or falls, with one ``element`` of the variable ``name``, and depends on no other."""

    parameters: Parameters
    quantity: Quantity
    coordinate: int
    name: str
    element: int

    @classmethod
    def of(cls, parameters: Parameters, quantity: Quantity) -> Self | None:
        behind = coordinates_behind(parameters, quantity)
        if len(behind) != 1 or (name := variable_at(parameters, behind[0])) in parameters.discrete:
            return None
        found = cls(parameters, quantity, int(behind[0]), name, int(behind[0]) - parameters.slices[name].start)
        own = parameters.to_theta(found.z_at(np.array([0.1, 0.9])))[name].reshape(2, -1)
        steps = np.diff(quantity(found.z_at(_GRID)))
        is_monotone = not ((steps > 0).any() and (steps < 0).any())
        return found if is_monotone and np.flatnonzero(own[0] != own[1]).tolist() == [found.element] else None

    def z_at(self, values: np.ndarray) -> np.ndarray:
        """With these values of the coordinate, and unremarkable ones of the others."""
        z = np.tile(self.parameters.to_z(self.parameters.probes)[-1], (len(values), 1))
        z[:, self.coordinate] = values
        return z

    def own_values(self, values: np.ndarray) -> np.ndarray:
        """The element, on its own scale."""
        return self.parameters.to_theta(self.z_at(values))[self.name].reshape(len(values), -1)[:, self.element]

    def own_value(self, label: str, value: float) -> float:
        """That of the element, where the quantity with this label has this value."""
        if (z := self.solve(value)) is None:
            raise OutsideSupport(f"{label} cannot be {value:g} under the model's prior, or that is on its edge.")
        return float(self.own_values(np.array([z]))[0])

    def solve(self, value: float) -> float | None:
        """The coordinate that gives this value, or None unless the quantity takes values on both sides of it."""
        grid = _GRID[::5]
        gaps = self.quantity(self.z_at(grid)) - value
        if not ((gaps < 0).any() and (gaps > 0).any()):
            return None
        ends = [grid[side] for side in (gaps < 0, gaps > 0)]
        low, high = min(((ends[0].max(), ends[1].min()), (ends[1].max(), ends[0].min())), key=lambda x: x[0] > x[1])
        return brentq(lambda x: self.quantity(self.z_at(np.array([x])))[0] - value, low, high, xtol=1e-17, maxiter=300)
