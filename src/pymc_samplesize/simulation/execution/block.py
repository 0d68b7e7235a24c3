"""Simulates and fits one block of studies. Every data set ends with a fit, or the work stops."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from pymc_samplesize.data.batch import Batch, stacked
from pymc_samplesize.engines.density import NotDifferentiable
from pymc_samplesize.engines.fits import SUMMARIES, Fits
from pymc_samplesize.engines.ladder import Rung
from pymc_samplesize.engines.newton import inverse_root
from pymc_samplesize.engines.quantiles import paired
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.grow.sized import SizedModel
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.simulation.datasets.compression import MOST_ROWS, CompressingSimulator, forms, values_per_dataset
from pymc_samplesize.simulation.datasets.draw import Compression, simulate
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.truths.strata import Truths

BLOCK = 128
_ROWS_AT_ONCE = 2**20
_SMOOTH = 0.45
# A denominator this few posterior SDs from zero leaves a ratio with no variance to speak of.
_CLEAR_OF_ZERO = 4.0


class Overflow(Exception):
    """Some true values are too extreme to simulate from, or to fit."""

    def __init__(self, theta: Values, what: str) -> None:
        super().__init__(theta, what)
        self.theta, self.what = theta, what


@dataclass
class Simulated:
    """Data sets at ``positions`` of a block. A thinned form holds two halves of each."""

    data: Batch
    positions: np.ndarray
    start: np.ndarray
    keys: np.ndarray
    share: float
    form: Compression


def _together(pieces: list[Simulated]) -> list[Simulated]:
    """As one, where their shapes allow."""
    if len(pieces) < 2 or pieces[0].share < 1 or not (data := stacked([piece.data for piece in pieces])):
        return pieces
    arrays = (np.concatenate([getattr(piece, name) for piece in pieces]) for name in ("positions", "start", "keys"))
    positions, start, keys = arrays
    return [Simulated(data, positions, start, keys, 1.0, pieces[0].form)]


class Block:
    """Its true values and random numbers depend on the seed and its index alone, whatever the size.

    With several indices it is those blocks end to end, with the same results. Small studies are quicker to fit so.
    """

    def __init__(self, setup: Setup, model: SizedModel, truths: Truths, *indices: int) -> None:
        self._setup, self.model, self._indices = setup, model, indices
        self.ladder = setup.ladder(model)
        thetas, weights = zip(*(truths.draw(setup.prior(model), BLOCK, setup.rng(0, i)) for i in indices), strict=True)
        self.theta = {name: np.concatenate([theta[name] for theta in thetas]) for name in thetas[0]}
        self.weights = np.concatenate(weights)
        self.z = model.functions.parameters.to_z(self.theta)
        self.truth = model.functions.target(self.z)[:, : len(setup.labels)]
        self._keys = np.concatenate([setup.rng(1, i).integers(2**62, size=BLOCK) for i in indices])
        self._forms = forms(model, setup.simulator)

    def sample(self, count: int) -> Simulated:
        """Up to ``count`` data sets spread over the block, all in one form, for trying engines on."""
        wanted = np.unique(np.linspace(0, BLOCK - 1, count).astype(int))
        found = (each for number in range(len(self._forms)) for each in self._simulate(number, wanted))
        best = next(found, None)
        if best is None:
            raise self._too_large()
        return (
            best
            if 2 * len(best.positions) > len(wanted)
            else max(best, next(found, best), key=lambda s: len(s.positions))
        )

    def fit(self, rungs: Sequence[Rung], count: int, tick: Callable[[], None]) -> Fits:
        """Fit the first ``count`` data sets, each by the first of ``rungs`` that passes its checks."""
        fits = Fits.blank(count, self.model.functions.target(self.z[:1]).shape[1])
        pending = np.arange(count)
        for number in range(len(self._forms)):
            pieces = self._simulate(number, pending)
            for simulated in _together(list(pieces)) if len(self._indices) > 1 and not number else pieces:
                is_final = simulated.share == 1 or number == len(self._forms) - 1
                tried = self._fit_or_recall(simulated, rungs if is_final else rungs[:1], tick)
                accepted = np.ones(len(simulated.positions), bool)
                if simulated.share < 1:
                    tried, accepted = self._from_halves(simulated, tried)
                fits[simulated.positions[accepted]] = tried[accepted]
                pending = np.setdiff1d(pending, simulated.positions[accepted])
            if not len(pending):
                return self._without_denominators(fits)
        raise self._too_large()

    def _fit_or_recall(self, simulated: Simulated, rungs: Sequence[Rung], tick: Callable[[], None]) -> Fits:
        fit = partial(self.fit_sample, simulated, rungs, tick)
        if not (checkpoint := self._setup.shared.checkpoint):
            return fit()
        data = [x for tiles in simulated.data.terms for x in tiles.arrays]
        inputs = [*data, simulated.data.index, simulated.start, simulated.keys, np.array(rungs)]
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
            rng = self._setup.rng(2, self._indices[block], number, offset // chunk)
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
                keys = (self._keys[at] + (halves << 32)).ravel()
                yield Simulated(data, at, np.tile(self.z[at], (len(halves), 1)), keys, share, form)

    def fit_sample(self, simulated: Simulated, rungs: Sequence[Rung], tick: Callable[[], None]) -> Fits:
        fits = Fits.blank(*self.model.functions.target(simulated.start).shape)
        pending = np.flatnonzero(np.isfinite(simulated.start).all(axis=1))
        for rung in rungs:
            if not len(pending):
                break
            tick()
            try:
                data = simulated.data.take(pending)
                tried = self.ladder[rung].fit(data, simulated.start[pending], simulated.keys[pending], tick)
            except NotDifferentiable:
                continue
            # A fit that fails its checks is still better than none, and the plan counts it.
            usable = tried.ok | ((tried.variance > 0).all(axis=1) & (rung >= Rung.SHORT_CHAINS))
            fits[pending[usable]] = tried[usable]
            pending = pending[~tried.ok]
            # A chain stays in one mode, so it cannot vouch for a posterior known to have several.
            if rungs[0] == Rung.SEVERAL_MODES and rung != rungs[0]:
                fits.ok[np.flatnonzero(fits.engine > 0)] = False
        return fits

    def _from_halves(self, simulated: Simulated, halves: Fits) -> tuple[Fits, np.ndarray]:
        """Join the fits of two thinned halves, and say where they can be trusted to stand for the study."""
        count = len(simulated.positions)
        fits, other = halves[:count], halves[count:]
        sampling = np.sqrt(fits.noise + other.noise)
        agree = np.abs(fits.variance - other.variance) <= 0.15 * (fits.variance + other.variance) + 4 * sampling
        # With no events at all the halves agree too, but then in their means as well, and are not Gaussian.
        smooth = np.maximum(fits.roughness, other.roughness) <= _SMOOTH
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
        fits.mean_noise, fits.rank = 0 * fits.mean_noise, np.nan * fits.rank
        return fits, accepted

    def _expected_means(self, simulated: Simulated, variance: np.ndarray) -> np.ndarray:
        """The truth, moved by the prior's pull. Thinning adds to the scatter about it, and not to the pull."""
        functions, z = self.model.functions, simulated.start[: len(variance)]
        truth = functions.target(z)
        with suppress(NotDifferentiable):
            if density := self.ladder.density:
                root = inverse_root(-density.derivatives(z, simulated.data.take(slice(len(z))))[2])[0]
                pull = root @ root.mT @ np.nan_to_num(density.prior_derivatives(z)[1])[..., None]
                return functions.target(z + pull[..., 0])
        # With no derivatives, the target's own prior stands for them all.
        low, middle, high = np.nanquantile(
            functions.target(functions.parameters.forward_draws[0]), [0.16, 0.5, 0.84], axis=0
        )
        return truth + (middle - truth) * np.where(high - low > 0, 4 * variance / (high - low) ** 2, 0).clip(0, 1) * (
            not functions.parameters.improper
        )

    def _may_be_rare(self, simulated: Simulated) -> np.ndarray:
        """Whether rows are censored, or a quarter of them have the same outcome."""
        rare = np.zeros(len(simulated.positions), bool)
        for sized, tiles in zip(self.model.terms, simulated.data.terms, strict=True):
            for y in tiles.outcomes if sized.rows > 1024 else ():
                ordered = np.sort(y[simulated.data.index[: len(rare)]].reshape(len(rare), -1), axis=1)
                quarter = ordered.shape[1] // 4
                rare |= sized.term.censored | (ordered[:, quarter:] == ordered[:, :-quarter]).any(axis=1)
        return rare

    def _without_denominators(self, fits: Fits) -> Fits:
        if (failed := ~np.isfinite(fits.variance).all(axis=1)).any():
            at = np.flatnonzero(failed)
            raise Overflow({name: x[at] for name, x in self.theta.items()}, "fitted by any engine")
        elements = self.truth.shape[1]
        near_zero = (fits.mean[:, elements:] ** 2 < _CLEAR_OF_ZERO**2 * fits.variance[:, elements:]).any(axis=1)
        for name in SUMMARIES:
            setattr(fits, name, getattr(fits, name)[:, :elements])
        fits.variance[near_zero], fits.noise[near_zero], fits.ok[near_zero] = np.inf, 0, True
        return fits
