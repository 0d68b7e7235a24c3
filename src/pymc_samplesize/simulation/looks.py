"""The same studies at several sizes, each extending the one before."""

import dataclasses
import itertools
import math
from collections.abc import Sequence

import numpy as np

from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.batch import Batch, joined, of_rows
from pymc_samplesize.model.enrolment import Trials
from pymc_samplesize.model.even import RowTable
from pymc_samplesize.model.layout import Layout, SizedPart
from pymc_samplesize.model.parameters import Values
from pymc_samplesize.simulation.datasets import Form, simulate
from pymc_samplesize.simulation.forms import MOST_ROWS, InForms, forms
from pymc_samplesize.simulation.progress import Progress
from pymc_samplesize.simulation.results import Results
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.studies import plain_results

MOST_LOOKS = 50
# The sum of two of these, with the same parameters, is another.
_ADDITIVE = ("binomial", "multinomial", "poisson")


def at_each_look(setup: Setup, sizes: Sequence[int], datasets: int | None, progress: Progress) -> list[Results]:
    """Every look uses the last one's model, in which groups yet to come have no rows. So it is compiled once."""
    if len(sizes) == 1:
        return [plain_results(setup, sizes[0], datasets, progress)]
    if len(sizes) > MOST_LOOKS:
        raise ValueError(f"A simulated design can have at most {MOST_LOOKS} looks, not {len(sizes):,}.")
    steps, found = _steps(setup, sizes), []
    for look in range(len(sizes)):
        found.append(
            plain_results(setup.varied(simulator=_SoFar(setup, sizes, look, steps)), sizes[-1], datasets, progress)
        )
        datasets = len(found[0])
    return found


class _SoFar(InForms):
    """Makes the data up to one look. Each step has its own random numbers, which all looks share."""

    def __init__(self, setup: Setup, sizes: Sequence[int], look: int, steps: list[Layout] | None = None) -> None:
        self._setup, self._sizes, self._look = setup, tuple(sizes), look
        self._steps = steps or _steps(setup, sizes)
        self.token = "look", self._sizes, look

    def __reduce__(self) -> tuple:
        return _SoFar, (self._setup, self._sizes, self._look)

    def forms(self, layout: Layout) -> list[Form]:
        """Every step is thinned by the same share, so that looks stay as correlated as they should be."""
        rows, found = max(sized.rows for sized in layout.parts), []
        for form in forms(layout, self._setup.simulator):
            thinned = form.thinned and math.ceil(form.thinned * self._sizes[-1] / self._sizes[0])
            found.append(Form(thinned if thinned and 2 * thinned < rows else None, form.counts_up_to))
        return [form for form in dict.fromkeys(found) if max(map(form.rows, layout.parts)) <= MOST_ROWS]

    def simulate(self, layout: Layout, theta: Values, form: Form, rng: np.random.Generator) -> tuple[Batch, np.ndarray]:
        steps, size = self._steps[: self._look + 1], len(next(iter(theta.values())))
        if self._setup.simulator:
            return self._first_rows(self._setup.simulator(layout, theta, rng), steps, rng), np.ones(size, bool)
        share, made, faithful = form.share_simulated(layout), [], np.ones(size, bool)
        index = np.arange(size * (1 + (share < 1)))
        for step, stream in zip(steps, rng.spawn(len(steps)), strict=True):
            thinned = math.ceil(share * max(sized.rows for sized in step.parts)) if share < 1 else None
            batch, holds = simulate(step, theta, Form(thinned, form.counts_up_to), stream)
            made.append([tiles.take(index % len(batch)) for tiles in batch.parts])
            faithful &= holds
        parts = [
            joined([each[i] for each, step in zip(made, steps, strict=True) if step.parts[i].grows] or [first])
            for i, first in enumerate(made[0])
        ]
        return Batch(parts, index), faithful

    def _first_rows(self, data: Batch, steps: list[Layout], rng: np.random.Generator) -> Batch:
        """A simulator makes whole studies. Their groups arrive in order, and other rows at random."""
        parts = []
        for i, tiles in enumerate(data.parts):
            part = steps[0].parts[i].part
            so_far, rows = (
                sum(x.parts[i].rows for x in each if x.parts[i].grows) or 1 for each in (steps, self._steps)
            )
            order = np.arange(rows) if self._setup.parameters_grow else rng.permutation(rows)
            weights, *arrays = tiles.by_row
            parts.append(of_rows(weights, arrays, len(tiles.inputs), part.tile, order[:so_far]))
        return Batch(parts, data.index)


def _steps(setup: Setup, sizes: Sequence[int]) -> list[Layout]:
    """What each look adds. A part that adds nothing is marked as not growing."""
    layouts = [setup.growth.at(n) for n in sizes]
    last = layouts[-1]
    if not setup.parameters_grow and any(layout.reading is not last.reading for layout in layouts):
        raise ModelError("Looks need the same priors and likelihood at every size, which the model function changes.")
    by_part = [_steps_of_part(setup, [layout.parts[i] for layout in layouts]) for i in range(len(last.parts))]
    return [dataclasses.replace(last, parts=parts) for parts in zip(*by_part, strict=True)]


def _steps_of_part(setup: Setup, looks: list[SizedPart]) -> list[SizedPart]:
    last = looks[-1]
    nothing = dataclasses.replace(last, rows=1, grows=False)
    if not last.grows:
        return [last] * len(looks)
    if last.part.whole:
        trials = [look.source for look in looks if isinstance(look.source, Trials)]
        if not trials or setup.simulator or last.part.observed[0].rv.owner.op.name not in _ADDITIVE:
            raise ModelError(
                f"Looks need data that arrive as independent rows, groups of rows, or Binomial trials. "
                f"'{last.part.names[0]}' is none of these here."
            )
        added = [trials[0], *(later.beyond(earlier) for earlier, later in itertools.pairwise(trials))]
        return [dataclasses.replace(last, source=source) for source in added]
    in_order = not setup.growth.proportional and all(_begins(look, last) for look in looks)
    if setup.parameters_grow and not in_order:
        raise ModelError(
            f"For looks, the first rows of '{last.part.names[0]}' at a larger size must be those at a smaller size. "
            "Build the model with its groups in order of arrival, and the arms taking turns."
        )
    steps = []
    for start, end in itertools.pairwise([0, *(look.rows for look in looks)]):
        if end <= start:
            steps.append(nothing)
            continue
        source = last.source.taken(np.arange(start, end)) if in_order else last.source.between(start, end)  # type: ignore[union-attr]
        steps.append(dataclasses.replace(last, source=source, rows=end - start))
    return steps


def _begins(early: SizedPart, late: SizedPart) -> bool:
    first, second = (getattr(sized.source, "base", sized.source) for sized in (early, late))
    assert isinstance(first, RowTable) and isinstance(second, RowTable)
    return (
        late.rows == second.length
        and len(first.columns) == len(second.columns)
        and all(np.array_equal(a, b[: len(a)]) for a, b in zip(first.columns, second.columns, strict=True))
    )
