"""A first look before any fit: roughly what n is, which priors drive it, and whether it exists."""

import dataclasses
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from pymc_samplesize import advice, tuning
from pymc_samplesize.criteria import VPVC, Criterion, Precision
from pymc_samplesize.engines.compiled import AnyDensity
from pymc_samplesize.engines.differences import NumericDensity
from pymc_samplesize.errors import Unreachable
from pymc_samplesize.fisher.information import FisherPrediction
from pymc_samplesize.model.grow.sized import SizedModel
from pymc_samplesize.model.read.design_prior import DrawsOverflow
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.simulation.datasets.draw import expected_rows
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.streams import Stream
from pymc_samplesize.simulation.truths.strata import Stratified
from pymc_samplesize.simulation.truths.tails import Marginal, Proposal, Tail, marginals
from pymc_samplesize.simulation.truths.typical import Typical
from pymc_samplesize.wording import about, listed, paste_line

_DEPTHS = 10.0 ** -np.arange(4, 25, 4)
_MOST_PASTED = 12


def _takes_both_signs(values: np.ndarray) -> bool:
    return bool(((values > 0).any(axis=0) & (values < 0).any(axis=0)).any())


def work_per_draw(model: SizedModel) -> int:
    size = model.functions.parameters.size
    return sum(expected_rows(s) * s.term.values_per_row for s in model.terms) * (4 + size) + size**3


