"""From a criterion to a plan, by simulation."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pymc_samplesize.criteria import APVC, Criterion
from pymc_samplesize.errors import ModelError, Unreachable
from pymc_samplesize.model.density import NotDifferentiable
from pymc_samplesize.model.function_form import SizeRefused
from pymc_samplesize.results import advice
from pymc_samplesize.results.plan import Plan
from pymc_samplesize.search import evidence
from pymc_samplesize.search.root import OutOfReach, Root, RootSearch, crossing
from pymc_samplesize.search.screen import Screen
from pymc_samplesize.search.typical import Typical
from pymc_samplesize.simulation.block import BLOCK, Overflow
from pymc_samplesize.simulation.datasets import expected_events
from pymc_samplesize.simulation.progress import Progress
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.strata import Plain, Stratified, Truths
from pymc_samplesize.simulation.studies import Studies, until_checks_pass

# A prediction this far past max_n needs no fits to confirm it.
_FAR = 10
_MOST_BROKEN = 1e-3
_REFERENCE_SIZE = 10**6
_LARGEST_SECOND_LOOK = 2**15


class Planner:
    """``pilot_rows`` counts the model's observed rows if they could be real data, and is otherwise 0."""

    def __init__(self, setup: Setup, pilot_rows: int) -> None:
        self.setup, self._pilot_rows = setup, pilot_rows
        self._screens: dict[tuple[int, bool], Screen | None] = {}
        self._target = setup.growth.first.reading.target.name

    def screen(self, relative: bool, n: int | None = None, *, will_fit: bool = True) -> Screen | None:
        """None where the Fisher information is not available, or does not govern the posterior."""
        growth = self.setup.growth
        n = n or (_REFERENCE_SIZE if growth.proportional else growth.first.n)
        if (n, relative) not in self._screens:
            layout, found = growth.at(n), None
            if self.setup.simulator is None and (density := self.setup.toolbox(layout).density):
                try:
                    if self.setup.engine != "pymc" and not self.setup.parameters_grow:
                        density.compile(points=will_fit)
                    found = Screen(self.setup, layout, density, relative)
                except NotDifferentiable:
                    found = None
            if found and found.plain.broken > _MOST_BROKEN:
                failed = ~found.plain.usable
                theta = self.setup.prior(layout).draw(len(failed), self.setup.rng(4))
                raise self.explained(Overflow({name: x[failed] for name, x in theta.items()}, "simulated"))
            self._screens[n, relative] = found if found and found.regular else None
        return self._screens[n, relative]

    def truths(self, criterion: Criterion, n: int, progress: Progress) -> Truths:
        """Strata learnt from the screen, or else from a block of plain studies."""
        if screen := self.screen(criterion.relative):
            return screen.strata(criterion, screen.layout.n if self.setup.parameters_grow else n)
        pilot = Studies(self.setup, Plain(), progress)
        results, theta = pilot.run(n, BLOCK), pilot.true_values(n, BLOCK)
        statistic = results.law(criterion).values.max(axis=1)
        return Stratified(theta, results.weights, statistic, self.setup.lasting, criterion.moments)

    def size(self, criterion: Criterion, rtol: float, max_n: int, progress: Progress) -> Root:
        """The search alone, without the rest of a plan."""
        return self._searched(criterion, rtol, max_n, progress, lambda studies, root, screen: root)

    def plan(self, criterion: Criterion, rtol: float, max_n: int, progress: Progress) -> Plan:
        def finish(studies: Studies, root: Root, screen: Screen | None) -> Plan:
            apvc = self._apvc(criterion, root, rtol, max_n, progress, studies)
            return self._plan(studies, criterion, root, screen, apvc)

        return self._searched(criterion, rtol, max_n, progress, finish)

    def _searched[T](
        self, criterion: Criterion, rtol: float, max_n: int, progress: Progress, finish: Callable[..., T]
    ) -> T:
        start, settled, screen = self._first_guess(criterion, max_n)

        def search(studies: Studies) -> T:
            return finish(studies, self._root(studies, criterion, start, settled, rtol, max_n, screen), screen)

        return until_checks_pass(self.setup, self.truths(criterion, start, progress), progress, search)

    def _first_guess(self, criterion: Criterion, max_n: int) -> tuple[int, float, Screen | None]:
        """Where to start, the size by which the level has settled, and the screen if it holds at all sizes."""
        setup, screen = self.setup, self.screen(criterion.relative)
        first = setup.growth.first.n
        if screen is None:
            return min(max_n, first if setup.parameters_grow else int(np.clip(first, 30, 400))), 10**5, None
        screen.refuse_infinite_level(criterion, min(max_n, screen.plain.size(criterion)))
        if setup.parameters_grow:
            guess = first * screen.curves(criterion).level(criterion, first) / criterion.bound
            return int(np.clip(guess, first / 4, min(max_n, 8 * first)).clip(1, max_n)), 20 * first, None
        size = screen.curves(criterion).size(criterion)
        if not setup.growth.proportional and size > 8 * first and not all(s.part.whole for s in screen.layout.parts):
            screen = self.screen(criterion.relative, int(min(size, _LARGEST_SECOND_LOOK))) or screen
            size = screen.curves(criterion).size(criterion)
        curves = screen.curves(criterion)
        floor = curves.level(criterion, 1e18)
        typical_floor = np.median(screen.plain.statistic(criterion, 1e18).max(axis=1))
        is_identified = typical_floor < 1e-3 * np.median(screen.plain.statistic(criterion, 1e6).max(axis=1))
        if size > _FAR * max_n and is_identified:
            notes = screen.notes(criterion, size, self._pilot_rows)
            raise advice.past_limit(criterion, self._target, max_n, size, curves.level(criterion, max_n), notes)
        if not is_identified and floor > 1e100:
            raise Unreachable(f"Neither the data nor the prior pin down {self._target}: it is not identified.")
        settled = np.inf if is_identified else max(30.0, curves.size(criterion, 1.05 * floor))
        return int(np.clip(min(size, settled), 1, max_n)), settled, screen

    def _root(
        self,
        studies: Studies,
        criterion: Criterion,
        start: int,
        settled: float,
        rtol: float,
        max_n: int,
        screen: Screen | None,
    ) -> Root:
        search = RootSearch(studies, criterion, max_n, settled)
        try:
            return search.find(start, rtol)
        except OutOfReach as reach:
            if reach.floor is not None:
                raise Unreachable(self._floor_in_words(criterion, reach.floor)) from None
            predicted = screen.curves(criterion).size(criterion) if screen else 0
            needed = predicted if max_n < predicted < np.inf else max(reach.needed, max_n + 1)
            notes = screen.notes(criterion, needed, self._pilot_rows) if screen else []
            raise advice.past_limit(criterion, self._target, max_n, needed, reach.level, notes) from None
        except SizeRefused as error:
            if not search.levels or search.levels[n := max(search.levels)] < 1:
                raise
            best = criterion.eps * np.sqrt(search.levels[n])
            raise Unreachable(f"{error} The best eps reached is about {best:.3g}, at n = {n:,}.") from error

    def _floor_in_words(self, criterion: Criterion, floor: float) -> str:
        return (
            f"No number of {self.setup.growth.unit} gives eps={criterion.eps:g} for {self._target}: under "
            f"{type(criterion).__name__}, the best that can be reached is about {np.sqrt(floor):.3g}. The data "
            "cannot pin the target down. It may not be identified, have several modes, or depend on a number of "
            "groups that is held fixed. Raise eps, choose another target, or add groups with grow=."
        )

    def _apvc(
        self, criterion: Criterion, root: Root, rtol: float, max_n: int, progress: Progress, studies: Studies
    ) -> int | None:
        """The size that meets the goal on average, to half the precision of the main answer."""
        on_average = APVC(criterion.eps, relative=criterion.relative)
        if criterion.level(law := root.results.law(criterion)).tolist() == law.mean().tolist():
            return root.n
        here, there = (
            x.law(on_average).mean().max() / criterion.bound
            for x in (root.results.first(len(root.paired)), root.paired)
        )
        start = max(crossing(root.anchor, here, root.neighbour, there), root.anchor * min(here, 1) / 4)
        try:
            screen = self.screen(criterion.relative)
            if screen and not criterion.moments and screen.heavy_tails(on_average):
                guess, _, _ = self._first_guess(on_average, min(max_n, 10 * root.n))
                start, studies = guess, studies.with_truths(self.truths(on_average, guess, progress))
            elif screen:
                screen.refuse_infinite_level(on_average, root.n)
            search = RootSearch(studies, on_average, min(max_n, 100 * root.n), np.inf)
            search.levels[root.anchor] = search.level_of(studies.run(root.anchor, 2 * BLOCK))
            found = search.find(start, max(2 * rtol, 0.02), checked=False)
        except (OutOfReach, Overflow, Unreachable, ModelError):
            return None
        return found.n if found.sure else None

    def _plan(
        self,
        studies: Studies,
        criterion: Criterion,
        root: Root,
        screen: Screen | None,
        apvc: int | None,
    ) -> Plan:
        layout = self.setup.growth.at(root.n)
        notes = list(self.setup.growth.notes)
        if screen:
            notes += screen.notes(criterion, root.n, self._pilot_rows)
            if screen.plain.level(criterion, 0) < criterion.bound and root.n < 30:
                notes.append(advice.PRIOR_SUFFICES)
        if not root.sure:
            notes.append(
                f"The search stopped at its limit of {len(root.results):,} data sets, with a relative standard "
                f"error of {root.error / root.crossing:.1%} on n. Quote the interval."
            )
        events: dict[str, Any] = {}
        if any(sized.part.censored for sized in layout.parts) and not self.setup.simulator:
            rng = self.setup.rng(7)
            events = expected_events(layout, self.setup.prior(layout).draw(4000, rng), rng)
        probability, error = evidence.success(root, criterion, studies.truths.group)
        diagnostics = evidence.diagnostics(studies, root.anchor, root.results)
        return Plan(
            criterion=criterion,
            target=self._target,
            n=root.n,
            n_interval=root.interval,
            n_apvc=apvc,
            unit=self.setup.growth.unit,
            sizes=dict(layout.sizes),
            expected_events=events,
            success_probability=probability,
            success_se=error,
            engine=diagnostics["engine"],
            diagnostics=diagnostics,
            checks=evidence.in_words(diagnostics),
            notes=tuple(notes),
            make_interval_length=partial(evidence.interval_length, root),
            make_simulations=partial(evidence.simulations, studies, root.anchor, root.results),
        )

    def explained(self, overflow: Overflow) -> ModelError:
        """Name the priors whose draws were too extreme."""
        typical = Typical(self.setup, self.setup.growth.first)
        z = {
            name: np.nan_to_num(np.abs(overflow.theta[name] - typical.values[name]), nan=np.inf).max()
            for name in typical.names
        }
        extreme = [
            name for name in z if z[name] > 10 or (not (overflow.theta[name] != 0).all() and typical.values[name].all())
        ]
        names = extreme or typical.names or self.setup.lasting
        pilot = '\nOr, if the model\'s observed rows are real data:\n    design_prior="posterior"' * bool(
            self._pilot_rows
        )
        return ModelError(
            f"The prior of {advice.listed(names)} gives true values so extreme that some studies cannot be "
            f"{overflow.what}, and to leave them out would bias n. Paste this line, and put in the numbers or "
            "distributions that you expect. The prior used in the analysis stays as it is:\n"
            + advice.paste_line({name: typical.values[name] for name in names})
            + pilot
        )
