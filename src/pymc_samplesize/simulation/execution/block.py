"""Simulates and fits one block of studies. Every data set ends with a fit, or the work stops."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pymc_samplesize import tuning
from pymc_samplesize.data.batch import Batch, stacked
from pymc_samplesize.engines.base import Trial
from pymc_samplesize.engines.density import NotDifferentiable
from pymc_samplesize.engines.fits import SUMMARIES, FitJob, Fits
from pymc_samplesize.engines.newton import inverse_root
from pymc_samplesize.engines.quantiles import paired
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.grow.sized import SizedModel
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.posteriors.expectations import Expectation, MarginalExpectation
from pymc_samplesize.simulation.datasets.compression import MOST_ROWS, CompressingSimulator, forms, values_per_dataset
from pymc_samplesize.simulation.datasets.draw import Compression, simulate
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.streams import Stream
from pymc_samplesize.simulation.truths.strata import Truths

BLOCK = 128
_ROWS_AT_ONCE = 2**20


class Overflow(Exception):
    """Some true values are too extreme to simulate from, or to fit."""

    def __init__(self, theta: Values, what: str) -> None:
        super().__init__(theta, what)
        self.theta, self.what = theta, what


@dataclass
class Simulated:
    """The data sets at ``positions`` of a block. With a ``share`` of the rows below 1, each has two halves."""

    job: FitJob
    positions: np.ndarray
    share: float
    form: Compression


def _together(pieces: list[Simulated]) -> list[Simulated]:
    """As one, where their shapes allow."""
    if len(pieces) < 2 or pieces[0].share < 1 or not (data := stacked([piece.job.data for piece in pieces])):
        return pieces
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(piece.job, name) for piece in pieces])
        for name in ("start", "keys", "truth", "weights")
    }
    positions = np.concatenate([piece.positions for piece in pieces])
    return [Simulated(replace(pieces[0].job, data=data, **arrays), positions, 1.0, pieces[0].form)]


class Block:
    """Its true values and random numbers depend on the seed and its index alone, whatever the size.

    With several indices it is those blocks end to end, with the same results. Small studies are quicker to fit so.
    """

    def __init__(
        self,
        setup: Setup,
        model: SizedModel,
        truths: Truths,
        *indices: int,
        expectations: tuple[Expectation, ...] = (),
        tick: Callable[[], None] = lambda: None,
    ) -> None:
        self._setup, self.model, self._indices = setup, model, indices
        self.ladder = setup.ladder(model)
        thetas, weights = zip(
            *(truths.draw(setup.prior(model), BLOCK, setup.rng(Stream.TRUTHS, i)) for i in indices), strict=True
        )
        self.theta = {name: np.concatenate([theta[name] for theta in thetas]) for name in thetas[0]}
        self.weights = np.concatenate(weights)
        self.z = model.functions.parameters.to_z(self.theta)
        keys = np.concatenate([setup.rng(Stream.FITS, i).integers(2**62, size=BLOCK) for i in indices])
        no_data, elements = Batch((), np.arange(len(keys))), len(setup.labels)
        self._job = FitJob(
            no_data, self.z, keys, model.functions.target(self.z), self.weights, elements, expectations, tick
        )
        self.truth = self._job.truth[:, :elements]
        # A thinned study's draws lie off centre, which only a marginal can be moved back from.
        thins = all(isinstance(each, MarginalExpectation) for each in expectations)
        self._forms = [form for form in forms(model, setup.simulator) if thins or form.share_simulated(model) == 1]

    def job(self, data: Batch) -> FitJob:
        """For fitting other data sets, one at each of the first true values."""
        return replace(self._job.take(slice(len(data))), data=data)

    def trial(self) -> Trial:
        setup = self._setup
        return Trial(
            lambda count: self.sample(count).job,
            self.ladder.__getitem__,
            self.model.n,
            setup.engine,
            setup.parameters_grow,
        )

    def sample(self, count: int) -> Simulated:
        """Up to ``count`` data sets spread over the block, all in one form, for trying engines on."""
        wanted = np.unique(np.linspace(0, BLOCK - 1, count).astype(int))
        found = (each for number in range(len(self._forms)) for each in self._simulate(number, wanted))
        best = next(found, None)
        if best is None:
            raise self._too_large()
        if 2 * len(best.positions) > len(wanted):
            return best
        return max(best, next(found, best), key=lambda each: len(each.positions))

    def fit(self, method: str, count: int) -> Fits:
        """Fit the first ``count`` data sets, each by ``method`` or one of its fallbacks."""
        fits = self._job.take(slice(count)).blank("")
        pending = np.arange(count)
        for number in range(len(self._forms)):
            pieces = self._simulate(number, pending)
            for simulated in _together(list(pieces)) if len(self._indices) > 1 and not number else pieces:
                is_final = simulated.share == 1 or number == len(self._forms) - 1
                tried = self._fit_or_recall(simulated.job, method, is_final)
                accepted = np.ones(len(simulated.positions), bool)
                if simulated.share < 1:
                    tried, accepted = self._from_halves(simulated, tried)
                fits[simulated.positions[accepted]] = tried[accepted]
                pending = np.setdiff1d(pending, simulated.positions[accepted])
            if not len(pending):
                return self._without_denominators(fits)
        raise self._too_large()

    def _fit_or_recall(self, job: FitJob, method: str, fall_back: bool) -> Fits:
        fit = partial(self.ladder.fit, job, method, fall_back=fall_back)
        if not (checkpoint := self._setup.shared.checkpoint):
            return fit()
        data = [x for tiles in job.data.terms for x in tiles.arrays]
        inputs = [*data, job.data.index, job.start, job.keys, np.array(repr((method, fall_back, job.expectations)))]
        return checkpoint.fits(self.model.functions, inputs, fit)

    def single(self, position: int) -> Simulated:
        """One data set, in the first form that holds it."""
        found = (each for number in range(len(self._forms)) for each in self._simulate(number, np.array([position])))
        if (first := next(found, None)) is None:
            raise self._too_large()
        return first

    def _too_large(self) -> ModelError:
        return ModelError(
            f"At n = {self.model.n:,}, a sample of the rows cannot stand for the study, because events are rare "
            f"or a simulator is used, and more than {MOST_ROWS:,} rows are too many to fit one by one. "
            "Aggregate the rows into counts, or plan a smaller study."
        )

    def _simulate(self, number: int, positions: np.ndarray) -> Iterator[Simulated]:
        form, model = self._forms[number], self.model
        share = form.share_simulated(model)
        chunk = int(np.clip(_ROWS_AT_ONCE // values_per_dataset(model, form), 1, BLOCK if number < 2 else 8))
        firsts = positions - positions % BLOCK % chunk
        for first in np.unique(firsts).tolist():
            block, offset = divmod(first, BLOCK)
            size = min(chunk, BLOCK - offset)
            theta = {name: x[first : first + size] for name, x in self.theta.items()}
            rng = self._setup.rng(Stream.DATA, self._indices[block], number, offset // chunk)
            maker = self._setup.simulator
            if maker and not isinstance(maker, CompressingSimulator):
                data, faithful = maker(model, theta, rng), np.ones(size, bool)
            else:
                try:
                    data, faithful = (maker.simulate if maker else simulate)(model, theta, form, rng)
                except ModelError:
                    raise
                except (ValueError, OverflowError) as error:
                    raise Overflow(theta, f"simulated ({error})") from error
            at = positions[firsts == first]
            if len(at := at[faithful[at - first]]):
                halves = np.arange(1 + (share < 1))[:, None]
                data = data.take((at - first + size * halves).ravel())
                job = self._job.take(np.tile(at, len(halves)))
                yield Simulated(
                    replace(job, data=data, keys=(self._job.keys[at] + (halves << 32)).ravel()), at, share, form
                )

    def _from_halves(self, simulated: Simulated, halves: Fits) -> tuple[Fits, np.ndarray]:
        """Join the fits of two thinned halves, and say where they can be trusted to stand for the study."""
        count = len(simulated.positions)
        fits, other = halves[:count], halves[count:]
        sampling = np.sqrt(fits.noise + other.noise)
        agree = np.abs(fits.variance - other.variance) <= 0.15 * (fits.variance + other.variance) + 4 * sampling
        # With no events at all the halves agree too, but then in their means as well, and are not Gaussian.
        smooth = np.maximum(fits.roughness, other.roughness) <= tuning.THINNED_ROUGHNESS
        apart = (fits.mean - other.mean) ** 2 > 0.5 * (fits.variance + other.variance)
        plausible = smooth | apart.all(axis=1) | ~self._may_be_rare(simulated)
        accepted = fits.ok & other.ok & agree.all(axis=1) & plausible
        means, variances = (np.stack([getattr(x, name) for x in (fits, other)], 1) for name in ("mean", "variance"))
        centre = self._expected_means(simulated, fits.variance)[:, None]
        fits.set_from_halves(
            centre + (means - centre) * np.sqrt(2 * simulated.share), variances, 1 - 2 * simulated.share
        )
        best = (fits.quantiles + other.quantiles).mean(axis=2) / 2
        gap = best * np.nan_to_num(np.sqrt(fits.noise) / fits.variance / 2)[..., None]
        fits.quantiles = paired(best, gap, -gap)
        fits.mean_noise[:], fits.rank[:], fits.expectations[:] = 0, np.nan, np.nan
        return fits, accepted

    def _expected_means(self, simulated: Simulated, variance: np.ndarray) -> np.ndarray:
        """The truth, moved by the prior's pull. Thinning adds to the scatter about it, and not to the pull."""
        functions, z = self.model.functions, simulated.job.start[: len(variance)]
        truth = functions.target(z)
        with suppress(NotDifferentiable):
            if density := self.ladder.model.density:
                root = inverse_root(-density.derivatives(z, simulated.job.data.take(slice(len(z))))[2])[0]
                pull = root @ root.mT @ np.nan_to_num(density.prior_derivatives(z)[1])[..., None]
                return functions.target(z + pull[..., 0])
        # With no derivatives, the target's own prior stands for them all.
        low, middle, high = np.nanquantile(
            functions.target(functions.parameters.forward_draws[0]), [0.16, 0.5, 0.84], axis=0
        )
        if functions.parameters.improper:
            return truth
        return truth + (middle - truth) * np.where(high - low > 0, 4 * variance / (high - low) ** 2, 0).clip(0, 1)

    def _may_be_rare(self, simulated: Simulated) -> np.ndarray:
        """Whether rows are censored, or a quarter of them have the same outcome."""
        rare = np.zeros(len(simulated.positions), bool)
        for sized, tiles in zip(self.model.terms, simulated.job.data.terms, strict=True):
            for y in tiles.outcomes if sized.rows > 1024 else ():
                ordered = np.sort(y[simulated.job.data.index[: len(rare)]].reshape(len(rare), -1), axis=1)
                quarter = ordered.shape[1] // 4
                rare |= sized.term.censored | (ordered[:, quarter:] == ordered[:, :-quarter]).any(axis=1)
        return rare

    def _without_denominators(self, fits: Fits) -> Fits:
        if (failed := ~np.isfinite(fits.variance).all(axis=1)).any():
            at = np.flatnonzero(failed)
            raise Overflow({name: x[at] for name, x in self.theta.items()}, "fitted by any engine")
        elements = self.truth.shape[1]
        near_zero = (fits.mean[:, elements:] ** 2 < tuning.CLEAR_OF_ZERO**2 * fits.variance[:, elements:]).any(axis=1)
        for name in SUMMARIES:
            setattr(fits, name, getattr(fits, name)[:, :elements])
        fits.variance[near_zero], fits.noise[near_zero], fits.ok[near_zero] = np.inf, 0, True
        return fits
