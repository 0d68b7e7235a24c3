"""Calls in several threads leave the process's settings as they were."""

import logging
import warnings
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import jax
import numpy as np
import pytensor
import pytest
from threadpoolctl import threadpool_info

import pymc_samplesize as pss
from pymc_samplesize.engines.contained import contained
from pymc_samplesize.engines.mcmc.pymc_samplers import quietly
from small_models import design, linear, linear_variance, variance_at


def settings():
    flags = {name: getattr(pytensor.config, name) for name in pytensor.config._config_var_dict}
    blas = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
    return flags, list(warnings.filters), logging.getLogger("pymc").level, jax.config.jax_enable_x64, blas


def test_leaving_in_the_order_of_entering():
    before = settings()
    flags = [pytensor.config.change_flags(mode="FAST_COMPILE", cxx="") for _ in range(2)]
    inner = [*flags, quietly(), quietly(), *(warnings.catch_warnings(action="ignore") for _ in range(2))]
    first, second = contained(), contained()
    for manager in (first, second, *inner):
        manager.__enter__()
    for manager in (*inner, first, second):
        manager.__exit__(None, None, None)
    assert settings() == before


def test_the_last_thread_out_is_not_the_first_in():
    before, first, second = settings(), contained(), contained()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        assert settings()[-1] == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert settings() == before


def test_designs_and_checks_side_by_side():
    rng = np.random.default_rng(0)
    idata = az.from_dict({"posterior": {name: rng.normal(0, 0.5, (2, 500)) for name in ("base", "effect")}})
    models = {sigma: linear([0, 1] * 5, sigma) for sigma in (1.0, 2.0, 3.0)}

    def work(sigma):
        pss.check(models[sigma], idata, "effect")
        return variance_at(design(models[sigma]), 20)

    before = settings()
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(work, models))
    assert settings() == before
    assert found == pytest.approx([linear_variance([0, 1] * 10, sigma) for sigma in models], rel=0.01)
