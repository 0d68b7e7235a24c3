"""Posterior variances predicted from the Fisher information, with no fits."""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from pymc_samplesize import tuning
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.engines.compiled import AnyDensity
from pymc_samplesize.engines.newton import inverse_root, made_positive
from pymc_samplesize.errors import ModelError
from pymc_samplesize.laws.simulated import SimulatedLaw
from pymc_samplesize.model.grow.sized import SizedModel
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.model.read.targets import target_gradient
from pymc_samplesize.posteriors.exact import JointNormal
from pymc_samplesize.simulation.datasets.draw import expected_data, expected_rows

_SIZES = np.geomspace(1, 1e18, 73)
_ROWS_AT_ONCE = 2**20
_GOLDEN = (5**0.5 - 1) / 2
_FINEST = 1e-14
LOW_COUNTS = 24


@dataclass
class Information:
    """At each of some true values. NaN marks those too extreme to simulate.

    Attributes
    ----------
    unit, held : ndarray
        The Fisher information of z in one unit of n, and in the observed variables that do not grow.
    drift : ndarray
        The squared mean score in units of its mean square. It is near 0 unless the support depends on z.
    """

    z: np.ndarray
    unit: np.ndarray
    held: np.ndarray
    drift: np.ndarray


def information(
    model: SizedModel,
    density: AnyDensity,
    theta: Values,
    rng: np.random.Generator,
    rows: int = 512,
    counts_up_to: int = 0,
) -> Information:
    z = model.functions.parameters.to_z(theta)
    count, size = z.shape
    unit, held = np.full((2, count, size, size), np.nan)
    found = Information(z, unit, held, np.full(count, np.nan))
    width = sum(expected_rows(sized, rows, counts_up_to) * sized.term.values_per_row for sized in model.terms)
    usable = np.flatnonzero(np.isfinite(z).all(axis=1))
    pending = list(filter(len, np.array_split(usable, 1 + len(usable) * width // _ROWS_AT_ONCE)))
    # NumPy refuses a whole batch for one overflow, so halve it to find the culprits, if they are few.
    for _ in range(len(pending) + 200):
        if not pending:
            break
        at = pending.pop(0)
        try:
            data, faithful = expected_data(model, {name: x[at] for name, x in theta.items()}, rng, rows, counts_up_to)
        except ModelError:
            raise
        except (ValueError, OverflowError):
            pending += np.array_split(at, 2) if len(at) > 1 else []
            continue
        found.unit[at] = found.held[at] = found.drift[at] = 0
        found.unit[at[~faithful]] = np.nan
        for sized, (total, squares) in zip(model.terms, density.scores(z[at], data), strict=True):
            (found.unit if sized.grows else found.held)[at] += squares / (model.n if sized.grows else 1)
            drift = np.nan_to_num(total**2 / (np.einsum("bii->bi", squares) * sized.rows), posinf=0)
            found.drift[at] = np.maximum(found.drift[at], drift.max(axis=1))
    return found


def information_with_rare_events(
    model: SizedModel, density: AnyDensity, theta: Values, rng: np.random.Generator
) -> Information:
    """Counts that are nearly all 0, and times nearly all censored, are summed over, as draws miss the events."""
    found = information(model, density, theta, rng)
    rare = np.flatnonzero(found.drift > tuning.RARE_DRIFT)
    if len(rare) and any(sized.term.is_count or sized.term.censored for sized in model.terms):
        summed = information(model, density, {name: x[rare] for name, x in theta.items()}, rng, 64, LOW_COUNTS)
        exact = np.isfinite(summed.unit).all(axis=(1, 2))
        for name in ("unit", "held", "drift"):
            getattr(found, name)[rare[exact]] = getattr(summed, name)[exact]
    return found


def known_before(model: SizedModel, density: AnyDensity, z: np.ndarray, held: np.ndarray) -> np.ndarray:
    """The precision from the prior, and from the data that do not grow."""
    prior = -density.prior_derivatives(z)[2]
    flat = ~np.nan_to_num(prior).any(axis=1)
    prior = made_positive(prior)[0] * ~flat[:, None] * ~flat[:, :, None] + held
    # A prior with a kink, or a value in its tail, has less curvature there than the prior has precision.
    lacking = (0.3 * model.functions.parameters.prior_precision - np.einsum("bii->bi", prior)).clip(0)
    return prior + lacking[:, None] * np.eye(z.shape[1])


@lru_cache(maxsize=8)
def even_luck(count: int, size: int) -> np.ndarray:
    """Standard Normal points."""
    return ndtri(qmc.Sobol(size, rng=0).random_base2((count - 1).bit_length())[:count].clip(1e-9))


class FisherPrediction:
    """u² ≈ ∇gᵀ (n I + P)⁻¹ ∇g at each true value and any n, where P is the prior's curvature.

    n u² tends to the asymptotic variance v, and the prior bounds it where the data say nothing.
    """

    def __init__(
        self, model: SizedModel, density: AnyDensity, theta: Values, weights: np.ndarray, rng: np.random.Generator
    ) -> None:
        functions, self._labels = model.functions, model.functions.target.labels
        self.size = lru_cache(maxsize=8)(self._size)
        found = information_with_rare_events(model, density, theta, rng)
        # Noise below the rounding of its own mean cannot be simulated.
        is_resolved = (np.einsum("bii->bi", found.unit) * found.z**2 < _FINEST**-2).all(axis=1)
        self.usable = np.isfinite(found.unit + found.held).all(axis=(1, 2)) & is_resolved
        self.theta = {name: x[self.usable] for name, x in theta.items()}
        self.weights, self.broken = weights[self.usable], weights[~self.usable].sum() / weights.sum()
        z, unit = found.z[self.usable], found.unit[self.usable]
        self.drift = found.drift[self.usable]
        values = functions.target(z) if len(z) else np.zeros((0, 1))
        self.truth, self.denominators = np.split(values, [len(functions.target.labels)], axis=1)
        if not len(z):
            self._loads, self._learnt, self._known = np.zeros((0, 1, 1)), np.zeros((0, 1)), np.zeros((0, 1))
            return
        prior = known_before(model, density, z, found.held[self.usable])
        both = 1000 * unit + prior
        root = inverse_root(both + 1e-12 * both * np.eye(z.shape[1]))[0]
        learnt, directions = np.linalg.eigh(np.nan_to_num(root.mT @ unit @ root, posinf=0, neginf=0))
        axes = root @ directions
        self._learnt = np.where(learnt > 1e-13 * learnt[:, -1:], learnt, 0)
        self._known = np.einsum("bji,bjk,bki->bi", axes, prior, axes, optimize=True).clip(0) + 1e-300
        self._loads = axes.mT @ target_gradient(functions.target, z)
        squares = self._loads**2
        # Rounding leaves a trace of an identified target in the directions that nothing informs.
        self._loads[(self._learnt == 0)[..., None] & (squares < 1e-14 * squares.sum(1, keepdims=True))] = 0

    def statistic(self, criterion: Criterion, n: float, *, lucky: bool = False) -> np.ndarray:
        """With ``lucky``, the posterior mean misses the truth by a standard Normal number of its SDs."""
        root, mean = self._loads / np.sqrt(n * self._learnt + self._known)[..., None], self.truth
        if lucky and criterion.is_joint:
            mean = mean + (even_luck(len(mean), root.shape[1])[:, None] @ root)[:, 0]
        elif lucky:
            mean = mean + ndtri((np.arange(len(mean)) + 0.5) * _GOLDEN % 1)[:, None] * np.linalg.norm(root, axis=1)
        values = criterion.values(JointNormal(mean, root), self._labels)
        return np.nan_to_num(values, nan=np.inf, posinf=np.inf)

    def law(self, criterion: Criterion, n: float) -> SimulatedLaw:
        values = self.statistic(criterion, n, lucky=criterion.located)
        return SimulatedLaw(values, np.zeros_like(values), self.weights)

    def shortfall(self, criterion: Criterion, n: float) -> float:
        return float(criterion.shortfall(self.law(criterion, n)).max())

    def _size(self, criterion: Criterion, shortfall: float = 1) -> float:
        """The n from which the predicted shortfall stays below this, or infinity."""
        if not len(self.weights):
            return np.inf
        level = cache(lambda i: np.log(self.shortfall(criterion, float(_SIZES[i])) / shortfall))
        # Come down in long strides, and in short ones where the level is near.
        at = len(_SIZES) - 1
        while level(at) < 0:
            if not at:
                return 1.0
            stride = 4 if at >= 4 and level(at - 4) < -1 else 1
            at -= stride
        if at == len(_SIZES) - 1:
            return np.inf
        return float(np.exp(np.interp(0, np.nan_to_num([level(at + 1), level(at)]), np.log(_SIZES[[at + 1, at]]))))
