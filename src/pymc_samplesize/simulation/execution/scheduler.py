"""Runs blocks of studies: here or on the user's executor, and not at all if they are remembered."""

import itertools
import pickle
import threading
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import cloudpickle
import numpy as np

from pymc_samplesize.engines.contained import contained
from pymc_samplesize.engines.fits import Wanted
from pymc_samplesize.engines.ladder import rung
from pymc_samplesize.simulation.datasets.compression import values_per_dataset
from pymc_samplesize.simulation.execution.block import BLOCK, Block
from pymc_samplesize.simulation.execution.workers import on_all_cores, worker_count
from pymc_samplesize.simulation.fitted import FittedSample
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.truths.strata import Truths

# A block's index, and how many of its data sets are wanted.
type Task = tuple[int, int]

_BUNDLE_VALUES = 2**22
_MOST_BUNDLED = 8
_unpacking = threading.Lock()
_unpacked = lru_cache(maxsize=8)(pickle.loads)


@dataclass(frozen=True)
class Work:
    """All that a block depends on, apart from its index."""

    setup: Setup
    truths: Truths
    n: int
    method: str
    wanted: Wanted

    def bundles(self, tasks: Sequence[Task], workers: int) -> list[Sequence[Task]]:
        """Runs of blocks to fit at once, so that Python's share of the work is small, and the workers' shares even."""
        setup, model, most = self.setup, self.setup.growth.at(self.n), 1
        # A checkpoint finds fits by their data, so it needs the same pieces every time.
        if tasks and rung(self.method).is_light and not setup.shared.checkpoint:
            values = values_per_dataset(model, setup.forms(model)[0]) * max(4, model.functions.parameters.size)
            most = int(np.clip(_BUNDLE_VALUES // (BLOCK * values), 1, _MOST_BUNDLED))
        count = min(len(tasks), workers * -(-len(tasks) // (workers * most)))
        return [tasks[i * len(tasks) // count : (i + 1) * len(tasks) // count] for i in range(count)]

    def fit(self, bundle: Sequence[Task]) -> list[FittedSample]:
        """Only the last block of a bundle can be short."""
        indices, counts = zip(*bundle, strict=True)
        model, expectations = self.setup.growth.at(self.n), self.wanted.expectations
        block = Block(self.setup, model, self.truths, *indices, wanted=self.wanted)
        fits, sample = (
            block.fit(self.method, sum(counts)),
            partial(FittedSample, labels=self.setup.labels, expectations=expectations),
        )
        pieces = (np.arange(count) + i * BLOCK for i, count in enumerate(counts))
        return [sample(truth=block.truth[at], weights=block.weights[at], fits=fits[at]) for at in pieces]


def fitted_blocks(work: Work, tasks: Sequence[Task]) -> Generator[FittedSample, None, None]:
    """In the order of the tasks."""
    setup, shared = work.setup, work.setup.shared
    key = setup.token, work.truths.token, work.n, work.method, work.wanted

    def keep(bundle: Sequence[Task], fitted: list[FittedSample]) -> list[FittedSample]:
        for (index, _), results in zip(bundle, fitted, strict=True):
            shared.memory.put((key, index), results, 2000 + 2 * results.fits.quantiles.nbytes)
        return fitted

    known = {index: shared.memory.get((key, index)) for index, _ in tasks}
    missing = [(index, count) for index, count in tasks if len(known[index] or ()) < count]
    if shared.executor and setup.recipe:
        remote = partial(_in_worker, cloudpickle.dumps(work))
        batches = list(itertools.batched(missing, -(-shared.batch_size // BLOCK)))
        done: Generator[list[FittedSample], None, None] = (
            keep(*pair) for pair in zip(batches, shared.executor(remote, batches), strict=True)
        )
    else:
        bundles = work.bundles(missing, worker_count())
        done = on_all_cores(lambda bundle: keep(bundle, work.fit(bundle)), bundles)
    fresh = itertools.chain.from_iterable(done)
    try:
        for index, count in tasks:
            results = known.pop(index)
            yield results.first(count) if len(results or ()) >= count else next(fresh)
        # Running the map to its end lets it close its pool.
        next(fresh, None)
    finally:
        done.close()


def _in_worker(packed: bytes, tasks: Sequence[Task]) -> list[FittedSample]:
    with contained():
        with _unpacking:
            work = _unpacked(packed)
        return [results for bundle in work.bundles(tasks, 1) for results in work.fit(bundle)]
