"""BlackJAX's Hamiltonian Monte Carlo for several data sets at once, each in coordinates of its own."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from pymc_samplesize.engines.compiled import CompiledModel
from pymc_samplesize.model.graph.to_jax import jit

SEGMENT = 10
_ACCEPTANCE = 0.82


class Frame(NamedTuple):
    """One data set's coordinates. Group effects are measured in their conditional SD given their scale.

    That is the non-centred form where a group has little data, and the centred form where it has much.
    ``share`` is the term of each effect's precision that comes from the data, at ``log_scale``.
    """

    share: Any
    log_scale: Any
    pull: Any
    root: Any


def _over_tiles(z: jax.Array, log_likelihood: Any, arrays: Any, count: jax.Array) -> jax.Array:
    """The sum over ``count`` bundles of tiles, to first order in z. As ``count`` is data, n needs no compiling."""
    at = jax.lax.stop_gradient(z)

    def of_bundle(z: jax.Array, bundle: list[jax.Array]) -> jax.Array:
        return jax.vmap(lambda *tile: log_likelihood(z, *tile))(*bundle).sum()

    def add(tile: jax.Array, totals: tuple) -> tuple:
        value, gradient = jax.value_and_grad(of_bundle)(at, [x[tile] for x in arrays])
        return totals[0] + value, totals[1] + gradient

    value, gradient = jax.lax.fori_loop(0, count, add, (jnp.zeros(()), jnp.zeros_like(z)))
    return value + gradient @ (z - at)


class HMCKernel:
    def __init__(self, model: CompiledModel) -> None:
        self._density = density = model.need_jax()
        self.centring, self._location_scale = density.centring
        self.advance = jit(jax.vmap(self._advance, in_axes=(0, 0, 0, 0, 0, None, None, None, None)), density.live)
        self.curvature = jit(jax.vmap(self._curvature), density.live)
        self.location_scale = jit(jax.vmap(self._location_scale), density.live)

    def _to_z(self, w: jax.Array, frame: Frame) -> tuple[jax.Array, jax.Array]:
        z, log_sd = w, jnp.zeros_like(w)
        for _ in range(self.centring.depth):
            location, log_scale = self._location_scale(z)
            ratio = jnp.exp(log_scale - frame.log_scale)
            precision = 1 - frame.share + frame.share * ratio**2
            gain = jnp.where(self.centring.centred, ratio, 1.0)
            log_sd = jnp.log(gain**2 / precision) / 2
            z = location + gain * (w / jnp.sqrt(precision) + frame.pull * (ratio / precision - 1 / jnp.sqrt(precision)))
        return z, log_sd.sum()

    def _curvature(self, w: jax.Array, frame: Frame, gradient: jax.Array, hessian: jax.Array) -> jax.Array:
        """Carry the Hessian of the log density from z over to the frame."""

        def bend(w: jax.Array) -> jax.Array:
            z, log_jacobian = self._to_z(w, frame)
            return gradient @ z + log_jacobian

        jacobian = jax.jacfwd(lambda w: self._to_z(w, frame)[0])(w)
        return jacobian.T @ hessian @ jacobian + jax.hessian(bend)(w)

    def _advance(
        self,
        key: jax.Array,
        positions: jax.Array,
        log_step: jax.Array,
        frame: Frame,
        data: Any,
        tiles: Any,
        segment: jax.Array,
        steps: jax.Array,
        rates: jax.Array,
    ) -> tuple:
        """Take two chains ``SEGMENT`` draws further, adapting their common step size at ``rates``."""
        # It takes a second to import, which most plans can save.
        import blackjax

        def log_density(position: jax.Array) -> jax.Array:
            z, log_jacobian = self._to_z(frame.root @ position, frame)
            terms = zip(self._density.log_likelihoods, data, tiles, strict=True)
            return self._density.log_prior(z) + log_jacobian + sum(_over_tiles(z, *term) for term in terms)

        kernel = blackjax.hmc.build_kernel(divergence_threshold=200)
        unit = jnp.ones(positions.shape[1])

        def move(state: Any, key: jax.Array, step: jax.Array) -> tuple:
            state, info = kernel(key, state, log_density, step, unit, steps)
            return state, (jnp.nan_to_num(info.acceptance_rate), info.is_divergent)

        def draw(carry: tuple, given: tuple) -> tuple:
            (states, log_step), (keys, jitter, rate) = carry, given
            states, (accepted, diverged) = jax.vmap(move)(states, keys, jitter * jnp.exp(log_step))
            log_step = log_step + rate * (accepted.mean() - _ACCEPTANCE)
            w = states.position @ frame.root.T
            z, log_jacobian = jax.vmap(self._to_z, (0, None))(w, frame)
            return (states, log_step), (z, states.logdensity - log_jacobian, accepted, diverged)

        keys = jax.random.split(jax.random.fold_in(jax.random.key(key), segment), 2 * SEGMENT + 1)
        # Varied steps break the periods of a fixed path, and let a chain through narrow places.
        jitter = jax.random.uniform(keys[0], (SEGMENT, 2), minval=0.6, maxval=1.3)
        states = jax.vmap(lambda position: blackjax.hmc.init(position, log_density))(positions)
        draws: tuple
        (states, log_step), draws = jax.lax.scan(
            draw, (states, log_step), (keys[1:].reshape(SEGMENT, 2), jitter, rates)
        )
        return states.position, log_step, draws
