"""Importance sampling around the Laplace approximation, with more points only where they are needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pymc_samplesize import tuning
from pymc_samplesize.engines import quantiles
from pymc_samplesize.engines.fits import FitJob, Fits
from pymc_samplesize.engines.importance.points import WeightedPoints, standard_points
from pymc_samplesize.engines.importance.tails import Straightened
from pymc_samplesize.engines.newton import Gaussians, LogDensity, find_modes, probed
from pymc_samplesize.model.graph import private
from pymc_samplesize.posteriors.expectations import MarginalExpectation, Probability, columns_of_each

NAME = "importance"
# Of (points, positions in the batch): a term to add to the log density.
type Adjustment = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Stage:
    """One round of points, for the data sets whose latest roughness is below ``entry``.

    A fit passes if its roughness is below ``limit``. That check must be loose, as a sample that missed a
    tail looks smooth, and to prefer such samples would bias the variance down. So an earlier, separate
    sample decides who enters. Without a limit, ESS and Pareto k judge, and the proposal is refitted.
    """

    points: int
    entry: float = np.inf
    limit: float | None = None
    final: bool = True


THOROUGH = (Stage(256, final=False), Stage(512), Stage(4096))
CAREFUL = (Stage(32, limit=0, final=False), Stage(32, 0.15, 1.2), Stage(128, 0.35, 2.0), *THOROUGH)
QUICK = (Stage(32, limit=1.0), *THOROUGH)
LEAN = (Stage(16, limit=1.0), *THOROUGH)
_PATIENT = (Stage(128, final=False), Stage(128, final=False), *THOROUGH)
# For weights that are uneven in every study: with many parameters.
MORE_POINTS = (Stage(128, limit=2.0), *THOROUGH)
CLOSE_EACH = 0.06
_MOST_PROBED = 3
_MOST_VALUES = 2**20


def moments(weights: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
    """The mean, variance, skewness and kurtosis from each half of the points and then from all, along axis 1."""
    halves = weights.reshape(len(weights), 2, 1, -1)
    values = values.reshape(len(values), 2, -1, values.shape[2])
    squares = values * values
    sums = [halves.sum(axis=3), *((halves @ x)[:, :, 0] for x in (values, squares, squares * values, squares**2))]
    total, *powers = (np.concatenate([x, x.sum(axis=1, keepdims=True)], axis=1) for x in sums)
    mean, second, third, fourth = (x / total for x in powers)
    variance = second - mean**2
    skewness = (third - mean * (3 * variance + mean**2)) / variance**1.5
    return mean, variance, skewness, (fourth - mean * (4 * third - mean * (6 * second - 3 * mean**2))) / variance**2


def jackknifed(estimates: np.ndarray) -> np.ndarray:
    """Pseudo-values of the two halves, whose mean is free of the bias of order 1/points."""
    return 2 * estimates[:, 2:] - estimates[:, :2]


class ImportanceSampler:
    def __init__(
        self, density: LogDensity, target: Callable[[np.ndarray], np.ndarray], stages: Sequence[Stage]
    ) -> None:
        self.density, self.target, self._stages = density, target, stages

    def fit(self, job: FitJob) -> Fits:
        # Weights mend a proposal whose curvature was taken a fraction of an SD from the mode.
        gaussians, log_density, converged = find_modes(
            self.density, job.data, job.start, close=CLOSE_EACH * self.density.size
        )
        peaks = gaussians.centre.copy()
        fits = self.weigh(job, gaussians, np.flatnonzero(converged))
        if self.density.size <= _MOST_PROBED and len(at := np.flatnonzero(~fits.ok & np.isfinite(log_density))):
            rest, patient = job.take(at), ImportanceSampler(self.density, self.target, _PATIENT)
            fits[at] = patient.weigh(rest, probed(self.density, rest.data, peaks[at]), np.arange(len(at)))
            fits.roughness[at] = np.inf
        return fits

    def weigh(
        self, job: FitJob, gaussians: Gaussians, pending: np.ndarray, adjustment: Adjustment | None = None
    ) -> Fits:
        """Take the ``pending`` data sets through the stages until each passes."""
        fits = job.blank(NAME)
        roughness, skewness = np.zeros(len(fits)), np.zeros_like(gaussians.centre)
        for number, stage in enumerate(self._stages):
            entering = pending[roughness[pending] <= stage.entry]
            cost = len(entering) * stage.points * (self.density.size + job.truth.shape[1])
            for at in filter(len, np.array_split(entering, 1 + cost // _MOST_VALUES)):
                sample = self.sample(job, gaussians, at, stage.points, number, skewness[at], adjustment)
                if stage.final or stage.limit is not None:
                    fits[at] = self._summarise(sample, stage, job.take(at))
                if stage.limit is None:
                    refitted = sample.refitted()
                    gaussians.centre[at], gaussians.root[at] = refitted.centre, refitted.root
                    skewness[at] = sample.skewness()
                else:
                    roughness[at] = np.nan_to_num(fits.roughness[at], nan=np.inf)
            # Where the weights have collapsed, more points will not rescue them.
            hopeless = stage.final and stage.limit is None and ~(fits.ess[pending] > tuning.LEAST_ESS / 8)
            pending = pending[~(fits.ok[pending] | hopeless)]
        fits.roughness[:] = np.where(np.isnan(fits.ess), np.inf, roughness)
        return fits

    def sample(
        self,
        job: FitJob,
        gaussians: Gaussians,
        at: np.ndarray,
        points: int,
        stream: int,
        skewness: np.ndarray,
        adjustment: Adjustment | None = None,
    ) -> WeightedPoints:
        def log_density(points: np.ndarray) -> np.ndarray:
            values = self.density.at_points(points, job.data.take(at))
            return values + adjustment(points, at) if adjustment else values

        normal = standard_points(job.keys[at], stream, points, self.density.size)
        return WeightedPoints(gaussians[at], normal, log_density, skewness)

    def _summarise(self, sample: WeightedPoints, stage: Stage, job: FitJob) -> Fits:
        size, truth = self.density.size, job.truth
        axes = np.concatenate([np.zeros((1, size)), np.eye(size), -np.eye(size)])
        around = self.target(sample.gaussians.at(axes))
        centre, slopes = around[:, :1], (around[:, 1 : size + 1] - around[:, size + 1 :]) / 2
        values = np.where(sample.weights[..., None] > 0, self.target(sample.points) - centre, 0)
        spread = np.linalg.norm(slopes, axis=1, keepdims=True)
        # Where the target is level at the mode, any direction serves as the control.
        directions = np.where((spread > 0) & (spread < np.inf), slopes / spread, size**-0.5)
        line = sample.standard @ directions
        means, variances, *shape = moments(sample.weights, values)
        line_means, line_variances, *line_shape = moments(sample.control, line)
        variance, line_variance = variances[:, 2:], line_variances[:, 2:]
        squares, line_squares = (values - means[:, 2:]) ** 2, (line - line_means[:, 2:]) ** 2
        scale = variances / line_variances

        fits = job.blank(NAME)
        halves = centre + jackknifed(means - np.sqrt(scale) * line_means), jackknifed(scale)
        fits.set_from_halves(*halves)
        fits.ess, fits.log_evidence = sample.ess, sample.log_evidence
        influence = sample.weights[..., None] * (1 + np.where(variance > 0, squares / variance, 1)) / 2
        fits.ok = np.isfinite(fits.variance + fits.mean).all(axis=1) & ~sample.broken
        if stage.limit is None:
            fits.rank = (sample.weights[..., None] * (values < truth[:, None] - centre)).sum(axis=1)
            fits.origin, fits.quantiles = centre[:, 0], quantiles.of_points(values, sample.weights, fits.ess)
            fits.take_expectations(job, in_halves(values + centre), in_halves(sample.weights))
            fits.ok &= fits.ess >= tuning.LEAST_ESS
            largest = influence.max(axis=2)
            fits.pareto_k[fits.ok] = [_pareto_k(each) for each in largest[fits.ok]]
            # The shape of a tail says nothing while even its largest weight is slight.
            fits.ok &= (fits.pareto_k < tuning.MOST_PARETO_K) | (largest.max(axis=1) < 0.04)
        else:
            expected = sample.control[..., None] * (1 + line_squares / line_variance) / 2
            fits.roughness = np.sqrt(stage.points * ((influence - expected) ** 2).sum(axis=1)).max(axis=1)
            fits.ok &= (fits.roughness < stage.limit) & (fits.variance >= 0).all(axis=1)
            skewness, kurtosis = (np.nan_to_num(x - y).clip(-2, 2) for x, y in zip(shape, line_shape, strict=True))
            means, variances = (np.concatenate([x, x.mean(axis=1, keepdims=True)], axis=1) for x in halves)
            fits.quantiles = quantiles.of_moments(means, variances, skewness, kurtosis)
            fits.rank = quantiles.rank_of_moments((truth - fits.mean) / np.sqrt(fits.variance), skewness[:, 2])
            # So few points say less of a marginal than its moments do.
            if not all(isinstance(each, MarginalExpectation) for each in job.expectations):
                self._take_with_control(fits, job, sample, values + centre)
            if any(isinstance(each, Probability) for each in job.expectations):
                control = [x[..., : job.elements] for x in (line_means, line_variances, *line_shape)]
                self._take_tails(
                    fits, job, sample, directions[..., : job.elements], (values + centre)[..., : job.elements], control
                )
        return fits

    def _take_tails(
        self,
        fits: Fits,
        job: FitJob,
        sample: WeightedPoints,
        directions: np.ndarray,
        values: np.ndarray,
        control: Sequence[np.ndarray],
    ) -> None:
        straightened = Straightened.along(self.target, sample.gaussians, directions)
        means, variances, *shape = moments(sample.weights, straightened(values))
        scale = variances / control[1]
        skewness, kurtosis = (np.nan_to_num(x - y)[:, :2] for x, y in zip(shape, control[2:], strict=True))
        halves = jackknifed(means - np.sqrt(scale) * control[0]), jackknifed(scale), skewness, kurtosis
        for each, column in columns_of_each(job.expectations).items():
            if isinstance(each, Probability):
                found = straightened.probability(each, halves).mT
                fits.expectations[:, : job.elements, column] = np.where(
                    np.isnan(found).any(2, keepdims=True), np.nan, found
                )

    def _take_with_control(self, fits: Fits, job: FitJob, sample: WeightedPoints, values: np.ndarray) -> None:
        """Many draws of the Gaussian, which cost no density, and the points only for how the posterior differs."""
        cheap = in_halves(self.target(sample.gaussians.at(standard_points(job.keys, 99, 512, self.density.size))))
        weights, control = (x / x.sum(axis=2, keepdims=True) for x in map(in_halves, (sample.weights, sample.control)))
        weights = np.concatenate([weights - control, np.full(cheap.shape[:3], 1 / cheap.shape[2])], axis=2)
        fits.take_expectations(job, np.concatenate([in_halves(values), cheap], axis=2), weights)


def in_halves(x: np.ndarray) -> np.ndarray:
    return x.reshape(len(x), 2, -1, *x.shape[2:])


def _pareto_k(weights: np.ndarray) -> float:
    # ArviZ refuses a tail whose weights are all equal.
    try:
        return private.pareto_k(np.log(weights.clip(1e-300)))
    except ValueError:
        return 0.0
