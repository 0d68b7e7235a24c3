"""What a study asserts about the target, which the true values can bear out or not."""

from dataclasses import dataclass

import numpy as np

from pymc_samplesize.posteriors.expectations import Probability

SIDES = ("above", "below", "within", "outside")


@dataclass(frozen=True)
class Claim:
    """The target lies on one ``side`` of one edge or two. It is made where its probability exceeds ``threshold``.

    One that ``is_by_odds`` is made on a Bayes factor, so it can also be that the target is ``within`` one value.
    """

    side: str
    edges: tuple[float, ...]
    threshold: float
    is_by_odds: bool = False

    @property
    def is_two_sided(self) -> bool:
        return self.side == "outside" and len(self.edges) == 1

    @property
    def _is_about_a_point(self) -> bool:
        return self.is_by_odds and self.side in ("within", "outside") and len(self.edges) == 1

    @property
    def doubts(self) -> tuple[Probability, ...]:
        """The posterior probability that it is false. A two-sided claim has one for each direction."""
        low, high = self.edges[0], self.edges[-1]
        under, over = Probability(-np.inf, low), Probability(high, np.inf)
        if self.is_two_sided:
            return under, over
        if len(self.edges) == 2:
            return (Probability(low, high, outside=self.side == "within"),)
        return (under,) if self.side == "above" else (over,)

    def is_true(self, truth: np.ndarray) -> np.ndarray:
        under, over = truth < self.edges[0] - self._rounding, truth > self.edges[-1] + self._rounding
        inside = ~(under | over | (self._on_edge(truth) & (len(self.edges) == 2)))
        return {"above": over, "below": under, "within": inside, "outside": under | over}[self.side]

    @property
    def _rounding(self) -> float:
        # A true value comes back from the unconstrained scale a few digits off.
        return 1e-12 * max(*map(abs, self.edges), 1e-3 * self.is_by_odds)

    def _on_edge(self, truth: np.ndarray) -> np.ndarray:
        return (np.abs(truth[..., None] - self.edges) <= self._rounding).any(axis=-1)

    def ceiling(self, truth: np.ndarray) -> np.ndarray:
        """The assurance of an endless study, from draws of the true value along the first axis."""
        if self._is_about_a_point:
            return np.mean(self.is_true(truth), axis=0)
        by_chance = (1 - self.threshold) * (2 if self.is_two_sided else 1)
        return np.mean(self.is_true(truth) + by_chance * self._on_edge(truth), axis=0)

    def in_words(self, target: str) -> str:
        edges = " to ".join(f"{edge:g}" for edge in self.edges)
        if self._is_about_a_point:
            return f"{target} is {'not ' * self.is_two_sided}{edges}"
        return f"{target} is {'on one side of' if self.is_two_sided else self.side} {edges}"
