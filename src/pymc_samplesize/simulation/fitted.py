"""Fitted studies of one size."""

from dataclasses import dataclass, replace

import numpy as np

from pymc_samplesize.criteria import Criterion
from pymc_samplesize.engines.fits import Fits
from pymc_samplesize.laws.sample import Sample
from pymc_samplesize.posteriors.base import Posterior
from pymc_samplesize.posteriors.expectations import Expectation


@dataclass(kw_only=True)
class FittedSample(Sample):
    fits: Fits
    expectations: tuple[Expectation, ...]

    @classmethod
    def join(cls, pieces: list["FittedSample"]) -> "FittedSample":
        truth, weights = (np.concatenate([getattr(x, name) for x in pieces]) for name in ("truth", "weights"))
        return replace(pieces[0], truth=truth, weights=weights, fits=Fits.join([x.fits for x in pieces]), statistics={})

    def first(self, count: int) -> "FittedSample":
        if count >= len(self):
            return self
        known = {criterion: (values[:count], noise[:count]) for criterion, (values, noise) in self.statistics.items()}
        return replace(
            self, truth=self.truth[:count], weights=self.weights[:count], fits=self.fits[:count], statistics=known
        )

    def posterior(self) -> Posterior:
        return self.fits.posterior(0, self.expectations)

    def diagnostics(self) -> dict[str, np.ndarray]:
        kept = {name: getattr(self.fits, name) for name in ("engine", "ess", "pareto_k", "r_hat", "divergences")}
        return kept | {"passed": self.fits.ok, "variance_mcse": np.sqrt(self.fits.noise)}

    @property
    def progress(self) -> np.ndarray:
        return self.fits.progress.astype(float)

    def ranks(self) -> np.ndarray:
        return self.fits.rank

    def _values_and_noise(self, criterion: Criterion) -> tuple[np.ndarray, np.ndarray]:
        """The two halves of a fit have twice its noise, so twice the bias that noise gives a curved statistic."""
        values, first, second = (
            criterion.values(self.fits.posterior(half, self.expectations), self.labels) for half in (0, -1, 1)
        )
        unbiasing = np.nan_to_num(2 * values / (first + second), nan=1, posinf=1).clip(0.5, 2)
        return values * unbiasing, np.nan_to_num(((first - second) / 2 * unbiasing) ** 2, posinf=0)
