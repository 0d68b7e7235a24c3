"""erfcx and gammaln over their whole ranges, with two derivatives."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import integrate, special
from test_fast_math import with_derivatives

from pymc_samplesize.model.graph import fast_math

SEEDED = settings(max_examples=150, deadline=None, derandomize=True, database=None)


def erfcx_derivative(x, order):
    """From erfcx(x) = 2 / √π ∫ exp(-t² - 2xt) dt, in which nothing cancels."""
    scale = max(1, x)

    def integrand(s):
        return (-2 * s) ** order * np.exp(-((s / scale) ** 2) - 2 * x * s / scale)

    return 2 / np.sqrt(np.pi) * integrate.quad(integrand, 0, 40, epsabs=0, epsrel=1e-13)[0] / scale ** (order + 1)


@SEEDED
@given(st.floats(-20, 12) | st.floats(0, 100).map(np.exp))
@example(1e7)
@example(8.0)
@example(8.000001)
def test_erfcx(x):
    value, *slopes = with_derivatives(fast_math.erfcx, x)
    assert value == pytest.approx(special.erfcx(x), rel=1e-13, abs=0)
    assert slopes == pytest.approx([erfcx_derivative(x, 1), erfcx_derivative(x, 2)], rel=1e-9, abs=0)


@SEEDED
@given(st.integers(0, 12) | st.integers(0, 1000), st.integers(1, 2**20 - 1))
@example(7, 2**19)
@example(0, 1)
def test_log_gamma_below_zero(whole, part):
    x = -whole - part / 2**20
    # SciPy's polygamma is for x > 0, so climb there by ψ(x) = ψ(x + 1) - 1 / x.
    steps = x + np.arange(whole + 1)
    top = steps[-1] + 1
    slopes = [special.digamma(top) - (1 / steps).sum(), special.polygamma(1, top) + (steps**-2).sum()]
    assert with_derivatives(fast_math.gammaln, x) == pytest.approx([special.gammaln(x), *slopes], rel=1e-11, abs=1e-12)


@pytest.mark.parametrize("x", [0, -1, -8, -30, np.inf])
def test_log_gamma_at_its_poles(x):
    assert with_derivatives(fast_math.gammaln, x)[0] == np.inf
