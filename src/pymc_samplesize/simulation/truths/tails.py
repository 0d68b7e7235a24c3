"""Draws from the design prior with its heavy tails oversampled, and weights that undo that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pymc_samplesize.model.read.design_prior import DesignPrior
from pymc_samplesize.model.read.parameters import Values

_MOST_ELEMENTS = 24
_SHALLOWEST = 0.1


@dataclass(frozen=True)
class Marginal:
    """One element of a variable that is drawn on its own, with a table of its quantiles far into each tail.

    For one of the design prior's ``levers``, the values are the probabilities themselves. ``moves`` names the model's
    variables that it bears on.
    """

    name: str
    moves: tuple[str, ...]
    shape: tuple[int, ...]
    element: int
    values: np.ndarray
    log_below: np.ndarray
    log_above: np.ndarray

    @property
    def is_lever(self) -> bool:
        return self.name not in self.moves

    def at_tail(self, probability: np.ndarray, upper: np.ndarray | bool) -> np.ndarray:
        log = np.log(probability)
        return np.where(
            upper, np.interp(-log, -self.log_above, self.values), np.interp(log, self.log_below, self.values)
        )


@dataclass(frozen=True)
class Tail:
    """One side of a marginal, to be oversampled down to the probability ``depth``."""

    marginal: Marginal
    upper: bool
    depth: float


def marginals(prior: DesignPrior, draws: Values, names: Sequence[str]) -> list[Marginal]:
    """Tabulate the elements whose density is known, on a grid that is even in the unconstrained space."""
    parameters = prior.parameters
    found: list[Marginal] = []
    low, centre, high = np.quantile(np.nan_to_num(parameters.to_z(draws)), [0.25, 0.5, 0.75], axis=0)
    grid = np.sinh(np.linspace(-1, 1, 12001) ** 3 * 50 + np.linspace(-10, 10, 12001))[:, None]
    for name in names:
        at, size = parameters.slices[name], int(np.prod(parameters.shapes[name]))
        is_elementwise = at.stop - at.start == size <= _MOST_ELEMENTS - len(found)
        if not is_elementwise or not (high[at] > low[at]).all() or not (density := prior.marginal_density(name)):
            continue
        z = np.tile(centre, (len(grid), 1))
        z[:, at] += (high - low)[at] * grid
        values = parameters.to_theta(z)[name]
        heights = np.nan_to_num(np.exp(density(values)), posinf=0).reshape(len(grid), size)
        for element, (x, height) in enumerate(zip(values.reshape(len(grid), size).T, heights.T, strict=True)):
            x, height = (x, height) if x[len(x) // 2 + 1] > x[len(x) // 2] else (x[::-1], height[::-1])
            mass = np.nan_to_num(np.sqrt(height[1:] * height[:-1]) * np.diff(x), posinf=0)
            if abs(mass.sum() - 1) < 0.01:
                tails = (np.r_[0, np.cumsum(mass)], np.r_[np.cumsum(mass[::-1])[::-1], 0])
                found.append(
                    Marginal(
                        name,
                        (name,),
                        parameters.shapes[name],
                        element,
                        np.nan_to_num(x),
                        *np.log(np.divide(tails, mass.sum()) + 1e-300),
                    )
                )
    # A probability nearer to 1 cannot be told from it.
    tail = np.geomspace(1e-15, 0.5, 4000)
    shares, below = np.r_[tail, 1 - tail[-2::-1]], np.log(np.r_[tail, 1 - tail[-2::-1]])
    for key, (shape, moves) in prior.levers.items():
        if set(moves) & set(names) and math.prod(shape) <= _MOST_ELEMENTS - len(found):
            found += [
                Marginal(key, tuple(moves), shape, i, shares, below, below[::-1]) for i in range(math.prod(shape))
            ]
    return found


class Proposal:
    def __init__(self, prior: DesignPrior, tails: Sequence[Tail] = ()) -> None:
        self.prior, self.tails = prior, tails

    def draw(
        self, size: int, rng: np.random.Generator, groups: int = 1, without: Sequence[str] = ()
    ) -> tuple[Values, np.ndarray]:
        """True values, and weights whose mean is 1. Each of the consecutive groups covers the tails evenly."""
        if not self.tails:
            return self.prior.draw(size, rng, without=without), np.ones(size)
        weights, share = np.ones(size), min(0.4, 0.7 / len(self.tails))
        plain = self.prior.draw(size, rng, without=without)
        fixed = {
            x.name: np.array(plain.get(x.name, np.full((size, *x.shape), np.nan)), dtype=float)
            for x in (tail.marginal for tail in self.tails)
        }
        for marginal in {id(tail.marginal): tail.marginal for tail in self.tails}.values():
            own = [tail for tail in self.tails if tail.marginal is marginal]
            slots = rng.permuted(np.tile(np.arange(size // groups), (groups, 1)), axis=1).ravel()
            even = (slots + rng.random(size)) * groups / size
            rest = 1 - share * len(own)
            upper, probability = even > rest / 2, np.minimum(even, rest - even).clip(1e-300) / rest
            component, position = np.divmod((even - rest) / share, 1)
            for i, tail in enumerate(own):
                chosen = component == i
                upper[chosen] = tail.upper
                probability[chosen] = _SHALLOWEST * (tail.depth / _SHALLOWEST) ** position[chosen]
            density = np.full(size, rest)
            for tail in own:
                inside = (upper == tail.upper) & (probability >= tail.depth) & (probability <= _SHALLOWEST)
                density += inside * share / (probability * np.log(_SHALLOWEST / tail.depth))
            fixed[marginal.name].reshape(size, -1)[:, marginal.element] = marginal.at_tail(probability, upper)
            weights /= density
        return self.prior.draw(size, rng, fixed, without), weights
