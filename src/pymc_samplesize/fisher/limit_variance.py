"""v(θ) = ∇gᵀ I⁻¹ ∇g at given true values, with the noise of the estimated information measured."""

import numpy as np

from pymc_samplesize import tuning
from pymc_samplesize.engines.compiled import AnyDensity
from pymc_samplesize.errors import ModelError
from pymc_samplesize.fisher.information import LOW_COUNTS, information
from pymc_samplesize.fisher.unit_information import IndependentUnits, LinkedGroups, grouped_information
from pymc_samplesize.model.grow.sized import SizedModel
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.model.read.targets import target_gradient
from pymc_samplesize.simulation.setup import Setup

_ROWS = 192
_MOST_ROWS = 2**17
_REFERENCE_SIZE = 8192


def through_inverse(matrix: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """∇gᵀ I⁻¹ ∇g for each element: infinite where ∇g leaves the range of a singular I, and NaN where I is."""
    scale = np.sqrt(np.einsum("bii->bi", matrix))[..., None]
    scale = np.where(scale > 0, scale, 1.0)
    values, vectors = np.linalg.eigh(np.nan_to_num(matrix / scale / scale.mT, posinf=0, neginf=0))
    loads, known = (vectors.mT @ (gradient / scale)) ** 2, (values > 1e-10)[..., None]
    v = (loads * known / values.clip(1e-10)[..., None]).sum(axis=1)
    outside = (loads * ~known).sum(axis=1) > 1e-9 * loads.sum(axis=1)
    unseen = ((np.einsum("bii->bi", matrix) == 0)[..., None] & (gradient != 0)).any(axis=1)
    return np.where(np.isfinite(matrix).all(axis=(1, 2))[:, None], np.where(outside | unseen, np.inf, v), np.nan)


class LimitVariance:
    """Calling it gives v and its Monte Carlo variance, as (true values, elements). ``effort`` multiplies the rows."""

    def __init__(self, setup: Setup, density: AnyDensity, model: SizedModel | None = None) -> None:
        self._setup, self._density = setup, density
        self.units: IndependentUnits | LinkedGroups | None = None
        growth = setup.growth
        self.model = model or growth.first
        if setup.parameters_grow:
            self.units = grouped_information(setup)
            self.model = self.units.model
        elif growth.is_steady:
            self.model = growth.at(10**6)
        elif not model and not any(sized.term.whole for sized in self.model.terms):
            self.model = growth.at(_REFERENCE_SIZE)
        if not self.units and self.model.functions is not growth.first.functions:
            self._density = setup.ladder(self.model).model.density or density
        self.prior = setup.prior(self.model)

    def __call__(self, theta: Values, rng: np.random.Generator, effort: int = 1) -> tuple[np.ndarray, np.ndarray]:
        functions = self.model.functions
        gradient = target_gradient(functions.target, functions.parameters.to_z(theta))
        if self.units:
            quarters = [self._of_units(self.units, theta, rng, effort) for _ in range(4)]
            return _combined(quarters, gradient[:, self.units.shared])
        v, noise = np.full((2, len(gradient), gradient.shape[2]), np.nan)
        rows, pending = effort * max(_ROWS, 24 * functions.parameters.size), np.arange(len(v))
        counts = [(rows, LOW_COUNTS)] * any(sized.term.is_count for sized in self.model.terms)
        ladder = [(rows, 0), *counts, *((rows * 8**i, 0) for i in range(1, 4) if rows * 8**i <= _MOST_ROWS)]
        if counts and all(sized.source.distinct(sized.rows) <= 4 for sized in self.model.terms):
            ladder.insert(0, (rows, 2 * LOW_COUNTS))
        for rows, counts_up_to in ladder:
            chosen = {name: x[pending] for name, x in theta.items()}
            found = [information(self.model, self._density, chosen, rng, rows, counts_up_to) for _ in range(4)]
            new, new_noise = _combined([each.unit for each in found], gradient[pending])
            made = ~np.isnan(new).any(axis=1)
            v[pending[made]], noise[pending[made]] = new[made], new_noise[made]
            # Where events are too rare to show in these rows, the scores do not average to 0.
            each = np.array([through_inverse(quarter.unit, gradient[pending]) for quarter in found])
            agree = ~(each.max(axis=0) > 2.5 * each.min(axis=0)).any(axis=1)
            settled = made & agree & (np.max([quarter.drift for quarter in found], axis=0) < tuning.RARE_DRIFT)
            # Where many disagree, those that agree do so by luck, and to keep them would bias v.
            if settled.sum() < 0.7 * made.sum():
                continue
            if not len(pending := pending[~settled]):
                break
        return v, noise

    def _of_units(
        self, units: IndependentUnits | LinkedGroups, theta: Values, rng: np.random.Generator, effort: int
    ) -> np.ndarray:
        """The information from ``effort`` studies at each true value, each with new groups."""
        shared = {name: np.repeat(theta[name], effort, axis=0) for name in self._setup.lasting}
        size, found = len(next(iter(shared.values()))), []
        step = max(1, 2**18 // sum(sized.rows * sized.term.values_per_row for sized in self.model.terms))
        for first in range(0, size, step):
            some = {name: x[first : first + step] for name, x in shared.items()}
            try:
                found.append(units.information(some, rng))
            except ModelError:
                raise
            except (ValueError, OverflowError):
                found.append(np.full((min(step, size - first), len(units.shared), len(units.shared)), np.nan))
        return np.concatenate(found).reshape(-1, effort, *found[0].shape[1:]).mean(axis=1)


def _combined(quarters: list[np.ndarray], gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two independent estimates of v give its noise. Where one saw too little to be finite, all four are pooled."""
    a, b = (_jackknifed(quarters[i], quarters[i + 1], gradient) for i in (0, 2))
    pooled, finite = through_inverse(np.mean(quarters, axis=0), gradient), np.isfinite(a + b)
    return np.where(finite, (a + b) / 2, pooled), np.where(
        finite, (a - b) ** 2 / 4, np.nan_to_num(pooled, posinf=0) ** 2
    )


def _jackknifed(first: np.ndarray, second: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Inverting a noisy matrix overstates v, by half as much with twice the rows."""
    a, b, both = (through_inverse(matrix, gradient) for matrix in (first, second, (first + second) / 2))
    return np.where(np.isfinite(a + b), np.maximum(2 * both - (a + b) / 2, both / 2), np.inf)
