"""Keeps our numerical settings and warnings from reaching the caller."""

import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache

import numpy as np
import pytensor
from threadpoolctl import ThreadpoolController

from pymc_samplesize.threads import held_jointly, own_warning_filters

# PyTensor and PyMC change these for a moment while they compile, with no thought of other threads.
_BORROWED_FLAGS = ("mode", "cxx", "optdb__max_use_ratio", "traceback__limit", "warn_float64")
_thread_pools = cache(ThreadpoolController)


@held_jointly
@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Our own threads fill the cores, and BLAS's would spin beside them."""
    # threadpoolctl lets only the thread that set a limit lift it, and the first caller may not be the last.
    with ThreadPoolExecutor(1) as owner:
        limit = owner.submit(_thread_pools().limit, limits=1, user_api="blas").result()
        try:
            yield
        finally:
            owner.submit(limit.restore_original_limits).result()


@held_jointly
def _pytensor_flags() -> AbstractContextManager:
    """What we add to a model's graph is in double precision."""
    present = {name: getattr(pytensor.config, name) for name in _BORROWED_FLAGS}
    return pytensor.config.change_flags(floatX="float64", **present)


@contextmanager
def contained() -> Iterator[None]:
    """All work on a model belongs inside this. The last thread to leave puts the process's settings back."""
    with own_warning_filters(), _pytensor_flags(), one_blas_thread(), np.errstate(all="ignore"):
        # Extreme draws overflow.
        warnings.simplefilter("ignore", RuntimeWarning)
        yield
