"""Which forms can hold a study's data sets, from the shortest."""

from abc import ABC, abstractmethod

import numpy as np

from pymc_samplesize.model.batch import Batch
from pymc_samplesize.model.layout import Layout
from pymc_samplesize.model.parameters import Values
from pymc_samplesize.simulation.datasets import Form

MOST_ROWS = 2**21


class InForms(ABC):
    """Makes data sets in its own way, and unlike a user's simulator can make them in the shorter forms."""

    @abstractmethod
    def forms(self, layout: Layout) -> list[Form]: ...

    @abstractmethod
    def simulate(self, layout: Layout, theta: Values, form: Form, rng: np.random.Generator) -> tuple[Batch, np.ndarray]:
        """As ``datasets.simulate``."""

    def __call__(self, layout: Layout, theta: Values, rng: np.random.Generator) -> Batch:
        return self.simulate(layout, theta, Form(), rng)[0]


def forms(layout: Layout, simulator: object) -> list[Form]:
    """The forms to try, in order, for the data sets that the earlier ones cannot hold."""
    rows = max(sized.rows for sized in layout.parts)
    plain = [Form()] * (rows <= MOST_ROWS)
    if isinstance(simulator, InForms):
        return simulator.forms(layout)
    if simulator:
        return plain
    half = max(1024, 200 * layout.reading.parameters.size)
    first, *longer = [half * 4**i for i in range(6) if 4 * half * 4**i < rows and 2 * half * 4**i < MOST_ROWS] or [None]
    few_rows = all(sized.source.distinct(sized.rows) <= 64 for sized in layout.parts if sized.part.is_count)
    found = [Form(first, 32 * few_rows), Form(first, 0), Form(first, 16), *(Form(each, 0) for each in longer)]
    found += [Form(None, 0)] * bool(plain)
    by_shape = {tuple((form.support(s), form.rows(s)) for s in layout.parts): form for form in reversed(found)}
    return [form for form in dict.fromkeys(found) if form in by_shape.values()]


def values_per_dataset(layout: Layout, form: Form) -> int:
    return sum(form.rows(sized) * sized.part.values_per_row for sized in layout.parts)
