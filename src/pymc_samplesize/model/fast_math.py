"""Special functions that JAX computes slowly on a CPU, or lacks, in terms of exp and log."""

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np

_SHIFT = 8


def erfcx(x: jax.Array) -> jax.Array:
    return 2 * jnp.exp(x * x + jax.scipy.special.log_ndtr(-np.sqrt(2) * x))


@jax.custom_jvp
def softplus(x: jax.Array) -> jax.Array:
    return jnp.maximum(x, 0) + jnp.log1p(jnp.exp(-jnp.abs(x)))


@softplus.defjvp
def _softplus_slope(primals: tuple, tangents: tuple) -> tuple:
    return softplus(*primals), jax.nn.sigmoid(*primals) * tangents[0]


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
