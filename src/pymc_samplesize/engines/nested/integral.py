"""The log posterior density with one vector of group effects integrated out, each by its own quadrature."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pymc_samplesize.data.batch import Batch
from pymc_samplesize.engines.density import MANY, Density, NotDifferentiable
from pymc_samplesize.errors import reraise_if_ours
from pymc_samplesize.model.graph.to_jax import jit, to_jax
from pymc_samplesize.model.read.functions import ModelFunctions

LANES = 8
MOST_NODES = 33
_LEAST_GROUPS = 16
_MOST_STEPS = 30
# The squared distance, in its own SDs, within which every effect must be of its conditional mode.
_CLOSE = 1e-8
_WIDTH = 16


def group_effects(functions: ModelFunctions) -> slice | None:
    """Where in z the effects lie whose integral would leave few parameters, the target's among them."""
    if (name := functions.latent.largest) is None or name in functions.target.depends_on:
        return None
    at = functions.parameters.slices[name]
    groups = at.stop - at.start
    return at if groups >= _LEAST_GROUPS and 0 < functions.parameters.size - groups <= MANY else None


@cache
def _rule(count: int) -> np.ndarray:
    """Gauss-Hermite nodes, for a flat weight function, and their log weights. The first node is 0."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    order = np.argsort(np.abs(nodes))
    return np.pad([nodes[order], (np.log(weights) + nodes**2 / 2)[order]], ((0, 0), (0, MOST_NODES - count)))


def _padded(tiles: np.ndarray, *, zeros: bool) -> np.ndarray:
    """Few numbers of tiles need few compilations."""
    count = tiles.shape[1]
    extra = -count % 2 ** max(count.bit_length() - 2, 0)
    return np.pad(tiles, [(0, 0), (0, extra), *[(0, 0)] * (tiles.ndim - 2)], mode="constant" if zeros else "edge")


class Integral:
    """Gives NaN wherever it cannot vouch for the value, as where one row depends on two effects."""

    def __init__(self, density: Density, functions: ModelFunctions, at: slice) -> None:
        parameters = functions.parameters
        self.at, self._groups, self._row_terms = at, at.stop - at.start, density.row_terms
        self._prior_terms = to_jax([parameters.z], parameters.log_prior_factors())
        self._compiled = jit(self._of_several, density.live)

    def __call__(
        self, points: np.ndarray, data: Batch, start: np.ndarray, nodes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Values at (data sets, points, size), and the effects' modes at each data set's first point.

        The search for those begins at ``start``, and ``nodes`` is each data set's odd number of them.
        """
        count, each, size = points.shape
        sets = np.pad(points, ((0, 0), (0, -each % LANES), (0, 0)), mode="edge").reshape(count, -1, LANES, size)
        found = []
        for first in range(0, count, _WIDTH):
            at = np.minimum(np.arange(first, first + _WIDTH), count - 1)
            terms = [term.take(data.index[at]).arrays for term in data.terms]
            arrays = [[_padded(x, zeros=not i) for i, x in enumerate(term)] for term in terms]
            rules, used = np.array([_rule(k) for k in nodes[at]]), min(_WIDTH, count - first)
            with jax.enable_x64(True):
                fixed = jax.device_put((start[at], nodes[at], rules, arrays))
                calls = [self._call(used, sets[at, i], *fixed) for i in range(sets.shape[1])]
            found.append((np.hstack([values for values, _ in calls])[:used, :each], np.asarray(calls[0][1])[:used]))
        values, modes = map(np.concatenate, zip(*found, strict=True))
        return values, modes

    def _call(self, *arguments: Any) -> tuple:
        # Any operation of the user's can lack a forward derivative, and fail in its own way.
        try:
            return self._compiled(*arguments)
        except Exception as error:
            reraise_if_ours(error)
            raise NotDifferentiable(str(error).strip().splitlines()[0]) from error

    def _of_several(self, used: jax.Array, *arguments: Any) -> tuple:
        """One data set after another, so that none waits for the Newton steps of the rest."""

        def add(i: jax.Array, found: tuple) -> tuple:
            values, modes = self._of_one(*jax.tree.map(lambda x: x[i % len(x)], arguments))
            return found[0].at[i].set(values), found[1].at[i].set(modes)

        return jax.lax.fori_loop(0, used, add, (jnp.zeros((_WIDTH, LANES)), jnp.zeros((_WIDTH, self._groups))))

    def _terms(self, arrays: Any, point: jax.Array, effects: jax.Array) -> list[jax.Array]:
        z = jnp.concatenate([point[: self.at.start], effects, point[self.at.start :]])
        rows = [jax.vmap(partial(terms, z))(*term).ravel() for terms, term in zip(self._row_terms, arrays, strict=True)]
        return [*rows, *self._prior_terms(z)]

    def _owners(self, terms: Callable[[jax.Array], list[jax.Array]], effects: jax.Array) -> tuple[list, jax.Array]:
        """The effect that each term depends on, or one past the last for none, and whether none has two."""
        nudge, marks = 1 + np.random.default_rng(0).random((2, self._groups))
        directions = np.array([np.ones(self._groups), np.arange(self._groups), marks])
        slopes = jax.vmap(lambda direction: jax.jvp(terms, (effects + 1e-4 * nudge,), (direction,))[1])(directions)
        owners, separate = [], jnp.array(True)
        for slope, numbered, marked in slopes:
            owner = jnp.rint(numbered / jnp.where(slope == 0, 1, slope)).clip(0, self._groups - 1).astype("int32")
            separate &= (jnp.abs(marked - slope * jnp.asarray(marks)[owner]) <= 1e-5 * jnp.abs(slope)).all()
            owners.append(jnp.where(slope == 0, self._groups, owner))
        return owners, separate

    def _of_one(self, points: jax.Array, start: jax.Array, nodes: jax.Array, rule: jax.Array, arrays: Any) -> tuple:
        terms = partial(self._terms, arrays)
        owners, separate = self._owners(partial(terms, points[0]), start)

        def by_group(effects: jax.Array) -> jax.Array:
            total = jnp.zeros((self._groups + 1, LANES))
            for owner, values in zip(owners, jax.vmap(terms, (0, 1), 1)(points, effects), strict=True):
                total = total.at[owner].add(values, mode="promise_in_bounds")
            return total

        modes, height, curvature, converged = _conditional_modes(by_group, jnp.tile(start[:, None], LANES))

        def add_node(i: jax.Array, total: jax.Array) -> jax.Array:
            values = by_group(modes + rule[0, i] / jnp.sqrt(curvature))[:-1]
            return total + jnp.where(jnp.isfinite(values), jnp.exp(values - height[:-1] + rule[1, i]), jnp.nan)

        total = jax.lax.fori_loop(1, nodes, add_node, jnp.full(modes.shape, jnp.exp(rule[1, 0])))
        values = height.sum(axis=0) + (jnp.log(total**2 / curvature) / 2).sum(axis=0)
        return jnp.where(separate & converged & jnp.isfinite(values), values, jnp.nan), modes[:, 0]


