"""What we rely on in other libraries, and that they do not promise."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytest
from scipy import stats

from pymc_samplesize.model.graph import private


def test_pareto_k_has_the_right_sign():
    weights = stats.genpareto(0.8).ppf((np.arange(4000) + 0.5) / 4000)
    assert private.pareto_k(np.log(weights)) == pytest.approx(0.8, abs=0.05)


def test_a_narrower_transform_is_told_from_the_default():
    narrower = pm.distributions.transforms.Interval(0.2, 0.4)
    with pm.Model() as model:
        pm.Uniform("plain"), pm.HalfNormal("scale"), pm.Uniform("narrow", default_transform=narrower)
    found = [private.is_default_transform(model.rvs_to_transforms[rv], rv) for rv in model.free_RVs]
    assert found == [True, True, False]


def test_a_pool_that_forks_is_recognised():
    pools = [ProcessPoolExecutor(1, multiprocessing.get_context(way)) for way in ("fork", "spawn")]
    assert [private.forks(pool) for pool in (*pools, ThreadPoolExecutor(1))] == [True, False, False]


def test_the_jax_back_end_leaves_the_precision_for_pymc_to_set():
    script = """
import jax
from pymc_samplesize.model.graph.private import jax_backend
with jax_backend() as backend:
    assert callable(backend.jax_funcify)
assert not jax.config.jax_enable_x64
import pytensor.link.jax.dispatch
assert jax.config.jax_enable_x64
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_pymc_changes_sizes_as_registered():
    class Kind(type(pm.Normal.dist().owner.op)):
        pass

    private.resizes(Kind)(lambda op, rv, new_size, expand: pm.Poisson.dist(1, size=new_size))
    assert pm.distributions.shape_utils.change_dist_size(Kind()(0, 1), 3).dtype == "int64"
