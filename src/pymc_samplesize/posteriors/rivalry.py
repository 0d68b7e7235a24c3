"""How an element fares against the best of several: the chance that it is beaten, and by how much on average."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from pymc_samplesize.posteriors.base import Posterior
from pymc_samplesize.posteriors.expectations import Expectation, blended, trust_in

_MOST_RIVALS = 8
_POINTS = 32


@dataclass(frozen=True)
class Beaten(Expectation):
    """The probability that one of the elements ``among`` is better, or with ``by_how_much`` the mean lead of the best.

    Larger is better where ``sign`` is 1, and smaller where it is -1.
    """

    among: tuple[int, ...]
    sign: int
    by_how_much: bool

    def __call__(self, draws: np.ndarray) -> np.ndarray:
        values = self.sign * draws
        behind = values[..., self.among].max(axis=-1, keepdims=True) - values
        return behind if self.by_how_much else 1.0 * (behind > 0)

    def _leader(self, mean: np.ndarray) -> np.ndarray:
        return np.take(self.among, (self.sign * mean[:, self.among]).argmax(axis=1))

    def _gaps(self, values: np.ndarray, leader: np.ndarray) -> np.ndarray:
        """The lead of each rival, from values (data sets, any, elements)."""
        among = np.tile(self.among, (len(leader), 1))
        rivals = among[among != leader[:, None]].reshape(len(leader), 1, -1)
        return self.sign * (
            np.take_along_axis(values, rivals, 2) - np.take_along_axis(values, leader[:, None, None], 2)
        )

    def estimate(self, draws: np.ndarray, weights: np.ndarray, marginal: Posterior) -> np.ndarray:
        """The leader may be beaten in too few draws to count, and then the moments of its gaps take over."""
        hits, weights = weights[..., None] * self(draws), weights[:, None]
        found, leader = hits.sum(axis=1), self._leader((weights @ draws)[:, 0])
        own = np.arange(len(leader)), leader
        gaps = self._gaps(draws, leader)
        mean = weights @ gaps
        offsets = gaps - mean
        weighted = offsets.mT * weights
        smooth = self._smooth(mean[:, 0], weighted @ offsets, (weighted * offsets.mT**2).sum(axis=2))
        trust = trust_in(hits[own[0], :, leader])
        if self.by_how_much:
            found[own] = trust * found[own] + (1 - trust) * smooth
        else:
            found[own] = blended(found[own], smooth, trust)
        return found

    def of_normal(self, mean: np.ndarray, root: np.ndarray) -> np.ndarray:
        """Only the leader's is worked out."""
        flat = mean.reshape(-1, mean.shape[-1])
        root = np.broadcast_to(root, (*mean.shape[:-1], *root.shape[-2:])).reshape(len(flat), *root.shape[-2:])
        leader, found = self._leader(flat), np.full(flat.shape, np.inf if self.by_how_much else 1.0)
        loads = self._gaps(root, leader)
        gaps = self._gaps(flat[:, None], leader)[:, 0]
        found[np.arange(len(flat)), leader] = self._smooth(gaps, loads.mT @ loads, 0 * gaps)
        return found.reshape(mean.shape)

    def _smooth(self, mean: np.ndarray, covariance: np.ndarray, third: np.ndarray) -> np.ndarray:
        """Each rival's own part, from its gap's three moments, less what it shares with the others."""
        sd = np.sqrt(np.einsum("bii->bi", covariance).clip(1e-200))
        score, skewness = np.nan_to_num(-mean / sd).clip(0, 30), np.nan_to_num(third / sd**3).clip(-0.6, 0.6)
        near = score.clip(max=3.5)
        if self.by_how_much:
            parts = sd * _normal_loss(score) * np.exp(skewness * near * _density(near) / _normal_loss(near) / 6)
        else:
            parts = ndtr(skewness * (near**2 - 1) / 6 - score)
        if parts.shape[1] > 1:
            at = np.argsort(score, axis=1, kind="stable")[:, :_MOST_RIVALS]
            own = np.arange(len(at))[:, None]
            correlation = (covariance / sd[:, None] / sd[..., None])[own[..., None], at[..., None], at[:, None]]
            parts[own, at] *= self._unshared(score[own, at], sd[own, at], np.nan_to_num(correlation).clip(-1, 1))
        return parts.sum(axis=1)

    def _unshared(self, score: np.ndarray, sd: np.ndarray, correlation: np.ndarray) -> np.ndarray:
        """From points at which each rival in turn is ahead (Owen, Maximov and Chertkov, 2019)."""
        values, vectors = np.linalg.eigh(correlation)
        points = _even_points(score.shape[1] + 1)
        free = ndtri(points[:, 1:]) @ (vectors * np.sqrt(values.clip(0))[:, None]).mT
        ahead = -ndtri(ndtr(-score)[..., None] * points[:, 0])
        standard = free[:, None] + (ahead - free.mT)[..., None] * correlation[:, :, None]
        leads = ((standard - score[:, None, None]) * sd[:, None, None]).clip(0)
        if not self.by_how_much:
            return (1 / np.count_nonzero(leads, axis=3).clip(1)).mean(axis=2)
        own = ahead - score[..., None]
        return (own * leads.max(axis=3) / leads.sum(axis=3).clip(1e-300)).sum(axis=2) / own.sum(axis=2)


def _density(score: np.ndarray) -> np.ndarray:
    return np.exp(-(score**2) / 2) / np.sqrt(2 * np.pi)


def _normal_loss(score: np.ndarray) -> np.ndarray:
    return _density(score) - score * ndtr(-score)


@cache
def _even_points(size: int) -> np.ndarray:
    from scipy.stats import qmc

    half = qmc.Sobol(size, scramble=False).random(_POINTS) + 0.5 / _POINTS
    return np.concatenate([half, np.column_stack([half[:, 0], 1 - half[:, 1:]])])
