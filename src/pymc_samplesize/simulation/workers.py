"""Spreads work over the cores. Threads suffice, as NumPy and JAX release the interpreter's lock."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pymc_samplesize.simulation.progress import Progress

_MOST_WORKERS = 8
_QUEUED = 64


def on_all_cores[T, R](work: Callable[[T], R], items: Iterable[T], progress: Progress) -> Iterator[R]:
    """Yield results in order. After an error or an interrupt, busy workers stop at their next tick."""

    def quietly(item: T) -> R:
        with np.errstate(all="ignore"):
            return work(item)

    with ThreadPoolExecutor(min(_MOST_WORKERS, os.cpu_count() or 1)) as pool:
        try:
            for some in itertools.batched(items, _QUEUED):
                yield from pool.map(quietly, some)
        except BaseException:
            progress.cancelled.set()
            pool.shutdown(cancel_futures=True)
            progress.cancelled.clear()
            raise
