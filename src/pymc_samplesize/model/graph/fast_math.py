"""Special functions that JAX computes slowly on a CPU, or lacks, in terms of exp and log."""

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np

_SHIFT = 8


def erfcx(x: jax.Array) -> jax.Array:
    return 2 * jnp.exp(x * x + jax.scipy.special.log_ndtr(-np.sqrt(2) * x))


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
    """Stirling's series, right to 13 figures above 0. Its derivatives are far cheaper than JAX's polygamma."""
    x = jnp.asarray(x, float)
    is_small = x < _SHIFT
    small = jnp.where(is_small, x, 1.0)
    pair = small * (small + 7)
    rising = pair * (pair + 6) * (pair + 10) * (pair + 12)
    y = jnp.where(is_small, x + _SHIFT, x)
    r = 1 / (y * y)
    series = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r * (1 / 1188 - r * 691 / 360360))))) / y
    return (
        (y - 0.5) * jnp.log(y) - y + np.log(2 * np.pi) / 2 + series - jnp.log(jnp.where(is_small, jnp.abs(rising), 1.0))
    )


def power(base: jax.Array, exponent: jax.Array) -> jax.Array:
    """For an exponent that is a parameter, so a negative base has no real power."""
    is_zero = base == 0
    at_zero = jnp.where(exponent > 0, 0.0, jnp.where(exponent == 0, 1.0, jnp.inf))
    return jnp.where(is_zero, at_zero, jnp.exp(exponent * jnp.log(jnp.where(is_zero, 1.0, base))))