class Screen:
    """Predictions for one design. They guide the search, and refuse only what is far out of reach."""

    def __init__(self, setup: Setup, model: SizedModel, density: AnyDensity, relative: bool) -> None:
        self._setup, self.model, self.density = setup, model, density
        self._probe = Precision(1.0, relative=relative)
        self._held: dict[tuple[str, ...], FisherPrediction] = {}
        self._strata: dict[tuple, Stratified] = {}
        self.typical = Typical(setup, model)
        self._prior = self.typical.prior
        self._draws = int(np.clip(4e7 // work_per_draw(model), 96, 96 if isinstance(density, NumericDensity) else 2048))
        self.plain = self._curves(self._prior.draw(self._draws, setup.rng(Stream.SCREEN_TRUTHS)))
        self.regular = bool(len(self.plain.drift)) and np.median(self.plain.drift) < 0.4

    def _curves(self, theta: Values, weights: np.ndarray | None = None) -> FisherPrediction:
        weights = np.ones(len(next(iter(theta.values())))) if weights is None else weights
        return FisherPrediction(self.model, self.density, theta, weights, self._setup.rng(Stream.SCREEN_DATA))

    def _holding(self, names: list[str], size: int) -> FisherPrediction:
        if (key := tuple(names)) not in self._held:
            self._held[key] = self._curves(
                self._prior.draw(size, self._setup.rng(Stream.SCREEN_TRUTHS), self.typical.fixed(names, size))
            )
        return self._held[key]

    @staticmethod
    def _depths(marginal: Marginal) -> np.ndarray:
        return _DEPTHS[:3] if marginal.is_lever else _DEPTHS

    def along(self, marginal: Marginal, upper: bool, depths: np.ndarray) -> Values:
        """Typical values, but for one element, which goes ever further into a tail."""
        fixed = self.typical.fixed(self.typical.names, len(depths))
        # What a lever moves follows from the quantiles, so that a parent's tail reaches its children too.
        for each in (each for each in self.marginals if each.is_lever):
            fixed = {name: x for name, x in fixed.items() if name not in each.moves}
            fixed.setdefault(each.name, np.full((len(depths), *each.shape), 0.5))
        fixed[marginal.name].reshape(len(depths), -1)[:, marginal.element] = marginal.at_tail(depths, upper)
        others = {name: np.repeat(x[:1], len(depths), axis=0) for name, x in self.typical.draws.items()}
        moved = {name for each in self.marginals if each.is_lever for name in each.moves}
        roots = {
            name: x for name, x in others.items() if not self._prior.parameters.parents[name] and name not in moved
        }
        return self._prior.draw(len(depths), self._setup.rng(Stream.TAILS), roots | fixed)

    @cached_property
    def marginals(self) -> list[Marginal]:
        return marginals(self._prior, self.typical.draws, self.typical.names)

    @cached_property
    def _heavy(self) -> list[tuple[Tail, FisherPrediction]]:
        found = []
        for marginal in self.marginals:
            for upper in (False, True):
                try:
                    curves = self._curves(self.along(marginal, upper, self._depths(marginal)))
                except DrawsOverflow:
                    continue
                reach = int(np.argmin(np.r_[curves.usable, False]))
                v = curves.statistic(self._probe, 1e15).max(axis=1)
                if reach > 1 and v[1] > tuning.HEAVY_TAIL * v[0]:
                    found.append((Tail(marginal, upper, _DEPTHS[reach - 1]), curves))
        return found

    @cached_property
    def _with_tails(self) -> FisherPrediction:
        proposal = Proposal(self._prior, [tail for tail, _ in self._heavy])
        return (
            self._curves(*proposal.draw(self._draws, self._setup.rng(Stream.SCREEN_TRUTHS)))
            if self._heavy
            else self.plain
        )

    def movers(self, marginal: Marginal) -> list[str]:
        return [name for name in marginal.moves if name in self.typical.names]

    def curves(self, criterion: Criterion) -> FisherPrediction:
        return self._with_tails if criterion.moments else self.plain

    def heavy_tails(self, criterion: Criterion) -> list[str]:
        return (
            list(dict.fromkeys(name for tail, _ in self._heavy for name in self.movers(tail.marginal)))
            if criterion.moments
            else []
        )

    def strata(self, criterion: Criterion, n: float, *, measurable: bool = False) -> Stratified:
        """With ``measurable``, no attention goes to values at which events are too rare to measure the score.

        Where they can, criteria and nearby sizes get the same strata, so that they can share their studies.
        """
        if not criterion.located and not criterion.is_relative and not self._heavy:
            criterion = VPVC(1.0, target=criterion.target)
        if (key := (criterion, 4.0 ** round(np.log2(n) / 2), measurable)) not in self._strata:
            self._strata[key] = self._learn_strata(*key)
        return self._strata[key]

    def _learn_strata(self, criterion: Criterion, n: float, measurable: bool) -> Stratified:
        curves, tails = self.curves(criterion), []
        for (tail, parts), (_, along) in zip(self._tail_parts(criterion, n), self._heavy, strict=False):
            # Go one step beyond the last depth that still adds to the moments.
            last = np.flatnonzero(parts >= 1e-4 * parts.max()).max(initial=0)
            floor = _DEPTHS[1 if along.drift[1] <= tuning.RARE_DRIFT else 0] if measurable else 0
            tails.append(dataclasses.replace(tail, depth=max(tail.depth, _DEPTHS[last] * 1e-4, floor)))
        kept = ((curves.drift <= tuning.RARE_DRIFT) & (curves.weights > 100 * _DEPTHS[1])) | (not measurable)
        theta = {name: x[kept] for name, x in curves.theta.items()}
        statistic = curves.statistic(criterion, n).max(axis=1)[kept]
        return Stratified(theta, curves.weights[kept], statistic, self._setup.lasting, criterion.moments, tails)

    def _tail_parts(self, criterion: Criterion, n: float) -> Iterator[tuple[Tail, np.ndarray]]:
        """What each depth of each heavy tail adds to the highest moment that the criterion needs."""
        probe = dataclasses.replace(self._probe, target=criterion.target)
        for tail, curves in self._heavy if criterion.moments else ():
            yield (
                tail,
                self._depths(tail.marginal)[curves.usable]
                * curves.statistic(probe, n).max(axis=1) ** criterion.moments,
            )

    def infinite_through(self, criterion: Criterion, n: float) -> list[str]:
        """The priors whose tails make the moments that the criterion needs infinite."""
        names = [
            name
            for tail, parts in self._tail_parts(criterion, n)
            for name in self.movers(tail.marginal)
            if parts[-1] >= 0.3 * parts[-2] and parts[-1] >= 1e-3 * parts.max()
        ]
        return list(dict.fromkeys(names))

    def refuse_infinite_level(self, criterion: Criterion, n: float) -> None:
        name, kind = self.model.functions.target.name, type(criterion).__name__
        truth = self.plain.truth
        if criterion.moments and criterion.order >= 1 and _takes_both_signs(self.plain.denominators):
            raise advice.no_variance(name, "under the design prior")
        if criterion.is_relative and criterion.moments and _takes_both_signs(truth):
            raise Unreachable(
                f"Under the design prior {name} can be near 0, so its relative posterior variance has no finite "
                f"mean and no n meets {kind}. Use Precision, an absolute eps, or a design prior clear of 0."
            )
        if names := self.infinite_through(criterion, n):
            moment, what = "SD" if criterion.margin else "mean", "variance" if criterion.order >= 1 else "SD"
            raise Unreachable(
                f"The prior of {listed(names)} has so heavy a tail that the {moment} of the posterior "
                f"{what} of {name} is infinite at every n, though any simulation would give a number. No n "
                f"meets {kind}. {self._precision_instead(criterion)} Or state the values that you expect:\n"
                + paste_line({each: self.typical.values[each] for each in names})
            )

    def _precision_instead(self, criterion: Criterion) -> str:
        if (instead := criterion.for_most_studies()) is None:
            return "A goal for most studies needs no such moment."
        return f"{instead!r}, for success in 90% of studies, needs {about(self.plain.size(instead))}."

    def is_vague(self, criterion: Criterion) -> bool:
        """Whether the model's own priors ask for far more data than their typical values do."""
        own = [name for name in self.typical.names if name in self._prior.own]
        typical = self._holding(own, max(32, self._draws // 8))
        if self._setup.parameters_grow:
            needed, usual = (x.shortfall(criterion, self.model.n) for x in (self.curves(criterion), typical))
        else:
            needed, usual = self.curves(criterion).size(criterion), max(typical.size(criterion), 5)
        return bool(own) and needed >= tuning.VAGUE_RATIO * usual

    def notes(self, criterion: Criterion, n: float, pilot_rows: int) -> list[str]:
        """Say which priors drive n, where it is far above what typical values need."""
        own = [name for name in self.typical.names if name in self._prior.own]
        few = max(32, self._draws // 8)
        typical_n = self._holding(own, few).size(criterion) if own else np.inf
        heavy = self.heavy_tails(criterion)
        notes = []
        if heavy and (n > 1.25 * self.plain.size(criterion.for_most_studies() or criterion)):
            notes.append(
                f"n rests on rare, extreme studies from the tail of the prior of {listed(heavy)}. "
                + self._precision_instead(criterion)
            )
        # The screen can be far from n for reasons other than the prior, so it must see the ratio itself.
        least = tuning.VAGUE_RATIO * max(typical_n, 5)
        if not criterion.is_joint and least <= n and self.curves(criterion).size(criterion) >= least / 2:
            alone = {
                name: self._holding([x for x in own if x != name], few).size(criterion) for name in own[:_MOST_PASTED]
            }
            drivers = [name for name in sorted(alone, key=lambda name: -alone[name]) if alone[name] > 1.5 * typical_n]
            drivers = list(dict.fromkeys([*drivers, *(name for name in heavy if name in own)])) or own
            is_enough = drivers == own or self._holding(drivers, few).size(criterion) < 1.5 * typical_n
            values = {name: self.typical.values[name] for name in (drivers if is_enough else own)}
            notes.append(advice.vague_prior(drivers, values, typical_n, pilot_rows))
        return notes
