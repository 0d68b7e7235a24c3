"""Ctrl-C is not lost in samplers that would return the draws so far."""

import signal
import threading

import polars  # noqa: F401  (it changes how Ctrl-C is delivered)
import pymc as pm
import pytest

import pymc_samplesize as pss
from pymc_samplesize.engines.mcmc import pymc_samplers
from small_models import design, linear


def press_ctrl_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def test_verify_stops(monkeypatch):
    plan = design(linear([0, 1])).sample_size(pss.APVC(0.3))
    step, steps = pm.NUTS.step, []

    def interrupted(self, point):
        steps.append(point)
        if len(steps) == 1100:
            press_ctrl_c()
        return step(self, point)

    monkeypatch.setattr(pm.NUTS, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        plan.verify(4)
    assert len(steps) < 4000
    assert plan.verify(2).table.sizes["dataset"] == 2


def test_nutpie_stops():
    import nutpie

    compiled = nutpie.compile_pymc_model(linear([0, 1]))
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(1, press_ctrl_c).start()
        pymc_samplers._interruptibly(compiled, tune=10**7, chains=1, seed=1, save_warmup=False, progress_bar=False)
