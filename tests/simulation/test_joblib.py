"""Every way of setting up joblib either works or is refused."""

import multiprocessing
import threading

import joblib
import pytest

from pymc_samplesize.model.graph.private import forks
from pymc_samplesize.simulation.execution.workers import RemoteExecutor


def test_a_back_end_that_forks_is_refused():
    with pytest.raises(ValueError, match="forked"):
        RemoteExecutor(joblib.Parallel(2, backend=multiprocessing.get_context("fork")))
    with joblib.parallel_config("multiprocessing", n_jobs=2):
        configured = joblib.Parallel()
    by_default = multiprocessing.get_start_method() == "fork"
    assert forks(configured) == forks(joblib.Parallel(2, backend="multiprocessing")) == by_default


def test_other_back_ends_are_taken():
    for jobs, backend in [(2, "loky"), (2, multiprocessing.get_context("spawn")), (1, "multiprocessing")]:
        assert not forks(joblib.Parallel(jobs, backend=backend))


def test_results_that_come_early_wait_their_turn():
    last_began = threading.Event()

    def square(x):
        if x == 0:
            last_began.wait(30)
        if x == 5:
            last_began.set()
        return x * x

    parallel = joblib.Parallel(2, backend="threading", return_as="generator_unordered")
    assert list(RemoteExecutor(parallel)(square, range(6))) == [0, 1, 4, 9, 16, 25]
