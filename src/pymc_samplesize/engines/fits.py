"""What an engine leaves behind, and the protocol that each one satisfies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Protocol

import numpy as np

from pymc_samplesize.data.batch import Batch
from pymc_samplesize.posteriors.tabulated import SCORES, Tabulated

ENGINE_NAMES = ("importance", "hmc", "pymc")
SUMMARIES = ("mean", "variance", "noise", "mean_noise", "rank", "quantiles")
_DIAGNOSTICS = ("roughness", "mixing", "ess", "pareto_k", "r_hat")


@dataclass
class Fits:
    """Posterior summaries, with the data set first. Those of the target then have its elements.

    Attributes
    ----------
    mean, variance : ndarray
        Of the target's posterior.
    noise, mean_noise : ndarray
        Unbiased estimates of the Monte Carlo variance of ``variance`` and ``mean``.
    rank : ndarray
        The posterior probability below the target's value at the start, which is normally the truth.
    quantiles : ndarray
        Two estimates of the target's quantiles less its mean. See ``engines.quantiles``.
    ok : ndarray
        Whether the fit passed its checks. The other entries mean nothing where it did not.
    roughness : ndarray
        How far the posterior is from its Laplace approximation, which gives 0. NaN for Markov chains.
    mixing : ndarray
        The autocorrelation time of the slowest parameter, as a share of one chain's length.
    height : ndarray
        The log evidence from importance sampling, or the mean log density along Markov chains.
    engine : ndarray
        The position in ``ENGINE_NAMES``.
    """

    mean: np.ndarray
    variance: np.ndarray
    noise: np.ndarray
    mean_noise: np.ndarray
    rank: np.ndarray
    quantiles: np.ndarray
    ok: np.ndarray
    roughness: np.ndarray
    mixing: np.ndarray
    height: np.ndarray
    engine: np.ndarray
    ess: np.ndarray
    pareto_k: np.ndarray
    r_hat: np.ndarray
    divergences: np.ndarray

    @classmethod
    def blank(cls, datasets: int, targets: int, *, engine: str = "importance") -> "Fits":
        summaries = {name: np.full((datasets, targets), np.nan) for name in SUMMARIES}
        summaries["quantiles"] = np.full((datasets, targets, 2, len(SCORES)), np.nan, "float32")
        return cls(
            **summaries,
            ok=np.zeros(datasets, bool),
            height=np.full(datasets, np.nan),
            engine=np.full(datasets, ENGINE_NAMES.index(engine), "int8"),
            **{name: np.full(datasets, np.nan, "float32") for name in _DIAGNOSTICS},
            divergences=np.zeros(datasets, "int32"),
        )

    @classmethod
    def join(cls, pieces: Sequence["Fits"]) -> "Fits":
        return cls(*(np.concatenate([getattr(each, f.name) for each in pieces]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.ok)

    def __getitem__(self, positions: np.ndarray | slice) -> "Fits":
        return Fits(*(getattr(self, f.name)[positions] for f in fields(self)))

    def __setitem__(self, positions: np.ndarray, other: "Fits") -> None:
        for f in fields(self):
            getattr(self, f.name)[positions] = getattr(other, f.name)

    def posterior(self, half: int = 0) -> Tabulated:
        """The best estimate, or with ``half`` of -1 or 1, the two between which the fit's own noise shows."""
        # The halves of the mean and of the variance are unrelated, so pair them either way in turn.
        turns = 1 - 2 * (np.arange(len(self))[:, None] % 2)
        mean = self.mean + half * turns * np.sqrt(self.mean_noise)
        variance = (self.variance + half * np.sqrt(self.noise)).clip(0)

        def offsets() -> np.ndarray:
            chosen = self.quantiles[:, :, (1 + half) // 2] if half else self.quantiles.mean(axis=2)
            return chosen + (self.mean - mean)[..., None]

        return Tabulated(mean, variance, offsets)

    def set_from_halves(self, means: np.ndarray, variances: np.ndarray, share: float = 1.0) -> None:
        """Average two independent estimates along axis 1. ``share`` of their disagreement is noise."""
        self.mean, self.variance = means.mean(axis=1), variances.mean(axis=1)
        self.mean_noise = share * (means[:, 0] - means[:, 1]) ** 2 / 4
        self.noise = share * (variances[:, 0] - variances[:, 1]) ** 2 / 4


class Engine(Protocol):
    name: str

    def fit(self, data: Batch, start: np.ndarray, keys: np.ndarray, tick: Callable[[], None]) -> Fits:
        """Fit each data set from its ``start``, with random numbers that depend on its key alone.

        A slow engine calls ``tick`` now and then, which raises if the work has been called off.
        """


def random_bits(keys: np.ndarray, stream: int, shape: tuple[int, ...]) -> np.ndarray:
    """64 random bits in an array of ``shape`` for each key, by the SplitMix64 hash of a counter."""
    counter = np.arange(1, np.prod(shape, dtype=int) + 1, dtype="uint64") + np.uint64(stream << 40)
    x = keys.astype("uint64")[:, None] + counter * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(multiplier)
    return (x ^ (x >> np.uint64(31))).reshape(len(keys), *shape)
