"""Spreads work over the cores, where threads suffice as NumPy and JAX release the interpreter's lock, or beyond."""

import itertools
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from pymc_samplesize.model.graph.private import forks
from pymc_samplesize.simulation.execution.progress import Progress

_MOST_WORKERS = 8
_QUEUED = 64
_QUEUED_ELSEWHERE = 512
_limits: list[Any] = []
_limits_lock = threading.Lock()
# Unlike the count in os, this heeds affinity and the limits of a container.
_cores = cache(joblib.cpu_count)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Our own threads fill the cores, and BLAS's would spin beside them. The last to leave puts the setting back."""
    with _limits_lock:
        _limits.append(_limits[0] if _limits else _thread_pools().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _limits_lock:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()


def worker_count() -> int:
    return min(_MOST_WORKERS, _cores())


def on_all_cores[T, R](work: Callable[[T], R], items: Iterable[T], progress: Progress) -> Generator[R, None, None]:
    """Yield results in order. After an error or an interrupt, busy workers stop at their next tick."""

    def quietly(item: T) -> R:
        with np.errstate(all="ignore"):
            return work(item)

    with ThreadPoolExecutor(worker_count()) as pool:
        try:
            for some in itertools.batched(items, _QUEUED):
                yield from pool.map(quietly, some)
        except BaseException:
            progress.cancelled.set()
            pool.shutdown(cancel_futures=True)
            progress.cancelled.clear()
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
                "JAX hangs in a forked process. Make the pool with "
                'ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")).'
            )

    def __call__[T, R](self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        for some in itertools.batched(items, _QUEUED_ELSEWHERE):
            if isinstance(self._executor, joblib.Parallel):
                yield from self._executor(map(joblib.delayed(work), some))
            else:
                yield from self._executor.map(work, some)
