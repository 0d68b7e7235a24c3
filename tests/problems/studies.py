"""All the studies of one size, as posteriors with quadrature or enumeration weights."""

import numpy as np
from scipy import special


def scores(points):
    """An even grid of Normal scores and its trapezoid weights, whose error for smooth integrands is negligible."""
    z = np.linspace(-9, 9, points)
    density = np.exp(-(z**2) / 2)
    return z, density / density.sum()


def at_scores(law, z):
    """The quantiles of a SciPy distribution at Normal scores, accurate in both tails."""
    return np.concatenate([law.ppf(special.ndtr(z[z < 0])), law.isf(special.ndtr(-z[z >= 0]))])


def likely(law):
    """The counts that a discrete SciPy distribution can give, and their chances."""
    mean, sd = law.mean(), law.std()
    counts = np.arange(max(0, int(mean - 9 * sd)), int(mean + 20 * sd) + 20)
    chances = law.pmf(counts)
    kept = chances > 1e-11
    return counts[kept], chances[kept] / chances[kept].sum()


class Listed:
    """A finite list of studies, whose chance of success is monotone in n."""

    continuous = False

    def __init__(self, posterior, weights=1.0):
        self.posterior, self.weights = posterior, weights

    def mean(self, values):
        return float(np.sum(self.weights * values))

    def chance(self, margin):
        """P(margin > 0)."""
        return self.mean(margin > 0)

    def tooth(self, margin):
        """A label that is the same along one tooth of a sawtooth, and a bound on the height of the teeth."""
        return None


class Counted(Listed):
    """One study for each count. The chance of success jumps wherever the critical count changes."""

    def __init__(self, posterior, weights, counts):
        super().__init__(posterior, weights)
        self.counts = counts

    def tooth(self, margin):
        edges = np.flatnonzero(np.diff(margin > 0))
        return tuple(self.counts[edges]), float(np.sum(self.weights[edges] + self.weights[edges + 1]))


class Paired(Listed):
    """One study for each pair of counts. Teeth are low and irregular, so no two sizes share one."""

    def tooth(self, margin):
        return object(), 0.04


class Gridded(Listed):
    """Studies whose last axis is `scores(points)`. `weights` are those of the other axes."""

    continuous = True

    def __init__(self, posterior, points, weights=1.0):
        self.z, inner = scores(points)
        self.outer = np.asarray(weights)[..., None]
        super().__init__(posterior, self.outer * inner)

    def chance(self, margin):
        """P(margin > 0), with each change of sign along the grid placed by interpolation."""
        margin = np.broadcast_to(margin, self.weights.shape).reshape(-1, len(self.z))
        outer = self.outer.ravel()
        row, cell = np.nonzero(np.diff(margin > 0))
        left, right = margin[row, cell], margin[row, cell + 1]
        root = self.z[cell] + (self.z[1] - self.z[0]) * left / (left - right)
        return float(outer @ (margin[:, 0] > 0) + outer[row] @ (np.sign(right - left) * special.ndtr(-root)))
