"""Spreads work over the cores, where threads suffice as NumPy and JAX release the interpreter's lock, or beyond."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cache
from typing import Any

import joblib
import numpy as np

from pymc_samplesize import progress
from pymc_samplesize.model.graph.private import forks

_MOST_WORKERS = 8
_QUEUED = 64
_QUEUED_ELSEWHERE = 512
# Unlike the count in os, this heeds affinity and the limits of a container.
_cores = cache(joblib.cpu_count)


def worker_count() -> int:
    return min(_MOST_WORKERS, _cores())


def on_all_cores[T, R](work: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
    """Yield results in order. After an error or an interrupt, busy workers stop at their next tick."""

    def quietly(item: T) -> R:
        with np.errstate(all="ignore"):
            return work(item)

    cancelled = threading.Event()
    task = progress.cancellable(quietly, cancelled)
    with ThreadPoolExecutor(worker_count()) as pool:
        try:
            for some in itertools.batched(items, _QUEUED):
                waiting = deque(pool.submit(task, item) for item in some)
                while waiting:
                    yield progress.result_of(waiting.popleft())
                    progress.tick()
        except BaseException:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
            raise


class RemoteExecutor:
    """A user's executor, Dask client or ``joblib.Parallel``, as one map that yields results in order."""

    def __init__(self, executor: Any) -> None:
        self._executor = executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor
        if not isinstance(self._executor, Executor | joblib.Parallel):
            raise TypeError(
                f"executor must be a concurrent.futures.Executor, a Dask Client or a joblib.Parallel, not {executor!r}."
            )
        if forks(executor):
            raise ValueError(
                "JAX hangs in a forked process. Use joblib's default backend, loky, or make the pool with "
                'ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")).'
            )

    def __call__[T, R](self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        for some in itertools.batched(items, _QUEUED_ELSEWHERE):
            if isinstance(self._executor, joblib.Parallel):
                tasks = (joblib.delayed(_numbered)(work, number, item) for number, item in enumerate(some))
                yield from _in_order(self._executor(tasks))
            else:
                yield from self._executor.map(work, some)


def _numbered[T, R](work: Callable[[T], R], number: int, item: T) -> tuple[int, R]:
    return number, work(item)


def _in_order[R](numbered: Iterable[tuple[int, R]]) -> Iterator[R]:
    """A ``joblib.Parallel`` may be set to return its results as they finish."""
    early: dict[int, R] = {}
    due = 0
    for number, result in numbered:
        early[number] = result
        while due in early:
            yield early.pop(due)
            due += 1
