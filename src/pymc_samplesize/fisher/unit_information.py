"""The Fisher information of a mixed model's integrated likelihood, for each group that is added."""

import numpy as np

from pymc_samplesize.engines.density import NotDifferentiable
from pymc_samplesize.engines.mixed.integral import Integral
from pymc_samplesize.engines.mixed.marginal import Marginal
from pymc_samplesize.engines.mixed.proposal import differences, stencil
from pymc_samplesize.engines.mixed.rules import LAPLACE, LEVELS
from pymc_samplesize.engines.newton import made_positive
from pymc_samplesize.errors import NoLimit
from pymc_samplesize.model.grow.sized import SizedModel
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.simulation.datasets.draw import Compression, simulate
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.streams import Stream

# Of a unit's log likelihood. Its score, and so v, is then right to about a percent.
_QUADRATURE_ERROR = 0.002
_TOLERANCE = 1e-7
_LEAST_UNITS, _LEAST_LINKED, _MOST_SHARED = 64, 40, 32
# n u² may rise by this factor from one size to the next, through the prior's fading. More is the sign of a floor.
_MOST_RISE = 1.15


class _Studies:
    """Of one size, with all but the variables that are ``kept`` integrated out."""

    def __init__(self, setup: Setup, n: int, kept: list[str]) -> None:
        self.model, self._setup = setup.growth.at(n), setup
        self.integral = Integral(setup.ladder(self.model).model, kept)
        self.at = self.integral.model.hyper_at

    def __call__(self, shared: Values, rng: np.random.Generator) -> list[tuple[Marginal, np.ndarray]]:
        """One with new groups at each true value, in runs that share their covariates, with their hyperparameters."""
        theta = self._setup.prior(self.model).draw(len(next(iter(shared.values()))), rng, shared)
        z, data = self.model.functions.parameters.to_z(theta), simulate(self.model, theta, Compression(), rng)[0]
        return [(x, z[at][:, self.at]) for at, x in self.integral.marginals(data, z, _TOLERANCE)]

    def entries(self, names: list[str]) -> np.ndarray:
        return np.r_[tuple(self.model.functions.parameters.slices[name] for name in names)]


def _levels(marginal: Marginal, centre: np.ndarray) -> np.ndarray:
    """The coarsest quadrature for each data set that agrees with the next."""
    levels, pending = np.zeros(len(centre), int), np.arange(0 if marginal.is_gaussian else len(centre))
    coarse = None
    for level in range(LEVELS):
        if not len(pending):
            break
        fine = marginal.unit_log_likelihoods(centre[pending, None], pending, level)[:, 0]
        is_off = np.full(len(fine), True) if coarse is None else np.abs(fine - coarse).mean(axis=1) > _QUADRATURE_ERROR
        pending, coarse = pending[is_off], fine[is_off]
        levels[pending] = level
    return levels


class IndependentUnits:
    """Where the groups fall into independent units, the information is the mean square of their scores."""

    true_values = 1024

    def __init__(self, studies: _Studies) -> None:
        self._studies, self.model, self.shared = studies, studies.model, studies.at

    def information(self, shared: Values, rng: np.random.Generator) -> np.ndarray:
        found = []
        for marginal, centre in self._studies(shared, rng):
            marginal.move_to(centre, np.arange(len(centre)), LAPLACE)
            steps = 1e-6 * np.maximum(np.abs(centre), 1)[:, None] * np.eye(centre.shape[1])
            points, levels = centre[:, None] + np.pad(steps, ((0, 0), (1, 0), (0, 0))), _levels(marginal, centre)
            values = np.zeros((*points.shape[:2], marginal.layout.pattern.units))
            for level in np.unique(levels):
                at = np.flatnonzero(levels == level)
                values[at] = marginal.unit_log_likelihoods(points[at], at, level)
            scores = (values[:, 1:] - values[:, :1]) / np.einsum("bii->bi", steps)[..., None]
            found.append(scores @ scores.mT / self.model.n)
        return np.concatenate(found)


