"""Finds both ends of many regions at once."""

from collections.abc import Callable

import numpy as np

from pymc_samplesize.kl.families import Family

# Of (t, total, u): a function that rises on each side of the sample mean.
type Distance = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

_CHUNK = 16_384
_LOWEST = -600.0
_SECANT_STEPS = 7


def ends(family: Family, distance: Distance, t: np.ndarray, total: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """Where ``distance`` reaches ``limit`` below and above the sample mean, or else the ends of the support."""
    t, total, limit = np.broadcast_arrays(t, total, limit)
    found = np.empty((2, t.size))
    for first in range(0, t.size, _CHUNK):
        some = [x.flat[first : first + _CHUNK] for x in (t, total, limit)]
        found[:, first : first + _CHUNK] = _of_chunk(family, distance, *some)
    return found.reshape(2, *t.shape)


def _of_chunk(family: Family, distance: Distance, t: np.ndarray, total: np.ndarray, limit: np.ndarray) -> np.ndarray:
    x = total / t
    centre = family.link(x)
    lowest = distance(t, total, centre)
    height = np.sqrt(limit - lowest)
    found = []
    for side, edge in zip((-1, 1), family.support, strict=True):
        # The root of the distance is nearly straight in u, so secants from a Normal guess soon converge.
        before, below = centre, -height
        u = centre + side * height * np.sqrt(2 / (t * family.information(x)))
        done, active = np.full(len(t), np.nan), np.arange(len(t))
        for _ in range(_SECANT_STEPS):
            gap = np.sqrt(distance(t[active], total[active], u) - lowest[active]) - height[active]
            step = gap * (u - before) / (below - gap)
            settled = np.abs(step) < 1e-8 * np.minimum(side * (u - centre[active]), 1)
            done[active[settled]] = (u + step)[settled]
            going = ~settled & np.isfinite(step)
            active, before, below, u = active[going], u[going], gap[going], (u + step)[going]
        if len(rest := np.flatnonzero(np.isnan(done) & (t > 0) & (x != edge))):
            done[rest] = _bracketed(family, distance, t[rest], total[rest], limit[rest], centre[rest], side)
        found.append(np.where(np.isnan(done), edge, family.mean(done)))
    return np.array([np.fmin(found[0], x), np.fmax(found[1], x)])


def _bracketed(
    family: Family,
    distance: Distance,
    t: np.ndarray,
    total: np.ndarray,
    limit: np.ndarray,
    centre: np.ndarray,
    side: int,
) -> np.ndarray:
    """NaN where the limit is never reached."""
    from scipy.optimize.elementwise import find_root

    near = centre.clip(_LOWEST, family.reach)
    far = np.full(len(t), family.reach if side > 0 else _LOWEST)
    bracket = (near, far) if side > 0 else (far, near)
    result = find_root(
        lambda u, t, total, limit: np.arcsinh(np.minimum(distance(t, total, u) - limit, 1e300)),
        bracket,
        args=(t, total, limit),
        tolerances={"xatol": 1e-14, "xrtol": 1e-15},
    )
    return np.where(result.success, result.x, np.nan)
