"""The law of v over the design prior for any model, and where v is largest."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.stats import qmc

from pymc_samplesize import progress
from pymc_samplesize.criteria import VPVC
from pymc_samplesize.fisher import regularity
from pymc_samplesize.fisher.limit_variance import LimitVariance
from pymc_samplesize.fisher.screen import Screen
from pymc_samplesize.laws.limit import Region
from pymc_samplesize.laws.simulated import SimulatedLaw, standard_error
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.simulation.execution.workers import on_all_cores
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.streams import Stream

_GROUP, _CHUNK = 32, 256
_FIRST, _MOST = 1024, 32_768
_WANTED_MEAN, _WANTED_GAMMA = 0.004, 0.008
_SCAN = np.array([0.0005, 0.003, 0.01, 0.03, 0.07, 0.15, 0.3, 0.5, 0.7, 0.85, 0.93, 0.97, 0.99, 0.997, 0.9995])
_MOST_SCANNED = 12


class SimulatedLimit:
    """Satisfies ``asymptotics.Limit``."""

    def __init__(self, setup: Setup, screen: Screen) -> None:
        self._setup, self._screen, self.labels = setup, screen, setup.labels
        self._v = LimitVariance(setup, screen.density)
        self._prior, self._names = self._v.prior, screen.typical.names
        self._parameters = self._prior.parameters
        regularity.check(setup, screen, self._v)
        self.law, self.errors = self._over_the_prior()

    def _over_the_prior(self) -> tuple[Any, np.ndarray]:
        strata = self._screen.strata(VPVC(1.0), self._screen.model.n if self._v.units else 1e12, measurable=True)

        def chunk(effort: int, first: int) -> tuple:
            rng = self._setup.rng(Stream.LIMIT, effort, first)
            theta, weights = strata.draw(self._prior, _CHUNK, rng)
            return *self._v(theta, rng, effort), weights

        pieces: list[tuple] = []
        is_cheap = not self._v.units and all(sized.source.distinct(sized.rows) <= 4 for sized in self._v.model.terms)
        most = self._v.units.true_values if self._v.units else _MOST
        count, effort, done = min(most, _FIRST * (4 if is_cheap else 1)), 1, 0
        while True:
            for piece in on_all_cores(partial(chunk, effort), range(done, count, _CHUNK)):
                pieces.append(piece)
                progress.update("estimating the Fisher information", len(pieces) * _CHUNK, count)
            v, noise, weights = map(np.concatenate, zip(*pieces, strict=True))
            if not np.isfinite(v[weights > 0]).all():
                raise regularity.too_extreme(self._screen)
            law = SimulatedLaw(np.nan_to_num(v, posinf=0), np.nan_to_num(noise, posinf=0), weights)
            errors = standard_error(partial(_figures, law), count, _GROUP)[0]
            mean, _, gamma = _figures(law, np.ones(count))
            shortfall = max(
                (errors[0] / mean).max() / _WANTED_MEAN, (errors[2] / gamma.clip(0.1)).max() / _WANTED_GAMMA
            )
            if shortfall <= 1 or count * effort >= most:
                # A spread that cannot be told from noise is none.
                is_constant = law.sd() < np.maximum(2 * errors[1], 1e-7 * mean)
                values = np.where(is_constant & (gamma < 0.03), mean, law.values)
                return SimulatedLaw(values, law.noise, weights), errors
            # While the noise hides the spread, more rows help more than more true values.
            if (law.weights @ law.noise > law.sd() ** 2).any() and effort < 16 and not self._v.units:
                pieces, count, effort, done = [], _FIRST, 4 * effort, 0
            else:
                done, count = count, int(count * min(1.1 * shortfall**2, 4) // _FIRST + 1) * _FIRST

    def _largest(self, theta: Values, effort: int, key: int = 0) -> np.ndarray:
        """The largest element of v. Variables that ``theta`` leaves out follow from the design prior."""
        rng = self._setup.rng(Stream.LIMIT_POINTS, effort, key)
        with np.errstate(all="ignore"):
            full = self._prior.draw(len(next(iter(theta.values()))), rng, theta)
            return self._v(full, rng, effort)[0].max(axis=1)

    def at(self, truth: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            theta = self._prior.with_values(truth).draw(1000, self._setup.rng(Stream.LIMIT_TRUTHS))
        theta = {name: theta[name] for name in self._setup.lasting}
        if all((x == x[:1]).all() for x in theta.values()):
            return self._largest({name: x[:8] for name, x in theta.items()}, 32).mean(keepdims=True)
        return self._largest(theta, 1 if self._v.units else 6)

    @cached_property
    def _draws(self) -> Values:
        with np.errstate(all="ignore"):
            pieces = [
                self._prior.draw(10_000, self._setup.rng(Stream.LIMIT_BOX, i))
                for i in range(10 if self._is_quick else 1)
            ]
        return {name: np.concatenate([each[name] for each in pieces]).astype(float) for name in self._names}

    @property
    def _is_quick(self) -> bool:
        return all(map(self._parameters.draws_quickly, self._parameters.names))

    def around_prior_mean(self, sd: float) -> Region:
        return {
            name: (x.mean(axis=0) - sd * x.std(axis=0), x.mean(axis=0) + sd * x.std(axis=0))
            for name, x in self._draws.items()
        }

    def highest(self, region: Region) -> float:
        """Search corners and the inside, move one coordinate at a time, then measure the best afresh."""
        low, high = self._inside_support(region)
        size, rng = len(low), np.random.default_rng(0)

        edges = np.cumsum([0, *(self._draws[name][0].size for name in self._names)])
        places = dict(zip(self._names, map(slice, edges, edges[1:]), strict=False))

        def measured(shares: np.ndarray, effort: int) -> np.ndarray:
            flat = low + shares * (high - low)
            theta = {name: flat[:, at].reshape(-1, *self._parameters.shapes[name]) for name, at in places.items()}
            return np.nan_to_num(self._largest(self._valid(theta), effort), nan=-np.inf, posinf=np.inf)

        effort = 1 if self._v.units else 3
        shares = np.concatenate(
            [rng.integers(2, size=(32, size)), qmc.Sobol(size, rng=0).random(16), np.full((1, size), 0.5)]
        )
        best = shares[np.argmax(measured(shares, effort))]
        free = np.flatnonzero(high > low)
        for levels in (np.linspace(0, 1, 5), np.array([-0.125, -0.05, 0, 0.05, 0.125])):
            for some in np.array_split(free, min(max(len(free), 1), 6)):
                trials = np.tile(best, (len(some), 5, 1))
                for row, i in enumerate(some):
                    trials[row, :, i] = levels if levels[0] == 0 else (best[i] + levels).clip(0, 1)
                if len(some):
                    winners = measured(trials.reshape(-1, size), 4 * effort).reshape(-1, 5).argmax(axis=1)
                    best[some] = trials[np.arange(len(some)), winners, some]
        return float(measured(np.tile(best, (8, 1)), 8 * effort).mean())

    def _inside_support(self, region: Region) -> tuple[np.ndarray, np.ndarray]:
        parameters, ends = self._parameters, []
        with np.errstate(all="ignore"):
            edges = parameters.to_theta(np.full((2, parameters.size), [[-np.inf], [np.inf]]))
        for name in self._names:
            box = np.array([np.broadcast_to(end, parameters.shapes[name]) for end in region[name]], dtype=float)
            at = parameters.slices[name]
            if at.stop - at.start == box[0].size and name not in parameters.custom_transforms:
                bottom, top = np.sort(
                    np.where(
                        np.isnan(edges[name]), [[-np.inf], [np.inf]] if box.ndim > 1 else [-np.inf, np.inf], edges[name]
                    ),
                    axis=0,
                )
                margin = 1e-2 * self._draws[name].std(axis=0)
                box = box.clip(bottom + margin, top - margin)
            ends.append(box.reshape(2, -1))
        low, high = np.concatenate(ends, axis=1)
        return low, high

    def _valid(self, theta: Values) -> Values:
        """Bring values onto their constraints, such as a simplex. Those that cannot be become typical."""
        parameters, size = self._parameters, len(next(iter(theta.values())))
        with np.errstate(all="ignore"):
            z = parameters.to_z(self._prior.draw(size, self._setup.rng(Stream.LIMIT_CONSTRAINTS), theta))
            back = parameters.to_theta(z)
        fine = np.isfinite(z).all(axis=1)
        typical = self._screen.typical.values
        return {
            name: np.where(fine.reshape(-1, *[1] * typical[name].ndim), back[name], typical[name]) for name in theta
        }

    def above(self, threshold: float) -> list[tuple[str, float, float]]:
        ranges = []
        elements = [(name, at) for name in self._names for at in np.ndindex(self._parameters.shapes[name])]
        for name, at in elements[:_MOST_SCANNED]:
            grid = np.quantile(self._draws[name][(slice(None), *at)], _SCAN)
            if grid[0] == grid[-1]:
                continue
            theta = self._screen.typical.fixed(self._names, len(grid))
            theta[name][(slice(None), *at)] = grid
            excess = np.log(self._largest(self._valid(theta), 4 if self._v.units else 12) / threshold)
            turns = np.flatnonzero(np.diff(excess > 0))
            ends = [
                np.interp(0, np.sort(excess[i : i + 2]), grid[i : i + 2][np.argsort(excess[i : i + 2])]) for i in turns
            ]
            ends = [-np.inf] * int(excess[0] > 0) + ends + [np.inf] * int(excess[-1] > 0)
            ranges += [
                (name + (str(list(at)) if at else ""), *pair) for pair in zip(ends[::2], ends[1::2], strict=True)
            ]
        return ranges


def _figures(law: SimulatedLaw, factors: np.ndarray) -> np.ndarray:
    law = law.reweighted(factors)
    return np.array([law.mean(), law.sd(), law.sd() / law.mean()])
