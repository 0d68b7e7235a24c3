"""Keeps our numerical settings and warnings from reaching the caller."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from pymc_samplesize.simulation.execution.workers import one_blas_thread


@contextmanager
def contained() -> Iterator[None]:
    """Keep numerical warnings from extreme draws to ourselves, and undo what worker threads do to filters."""
    with (
        warnings.catch_warnings(action="ignore", category=RuntimeWarning),
        np.errstate(all="ignore"),
        one_blas_thread(),
    ):
        yield
