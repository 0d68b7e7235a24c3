"""Importance sampling of a mixed model's hyperparameters, with more points only where they are needed."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from pymc_samplesize import tuning
from pymc_samplesize.engines.fits import FitJob, Fits
from pymc_samplesize.engines.importance.points import heavy_tailed, normalised, resampled, standard_points
from pymc_samplesize.engines.importance.sampler import NAME
from pymc_samplesize.engines.mixed import summary
from pymc_samplesize.engines.mixed.lanes import Integrated
from pymc_samplesize.engines.mixed.marginal import Marginal
from pymc_samplesize.engines.mixed.proposal import (
    FAR_KNOTS,
    NEAR_KNOTS,
    Profiles,
    Proposal,
    aligned_root,
    along_axes,
    find_frames,
)
from pymc_samplesize.engines.mixed.rules import LAPLACE, LEVELS
from pymc_samplesize.engines.newton import Gaussians

_MOST_VALUES = 2**21
# Up to this size the border is drawn with heavy tails, or a rare draw far out would rule its fit.
_SMALL_BORDER = 8


@dataclass(frozen=True)
class Stage:
    """A fit passes if its ESS reaches ``least``. A ``far`` stage explores the tails, and takes finer quadrature.

    One that is not ``careful`` takes the hyperparameters for uncorrelated, and corrects the border's Gaussian more
    coarsely. One that is ``refitted`` spreads its points as the weights of the last did, which copes with a curved
    ridge.
    """

    points: int
    least: float
    temper: float = 0.8
    far: bool = False
    careful: bool = True
    refitted: bool = False


_RESCUE = (Stage(1024, 100, far=True, refitted=True), Stage(4096, 100, far=True, refitted=True))
THOROUGH = (Stage(512, 60, 0.7, far=True), *_RESCUE, _RESCUE[-1])
DEEP = (Stage(4096, 200, 0.7, far=True), *_RESCUE[1:], _RESCUE[-1])
# A mixture of Normals is smooth enough for half the points to do.
THOROUGH_IF_LINEAR = (Stage(256, 40, 0.7, far=True), *THOROUGH[1:])
MORE_POINTS = (Stage(128, 24), *THOROUGH)
_FOR_DRAWS = (Stage(2048, 400, far=True), *[Stage(4096, 400, far=True, refitted=True)] * 2)
QUICK = (Stage(32, 8), *MORE_POINTS)
LEAN = (Stage(16, 5, careful=False), Stage(64, 16), *THOROUGH)


@dataclass
class _Sample:
    """Hyperparameters as (data sets, points, size), with ``weights`` toward the posterior.

    ``smooth`` and ``control`` weigh them, without and with the border's ``draws``, toward its Gaussian stand-in.
    """

    points: np.ndarray
    weights: np.ndarray
    smooth: np.ndarray
    control: np.ndarray
    found: Integrated
    drawn: np.ndarray | None
    draws: np.ndarray | None
    tilt: np.ndarray | None
    ess: np.ndarray
    log_evidence: np.ndarray
    is_usable: np.ndarray


class MixedSampler:
    """For the data sets of one job, which share their covariates."""

    def __init__(self, job: FitJob, marginal: Marginal) -> None:
        self._job, self._marginal, self._model = job, marginal, marginal.layout.model
        self._size, self._border = len(self._model.hyper_at), marginal.layout.pattern.border
        precision = self._model.functions.parameters.prior_precision[self._model.hyper_at]
        self._widest = np.divide(1.2, np.sqrt(precision), out=np.full(self._size, 1e30), where=precision > 0)
        spread = np.minimum(self._widest, 1) * min(1, 3 / np.sqrt(len(self._model.latent_at)))
        self.frames = Gaussians(job.start[:, self._model.hyper_at], np.tile(np.diag(spread), (len(job), 1, 1)))
        # Of the quadrature, while the posterior is sought and then while it is sampled.
        self._rough, self.level = np.full(len(job), LAPLACE), np.zeros(len(job), int)
        # Where Laplace's approximation is clearly off in the units, so is the Gaussian that it gives the border.
        self._is_skewed = np.zeros(len(job), bool)

    def _integrated(self, points: np.ndarray, at: np.ndarray, levels: np.ndarray, **arrays: np.ndarray) -> Integrated:
        pieces = []
        for level in np.unique(levels):
            mine = levels == level
            pieces.append(self._marginal(points[mine], at[mine], level, **{k: x[mine] for k, x in arrays.items()}))
        back = np.argsort(np.argsort(levels, kind="stable"))
        return Integrated(
            *(np.concatenate(x)[back] for x in zip(*(vars(each).values() for each in pieces), strict=True))
        )

    def _around(self, points: np.ndarray, at: np.ndarray, levels: np.ndarray) -> Integrated:
        """At points that lie around the first."""
        for level in np.unique(levels):
            self._marginal.move_to(points[levels == level, 0], at[levels == level], max(level, 0))
        return self._integrated(points, at, levels)

    def _find(self, at: np.ndarray, turn: bool) -> np.ndarray:
        if not len(at):
            return at
        moves, is_laplace = itertools.count(), self._rough[at[0]] == LAPLACE

        def log_density(points: np.ndarray, at: np.ndarray) -> np.ndarray:
            # Laplace's approximation needs no tilt, so the first modes serve as starts for all the steps.
            if next(moves) and not turn and is_laplace:
                return self._integrated(points, at, self._rough[at]).log_density
            return self._around(points, at, self._rough[at]).log_density

        return find_frames(log_density, self.frames, at, self._widest, turn=turn)

    def _locate(self, turn: bool) -> np.ndarray:
        """Find the posteriors and the quadrature that each needs. Return the data sets for which that worked."""
        at = self._find(np.arange(len(self._job)), turn)
        units = self._marginal.layout.pattern.units
        if self._marginal.is_gaussian or not units or not len(at):
            return at
        # The error of a rule grows with the scales, so it is judged above their mode. Where they are the target, so is
        # how it bends, as that changes their variance.
        steps = np.array([[1.0], [0], [-1]] if self._model.target[1] else [[1.0]])
        direction = np.ones(self._size) / max(self._size, 1) ** 0.25
        ends = self._marginal(self.frames[at].at(np.array([0 * direction, direction])), at, LAPLACE).log_density
        shares = np.ones(len(self._job))
        # Where the density has already fallen far, errors do not matter.
        shares[at] = np.nan_to_num(np.sqrt(1.5 / (ends[:, 0] - ends[:, 1]).clip(1.5)), nan=0.3)
        points = self.frames.at(shares[:, None, None] * steps * direction)
        pending, coarse, error = at, np.zeros((len(at), len(steps), units)), np.zeros(0)
        for level in range(LEVELS):
            fine = self._marginal(points[pending], pending, level, by_unit=True).by_unit
            change = fine - coarse
            error = np.maximum(np.abs(change[:, 0].sum(axis=1)) / np.sqrt(units), change[:, 0].std(axis=1))
            self._rough[pending[~(error < tuning.ROUGH_QUADRATURE_TOLERANCE)]] = level
            self._is_skewed[pending] |= error > tuning.QUADRATURE_TOLERANCE
            error = np.maximum(error, 3 * np.abs(np.diff(change.sum(axis=2), 2, axis=1)).sum(axis=1))
            is_off = ~(error < tuning.QUADRATURE_TOLERANCE) | (level == 0)
            pending, coarse, error = pending[is_off], fine[is_off], error[is_off]
            self.level[pending] = level
            if not len(pending):
                break
        at = np.setdiff1d(at, pending[~(error < 3 * tuning.QUADRATURE_TOLERANCE)])
        again = at[self._rough[at] > LAPLACE]
        return np.union1d(np.setdiff1d(at, again), self._find(again, turn))

    def fit(self, stages: Sequence[Stage]) -> Fits:
        fits, pending = self._job.blank(NAME), self._locate(stages[0].careful)
        elements = max(self._job.truth.shape[1], self._marginal.layout.targets)
        for number, stage in enumerate(stages):
            if number and not stage.refitted:
                self._find(pending, stage.careful)
            cost = len(pending) * stage.points * (1 + elements) * (40 + elements + self._border)
            for at in filter(len, np.array_split(pending, 1 + cost // _MOST_VALUES)):
                fits[at] = self._sample(at, stage, number)
            if not number:
                first = fits.roughness.copy()
            hopeless = stage.refitted & (fits.ess[pending] < stage.least / 50)
            pending = pending[~(fits.ok[pending] | hopeless)]
        fits.roughness = np.nan_to_num(first, nan=np.inf)
        return fits

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray | None:
        """Of z, for the first data set. None unless the weights are even enough."""
        at = self._locate(turn=True)[:1]
        for number, stage in enumerate(_FOR_DRAWS if len(at) else ()):
            sample = self._weighted(at, stage, number)
            if sample.is_usable[0] and 1 / (sample.weights[0] ** 2).sum() >= stage.least:
                chosen = resampled(sample.weights[0], count, rng)
                borders = (None if x is None else x[0, chosen] for x in (sample.draws, sample.tilt))
                return self._marginal.completed(sample.points[0, chosen], *borders, rng=rng)
            if sample.ess[0] < stage.least / 50 and number:
                break
            self._refit(at, sample.points, sample.weights)
        return None

    def _weighted(self, at: np.ndarray, stage: Stage, stream: int) -> _Sample:
        job, frames, size = self._job.take(at), self.frames[at], self._size
        knots, is_exact = FAR_KNOTS if stage.far else NEAR_KNOTS, self._marginal.is_gaussian
        least = (self.level[at] - 1).clip(0) if stage.careful else np.where(self._is_skewed[at], 0, LAPLACE)
        rough = np.maximum(self._rough[at], least)
        axes = self._around(frames.at(along_axes(knots, size)), at, rough)
        # With fewer points, those in the far tails would cost more than they tell.
        wide = (2 / ndtri(job.depth or 1e-4)) ** 2 * stage.temper / 0.7 if stage.points >= 128 else None
        heights = axes.log_density
        if stage.refitted:
            heights = np.tile(-np.hypot(2, along_axes(knots, size)).sum(axis=1) * 1.5, (len(at), 1))
        profiles = Profiles(knots, heights)
        proposal = Proposal(profiles, stage.temper, wide)
        normal = standard_points(job.keys, stream, stage.points, size + 1 + (0 if is_exact else self._border))
        standard, log_proposal, profile = proposal(ndtr(normal[..., : size + 1]))
        points, levels = frames.at(standard), (self.level[at] + stage.far).clip(max=LEVELS - 1)
        thinning = np.zeros_like(log_proposal)
        if is_exact:
            found, drawn, draws, tilt = self._integrated(points, at, levels), None, None, None
            expected = found.log_density
        else:
            draws = normal[..., size + 1 :]
            if 0 < self._border <= _SMALL_BORDER:
                draws, log_density = heavy_tailed(draws)
                thinning = -(draws**2).sum(axis=2) / 2 - log_density
            tilt = Profiles(knots, axes.tilt)(standard.clip(-3, 3))
            found, drawn, draws = self._with_draws(points, at, levels, draws, axes, tilt, stage)
            expected = found.laplace + Profiles(knots, axes.log_density - axes.laplace)(standard.clip(-3, 3))
        is_finite = np.isfinite(found.log_density + found.mean.sum(axis=2) + found.loads.sum(axis=(2, 3)))
        # A point that could not be evaluated counts as having no weight, which must be what the profiles say too.
        is_lost = (normalised(profile - log_proposal)[0] * np.isnan(found.log_density)).sum(axis=1) > 0.02
        (weights, total), (even, _), (smooth, _), (control, _) = (
            normalised(np.where(is_finite, x - log_proposal, -1e300))
            for x in (found.log_density + thinning, found.log_density, expected, expected + thinning)
        )
        is_usable = ~is_lost & np.isfinite(axes.log_density[:, 0])
        if not stage.far:
            # The outer knots must lie beyond the mode.
            highest = np.fmax(profiles.changes, -np.inf).argmax(axis=2)
            is_usable &= ((highest > 0) & (highest < len(knots) - 1)).all(axis=1)
        ess, evidence = 1 / (even**2).sum(axis=1), total + frames.log_volume
        return _Sample(points, weights, smooth, control, found, drawn, draws, tilt, ess, evidence, is_usable)

    def _sample(self, at: np.ndarray, stage: Stage, stream: int) -> Fits:
        job, sample = self._job.take(at), self._weighted(at, stage, stream)
        points, weights, found, ess = sample.points, sample.weights, sample.found, sample.ess
        if found.mean.size:
            mean, loads = (np.nan_to_num(x, posinf=0, neginf=0) for x in (found.mean, found.loads))
            mixture = summary.Mixture(
                points, sample.smooth, mean, loads @ loads.mT, sample.drawn, weights - sample.control
            )
            is_linear = self._model.target[1] is None
            fits = summary.of_linear(job, mixture) if is_linear else summary.of_formula(job, mixture, self._target)
        else:
            fits = summary.of_draws(job, self._target(points, found.mean), weights, ess)
        fits.ess, fits.log_evidence = ess, sample.log_evidence
        fits.roughness = np.sqrt((stage.points / fits.ess - 1).clip(0))
        fits.ok = np.isfinite(fits.variance + fits.mean).all(axis=1) & (fits.variance >= 0).all(axis=1)
        fits.ok &= (fits.ess >= stage.least) & sample.is_usable
        if stage.far:
            self._refit(at[~fits.ok], points[~fits.ok], weights[~fits.ok])
        else:
            fits.ok &= (fits.noise <= (tuning.MOST_MIXED_NOISE * fits.variance) ** 2).all(axis=1)
        return fits

    def _refit(self, at: np.ndarray, points: np.ndarray, weights: np.ndarray) -> None:
        """The root of the weights stands for a wider posterior, of which many more points are typical."""
        weights = np.sqrt(weights) / np.sqrt(weights).sum(axis=1, keepdims=True)
        centre, old = np.einsum("bp,bpi->bi", weights, points), self.frames.root[at]
        offsets, kept = points - centre[:, None], (3 * (weights**2).sum(axis=1)).clip(0.05, 1)[:, None, None]
        covariance = 0.6 * (weights[..., None] * offsets).mT @ offsets + kept * old @ old.mT
        self.frames[at] = Gaussians(centre, aligned_root(covariance))

    def _with_draws(
        self,
        points: np.ndarray,
        at: np.ndarray,
        levels: np.ndarray,
        normal: np.ndarray,
        axes: Integrated,
        tilt: np.ndarray,
        stage: Stage,
    ) -> tuple[Integrated, np.ndarray, np.ndarray]:
        """With the border drawn once at each point.

        Also gives the target's predictors at those draws, and the draws.
        """
        stretch = np.tile(np.eye(self._border), (len(at), 1, 1))
        if self._border and (wide := self._is_skewed[at] | stage.careful).any():
            stretch[wide] = self._stretch(at[wide], levels[wide] * stage.careful, axes.loads[wide, 0])
        draws = normal @ stretch
        found = self._integrated(points, at, levels, draws=draws, tilt=tilt)
        found.log_density += ((normal**2).sum(axis=2) - (draws**2).sum(axis=2)) / 2
        drawn = found.mean + (found.loads @ draws[..., None])[..., 0]
        found.loads = found.loads @ stretch[:, None]
        return found, np.nan_to_num(drawn, posinf=0, neginf=0), draws

    def _stretch(self, at: np.ndarray, levels: np.ndarray, loads: np.ndarray) -> np.ndarray:
        """Integrating the units out widens the border's posterior. That is measured along the target, and across it."""
        size = self._border
        along = np.nan_to_num(loads[:, 0]) if loads.size else np.ones((len(at), size))
        along = along / np.linalg.norm(along, axis=1, keepdims=True).clip(1e-300)
        signs = np.random.default_rng(0).choice([-1.0, 1], size)
        across = signs - along * (along @ signs)[:, None]
        probes = 1.5 * np.stack([0 * along, along, -along, across, -across], axis=1)
        values = self._integrated(
            np.repeat(self.frames.centre[at, None], 5, axis=1), at, levels, draws=probes
        ).log_density
        bends = (values[:, [1, 3]] + values[:, [2, 4]] - 2 * values[:, :1]) / (probes[:, [1, 3]] ** 2).sum(axis=2).clip(
            0.1
        )
        first, rest = (1 / np.sqrt(1 - np.nan_to_num(bends).clip(-0.5, 0.7))).T[..., None, None]
        return rest * np.eye(size) + (first - rest) * along[:, None] * along[..., None]

    def _target(self, points: np.ndarray, predictors: np.ndarray) -> np.ndarray:
        formula, shape = self._marginal.layout.formula, predictors.shape[:-1]
        assert formula
        both = np.concatenate([np.broadcast_to(points, (*shape, self._size)), predictors], axis=-1)
        return formula(both.reshape(-1, both.shape[-1])).T.reshape(*shape, -1)
