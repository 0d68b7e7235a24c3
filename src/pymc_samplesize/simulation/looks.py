"""The same studies at several sizes, each extending the one before."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pymc_samplesize.criteria import Criterion
from pymc_samplesize.data.arms import RowSource, Trials
from pymc_samplesize.data.attrition import Leaving
from pymc_samplesize.data.batch import Batch, joined, of_rows
from pymc_samplesize.data.follow_up import Followed
from pymc_samplesize.data.generator import RowGenerator
from pymc_samplesize.data.table import RowTable
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.grow.sized import SizedModel, SizedTerm
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.simulation.calendar import AtDate, refuse_other_outcomes
from pymc_samplesize.simulation.datasets.compression import MOST_ROWS, CompressingSimulator, forms
from pymc_samplesize.simulation.datasets.draw import Compression, simulate
from pymc_samplesize.simulation.fitted import FittedSample
from pymc_samplesize.simulation.setup import DataMaker, Setup
from pymc_samplesize.simulation.studies import plain_results
from pymc_samplesize.sizes import Looks

MOST_LOOKS = 50
# The sum of two of these, with the same parameters, is another.
_ADDITIVE = ("binomial", "multinomial", "poisson")


def at_each_look(
    setup: Setup, looks: Looks, datasets: int | None, criteria: Sequence[Sequence[Criterion]]
) -> list[FittedSample]:
    """Each look has its own ``criteria``. All use the last one's model, in which groups yet to come have no rows."""
    if looks.by == "rows" and looks.at == (looks.n,):
        return [plain_results(setup, looks.n, datasets, criteria[0])]
    if len(looks.at) > MOST_LOOKS:
        raise ValueError(f"A simulated design can have at most {MOST_LOOKS} looks, not {len(looks.at):,}.")
    if setup.growth.first.duration is None:
        sizes = list(map(int, looks.at))
        steps = _steps(setup, sizes)
        makers: list[DataMaker] = [_SoFar(setup, sizes, look, steps) for look in range(len(sizes))]
    else:
        refuse_other_outcomes(setup.growth.at(looks.n))
        makers = [AtDate(looks.by, at) for at in looks.at]
    found = []
    for maker, goals in zip(makers, criteria, strict=True):
        found.append(plain_results(setup.varied(simulator=maker), looks.n, datasets, goals))
        datasets = len(found[0])
    return found


class _SoFar(CompressingSimulator):
    """Makes the data up to one look. Each step has its own random numbers, which all looks share."""

    def __init__(self, setup: Setup, sizes: Sequence[int], look: int, steps: list[SizedModel] | None = None) -> None:
        self._setup, self._sizes, self._look = setup, tuple(sizes), look
        self._steps = steps or _steps(setup, sizes)
        self.token = "look", self._sizes, look

    def __reduce__(self) -> tuple:
        return _SoFar, (self._setup, self._sizes, self._look)

    def forms(self, model: SizedModel, fidelity: int) -> list[Compression]:
        """Even the first look must have a whole sample."""
        rows, found = max(sized.rows for sized in model.terms), []
        for form in forms(model, self._setup.simulator, fidelity):
            thinned = form.thinned and math.ceil(form.thinned * self._sizes[-1] / self._sizes[0])
            found.append(replace(form, thinned=thinned if thinned and 2 * thinned < rows else None))
        return [form for form in dict.fromkeys(found) if max(map(form.rows, model.terms)) <= MOST_ROWS]

    def simulate(
        self, model: SizedModel, theta: Values, form: Compression, rng: np.random.Generator
    ) -> tuple[Batch, np.ndarray]:
        steps, size = self._steps[: self._look + 1], len(next(iter(theta.values())))
        if self._setup.simulator:
            return self._first_rows(self._setup.simulator(model, theta, rng), steps, rng), np.ones(size, bool)
        seeds, made, faithful = rng.integers(2**62, size=size), [], np.ones(size, bool)
        for step, stream in zip(steps, rng.spawn(len(steps)), strict=True):
            pieces = []
            for sized, whole, own in zip(step.terms, model.terms, stream.spawn(len(step.terms)), strict=True):
                # A term is thinned at every step or at none, as the adjustment of its weights would upset a tally.
                thinned = Compression(math.ceil(form.rows(whole) * sized.rows / whole.rows))
                step_form = thinned if form.thins(whole) else replace(form, thinned=None)
                batch, holds = simulate(replace(step, terms=[sized]), theta, step_form, own, seeds)
                pieces.append(batch.terms[0])
                faithful &= holds
            made.append(pieces)
        terms = [
            joined([each[i] for each, step in zip(made, steps, strict=True) if step.terms[i].grows] or [first])
            for i, first in enumerate(made[0])
        ]
        return Batch(terms, np.arange(size)), faithful

    def _first_rows(self, data: Batch, steps: list[SizedModel], rng: np.random.Generator) -> Batch:
        """A simulator makes whole studies. Their groups arrive in order, and other rows at random."""
        terms = []
        for i, tiles in enumerate(data.terms):
            term = steps[0].terms[i].term
            so_far, rows = (
                sum(x.terms[i].rows for x in each if x.terms[i].grows) or 1 for each in (steps, self._steps)
            )
            order = np.arange(rows) if self._setup.parameters_grow else rng.permutation(rows)
            weights, *arrays = tiles.by_row
            terms.append(of_rows(weights, arrays, len(tiles.inputs), term.tile, order[:so_far]))
        return Batch(terms, data.index)


