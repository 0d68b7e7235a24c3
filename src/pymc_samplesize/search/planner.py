"""From criteria to the size that each needs, by simulation."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from pymc_samplesize import advice, progress, tuning
from pymc_samplesize.criteria import Criterion, Precision
from pymc_samplesize.engines.density import NotDifferentiable
from pymc_samplesize.engines.ladder import rung
from pymc_samplesize.errors import ModelError, NoVariance, SizeRefused, Unmeasurable, Unreachable
from pymc_samplesize.fisher.screen import Screen, work_per_draw
from pymc_samplesize.laws.simulated import SimulatedLaw, rescaled
from pymc_samplesize.progress import TimeUp
from pymc_samplesize.search import extremes
from pymc_samplesize.search.approach import OutOfReach
from pymc_samplesize.search.floor import held_fixed
from pymc_samplesize.search.root import RootSearch, SizeEstimate
from pymc_samplesize.search.sawtooth import Sawtooth, has_counts
from pymc_samplesize.simulation.execution.block import BLOCK, Overflow
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.streams import Stream
from pymc_samplesize.simulation.studies import Studies
from pymc_samplesize.simulation.truths.strata import Plain, Stratified, Truths
from pymc_samplesize.sizes import round_up
from pymc_samplesize.wording import about

_MOST_PAST_CEILING = 10_000
_SECONDS_FOR_NOTES = 1
_REFERENCE_SIZE = 10**6
_SCREENED_VALUES = 100
_MOST_SCREENED_WORK = 10**7
_LARGEST_SECOND_LOOK = 2**18


@dataclass
class SearchResult:
    """The size that one criterion needs, with the studies behind it, and the screen if it holds at all sizes."""

    criterion: Criterion
    root: SizeEstimate
    studies: Studies
    screen: Screen | None
    was_searched: bool = True

    def unfinished(self) -> "SearchResult":
        """For one that is sound, though the time ran out on what was to follow it."""
        return replace(self, root=replace(self.root, sure=False, ran_out=True))


class Planner:
    """``pilot_rows`` counts the model's observed rows if they could be real data, and is otherwise 0."""

    def __init__(self, setup: Setup, pilot_rows: int) -> None:
        self.setup, self._pilot_rows = setup, pilot_rows
        self._screens: dict[tuple[int, bool], Screen | None] = {}
        self._target = setup.growth.first.functions.target.name

    @cached_property
    def _screened_size(self) -> int:
        """The screen's time grows with the cube of the parameters, and a few groups show which true values are hard."""
        growth = self.setup.growth
        if growth.is_steady:
            return _REFERENCE_SIZE
        n, shapes = growth.first.n, growth.first.functions.parameters.shapes
        values = sum(math.prod(shapes[name]) for name in growth.local if name in shapes)
        return n if values <= 1.3 * _SCREENED_VALUES else min(n, max(8, 4 * (n * _SCREENED_VALUES // values // 4)))

    def screen(self, relative: bool, n: int | None = None, *, will_fit: bool = True) -> Screen | None:
        """None where the Fisher information is not available, or does not govern the posterior."""
        growth = self.setup.growth
        n = n or self._screened_size
        if will_fit and self._is_too_large(n):
            return None
        if (n, relative) not in self._screens:
            model, found = growth.at(n), None
            self.setup.prior(model)
            progress.update("compiling the model, and predicting n from the Fisher information")
            if self.setup.simulator is None and (density := self.setup.ladder(model).model.density):
                try:
                    if (
                        self.setup.engine == "auto" or rung(self.setup.engine).needs_jax
                    ) and not self.setup.parameters_grow:
                        density.compile(points=will_fit)
                    found = Screen(self.setup, model, density, relative)
                except NotDifferentiable:
                    found = None
            if found and found.plain.broken > tuning.MOST_BROKEN:
                failed = ~found.plain.usable
                theta = self.setup.prior(model).draw(len(failed), self.setup.rng(Stream.SCREEN_TRUTHS))
                raise Overflow({name: x[failed] for name, x in theta.items()}, "simulated")
            self._screens[n, relative] = found if found and found.regular else None
        return self._screens[n, relative]

    def _is_too_large(self, n: int) -> bool:
        """Whether the screen of a mixed model would take longer than the fits that it saves."""
        model = self.setup.growth.at(n)
        return work_per_draw(model) > _MOST_SCREENED_WORK and bool(model.functions.latent.names)

    def truths(self, criterion: Criterion, n: int) -> Truths:
        """Strata learnt from the screen, or else from a block of plain studies."""
        if screen := self.screen(criterion.is_relative):
            return screen.strata(criterion, screen.model.n if self.setup.parameters_grow else n)
        results = Studies(self.setup, Plain(), [criterion]).run(n, BLOCK)
        guide = (
            criterion if criterion.located else Precision(1.0, relative=criterion.is_relative, target=criterion.target)
        )
        statistic = results.law(guide).values.max(axis=1)
        return Stratified(
            dict(results.true_values()), results.weights, statistic, self.setup.lasting, criterion.moments
        )

    def find(self, criteria: Sequence[Criterion], rtol: float, max_n: int, step: int = 1) -> list[SearchResult]:
        """Among the multiples of ``step``. Only those that may bind are found to the full precision."""
        find = partial(self._find, criteria=criteria, max_n=max_n, step=step)
        if len(criteria) == 1 or rtol >= tuning.ROUGH_RTOL:
            return [find(each, rtol) for each in criteria]
        found = [find(each, tuning.ROUGH_RTOL) for each in criteria]
        surely = max(each.root.interval[0] for each in found)
        for i, rough in enumerate(found):
            if 1.05 * rough.root.interval[1] >= surely:
                try:
                    found[i] = find(rough.criterion, rtol)
                except TimeUp:
                    found[i] = rough.unfinished()
        return found

    def _find(
        self,
        criterion: Criterion,
        rtol: float,
        criteria: Sequence[Criterion],
        max_n: int,
        step: int,
    ) -> SearchResult:
        """All the ``criteria`` can be judged on the studies."""
        self.refuse(criterion)
        # A simulator can make a claim that the true values do not bear out, but an endless search for that is dear.
        if criterion.has_ceiling and max_n > _MOST_PAST_CEILING and self.ceiling(criterion).min() <= criterion.wanted:
            with suppress(Unreachable):
                return self._find(criterion, rtol, criteria, _MOST_PAST_CEILING, step)
            advice.refuse_above_ceiling(criterion, self.setup.labels, self.ceiling(criterion))
        start, settled, screen = self._first_guess(criterion, max_n)
        predicted = self.predicted(criterion)
        progress.estimate(f"Large-sample theory predicts n of {about(predicted)}" if predicted else "")

        def search(studies: Studies) -> SearchResult:
            search = RootSearch(studies, criterion, max_n, settled, step)
            try:
                with self._explaining(search, studies, criterion, max_n, screen):
                    root = _on_any_curve(search, studies, criterion, start, rtol)
            except TimeUp:
                with progress.overtime():
                    if (unfinished := search.so_far()) is None or unfinished.n > search.approach.max_n:
                        raise
                root = unfinished
            return SearchResult(criterion, root, studies, screen)

        try:
            guide = self.screen(criterion.is_relative)
            tried = Studies(self.setup, self.truths(criterion, start) if guide else Plain())
            extremes.refuse_hard_fits(tried, guide, criterion, start)
            return Studies(self.setup, self.truths(criterion, start), criteria).until_checks_pass(search)
        except TimeUp:
            if predicted is None:
                raise
            raise TimeUp(
                f"Large-sample theory predicts n of {about(predicted)}, which no fits have confirmed."
            ) from None

    def predicted(self, criterion: Criterion) -> float | None:
        """The size that the Fisher information gives, if it gives one."""
        if (screen := self.screen(criterion.is_relative)) is None:
            return None
        curves, n = screen.curves(criterion), screen.model.n
        size = n * curves.shortfall(criterion, n) if self.setup.parameters_grow else curves.size(criterion)
        return size if size < np.inf else None

    def measure(self, criterion: Criterion, n: int, others: Sequence[Criterion] = ()) -> SearchResult:
        """Studies of a given size."""

        def work(studies: Studies) -> SearchResult:
            results = studies.checked(n, None)
            studies.refuse_unbounded(n, criterion)
            return SearchResult(criterion, SizeEstimate.at(n, results), studies, None, was_searched=False)

        self.refuse_unmeasurable(criterion)
        if screen := self.screen(criterion.is_relative):
            screen.refuse_infinite_level(criterion, n)
        return Studies(self.setup, self.truths(criterion, n), [criterion, *others]).until_checks_pass(work)

    @cached_property
    def _true_targets(self) -> np.ndarray:
        model = self.setup.growth.first
        prior, target = self.setup.prior(model), model.functions.target
        is_quick = all(map(prior.parameters.draws_quickly, prior.parameters.names))
        count = int(np.clip(4e6 // prior.parameters.size, 4000, 200_000)) if is_quick else 4000
        return target(prior.parameters.to_z(prior.draw(count, self.setup.rng(Stream.TARGETS))))[:, : len(target.labels)]

    def ceiling(self, criterion: Criterion) -> np.ndarray:
        return np.where(criterion.applies_to(self.setup.labels), criterion.ceiling(self._true_targets), 1)

    def refuse_unmeasurable(self, criterion: Criterion) -> None:
        if criterion.share == 1:
            raise Unmeasurable(
                f"{criterion!r} asks about every possible outcome, which simulation cannot show. "
                "Ask for nearly all of them, as with probability=0.95."
            )
        self.refuse_discrete(criterion)

    def refuse_discrete(self, criterion: Criterion) -> None:
        chosen = criterion.applies_to(self.setup.labels)
        if not criterion.is_variance:
            functions = self.setup.growth.first.functions
            parameters = functions.parameters
            z = parameters.to_z(parameters.probes)
            nudged = z + 1e-4 * self.setup.rng(Stream.TARGETS).normal(size=z.shape)
            for name in parameters.discrete:
                nudged[:, parameters.slices[name]] = z[:, parameters.slices[name]]
            if (functions.target(nudged) == functions.target(z))[:-1, : len(chosen)].all(axis=0)[chosen].any():
                raise ModelError(
                    f"{self._target} is discrete, and {type(criterion).__name__} needs a continuous target here. "
                    "Use a continuous one behind it, or APVC, VPVC or Precision."
                )

    def refuse(self, criterion: Criterion) -> None:
        """Refuse what no search could answer."""
        self.refuse_unmeasurable(criterion)
        if criterion.has_ceiling and not self.setup.is_misspecified:
            advice.refuse_above_ceiling(criterion, self.setup.labels, self.ceiling(criterion))

    def _first_guess(self, criterion: Criterion, max_n: int) -> tuple[int, float, Screen | None]:
        """Where to start, the size by which the level has settled, and the screen if it holds at all sizes."""
        setup, screen = self.setup, self.screen(criterion.is_relative)
        first, never = setup.growth.first.n, np.inf if criterion.located else 0
        if self._is_too_large(self._screened_size):
            return min(max_n, first), 20 * first + never, None
        if screen is None:
            start = min(max_n, first if setup.parameters_grow else int(np.clip(first, 30, 400)))
            # Where events are too rare for the screen, the data may begin to tell only in a very large study.
            is_rare = (
                setup.simulator is None and setup.ladder(setup.growth.first).model.density and not setup.parameters_grow
            )
            return start, (max_n if is_rare else 10**5) + never, None
        screen.refuse_infinite_level(criterion, min(max_n, screen.plain.size(criterion)))
        if setup.parameters_grow:
            guess = screen.model.n * screen.curves(criterion).shortfall(criterion, screen.model.n)
            most = tuning.MOST_PARAMETERS * screen.model.n / screen.model.functions.parameters.size
            if guess > 2 * most and screen.is_vague(criterion):
                raise Overflow(screen.plain.theta, f"made precise enough (n would be {about(guess)})")
            return int(np.clip(guess, first / 4, min(max_n, 8 * first)).clip(1, max_n)), 20 * first + never, None
        size = screen.curves(criterion).size(criterion)
        for _ in range(0 if setup.growth.is_steady or all(s.term.whole for s in screen.model.terms) else 3):
            # Rows that come from a function must be looked at near the size in question.
            again = round_up(
                min(size, 64 * screen.model.n, max_n, _LARGEST_SECOND_LOOK), first if first < 1000 else 120
            )
            if again > 4 * screen.model.n:
                screen = self.screen(criterion.is_relative, again) or screen
                size = screen.curves(criterion).size(criterion)
        if setup.growth.proportional and not setup.growth.is_steady:
            # A rare row or a trend may yet show at a larger size, so only the search can say that the goal is out of
            # reach.
            guess = min(size if size < np.inf else screen.model.n, 16 * screen.model.n, max_n)
            return int(max(guess, 1)), tuning.MOST_DRAWN_ROWS / 8, screen if screen.model.n > size / 16 else None
        curves, probe = (
            screen.curves(criterion),
            Precision(1.0, relative=criterion.is_relative, target=criterion.target),
        )
        typical_floor = np.median(screen.plain.statistic(probe, 1e18).max(axis=1))
        if typical_floor < 1e-3 * np.median(screen.plain.statistic(probe, 1e6).max(axis=1)):
            # Near its ceiling, a few draws can put an assurance out of reach that is not.
            if size > tuning.FAR_PAST_MAX_N * max_n and not criterion.located:
                notes = screen.notes(criterion, size, self._pilot_rows)
                reached = criterion.achieved(curves.law(criterion, max_n))
                raise advice.past_limit(criterion, self._target, max_n, size, reached, notes)
            return int(np.clip(size if size < np.inf else 1e4, 1, max_n)), np.inf, screen
        guide = criterion if criterion.is_variance else probe
        if (floor := curves.shortfall(guide, 1e18)) > 1e100:
            raise Unreachable(f"Neither the data nor the prior pin down {self._target}: it is not identified.")
        settled = max(30.0, curves.size(guide, 1.05 * floor))
        if floor > tuning.FAR_BELOW_FLOOR:
            # Very large studies of such a model are hard to fit, and a floor this high shows in moderate ones.
            settled = min(settled, 20 * first)
        return int(np.clip(min(size, settled), 1, max_n)), settled, screen

    @contextmanager
    def _explaining(
        self, search: RootSearch, studies: Studies, criterion: Criterion, max_n: int, screen: Screen | None
    ) -> Iterator[None]:
        """Word the ways in which a search ends without a size."""
        levels = search.approach.levels

        def law(n: int) -> SimulatedLaw:
            return studies.run(n, max(BLOCK, studies.engine(n).budget.usual // 4)).law(criterion)

        try:
            yield
        except OutOfReach as reach:
            if reach.floor is not None:
                last = law(reach.n) if criterion.located else rescaled(law(reach.n), criterion, reach.floor)
                growth, reached = self.setup.growth, criterion.achieved(last)
                raise advice.floor(
                    criterion, self._target, growth.unit, reached, len(growth.first.sizes), held_fixed(self.setup)
                ) from None
            if reach.n < max_n:
                raise Unreachable(
                    f"The search for {criterion!r} found no size that surely meets it, up to n = {reach.n:,}."
                ) from None
            predicted = screen.curves(criterion).size(criterion) if screen else 0
            needed = predicted if max_n < predicted < np.inf else max(reach.needed, max_n + 1)
            notes = screen.notes(criterion, needed, self._pilot_rows) if screen else []
            raise advice.past_limit(
                criterion, self._target, max_n, needed, criterion.achieved(law(max_n)), notes
            ) from None
        except SizeRefused as error:
            if not levels or not 1 <= levels[n := max(levels)] < np.inf:
                raise
            best = f"The best {criterion.figure} reached is about {criterion.achieved(law(n)):.3g}, at n = {n:,}."
            raise Unreachable(f"{error} {best}") from error

    def on_average(self, found: SearchResult, rtol: float, max_n: int) -> int | None:
        """The size that meets a variance criterion's goal on average, to half the precision of the main answer."""
        criterion, root, studies = found.criterion, found.root, found.studies
        if (on_average := criterion.on_average()) is None or not found.was_searched or root.ran_out:
            return None
        if criterion.reduce(law := root.results.law(criterion)).tolist() == law.mean().tolist():
            return root.n
        start = root.anchor * min(float(on_average.shortfall(root.results.law(on_average)).max()), 2)
        try:
            screen = self.screen(criterion.is_relative)
            if screen and not criterion.moments and screen.heavy_tails(on_average):
                guess, _, _ = self._first_guess(on_average, min(max_n, 10 * root.n))
                start, studies = guess, studies.with_truths(self.truths(on_average, guess))
            elif screen:
                screen.refuse_infinite_level(on_average, root.n)
            search = RootSearch(studies, on_average, min(max_n, 100 * root.n), np.inf, checked=False)
            search.approach.levels[root.anchor] = search.approach.level_of(studies.run(root.anchor, 2 * BLOCK))
            result = search.find(start, max(2 * rtol, 0.02))
        except (OutOfReach, Overflow, Unreachable, SizeRefused, NoVariance, TimeUp):
            return None
        return result.n if result.sure else None

    def notes(self, found: SearchResult) -> list[str]:
        criterion, root, screen, notes = found.criterion, found.root, found.screen, []
        if root.ran_out:
            notes.append(advice.unfinished(is_confirmed="bias" in found.studies.findings(root.anchor)))
        if screen:
            with suppress(TimeUp), progress.overtime(_SECONDS_FOR_NOTES if root.ran_out else np.inf):
                notes += screen.notes(criterion, root.n, self._pilot_rows)
            if not criterion.located and screen.plain.shortfall(criterion, 0) < 1 and root.n < 30:
                notes.append(advice.prior_suffices(bool(screen.model.functions.parameters.collected)))
        if criterion.assumes_ellipse and not found.studies.engine(root.anchor).is_light:
            notes.append(
                "These posteriors are far from Gaussian. Only the correlations among elements count toward the "
                "information gain, so it is understated, and n errs on the large side."
            )
        if criterion.located and root.n == 1 and found.was_searched:
            notes.append("Even the smallest study meets the goal, so the analysis prior all but decides it.")
        if not (root.sure or root.ran_out):
            notes.append(
                f"The search stopped at its limit of {len(root.results):,} data sets, with a relative standard "
                f"error of {root.error / max(root.crossing, 1):.1%} on n. Quote the interval."
            )
        return notes

    def explained(self, overflow: Overflow, criterion: Criterion | None) -> ModelError:
        """Name the priors whose draws were too extreme."""
        values = extremes.values_to_state(self.setup)
        lines = [advice.extreme_prior(extremes.culprits(overflow, values), overflow.what, values)]
        if self._pilot_rows:
            lines.append(advice.real_data(self._pilot_rows, self._suggested_size(criterion) if criterion else None))
        return ModelError("\n".join(lines))

    def _suggested_size(self, criterion: Criterion) -> float | None:
        """By the Fisher information, at the values that the model's own data suggest."""
        progress.update("finding the values that the model's data suggest")
        with suppress(ModelError, Overflow, TimeUp):
            if self.setup.suggested and (values := self.setup.suggested()) is not None:
                return Planner(self.setup.varied(values), 0).predicted(criterion.on_average() or criterion)
        return None


def _on_any_curve(search: RootSearch, studies: Studies, criterion: Criterion, start: int, rtol: float) -> SizeEstimate:
    """Where the chance of success is a sawtooth, the smooth search only says where to look."""
    if not (criterion.share and has_counts(studies)):
        return search.find(start, rtol)
    rough = search.find(start, max(rtol, tuning.ROUGH_RTOL))
    sawtooth = Sawtooth(studies, criterion, search.approach.step, search.approach.max_n)
    if rough.n == search.approach.step or (atom := sawtooth.atom(rough.n)) < tuning.LEAST_ATOM:
        return rough if rtol >= tuning.ROUGH_RTOL else search.find(rough.anchor, rtol)
    n, (low, high) = sawtooth.find(rough.n, atom, rtol)
    results = studies.run(n, studies.engine(n).budget.usual)
    studies.findings(n).update(studies.findings(rough.anchor))
    return replace(SizeEstimate.at(n, results), interval=(low, high), error=(high - low) / 4)
