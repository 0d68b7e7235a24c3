"""What an engine is asked to fit, and what it leaves behind."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from pymc_samplesize.data.batch import Batch
from pymc_samplesize.posteriors.expectations import Expectation, columns_of_each
from pymc_samplesize.posteriors.tabulated import DENSE_SCORES, SCORES, TABLES, Tabulated, interpolation

SUMMARIES = ("mean", "variance", "noise", "mean_noise", "rank", "origin", "quantiles", "expectations")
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
    origin : ndarray
        What the quantiles are measured from, or NaN for the mean. A heavy tail can put the mean too far off to serve.
    quantiles : ndarray
        Two estimates of the target's quantiles less their origin. See ``engines.quantiles``.
    expectations : ndarray
        Two independent estimates of each that the job asked for, as (data sets, elements, expectations, 2).
    ok : ndarray
        Whether the fit passed its checks. The other entries mean nothing where it did not.
    roughness : ndarray
        How far the posterior is from its Laplace approximation, which gives 0. NaN for Markov chains.
    mixing : ndarray
        The autocorrelation time of the slowest parameter, as a share of one chain's length.
    log_evidence, mean_log_density : ndarray
        The first from importance sampling, and the second along Markov chains.
    engine : ndarray
        The name of the engine.
    is_compressed, is_approximate : ndarray
        Whether the data were held in a short form, and in one that only stands for them.
    progress : ndarray
        That of the ``Batch``, or NaN.
    """

    mean: np.ndarray
    variance: np.ndarray
    noise: np.ndarray
    mean_noise: np.ndarray
    rank: np.ndarray
    origin: np.ndarray
    quantiles: np.ndarray
    expectations: np.ndarray
    ok: np.ndarray
    roughness: np.ndarray
    mixing: np.ndarray
    log_evidence: np.ndarray
    mean_log_density: np.ndarray
    engine: np.ndarray
    is_compressed: np.ndarray
    is_approximate: np.ndarray
    ess: np.ndarray
    pareto_k: np.ndarray
    r_hat: np.ndarray
    divergences: np.ndarray
    progress: np.ndarray

    @classmethod
    def blank(cls, datasets: int, targets: int, expectations: int, quantiles: int, engine: str) -> "Fits":
        summaries = {name: np.full((datasets, targets), np.nan) for name in SUMMARIES}
        summaries["quantiles"] = np.full((datasets, targets, 2, quantiles), np.nan, "float32")
        summaries["expectations"] = np.full((datasets, targets, expectations, 2), np.nan)
        return cls(
            **summaries,
            **{name: np.zeros(datasets, bool) for name in ("ok", "is_compressed", "is_approximate")},
            log_evidence=np.full(datasets, np.nan),
            mean_log_density=np.full(datasets, np.nan),
            engine=np.full(datasets, engine, "U16"),
            **{name: np.full(datasets, np.nan, "float32") for name in _DIAGNOSTICS},
            divergences=np.zeros(datasets, "int32"),
            progress=np.full((datasets, 3), np.nan, "float32"),
        )

    @classmethod
    def join(cls, pieces: Sequence["Fits"]) -> "Fits":
        return cls(*(np.concatenate([getattr(each, f.name) for each in pieces]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.ok)

    def __getitem__(self, positions: np.ndarray | slice) -> "Fits":
        return Fits(*(getattr(self, f.name)[positions] for f in fields(self)))

    def __setitem__(self, positions: np.ndarray, other: "Fits") -> None:
        columns = self.quantiles.shape[3], other.quantiles.shape[3]
        if columns[0] != columns[1]:
            other = replace(other, quantiles=other.quantiles @ interpolation(*(TABLES[x] for x in columns)))
        for f in fields(self):
            getattr(self, f.name)[positions] = getattr(other, f.name)

    def of_elements(self, count: int) -> "Fits":
        """Without the target's denominators."""
        return replace(self, **{name: getattr(self, name)[:, :count] for name in SUMMARIES})

    def posterior(self, half: int = 0, expectations: Sequence[Expectation] = ()) -> Tabulated:
        """The best estimate, or with ``half`` of -1 or 1, the two between which the fit's own noise shows."""
        # The halves of the mean and of the variance are unrelated, so pair them either way in turn.
        turns = 1 - 2 * (np.arange(len(self))[:, None] % 2)
        mean = self.mean + half * turns * np.sqrt(self.mean_noise)
        variance = (self.variance + half * np.sqrt(self.noise)).clip(0)

        def offsets() -> np.ndarray:
            return self.quantiles[:, :, (1 + half) // 2] if half else self.quantiles.mean(axis=2)

        taken = self.expectations[..., (1 + half) // 2] if half else self.expectations.mean(axis=3)
        by_expectation = {each: taken[..., at] for each, at in columns_of_each(expectations).items()}
        return Tabulated(mean, variance, self.measured_from, offsets, by_expectation)

    @property
    def measured_from(self) -> np.ndarray:
        return np.where(np.isnan(self.origin), self.mean, self.origin)

    def take_expectations(self, job: "FitJob", draws: np.ndarray, weights: np.ndarray) -> None:
        """From the target's draws, as (data sets, 2, draws, elements), in two independent halves."""
        if not job.expectations:
            return
        own = self.of_elements(job.elements)
        weights = weights / weights.sum(axis=2, keepdims=True)
        for half, sign in enumerate((-1, 1)):
            given = draws[:, half, :, : job.elements], weights[:, half], own.posterior(sign)
            for expectation, at in columns_of_each(job.expectations).items():
                self.expectations[:, : job.elements, at, half] = expectation.estimate(*given)

    def set_from_halves(self, means: np.ndarray, variances: np.ndarray) -> None:
        """Average two independent estimates along axis 1. Their disagreement is noise."""
        self.mean, self.variance = means.mean(axis=1), variances.mean(axis=1)
        self.mean_noise = (means[:, 0] - means[:, 1]) ** 2 / 4
        self.noise = (variances[:, 0] - variances[:, 1]) ** 2 / 4


class Wanted(NamedTuple):
    """What some criteria need beyond moments and the usual quantiles. See ``FitJob``."""

    expectations: tuple[Expectation, ...] = ()
    depth: float | None = None
    focus: tuple[int, ...] = ()


NOTHING_MORE = Wanted()


@dataclass(frozen=True)
class FitJob:
    """Data sets to fit, each from its ``start``, with random numbers that depend on its key alone.

    Attributes
    ----------
    truth : ndarray
        The target at each start. Its first ``elements`` columns are the target's own, and the rest its denominators.
    weights : ndarray
        How much each data set counts in an average.
    depth : float or None
        The smallest tail probability that matters, for an engine that ``reaches_tails``.
    focus : tuple of int
        The elements whose tails matter. By default, all.
    """

    data: Batch
    start: np.ndarray
    keys: np.ndarray
    truth: np.ndarray
    weights: np.ndarray
    elements: int
    expectations: tuple[Expectation, ...] = ()
    depth: float | None = None
    focus: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.start)

    def take(self, at: np.ndarray | slice) -> "FitJob":
        arrays = {name: getattr(self, name)[at] for name in ("start", "keys", "truth", "weights")}
        return replace(self, data=self.data.take(at), **arrays)

    def digest(self, others: Sequence[np.ndarray]) -> bytes:
        """Of all that its fits depend on, with the ``others``."""
        found = hashlib.sha256(repr((self.expectations, self.depth, self.focus)).encode())
        data = [x for tiles in self.data.terms for x in tiles.take(self.data.index).arrays]
        for x in (*data, self.start, self.keys, *others):
            found.update(f"{x.shape}{x.dtype}".encode() + x.tobytes())
        return found.digest()

    def blank(self, engine: str) -> Fits:
        width = sum(each.width for each in self.expectations)
        return Fits.blank(len(self), self.truth.shape[1], width, len(DENSE_SCORES if self.depth else SCORES), engine)


def random_bits(keys: np.ndarray, stream: int, shape: tuple[int, ...]) -> np.ndarray:
    """64 random bits in an array of ``shape`` for each key, by the SplitMix64 hash of a counter."""
    counter = np.arange(1, np.prod(shape, dtype=int) + 1, dtype="uint64") + np.uint64(stream << 40)
    x = keys.astype("uint64")[:, None] + counter * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(multiplier)
    return (x ^ (x >> np.uint64(31))).reshape(len(keys), *shape)
