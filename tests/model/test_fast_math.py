"""Our special functions and samplers against SciPy's."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import jax
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from pymc_samplesize.model.graph import fast_math
from pymc_samplesize.model.graph.to_jax import to_jax
from pymc_samplesize.model.graph.to_numpy import BatchFormula, Formula
from pymc_samplesize.model.read.frozen import stable_density

SEEDED = settings(max_examples=40, deadline=None, derandomize=True, database=None)
SOFTPLUS_OF_NEGATIVE = partial(fast_math.softplus, sign=-1)


@cache
def compiled(function):
    return jax.jit(lambda x: [f(x) for f in (function, jax.grad(function), jax.hessian(function))])


def with_derivatives(function, x):
    with jax.enable_x64(True):
        return list(map(float, compiled(function)(float(x))))


@SEEDED
@given(st.floats(-25, 60).map(np.exp) | st.sampled_from([1.0, 2.0, 8.0]))
def test_log_gamma(x):
    expected = [special.gammaln(x), special.digamma(x), float(special.polygamma(1, x))]
    assert with_derivatives(fast_math.gammaln, x) == pytest.approx(expected, rel=1e-11, abs=1e-13)


@SEEDED
@given(st.floats(-700, 700) | st.just(0.0))
def test_softplus(x):
    expected = [np.logaddexp(0, x), special.expit(x), special.expit(x) * special.expit(-x)]
    assert with_derivatives(fast_math.softplus, x) == pytest.approx(expected, rel=1e-12, abs=1e-15)
    mirrored = np.multiply(with_derivatives(SOFTPLUS_OF_NEGATIVE, -x), [1, -1, 1])
    assert mirrored == pytest.approx(expected, rel=1e-12, abs=1e-15)


@pytest.mark.parametrize(("base", "exponent"), [(0.0, 1.5), (0.0, 0.0), (0.0, -1.0), (2.5, -3.3), (1e-9, 0.2)])
def test_power(base, exponent):
    with jax.enable_x64(True), np.errstate(divide="ignore"):
        assert float(fast_math.power(base, exponent)) == pytest.approx(np.power(base, exponent), rel=1e-13)


def test_categories_have_their_chances():
    p = np.array([[0.2, 0.0, 0.8], [0.0, 0.9, 0.1]])
    [draws] = Formula([], [pm.Categorical.dist(p, shape=(40_000, 2))])(rng=np.random.default_rng(0))
    assert (draws[..., None] == np.arange(3)).mean(axis=0) == pytest.approx(p, abs=0.008)


@pytest.mark.parametrize("time", [0.3, 1.5, 40.0])
def test_a_censored_time_keeps_its_density_far_into_the_tail(time):
    log_scale = pt.dscalar()
    lifetime = pm.Weibull.dist(2.0, pt.exp(log_scale))
    function = to_jax([log_scale], stable_density([pm.logp(pm.Censored.dist(lifetime, None, time), time)]))
    with jax.enable_x64(True):
        assert float(function(0.1)[0]) == pytest.approx(stats.weibull_min.logsf(time, 2, scale=np.exp(0.1)), rel=1e-12)


def test_mixtures_draw_each_row_from_its_own_component():
    means = pt.tensor(shape=(2,))
    drawn = BatchFormula([means], [pm.NormalMixture.dist([0.25, 0.75], means, 0.01, shape=5000)])
    values = np.array([[0.0, 1.0], [10.0, 20.0]])
    [draws] = drawn(2, values, rng=np.random.default_rng(0))
    assert (draws.round()[..., None] == values[:, None]).mean(axis=1) == pytest.approx(
        np.tile([0.25, 0.75], (2, 1)), abs=0.02
    )


def test_threads_can_share_a_graph_that_loops():
    rho = pt.dscalar()
    drawn = BatchFormula([rho], [pm.AR.dist(rho[None], init_dist=pm.Normal.dist(), steps=300)])

    def draw(seed):
        return drawn(20, np.full(20, 0.5), rng=np.random.default_rng(seed))[0]

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(draw, range(8))), list(map(draw, range(8))))
