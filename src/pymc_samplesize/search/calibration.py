"""Finds the thresholds at which a study's looks spend a given type I error."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import chdtri, ndtr, ndtri

from pymc_samplesize import arguments, tuning
from pymc_samplesize.criteria.base import Criterion
from pymc_samplesize.laws.sample import Sample, binomial_error
from pymc_samplesize.posteriors.base import cornish_fisher
from pymc_samplesize.search.solver import Solver
from pymc_samplesize.sizes import Looks

type Spending = str | Sequence[float]

_SMOOTH_STUDIES = 18
_MOST_SMOOTH_LOOKS = 50
# With fewer studies beyond a threshold, a count cannot place it.
_LEAST_COUNTED = 20
_LEAST_CHECKED = 1e-6


@dataclass(frozen=True)
class Calibration:
    alpha: float
    spending: Spending

    @classmethod
    def of(cls, alpha: Any, spending: Any) -> Self | None:
        if alpha is None:
            if spending is not None:
                raise ValueError("spending needs an alpha to spend, such as alpha=0.025.")
            return None
        if arguments.share("alpha", alpha) >= 0.5:
            raise ValueError(f"alpha is a type I error, such as 0.025, and cannot be {alpha!r}.")
        if isinstance(spending, str | None):
            if spending not in (None, "pocock", "obrien-fleming"):
                raise ValueError(f'spending must be "pocock", "obrien-fleming" or a list, not {spending!r}.')
            return cls(float(alpha), spending or "obrien-fleming")
        spent = np.array(arguments.each(arguments.positive, "spending", spending))
        if (np.diff(spent) <= 0).any() or not np.isclose(spent[-1], [alpha, 1]).any():
            raise ValueError("A list for spending gives the error spent up to each look, so it must rise to alpha.")
        return cls(float(alpha), tuple((spent * alpha / spent[-1]).tolist()))

    def guide(self, criterion: Criterion) -> Criterion:
        """The criterion with about the threshold of one look."""
        if not criterion.is_probability:
            return criterion
        return criterion.doubted(1 - self.alpha / _sides(criterion))

    def thresholds(
        self, null: Solver, criterion: Criterion, looks: Looks, datasets: int
    ) -> tuple[tuple[float, ...], float]:
        """For each look, and for a study that has only the last.

        Futility plays no part, so that a study which goes on despite it still keeps its error.
        """
        if not isinstance(self.spending, str) and len(self.spending) != len(looks.at):
            raise ValueError(f"spending has {len(self.spending)} values, but there are {len(looks.at)} looks.")
        guide = self.guide(criterion)
        # The fits must be sound about as far into the tail as each look's threshold will lie.
        rough = self._spent(np.array(looks.at) / looks.at[-1], _sides(guide)).clip(_LEAST_CHECKED)
        goals = [[replace(self, alpha=x).guide(criterion)] for x in rough.tolist()]
        samples = null.reseeded().at_looks(looks, datasets, goals)
        events = np.array([sample.progress[:, 1].mean() for sample in samples])
        information = np.array(looks.at) if np.isnan(events).any() else events
        fractions = (information / information[-1]).clip(1e-3)
        with np.errstate(all="ignore"):
            scores = -np.log(np.column_stack([x.law(guide).noiseless.max(axis=1) for x in samples]).clip(1e-300))
            many = self._smoothed(samples, scores, guide, fractions)
        if many is None:
            if self.alpha * len(scores) < _LEAST_COUNTED:
                raise ValueError(
                    f"alpha={self.alpha:g} needs at least datasets={math.ceil(_LEAST_COUNTED / self.alpha):,}."
                )
            many = scores
        bars = np.r_[self._bars(many, fractions, _sides(guide)), _exceeded_by(many[:, -1], int(self.alpha * len(many)))]
        *each, alone = criterion.threshold_of(np.exp(-bars.clip(max=8))).tolist()
        return tuple(each), alone

    def _spent(self, fractions: np.ndarray, sides: int) -> np.ndarray:
        """Up to each look. With one threshold for all, that is known only to be at most alpha."""
        if self.spending == "obrien-fleming":
            # Lan and DeMets (1983).
            return 2 * sides * ndtr(ndtri(self.alpha / sides / 2) / np.sqrt(fractions))
        return np.full(len(fractions), self.alpha) if self.spending == "pocock" else np.array(self.spending)

    def _smoothed(
        self, samples: Sequence[Sample], scores: np.ndarray, criterion: Criterion, fractions: np.ndarray
    ) -> np.ndarray | None:
        """Many scores from a smooth law, which reaches tails that the studies cannot. None if they contradict it."""
        claim = criterion.claim
        if claim is None or claim.is_by_odds or len(claim.edges) > 1 or len(samples) > _MOST_SMOOTH_LOOKS:
            return None
        elements = np.flatnonzero(criterion.applies_to(samples[0].labels))
        if len(elements) > 1 or len(np.unique(scores[:, -1])) < len(scores) / 10 or not (scores.std(axis=0) > 0).all():
            return None
        signs = np.ones(scores.shape)
        if claim.is_two_sided:
            signs = np.sign([x.posterior().above(claim.edges[0])[:, elements[0]] - 0.5 for x in samples]).T
        many = _like(signs * scores)
        many = np.abs(many) if claim.is_two_sided else many
        bars = self._bars(many, fractions, _sides(criterion))
        gap = abs((scores > bars).any(axis=1).mean() - self.alpha)
        return many if gap < tuning.SURE_SIDE * binomial_error(self.alpha, len(scores)) else None

    def _bars(self, scores: np.ndarray, fractions: np.ndarray, sides: int) -> np.ndarray:
        """The lowest scores that few enough studies exceed."""
        if self.spending == "pocock":
            return np.full(len(fractions), _exceeded_by(scores.max(axis=1), int(self.alpha * len(scores))))
        bars, going = [], np.ones(len(scores), bool)
        for column, share in zip(scores.T, self._spent(fractions, sides), strict=True):
            bars.append(_exceeded_by(column[going], int(share * len(scores)) - int((~going).sum())))
            going &= column <= bars[-1]
        return np.array(bars)


def _sides(criterion: Criterion) -> int:
    return 2 if criterion.claim and criterion.claim.is_two_sided else 1


def _exceeded_by(scores: np.ndarray, count: int) -> float:
    return 1e-9 - float(np.partition(-scores, max(count, 0))[max(count, 0)])


def _like(scores: np.ndarray) -> np.ndarray:
    """Many more rows, with these columns' correlations and first four moments.

    Large-sample theory makes each column standard Normal. Departures from that are kept in so far as noise cannot
    explain them, by a James-Stein rule.
    """
    from scipy.stats import qmc

    count, looks = scores.shape
    standard = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    correlation = standard.T @ standard / count
    moments = (
        scores.mean(axis=0),
        np.log(scores.std(axis=0)),
        (standard**3).mean(axis=0),
        (standard**4).mean(axis=0) - 3,
    )
    kept = []
    for power, (x, variance) in enumerate(zip(moments, (1, 0.5, 6, 24), strict=True), start=1):
        distance = count / variance * x @ np.linalg.pinv(correlation**power, hermitian=True) @ x
        kept.append(x * max(0, 1 - (chdtri(looks, 0.02) / max(distance, 1e-9)) ** 2))
    values, vectors = np.linalg.eigh(correlation)
    even = qmc.Sobol(looks, rng=0).random_base2(_SMOOTH_STUDIES + (looks < 8)).clip(1e-12)
    normal = ndtri(even) @ (vectors * np.sqrt(values.clip(0)))[:, ::-1].T
    return kept[0] + np.exp(kept[1]) * cornish_fisher(normal, kept[2], kept[3])
