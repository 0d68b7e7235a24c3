"""Profile likelihood regions for any target of a model with continuous parameters."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from pymc_samplesize.kl import Interval

# Of points (count, size): the log likelihood (count,), or the target (count, elements).
type Function = Callable[[np.ndarray], np.ndarray]

_STEP = 1e-4
# In likelihood SDs. A region that reaches this far has no end.
_FAR = 200.0


class NoPeak(Exception):
    """The likelihood has no smooth maximum to measure from."""


class Profile:
    """Works by differences in coordinates where the likelihood is about standard normal, so it needs no compiling.

    ``centre`` and ``root`` give a first guess at those coordinates, such as the posterior's.
    """

    def __init__(self, log_likelihood: Function, target: Function, centre: np.ndarray, root: np.ndarray) -> None:
        self._log_likelihood, self._target = log_likelihood, target
        self._centre, self._root, self._size = centre, root, len(centre)
        self.height = float(log_likelihood(centre[None])[0])
        for _ in range(2):
            result = self._minimise(self._fall, np.zeros(self._size))
            self._centre, self.height = self._z(result.x), self.height - result.fun
            self._root = self._root @ self._whitening()
        if not np.isfinite(self.height):
            raise NoPeak
        self.peak, self.estimate = self._centre, target(self._centre[None])[0]
        slopes = self._with_slope(lambda w: self._target(self._z(w)))(np.zeros(self._size))[1]
        self._slopes = np.where(np.isfinite(slopes), slopes, 0)
        self._scales = np.where(self._slopes.any(axis=0), np.linalg.norm(self._slopes, axis=0), 1.0)

    @property
    def spread(self) -> np.ndarray:
        """A root of the targets' covariance at the peak."""
        values, vectors = np.linalg.eigh(self._slopes.T @ self._slopes)
        return vectors * np.sqrt(values.clip(0))

    def _z(self, w: np.ndarray) -> np.ndarray:
        return self._centre + w @ self._root.T

    def _fall(self, w: np.ndarray) -> np.ndarray:
        return np.nan_to_num(self.height - self._log_likelihood(self._z(w)), nan=1e10).clip(max=1e10)

    def _scaled_target(self, w: np.ndarray) -> np.ndarray:
        return np.nan_to_num((self._target(self._z(w)) - self.estimate) / self._scales).clip(-1e10, 1e10)

    def _with_slope(self, function: Function) -> Callable[[np.ndarray], tuple[Any, np.ndarray]]:
        steps = _STEP * np.concatenate([np.zeros((1, self._size)), np.eye(self._size), -np.eye(self._size)])

        def evaluate(w: np.ndarray) -> tuple[Any, np.ndarray]:
            values = function(w + steps)
            return values[0], (values[1 : 1 + self._size] - values[1 + self._size :]) / (2 * _STEP)

        return evaluate

    def _whitening(self) -> np.ndarray:
        """From the curvature over one whole unit, which a kink has too."""
        gradient = self._with_slope(self._fall)
        sides = np.array([[gradient(sign * axis)[1] for axis in np.eye(self._size)] for sign in (1, -1)])
        if (self._fall(0.01 * np.concatenate([np.eye(self._size), -np.eye(self._size)])) >= 1e10).any():
            raise NoPeak
        curvature = (sides[0] - sides[1]) / 2
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        return vectors / np.sqrt(np.abs(values).clip(0.01))

    def _minimise(
        self, function: Function, start: np.ndarray, kind: str = "", constraint: Function | None = None
    ) -> Any:
        constraints = []
        if constraint:
            both = self._with_slope(constraint)
            constraints = [{"type": kind, "fun": lambda w: constraint(w[None])[0], "jac": lambda w: both(w)[1].T}]
        return optimize.minimize(
            self._with_slope(function),
            start,
            jac=True,
            method="SLSQP",
            bounds=[(-_FAR, _FAR)] * self._size,
            constraints=constraints,
            options={"maxiter": 200, "ftol": 1e-9},
        )

    def interval(self, delta: float) -> Interval:
        """The range of each element over the values whose log likelihood is within ``delta`` of the peak."""
        ends = [[self._end(element, side, delta) for element in range(len(self.estimate))] for side in (-1, 1)]
        return Interval(*np.array(ends))

    def _end(self, element: int, side: int, delta: float) -> float:
        def outward(w: np.ndarray) -> np.ndarray:
            return -side * np.arcsinh(self._scaled_target(w)[:, element])

        start = side * np.sqrt(delta) * self._slopes[:, element] / self._scales[element]
        while self._fall(start[None])[0] > delta:
            start /= 2
        w = self._minimise(outward, start, "ineq", lambda w: delta - self._fall(w)).x
        fall = self._fall(w[None])[0]
        if not -1e-3 < fall < delta * 1.02:
            raise NoPeak
        if fall < 0.98 * delta or np.abs(w).max() > 0.99 * _FAR:
            # The likelihood never fell far enough, so follow the target to its own limit.
            near, far = self._target(self._z(np.outer([1, 1e3], w)))[:, element]
            return float(far if abs(far - near) < 1e-3 * self._scales[element] + 1e-6 * abs(near) else side * np.inf)
        return float(self._target(self._z(w[None]))[0, element])

    def distance(self, values: np.ndarray, elements: list[int]) -> float:
        """The fall in log likelihood where these elements take these values, and all else is at its best."""
        wanted = (values - self.estimate[elements]) / self._scales[elements]
        start = np.linalg.lstsq((self._slopes / self._scales).T[elements], wanted)[0].clip(-3, 3)
        result = self._minimise(self._fall, start, "eq", lambda w: self._scaled_target(w)[:, elements] - wanted)
        is_met = np.allclose(self._scaled_target(result.x[None])[0, elements], wanted, atol=1e-3)
        return max(float(result.fun), 0.0) if is_met else np.inf


class JointRegion:
    """The values of several targets whose profile log likelihood is within ``delta`` of the peak."""

    def __init__(self, profile: Profile, delta: float) -> None:
        self._profile, self.delta = profile, delta

    def contains(self, values: Any) -> bool:
        values, size = np.asarray(values, dtype=float), len(self._profile.estimate)
        if values.shape != (size,) or not np.isfinite(values).all():
            raise ValueError(f"Give {size} finite numbers, one for each target.")
        with np.errstate(all="ignore"):
            return self._profile.distance(values, list(range(size))) <= self.delta

    def outline(self, points: int = 48) -> np.ndarray:
        """Points on the edge of a region of two targets, found along rays from its peak."""
        profile, angles = self._profile, np.linspace(0, 2 * np.pi, points, endpoint=False)
        edge = np.column_stack([np.cos(angles), np.sin(angles)]) @ profile.spread.T * np.sqrt(2 * self.delta)
        with np.errstate(all="ignore"):
            for offset in edge:
                for _ in range(8):
                    factor = np.sqrt(self.delta / profile.distance(profile.estimate + offset, [0, 1])).clip(0.7, 1.4)
                    offset *= factor
                    if abs(factor - 1) < 0.01:
                        break
        return profile.estimate + edge
