"""Fitted studies of one size."""

from dataclasses import dataclass

import numpy as np

from pymc_samplesize.criteria import Criterion
from pymc_samplesize.engines.fits import Fits
from pymc_samplesize.laws.sample import Sample
from pymc_samplesize.posteriors.base import Posterior


@dataclass(kw_only=True)
class FittedSample(Sample):
    fits: Fits

    @classmethod
    def join(cls, pieces: list["FittedSample"]) -> "FittedSample":
        truth, weights = (np.concatenate([getattr(x, name) for x in pieces]) for name in ("truth", "weights"))
        return cls(labels=pieces[0].labels, truth=truth, weights=weights, fits=Fits.join([x.fits for x in pieces]))

    def first(self, count: int) -> "FittedSample":
        if count >= len(self):
            return self
        known = {criterion: (values[:count], noise[:count]) for criterion, (values, noise) in self.statistics.items()}
        return FittedSample(
            labels=self.labels,
            truth=self.truth[:count],
            weights=self.weights[:count],
            fits=self.fits[:count],
            statistics=known,
        )

    def posterior(self) -> Posterior:
        return self.fits.posterior()

    def ranks(self) -> np.ndarray:
        """A thinned study has only its quantiles to give them."""
        rank = self.fits.rank
        return np.where(np.isnan(rank), self.posterior().below(self.truth), rank) if np.isnan(rank).any() else rank

    def _values_and_noise(self, criterion: Criterion) -> tuple[np.ndarray, np.ndarray]:
        """The two halves of a fit have twice its noise, so twice the bias that noise gives a curved statistic."""
        values, first, second = (criterion.values(self.fits.posterior(half), self.labels) for half in (0, -1, 1))
        unbiasing = np.nan_to_num(2 * values / (first + second), nan=1, posinf=1).clip(0.5, 2)
        return values * unbiasing, np.nan_to_num(((first - second) / 2 * unbiasing) ** 2, posinf=0)
