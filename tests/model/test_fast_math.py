"""Our special functions and samplers against SciPy's."""

from functools import cache

import jax
import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from pymc_samplesize.model import fast_math
from pymc_samplesize.model.to_numpy import Formula

SEEDED = settings(max_examples=40, deadline=None, derandomize=True, database=None)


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


@pytest.mark.parametrize(("base", "exponent"), [(0.0, 1.5), (0.0, 0.0), (0.0, -1.0), (2.5, -3.3), (1e-9, 0.2)])
def test_power(base, exponent):
    with jax.enable_x64(True), np.errstate(divide="ignore"):
        assert float(fast_math.power(base, exponent)) == pytest.approx(np.power(base, exponent), rel=1e-13)


def test_categories_have_their_chances():
    p = np.array([[0.2, 0.0, 0.8], [0.0, 0.9, 0.1]])
    [draws] = Formula([], [pm.Categorical.dist(p, shape=(40_000, 2))])(rng=np.random.default_rng(0))
    assert (draws[..., None] == np.arange(3)).mean(axis=0) == pytest.approx(p, abs=0.008)
