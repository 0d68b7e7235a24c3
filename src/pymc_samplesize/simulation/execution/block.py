"""Simulates and fits one block of studies. Every data set ends with a fit, or the work stops."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pymc_samplesize import progress, tuning
from pymc_samplesize.data.batch import Batch, stacked
from pymc_samplesize.engines.base import Trial
from pymc_samplesize.engines.fits import NOTHING_MORE, FitJob, Fits, Wanted
from pymc_samplesize.errors import ModelError, SizeRefused
from pymc_samplesize.model.grow.sized import SizedModel
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.simulation.datasets.compression import MOST_ROWS, CompressingSimulator, values_per_dataset
from pymc_samplesize.simulation.datasets.draw import Compression, simulate
from pymc_samplesize.simulation.datasets.thinning import calibrated_halves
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
    """The data sets at ``positions`` of a block. If they are thinned, the job holds two halves of each."""

    job: FitJob
    positions: np.ndarray
    form: Compression

    @property
    def is_thinned(self) -> bool:
        return len(self.job) > len(self.positions)


def _together(pieces: list[Simulated]) -> list[Simulated]:
    """As one, where their shapes allow."""
    if len(pieces) < 2 or pieces[0].is_thinned or not (data := stacked([piece.job.data for piece in pieces])):
        return pieces
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(piece.job, name) for piece in pieces])
        for name in ("start", "keys", "truth", "weights")
    }
    positions = np.concatenate([piece.positions for piece in pieces])
    return [Simulated(replace(pieces[0].job, data=data, **arrays), positions, pieces[0].form)]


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
        wanted: Wanted = NOTHING_MORE,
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
        target, no_data = model.functions.target(self.z), Batch((), np.arange(len(keys)))
        self._job = FitJob(no_data, self.z, keys, target, self.weights, len(setup.labels), *wanted)
        self.truth, self._forms = target[:, : len(setup.labels)], setup.forms(model)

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

    def pieces(self, positions: np.ndarray) -> Iterator[Simulated]:
        """The data sets at these rising positions, each in the first form that holds it."""
        for number in range(len(self._forms)):
            pieces = self._simulate(number, positions)
            for simulated in _together(list(pieces)) if len(self._indices) > 1 and not number else pieces:
                positions = np.setdiff1d(positions, simulated.positions)
                yield simulated
            if not len(positions):
                return
        raise self._too_large()

    def fit(self, method: str, count: int) -> Fits:
        """Fit the first ``count`` data sets, each by ``method`` or one of its fallbacks."""
        return self.refit(np.arange(count), [method], salt=0)[0]

    def refit(self, positions: np.ndarray, methods: Sequence[str], salt: int) -> list[Fits]:
        """The same data sets by each method. With another ``salt``, the fits have other random numbers."""
        found = [self._job.take(positions).blank("") for _ in methods]
        for simulated in self.pieces(positions):
            form = simulated.form
            for i, (method, fits) in enumerate(zip(methods, found, strict=True)):
                tried = self._fit_or_recall(replace(simulated.job, keys=simulated.job.keys + (salt + i << 8)), method)
                tried.is_compressed[:] = values_per_dataset(self.model, form) != values_per_dataset(
                    self.model, Compression()
                )
                if simulated.job.data.progress is not None:
                    tried.progress[:] = simulated.job.data.progress
                tried.is_approximate[:] = not form.is_exact(self.model)
                fits[np.searchsorted(positions, simulated.positions)] = (
                    _joined(tried) if simulated.is_thinned else tried
                )
        return [self._without_denominators(fits, positions) for fits in found]

    def _fit_or_recall(self, job: FitJob, method: str) -> Fits:
        fit = partial(self.ladder.fit, job, method)
        if not (checkpoint := self._setup.shared.checkpoint):
            return fit()
        return checkpoint.fits(self.model.functions, job, method, fit)

    def _too_large(self) -> SizeRefused:
        return SizeRefused(
            f"At n = {self.model.n:,}, a sample of the rows cannot stand for the study, because events are rare "
            f"or a simulator is used, and more than {MOST_ROWS:,} rows are too many to fit one by one. "
            "Aggregate the rows into counts, or plan a smaller study."
        )

    def _simulate(self, number: int, positions: np.ndarray) -> Iterator[Simulated]:
        form, model, maker = self._forms[number], self.model, self._setup.simulator
        thins = any(map(form.thins, model.terms))
        values = values_per_dataset(model, form) * (1 + self.z.shape[1] // 4 if thins else 1)
        chunk = int(np.clip(_ROWS_AT_ONCE // values, 1, BLOCK if values < 4096 or number < 2 else 8))
        firsts = positions - positions % BLOCK % chunk
        for first in np.unique(firsts).tolist():
            progress.tick()
            block, offset = divmod(first, BLOCK)
            size = min(chunk, BLOCK - offset)
            theta = {name: x[first : first + size] for name, x in self.theta.items()}
            rng = self._setup.rng(Stream.DATA, self._indices[block], number, offset // chunk)
            if maker and not isinstance(maker, CompressingSimulator):
                data, faithful = maker(model, theta, rng), np.ones(size, bool)
            else:
                try:
                    data, faithful = (maker.simulate if maker else simulate)(model, theta, form, rng)
                except ModelError:
                    raise
                except (ValueError, OverflowError) as error:
                    raise Overflow(theta, f"simulated ({error})") from error
            if thins:
                data, enough = calibrated_halves(
                    model, self.ladder.model, form, data, self.z[first : first + size], rng
                )
                faithful &= enough
            at = positions[firsts == first]
            if len(at := at[faithful[at - first]]):
                halves = np.arange(2 if thins else 1)[:, None]
                job = self._job.take(np.tile(at, len(halves)))
                data, keys = (
                    data.take((at - first + size * halves).ravel()),
                    (self._job.keys[at] + (halves << 32)).ravel(),
                )
                yield Simulated(replace(job, data=data, keys=keys), at, form)

    def _without_denominators(self, fits: Fits, positions: np.ndarray) -> Fits:
        if (failed := ~np.isfinite(fits.variance).all(axis=1)).any():
            raise Overflow({name: x[positions[failed]] for name, x in self.theta.items()}, "fitted by any engine")
        elements = self.truth.shape[1]
        near_zero = (fits.mean[:, elements:] ** 2 < tuning.CLEAR_OF_ZERO**2 * fits.variance[:, elements:]).any(axis=1)
        fits = fits.of_elements(elements)
        fits.variance[near_zero], fits.noise[near_zero], fits.ok[near_zero] = np.inf, 0, True
        return fits


def _joined(halves: Fits) -> Fits:
    """Each thinned study from the fits of its two halves, whose disagreement is its noise."""
    fits, other = halves[: len(halves) // 2], halves[len(halves) // 2 :]
    means, variances = (np.stack([getattr(x, name) for x in (fits, other)], 1) for name in ("mean", "variance"))
    fits.origin = fits.measured_from
    fits.set_from_halves(means, variances)
    offsets = [x.quantiles.mean(axis=2) + (x.measured_from - fits.origin)[..., None] for x in (fits, other)]
    fits.quantiles = np.stack(offsets, axis=2).astype("float32")
    fits.expectations = np.stack([x.expectations.mean(axis=3) for x in (fits, other)], axis=3)
    fits.rank, fits.ok = (fits.rank + other.rank) / 2, fits.ok & other.ok
    return fits
