"""Which forms can hold a study's data sets, from the shortest."""

from abc import ABC, abstractmethod
from functools import partial

import numpy as np

from pymc_samplesize import tuning
from pymc_samplesize.data.batch import Batch
from pymc_samplesize.model.grow.sized import SizedModel
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.simulation.datasets.draw import Compression

MOST_ROWS = 2**21
PLAIN = 2


class CompressingSimulator(ABC):
    """Makes data sets in its own way, and unlike a user's simulator can make them in the shorter forms."""

    @abstractmethod
    def forms(self, model: SizedModel, fidelity: int) -> list[Compression]: ...

    @abstractmethod
    def simulate(
        self, model: SizedModel, theta: Values, form: Compression, rng: np.random.Generator
    ) -> tuple[Batch, np.ndarray]:
        """As ``datasets.simulate``."""

    def __call__(self, model: SizedModel, theta: Values, rng: np.random.Generator) -> Batch:
        return self.simulate(model, theta, Compression(), rng)[0]


def forms(model: SizedModel, simulator: object, fidelity: int = 0) -> list[Compression]:
    """The forms to try, in order, for the data sets that the earlier ones cannot hold.

    Each step of ``fidelity`` takes eight times the rows, and ``PLAIN`` takes them all.
    """
    rows = max(sized.rows for sized in model.terms)
    plain = [Compression()] if rows <= MOST_ROWS else []
    if isinstance(simulator, CompressingSimulator):
        return simulator.forms(model, fidelity)
    if simulator or fidelity == PLAIN:
        return plain
    form = partial(Compression, distinct=tuning.MOST_DISTINCT_ROWS * 8**fidelity)
    samples = (max(tuning.THINNED_ROWS, 400 * model.functions.parameters.size) * 8**fidelity * 4**i for i in range(6))
    first, *longer = [size for size in samples if 2 * size < rows and size < MOST_ROWS] or [None]
    few_rows = all(sized.source.distinct(sized.rows) <= 64 for sized in model.terms if sized.term.is_count)
    found = [
        form(first, 32 if few_rows else 0),
        form(first, 0),
        form(first, 16, events=2048),
        *(form(each, 0, events=each) for each in longer[:2]),
        *(form(each, 0) for each in longer),
        form(None, 0),
    ]
    found = [each for each in found if max(map(each.rows, model.terms)) <= MOST_ROWS]
    by_shape = {tuple((each.support(s), each.rows(s)) for s in model.terms): each for each in reversed(found)}
    return [each for each in dict.fromkeys(found) if each in by_shape.values()]


def values_per_dataset(model: SizedModel, form: Compression) -> int:
    return sum(form.rows(sized) * sized.term.values_per_row for sized in model.terms)