def _steps(setup: Setup, sizes: Sequence[int]) -> list[SizedModel]:
    """What each look adds. A term that adds nothing is marked as not growing."""
    models = [setup.growth.at(n) for n in sizes]
    last = models[-1]
    if not setup.parameters_grow and any(model.functions is not last.functions for model in models):
        raise ModelError("Looks need the same priors and likelihood at every size, which the model function changes.")
    by_term = [_steps_of_term(setup, [model.terms[i] for model in models]) for i in range(len(last.terms))]
    return [dataclasses.replace(last, terms=terms) for terms in zip(*by_term, strict=True)]


def _steps_of_term(setup: Setup, looks: list[SizedTerm]) -> list[SizedTerm]:
    last = looks[-1]
    nothing = dataclasses.replace(last, rows=1, grows=False)
    if not last.grows:
        return [last] * len(looks)
    if last.term.whole:
        trials = [look.source for look in looks if isinstance(look.source, Trials)]
        if not trials or setup.simulator or last.term.observed[0].rv.owner.op.name not in _ADDITIVE:
            raise ModelError(
                f"Looks need data that arrive as independent rows, groups of rows, or Binomial trials. "
                f"'{last.term.names[0]}' is none of these here."
            )
        added = [trials[0], *(later.beyond(earlier) for earlier, later in itertools.pairwise(trials))]
        return [dataclasses.replace(last, source=source) for source in added]
    in_order = not setup.growth.proportional and all(_begins(look, last) for look in looks)
    if setup.parameters_grow and not in_order:
        raise ModelError(
            f"For looks, the first rows of '{last.term.names[0]}' at a larger size must be those at a smaller size. "
            "Build the model with its groups in order of arrival, and the arms taking turns."
        )
    steps = []
    for start, end in itertools.pairwise([0, *(look.rows for look in looks)]):
        if end <= start:
            steps.append(nothing)
            continue
        assert not isinstance(last.source, Followed)
        if in_order and not isinstance(last.source, RowGenerator):
            source: RowSource = last.source.taken(np.arange(start, end))
        else:
            assert not isinstance(last.source, Leaving)
            source = last.source.between(start, end, (looks[0].rows, last.rows))
        steps.append(dataclasses.replace(last, source=source, rows=end - start))
    return steps


def _begins(early: SizedTerm, late: SizedTerm) -> bool:
    first, second = (getattr(sized.source, "base", sized.source) for sized in (early, late))
    assert isinstance(first, RowTable) and isinstance(second, RowTable)
    return (
        late.rows == second.length
        and len(first.columns) == len(second.columns)
        and all(np.array_equal(a, b[: len(a)]) for a, b in zip(first.columns, second.columns, strict=True))
    )