class LinkedGroups:
    """Crossed groups have no units. n times the inverse curvature is found at two sizes, and extrapolated in 1/n."""

    true_values = 512

    def __init__(self, setup: Setup, n: int) -> None:
        functions = setup.growth.first.functions
        self._names, self._factor = functions.target.depends_on, 2 if setup.growth.first.groups else 4
        self._sizes = [_Studies(setup, size, self._names) for size in (n, self._factor * n)]
        self.model, self.shared = self._sizes[0].model, self._sizes[0].entries(self._names)
        plain = setup.ladder(self.model).model.once(Integral).model
        # With Gaussian outcomes, the coefficients and the scales say nothing of each other.
        self._is_alone = plain.is_gaussian and set(self._names) <= set(plain.names)

    def _covariance(self, studies: _Studies, shared: Values, rng: np.random.Generator) -> np.ndarray:
        own = np.flatnonzero(np.isin(studies.at, studies.entries(self._names)))
        moved, found = own if self._is_alone else np.arange(len(studies.at)), []
        precision = studies.model.functions.parameters.prior_precision[studies.at]
        steps = 0.3 / np.sqrt(np.maximum(precision[moved], 1) * studies.model.n)
        offsets = stencil(len(moved), whole=True) * steps @ np.eye(len(studies.at))[moved]
        for marginal, centre in studies(shared, rng):
            points, datasets = centre[:, None] + offsets, np.arange(len(centre))
            marginal.move_to(centre, datasets, 0)
            values = marginal.log_likelihood(points, datasets, 0)
            curvature = differences(values, len(moved))[1] / steps / steps[:, None]
            # The scale of a factor that does not grow is never learnt, and its prior keeps it finite.
            curvature += np.diag(np.where(np.isin(moved, own), 0, precision[moved]))
            inverse = np.linalg.inv(made_positive(curvature)[0]) + 0 * values.sum(axis=1)[:, None, None]
            found.append(inverse[:, *np.ix_(*[np.searchsorted(moved, own)] * 2)])
        return studies.model.n * np.concatenate(found)

    def information(self, shared: Values, rng: np.random.Generator) -> np.ndarray:
        small, large = (self._covariance(studies, shared, rng) for studies in self._sizes)
        limit = (self._factor * large - small) / (self._factor - 1)
        rise = np.nanmedian(np.einsum("bii->bi", large) / np.einsum("bii->bi", small), axis=0)
        if rise.min() < 1.2 / self._factor:
            raise NoLimit(
                "The posterior variance falls faster than 1/n, as factors that grow together multiply the rows."
            )
        if rise.max() > _MOST_RISE:
            return 0 * limit
        return np.linalg.inv(made_positive(limit)[0]) + 0 * limit


def grouped_information(setup: Setup) -> IndependentUnits | LinkedGroups:
    """Either gives the ``information`` in one unit of n about the entries of its ``model``'s z that are ``shared``."""
    first: SizedModel = setup.growth.first
    parameters, target = first.functions.parameters, first.functions.target
    if set(target.depends_on) - set(setup.lasting):
        raise NoLimit(f"{target.name} depends on the groups' own effects, so it has no limit v.")
    size = sum(parameters.slices[name].stop - parameters.slices[name].start for name in setup.lasting)
    try:
        if size <= _MOST_SHARED and not first.groups and not set(first.functions.latent.names) & set(setup.lasting):
            studies = _Studies(setup, first.n, setup.lasting)
            probes = {name: parameters.probes[name][2:3] for name in setup.lasting}
            pattern = studies(probes, setup.rng(Stream.IDENTIFIED))[0][0].layout.pattern
            if len(studies.at) == size and pattern.border <= 16:
                units = max(pattern.units, 1)
                studies = _Studies(setup, first.n * -(-max(_LEAST_UNITS, 16 * size) // units), setup.lasting)
                if not studies(probes, setup.rng(Stream.IDENTIFIED))[0][0].layout.pattern.border:
                    return IndependentUnits(studies)
        return LinkedGroups(setup, first.n * (1 if first.groups else -(-_LEAST_LINKED // first.n)))
    except NotDifferentiable as error:
        raise NoLimit(f"The groups' effects cannot be integrated out of the likelihood, as {error}.") from error
