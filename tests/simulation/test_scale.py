"""Executors, interrupts and checkpoints change no result, and lose no work."""

import concurrent.futures
import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pymc as pm
import pytest
import threadpoolctl
from distributed import Client, LocalCluster

import pymc_samplesize as pss
import reference_models
from pymc_samplesize.engines.contained import one_blas_thread
from pymc_samplesize.engines.fits import Fits
from pymc_samplesize.engines.ladder import EngineLadder
from pymc_samplesize.memory import Memory
from pymc_samplesize.simulation.execution.block import Block
from pymc_samplesize.simulation.truths.strata import Plain
from small_models import design

GOAL = pss.Precision(0.2)


def model(prior_sd=0.3):
    with pm.Model() as built:
        pm.Poisson(
            "y",
            pm.math.exp(pm.Normal("base", 0, 0.3) + pm.Normal("effect", 0, prior_sd) * np.array([0, 1])),
            observed=[0, 0],
        )
    return built


@pytest.fixture(scope="module")
def expected():
    return design(model()).sample_size(GOAL)


def after_blocks(monkeypatch, count, act):
    put, seen = Memory.put, []

    def counting(self, key, value, *size):
        put(self, key, value, *size)
        seen.extend([key] * bool(size))
        if size and len(seen) == count:
            act()
        return value

    monkeypatch.setattr(Memory, "put", counting)
    return seen


def count_fits(monkeypatch):
    fit, calls = EngineLadder.fit, []
    monkeypatch.setattr(EngineLadder, "fit", lambda *given, **named: calls.append(1) or fit(*given, **named))
    return calls


def test_a_dask_cluster_that_loses_a_worker(expected, monkeypatch):
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        victim = next(iter(client.run(os.getpid).values()))
        seen = after_blocks(monkeypatch, 4, lambda: os.kill(victim, signal.SIGKILL))
        monkeypatch.setattr(Block, "fit", lambda *_: pytest.fail("A block was fitted here."))
        assert design(model(), executor=client, batch_size=1).sample_size(GOAL) == expected
        assert len(seen) > 4


def test_a_process_pool_and_joblib(expected):
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        remote = design(model(), executor=pool, batch_size=1000)
        assert remote.sample_size(GOAL) == expected
        looks = [
            x.sequential(GOAL, [30, 60], truth={"base": 0}, datasets=200).stopping for x in (remote, design(model()))
        ]
        assert looks[0].equals(looks[1])
    assert design(model(), executor=joblib.Parallel(3, backend="threading")).sample_size(GOAL) == expected


@pytest.mark.parametrize("n", [50, 700])
def test_blocks_fitted_together_give_the_same_bits(n):
    setup = design(reference_models.negbin)._solver.setup
    sized = setup.growth.at(n)
    apart = [Block(setup, sized, Plain(), i).fit("quick", count) for i, count in [(0, 128), (3, 50)]]
    together = Block(setup, sized, Plain(), 0, 3).fit("quick", 178)
    np.testing.assert_equal(vars(together), vars(Fits.join(apart)))


def test_the_limit_on_blas_threads_is_put_back_in_any_order():
    before = threadpoolctl.threadpool_info()
    first, second = one_blas_thread(), one_blas_thread()
    first.__enter__(), second.__enter__()
    first.__exit__(None, None, None), second.__exit__(None, None, None)
    assert threadpoolctl.threadpool_info() == before


def test_executors_that_would_hang_or_are_none():
    with (
        concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool,
        pytest.raises(ValueError, match="spawn"),
    ):
        design(model(), executor=pool)
    with pytest.raises(TypeError, match="executor must be"):
        design(model(), executor=4)


def test_calling_again_after_an_interrupt_carries_on(expected, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    planned, seen = design(model()), after_blocks(monkeypatch, 5, interrupt)
    with pytest.raises(KeyboardInterrupt):
        planned.sample_size(GOAL)
    assert planned.sample_size(GOAL) == expected
    assert len(seen) == len(set(seen))


KILLED = """
import os, signal, sys
from test_scale import *
after_blocks(pytest.MonkeyPatch(), 5, lambda: os.kill(os.getpid(), signal.SIGKILL))
design(model(), checkpoint=sys.argv[1]).sample_size(GOAL)
"""


def test_a_new_process_carries_on_from_a_checkpoint(expected, tmp_path, monkeypatch):
    paths = os.pathsep.join(map(str, [*Path(__file__).parents[:2], Path(pss.__file__).parents[1]]))
    assert (
        subprocess.run([sys.executable, "-c", KILLED, tmp_path], env=os.environ | {"PYTHONPATH": paths}).returncode
        == -9
    )
    damaged, *sound = tmp_path.glob("*.npz")
    damaged.write_bytes(damaged.read_bytes()[:500])
    fits = count_fits(monkeypatch)
    assert design(model(), checkpoint=tmp_path).sample_size(GOAL) == expected
    assert len(fits) == len(list(tmp_path.glob("*.npz"))) - len(sound)
    assert len(sound) >= 4


def test_another_model_prior_or_seed_reuses_nothing(tmp_path, monkeypatch):
    def run(prior_sd=0.3, effect=0.1, **options):
        fits.clear()
        design(model(prior_sd), design_prior={"base": 0, "effect": effect}, checkpoint=tmp_path, **options).simulate(
            20, datasets=8
        )
        return len(fits)

    fits = count_fits(monkeypatch)
    afresh = run()
    assert afresh > 0
    assert [run(), run(prior_sd=0.31), run(effect=0.11), run(random_seed=2)] == [0, afresh, afresh, afresh]
    assert [run(random_seed=None), run(random_seed=None)] == [afresh, 0]
