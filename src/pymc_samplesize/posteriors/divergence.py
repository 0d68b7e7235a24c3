"""The divergence of a posterior from its prior.

It is the same on any scale, so each element takes its prior's scores.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from pymc_samplesize.posteriors.base import Posterior
from pymc_samplesize.posteriors.expectations import Expectation
from pymc_samplesize.posteriors.prior import NormalScores

_SCORES = np.linspace(-5, 5, 21)
_WEIGHTS = np.exp(-(_SCORES**2) / 2) / np.exp(-(_SCORES**2) / 2).sum()


@dataclass(frozen=True)
class ScoreMoments(Expectation):
    """For each of the elements ``among``: the mean of its score, and of that times each of theirs."""

    among: tuple[int, ...]
    scales: tuple[NormalScores, ...]
    elements: int

    @property
    def width(self) -> int:
        return 1 + len(self.among)

    def _factors(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores = np.zeros(draws.shape)
        for element, scale in zip(self.among, self.scales, strict=True):
            scores[..., element] = scale(draws[..., element])
        return scores, np.insert(scores[..., self.among], 0, 1, axis=-1)

    def __call__(self, draws: np.ndarray) -> np.ndarray:
        first, second = self._factors(draws)
        return first[..., None] * second[..., None, :]

    def estimate(self, draws: np.ndarray, weights: np.ndarray, marginal: Posterior) -> np.ndarray:
        first, second = self._factors(draws)
        return (first * weights[..., None]).mT @ second

    def of_normal(self, mean: np.ndarray, root: np.ndarray) -> np.ndarray:
        steps = np.sqrt(root.shape[-2]) * np.concatenate([root, -root], axis=-2)
        first, second = self._factors(mean[..., None, :] + steps)
        return first.mT @ second / steps.shape[-2]


def divergence(posterior: Posterior, moments: ScoreMoments, prior_correlation: np.ndarray) -> np.ndarray:
    """In nats. Each element's own shape counts in full, and their dependence as that of a Gaussian copula."""
    quantiles = np.array([posterior.quantile(p) for p in ndtr(_SCORES)])
    # A conjugate posterior has no axis of elements.
    is_alone = moments.elements == 1
    quantiles = quantiles[..., None] if is_alone else quantiles
    scores = np.stack([f(quantiles[..., i]) for i, f in zip(moments.among, moments.scales, strict=True)], axis=-1)
    slopes = np.gradient(scores, _SCORES, axis=0).clip(1e-300)
    total = np.tensordot(_WEIGHTS, scores**2 / 2 - np.log(slopes) - 0.5, 1).sum(axis=-1)
    if len(moments.among) == 1:
        return total if is_alone else total[..., None]
    found = posterior.expect(moments)[..., moments.among, :]
    covariance = found[..., 1:] - found[..., :1] * found[..., None, :, 0]
    scale = np.sqrt(np.einsum("...ii->...i", covariance).clip(1e-300))
    correlation = np.nan_to_num(covariance / scale[..., None] / scale[..., None, :]).clip(-1, 1)
    shared = -np.log(np.linalg.eigvalsh(correlation).clip(1e-12, None)).sum(axis=-1) / 2
    excess = np.linalg.inv(prior_correlation) - np.eye(len(prior_correlation))
    expected = (np.linalg.slogdet(prior_correlation)[1] + (excess * found[..., 1:]).sum(axis=(-2, -1))) / 2
    return (total + shared.clip(0) + expected)[..., None]
