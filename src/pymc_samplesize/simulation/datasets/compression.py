"""Which forms can hold a study's data sets, from the shortest."""

from abc import ABC, abstractmethod

import numpy as np

from pymc_samplesize.data.batch import Batch
from pymc_samplesize.model.grow.sized import SizedModel
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.simulation.datasets.draw import Compression

MOST_ROWS = 2**21


class CompressingSimulator(ABC):
    """Makes data sets in its own way, and unlike a user's simulator can make them in the shorter forms."""

    @abstractmethod
    def forms(self, model: SizedModel) -> list[Compression]: ...

    @abstractmethod
    def simulate(
        self, model: SizedModel, theta: Values, form: Compression, rng: np.random.Generator
    ) -> tuple[Batch, np.ndarray]:
        """As ``datasets.simulate``."""

    def __call__(self, model: SizedModel, theta: Values, rng: np.random.Generator) -> Batch:
        return self.simulate(model, theta, Compression(), rng)[0]


def forms(model: SizedModel, simulator: object) -> list[Compression]:
    """The forms to try, in order, for the data sets that the earlier ones cannot hold."""
    rows = max(sized.rows for sized in model.terms)
    plain = [Compression()] * (rows <= MOST_ROWS)
    if isinstance(simulator, CompressingSimulator):
        return simulator.forms(model)
    if simulator:
        return plain
    half = max(1024, 200 * model.functions.parameters.size)
    first, *longer = [half * 4**i for i in range(6) if 4 * half * 4**i < rows and 2 * half * 4**i < MOST_ROWS] or [None]
    few_rows = all(sized.source.distinct(sized.rows) <= 64 for sized in model.terms if sized.term.is_count)
    found = [
        Compression(first, 32 * few_rows),
        Compression(first, 0),
        Compression(first, 16),
        *(Compression(each, 0) for each in longer),
    ]
    found += [Compression(None, 0)] * bool(plain)
    by_shape = {tuple((form.support(s), form.rows(s)) for s in model.terms): form for form in reversed(found)}
    return [form for form in dict.fromkeys(found) if form in by_shape.values()]


def values_per_dataset(model: SizedModel, form: Compression) -> int:
    return sum(form.rows(sized) * sized.term.values_per_row for sized in model.terms)