def _conditional_modes(by_group: Callable[[jax.Array], jax.Array], start: jax.Array) -> tuple:
    """Damped Newton steps for every effect at once. Return the modes, heights, curvatures and which converged."""
    ones = jnp.ones_like(start)

    def with_slope(effects: jax.Array) -> tuple:
        return jax.jvp(by_group, (effects,), (ones,))

    def is_close(step: jax.Array, curvature: jax.Array) -> jax.Array:
        return (curvature > 0) & (step**2 * curvature < _CLOSE)

    def advance(state: tuple) -> tuple:
        number, best, step, height, curvature = state
        (values, slope), (_, bend) = jax.jvp(with_slope, (best + step,), (ones,))
        improved = values[:-1] >= height[:-1] - 1e-10 * (1 + jnp.abs(values[:-1]))
        height = jnp.concatenate([jnp.where(improved, values[:-1], height[:-1]), values[-1:]])
        best, curvature = jnp.where(improved, best + step, best), jnp.where(improved, -bend[:-1], curvature)
        step = jnp.where(improved, slope[:-1] / jnp.abs(curvature), step / 4)
        return number + 1, best, step, height, curvature

    _, best, step, height, curvature = jax.lax.while_loop(
        lambda state: (state[0] < _MOST_STEPS) & ~is_close(state[2], state[4]).all(),
        advance,
        (0, start, 0 * start, jnp.full((len(start) + 1, LANES), -jnp.inf), 0 * start),
    )
    return best, height, curvature, is_close(step, curvature).all(axis=0)
