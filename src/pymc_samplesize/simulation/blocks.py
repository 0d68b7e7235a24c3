"""Runs blocks of studies: here or on the user's executor, and not at all if they are remembered."""

import itertools
import pickle
import threading
from collections.abc import Callable, Generator, Sequence
from functools import lru_cache, partial

import cloudpickle
import numpy as np

from pymc_samplesize.engines.toolbox import Rung
from pymc_samplesize.simulation.block import BLOCK, Block
from pymc_samplesize.simulation.progress import Progress
from pymc_samplesize.simulation.results import Results
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.strata import Truths
from pymc_samplesize.simulation.workers import on_all_cores, one_blas_thread

# A block's index, and how many of its data sets are wanted.
type Task = tuple[int, int]

_unpacking = threading.Lock()


def fitted_blocks(
    setup: Setup, truths: Truths, n: int, rungs: Sequence[Rung], tasks: Sequence[Task], progress: Progress
) -> Generator[Results, None, None]:
    """In the order of the tasks."""
    shared, key = setup.shared, (setup.token, truths.token, n, tuple(rungs))

    def keep(index: int, results: Results) -> Results:
        return shared.memory.put((key, index), results, 2000 + 2 * results.fits.quantiles.nbytes)

    known = {index: shared.memory.get((key, index)) for index, _ in tasks}
    missing = [(index, count) for index, count in tasks if len(known[index] or ()) < count]
    if shared.elsewhere and setup.recipe:
        work = partial(_in_worker, cloudpickle.dumps((setup, truths)), n, rungs)
        batches = shared.elsewhere(work, itertools.batched(missing, -(-shared.batch_size // BLOCK)))
        fresh: Generator[Results, None, None] = (
            keep(task[0], x) for task, x in zip(missing, itertools.chain.from_iterable(batches), strict=True)
        )
    else:
        fresh = on_all_cores(
            lambda task: keep(task[0], _fit(setup, truths, n, rungs, progress.tick, task)), missing, progress
        )
    try:
        for index, count in tasks:
            results = known.pop(index)
            yield results.first(count) if len(results or ()) >= count else next(fresh)
        # Running the map to its end lets it close its pool.
        next(fresh, None)
    finally:
        fresh.close()


def _fit(setup: Setup, truths: Truths, n: int, rungs: Sequence[Rung], tick: Callable[[], None], task: Task) -> Results:
    block, count = Block(setup, setup.growth.at(n), truths, task[0]), task[1]
    fits = block.fit(rungs, count, tick)
    return Results(labels=setup.labels, truth=block.truth[:count], weights=block.weights[:count], fits=fits)


@lru_cache(maxsize=8)
def _unpacked(packed: bytes) -> tuple[Setup, Truths]:
    return pickle.loads(packed)


def _in_worker(packed: bytes, n: int, rungs: Sequence[Rung], tasks: Sequence[Task]) -> list[Results]:
    with np.errstate(all="ignore"), one_blas_thread():
        with _unpacking:
            setup, truths = _unpacked(packed)
        return [_fit(setup, truths, n, rungs, lambda: None, task) for task in tasks]
