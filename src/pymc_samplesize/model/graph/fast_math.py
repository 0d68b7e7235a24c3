"""Special functions that JAX computes slowly on a CPU, or lacks, in terms of exp and log."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
from jax.custom_derivatives import SymbolicZero

_SHIFT = 8
_STIRLING = [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156]
_ERFCX_FAR = 8
# x √π erfcx(x) in powers of 1 / x², and sin(πx) / (πx) in powers of x².
_ERFCX = [(-0.5) ** k * math.prod(range(1, 2 * k, 2)) for k in range(17)]
_SINE = [(-(math.pi**2)) ** k / math.factorial(2 * k + 1) for k in range(11)]


def _polynomial(coefficients: Sequence[float], x: jax.Array) -> jax.Array:
    total = jnp.zeros_like(x)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def erfcx(x: jax.Array) -> jax.Array:
    is_far = x > _ERFCX_FAR
    near, inverse = jnp.where(is_far, 0.0, x), 1 / jnp.where(is_far, x, _ERFCX_FAR)
    series = inverse * _polynomial(_ERFCX, inverse * inverse) / np.sqrt(np.pi)
    return jnp.where(is_far, series, jnp.exp(near * near) * jax.scipy.special.erfc(near))


def softplus(x: jax.Array, sign: int = 1) -> jax.Array:
    """Of ``sign * x``. A density often needs both signs, which then share their exp and log."""
    return _softplus_pair(x)[sign < 0]


@jax.custom_jvp
def _softplus_pair(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    excess = jnp.log1p(jnp.exp(-jnp.abs(x)))
    return jnp.maximum(x, 0) + excess, jnp.maximum(-x, 0) + excess


@jax.custom_jvp
def _sigmoid_pair(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    odds = jnp.exp(-jnp.abs(x))
    larger = 1 / (1 + odds)
    return jnp.where(x > 0, larger, odds * larger), jnp.where(x > 0, odds * larger, larger)


@_softplus_pair.defjvp
def _softplus_slopes(primals: tuple, tangents: tuple) -> tuple:
    chance, rest = _sigmoid_pair(*primals)
    return _softplus_pair(*primals), (chance * tangents[0], -rest * tangents[0])


@_sigmoid_pair.defjvp
def _sigmoid_slopes(primals: tuple, tangents: tuple) -> tuple:
    chance, rest = _sigmoid_pair(*primals)
    return (chance, rest), (chance * rest * tangents[0], -chance * rest * tangents[0])


def gammaln(x: jax.Array) -> jax.Array:
    """Stirling's series, right to 13 figures. Its derivatives are far cheaper than JAX's polygamma."""
    return _gammaln(jnp.asarray(x, float))


def _for_stirling(x: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Reflect x to 1 - x if it is negative, and shift it if it is then small.

    Gives whether it was shifted, its value before that (or else 1), and its value after.
    """
    x = jnp.where(x < 0, 1 - x, x)
    is_small = x < _SHIFT
    return is_small, jnp.where(is_small, x, 1.0), jnp.where(is_small, x + _SHIFT, x)


def _sine(x: jax.Array) -> jax.Array:
    """sin(πx) / π within 1/2 of 0. Every x pays for the reflection, and a polynomial costs far less than sin."""
    return x * _polynomial(_SINE, x * x)


@jax.custom_jvp
def _gammaln(x: jax.Array) -> jax.Array:
    is_small, small, y = _for_stirling(x)
    pair = small * (small + 7)
    rising = jnp.where(is_small, pair * (pair + 6) * (pair + 10) * (pair + 12), 1.0)
    sine = jnp.where(x < 0, _sine(jnp.abs(x - jnp.round(x))), 1.0)
    series = _polynomial(_STIRLING, 1 / (y * y)) / y
    value = (y - 0.5) * (jnp.log(y) - 1) + (np.log(2 * np.pi) - 1) / 2 + series - jnp.log(rising / sine)
    return value * jnp.where(x < 0, -1.0, 1.0)


@jax.custom_jvp
def _digamma(x: jax.Array) -> jax.Array:
    is_small, small, y = _for_stirling(x)
    pair, r = small * (small + 7), 1 / (y * y)
    outer, inner = pair * (pair + 12), (pair + 6) * (pair + 10)
    steps = (2 * small + 7) * ((2 * pair + 12) * inner + (2 * pair + 16) * outer) / (outer * inner)
    part = jnp.where(x < 0, x - jnp.round(x), 0.5)
    cotangent = np.pi * _sine(0.5 - jnp.abs(part)) / _sine(part)
    series = 0.5 / y + r * _polynomial([(2 * k + 1) * c for k, c in enumerate(_STIRLING)], r)
    return jnp.log(y) - series - jnp.where(is_small, steps, 0.0) - cotangent


def _trigamma(x: jax.Array) -> jax.Array:
    is_small, small, y = _for_stirling(x)
    r = 1 / y
    terms = [(2 * k + 1) * (2 * k + 2) * c for k, c in enumerate(_STIRLING)]
    steps = sum(1 / (small + k) ** 2 for k in range(_SHIFT))
    value = r + r * r * (0.5 + r * _polynomial(terms, r * r)) + jnp.where(is_small, steps, 0.0)
    sine = _sine(jnp.where(x < 0, x - jnp.round(x), 0.5))
    return value * jnp.where(x < 0, -1.0, 1.0) + jnp.where(x < 0, 1 / (sine * sine), 0.0)


_gammaln.defjvps(lambda tangent, _, x: tangent * _digamma(x))
_digamma.defjvps(lambda tangent, _, x: tangent * _trigamma(x))


def power(base: jax.Array, exponent: jax.Array) -> jax.Array:
    """For an exponent that is a parameter, so a negative base has no real power."""
    base = jnp.asarray(base, float)
    is_zero = base == 0
    at_zero = jnp.where(exponent > 0, 0.0, jnp.where(exponent == 0, 1.0, jnp.inf))
    return jnp.where(is_zero, at_zero, jnp.exp(exponent * jnp.log(jnp.where(is_zero, 1.0, base))))


def _with_differences(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    """For a function whose shape arguments, all but the last, JAX cannot differentiate twice.

    Derivatives only place the points of a fit, and the weights use the function itself.
    """

    @jax.custom_jvp
    def smooth(*given: jax.Array) -> jax.Array:
        return function(*given)

    @partial(smooth.defjvp, symbolic_zeros=True)
    def _(given: tuple, tangents: tuple) -> tuple:
        value = smooth(*given)
        total = jnp.zeros_like(value)
        for i, (x, tangent) in enumerate(zip(given, tangents, strict=True)):
            if not isinstance(tangent, SymbolicZero):
                room = x * (1 - x) if function is jax.scipy.special.betainc and i == 2 else x
                step = jax.lax.stop_gradient(1e-4 * room)
                up, down = (smooth(*given[:i], x + move, *given[i + 1 :]) for move in (step, -step))
                total += tangent * jnp.nan_to_num((up - down) / (2 * step))
        return value, total

    return lambda *given: smooth(*(jnp.asarray(x, float) for x in given))


betainc = _with_differences(jax.scipy.special.betainc)
gammainc = _with_differences(jax.scipy.special.gammainc)
gammaincc = _with_differences(jax.scipy.special.gammaincc)
