"""The Fisher information of clusters, whose own latent variables are integrated out by adaptive quadrature."""

import dataclasses
import itertools

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from pymc_samplesize.data.batch import Batch
from pymc_samplesize.engines.newton import inverse_root
from pymc_samplesize.errors import NoLimit
from pymc_samplesize.model.grow.sized import SizedModel
from pymc_samplesize.model.read.parameters import Values
from pymc_samplesize.simulation.datasets.draw import Compression, log_likelihoods, simulate
from pymc_samplesize.wording import listed

# Gauss-Hermite nodes along each axis, by the number of latent variables in a unit.
_NODES = {1: 9, 2: 5, 3: 4, 4: 3}
_NEWTON_STEPS = 6


class Units:
    """A model's log density as a sum over independent units.

    Attributes
    ----------
    shared : ndarray
        The entries of z that belong to no unit.
    """

    def __init__(self, model: SizedModel, local: list[str]) -> None:
        self.model, self._local = model, local
        parameters = model.functions.parameters
        data = simulate(
            model, {name: x[2:3] for name, x in parameters.probes.items()}, Compression(), np.random.default_rng(0)
        )[0]
        data = Batch([dataclasses.replace(x, weights=1 + 0 * x.weights) for x in data.terms], data.index)
        units = model.functions.latent.units(local, lambda z: self._terms(z, data))
        if parameters.discrete or units is None or units[0].shape[1] not in _NODES:
            raise NoLimit(
                f"{listed(local)} must split into independent units, each with the same number of continuous "
                f"latent values and at most {max(_NODES)}, for the information of one unit to be found."
            )
        self._entries, owners = units
        self.count, self.shared = len(self._entries), np.setdiff1d(np.arange(parameters.size), self._entries)
        self._sums = sparse.csr_array((np.ones(len(owners)), (np.arange(len(owners)), owners)))

    def _terms(self, z: np.ndarray, data: Batch) -> np.ndarray:
        parameters = self.model.functions.parameters
        priors = parameters.log_prior_elements(z, self._local)
        theta, pairs = parameters.to_theta(z), zip(self.model.terms, data.terms, strict=True)
        return np.concatenate(
            [*(log_likelihoods(x.term, theta, tiles)[:, : x.rows] for x, tiles in pairs), priors], axis=1
        )

    def _log_joint(self, z: np.ndarray, latent: np.ndarray, data: Batch) -> np.ndarray:
        """Of each unit, as (true values, units), with the latent values of every unit set at once."""
        z = z.copy()
        z[:, self._entries] = latent
        return np.nan_to_num(self._terms(z, data), nan=-1e100, neginf=-1e100) @ self._sums

    def information(self, theta: Values, rng: np.random.Generator) -> np.ndarray:
        """Of the ``shared`` entries, in one unit of n, from one simulated study at each true value."""
        z, data = self.model.functions.parameters.to_z(theta), simulate(self.model, theta, Compression(), rng)[0]
        centre, root = self._laplace(z, data)
        size = centre.shape[2]
        points, weights = np.polynomial.hermite_e.hermegauss(_NODES[size])
        nodes = np.array(list(itertools.product(points, repeat=size)))
        offsets = np.log(list(itertools.product(weights, repeat=size))).sum(axis=1) + (nodes**2).sum(axis=1) / 2

        def log_marginal(at: np.ndarray) -> np.ndarray:
            heights = [self._log_joint(at, centre + root @ node, data) for node in nodes]
            return logsumexp(np.array(heights) + offsets[:, None, None], axis=0)

        middle, scores = log_marginal(z), []
        for entry in self.shared:
            step = np.zeros_like(z)
            step[:, entry] = 1e-6 * np.maximum(np.abs(z[:, entry]), 1)
            scores.append((log_marginal(z + step) - middle) / step[:, [entry]])
        return np.einsum("ibu,jbu->bij", scores, scores) / self.model.n

    def _laplace(self, z: np.ndarray, data: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's mode and inverse root curvature, by differences on the scale of the latest estimate."""
        centre = z[:, self._entries]
        size = centre.shape[2]
        root = np.eye(size) * np.maximum(centre.std(axis=1, keepdims=True), 1e-9)[..., None] / 8 + 0 * centre[..., None]
        axes = np.eye(size) / 2
        for _ in range(_NEWTON_STEPS):
            steps = [np.zeros(size), *axes, *-axes, *(a + b for a, b in itertools.combinations(axes, 2))]
            heights = np.stack([self._log_joint(z, centre + root @ step, data) for step in steps], axis=2)
            up, down = (heights[..., 1 + i * size : 1 + (i + 1) * size] - heights[..., :1] for i in (0, 1))
            curvature = -4 * (up + down)[..., None] * np.eye(size)
            for k, (i, j) in enumerate(itertools.combinations(range(size), 2), start=1 + 2 * size):
                crossed = heights[..., k] - heights[..., 0] - up[..., i] - up[..., j]
                curvature[..., i, j] = curvature[..., j, i] = -4 * crossed
            change = inverse_root((curvature + 1e-6 * np.eye(size)).reshape(-1, size, size))[0].reshape(root.shape)
            root = root @ change
            move = (root @ (change.mT @ (up - down)[..., None]).clip(-3, 3))[..., 0]
            centre = centre + move
        return centre, root
