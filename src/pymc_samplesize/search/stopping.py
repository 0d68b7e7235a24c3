"""Applies a stopping rule to studies that are looked at as they grow."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymc_samplesize import arguments
from pymc_samplesize.criteria import Assurance, Criterion
from pymc_samplesize.errors import ModelError, Unreachable
from pymc_samplesize.laws.sample import Sample
from pymc_samplesize.results import characteristics
from pymc_samplesize.results.characteristics import binomial_error
from pymc_samplesize.results.sequential import OUTCOMES, Sequential
from pymc_samplesize.search.solver import Request, Solver

# A fixed plan this many times the last look is no rival to it.
_FURTHEST = 20


@dataclass(frozen=True)
class StoppingRule:
    criteria: tuple[Criterion, ...]
    futility: float | Criterion | None
    prob: float
    datasets: int | None

    def __post_init__(self) -> None:
        if self.futility is None or isinstance(self.futility, Criterion):
            return
        if self.claim is None:
            raise ValueError(
                "A number for futility needs an Assurance, whose claim it gives up on. Give a criterion instead."
            )
        if arguments.share("futility", self.futility) >= self.claim.posterior_prob:
            raise ValueError(f"futility={self.futility} must be below posterior_prob={self.claim.posterior_prob}.")

    @property
    def claim(self) -> Assurance | None:
        return next((each for each in self.criteria if isinstance(each, Assurance)), None)

    def _is_futile(self, sample: Sample) -> np.ndarray:
        if isinstance(self.futility, Criterion):
            return sample.met([self.futility]).all(axis=1)
        if self.futility is None or self.claim is None:
            return np.zeros(len(sample), bool)
        return ~sample.met([dataclasses.replace(self.claim, posterior_prob=self.futility)]).all(axis=1)

    def run(self, solver: Solver, sizes: Sequence[int]) -> tuple[Sequence[Sample], np.ndarray, np.ndarray]:
        """The studies at each look, the look at which each stops, and its position in ``OUTCOMES``."""
        judged = [*self.criteria, *([self.futility] if isinstance(self.futility, Criterion) else [])]
        samples = solver.looks(sizes, self.datasets, judged)
        met = np.array([sample.met(self.criteria).all(axis=1) for sample in samples])
        stops = met | np.array([*map(self._is_futile, samples[:-1]), np.ones(met.shape[1], bool)])
        look = stops.argmax(axis=0)
        return samples, look, np.where(met[look, np.arange(len(look))], 0, np.where(look < len(sizes) - 1, 1, 2))


def sequential(
    given: Callable[[Any], Solver], rule: StoppingRule, looks: Any, truth: Mapping[str, Any] | None
) -> Sequential:
    import xarray as xr

    solver, sizes = given(truth), arguments.each(arguments.count, "looks", looks)
    if sizes != sorted(set(sizes)):
        raise ValueError(f"looks must be rising sizes, each counted from the start of the study, not {looks!r}.")
    try:
        fixed_n = given(None).plan(Request(rule.criteria, 0.02, _FURTHEST * sizes[-1] if np.ndim(looks) else 10**8)).n
    except (Unreachable, ModelError):
        if not np.ndim(looks):
            raise
        fixed_n = None
    if fixed_n and not np.ndim(looks):
        count = min(sizes[0], fixed_n)
        sizes = np.ceil(fixed_n * np.arange(1, count + 1) / count).astype(int).tolist()
    with np.errstate(all="ignore"):
        samples, look, outcome = rule.run(solver, sizes)
        truths, count = samples[0].truth, len(look)
        estimate, ranks = np.empty((2, *truths.shape))
        for i, sample in enumerate(samples):
            estimate[look == i], ranks[look == i] = sample.posterior().mean[look == i], sample.ranks()[look == i]
        met = np.broadcast_to((outcome == 0)[:, None], truths.shape)
        figures = characteristics.characteristics(rule.criteria, solver.labels, truths, met, estimate, ranks, rule.prob)
        null_rate = _type_one_error(given, rule, sizes, truth)
    chances = (
        np.bincount(look * len(OUTCOMES) + outcome, minlength=len(sizes) * len(OUTCOMES)).reshape(len(sizes), -1)
        / count
    )
    coords = {"n": sizes, "outcome": list(OUTCOMES), "se": (("n", "outcome"), binomial_error(chances, count))}
    return Sequential(
        stopping=xr.DataArray(chances, coords, ("n", "outcome"), name="stopping"),
        unit=solver.unit,
        datasets=count,
        expected_n=float(np.take(sizes, look).mean()),
        expected_n_se=float(np.take(sizes, look).std() / np.sqrt(count)),
        success_probability=float(met.mean()),
        success_se=float(binomial_error(met.mean(), count)),
        fixed_n=fixed_n,
        characteristics=characteristics.table(figures, solver.labels),
        type_one_error=null_rate,
        type_one_error_se=None if null_rate is None else float(binomial_error(null_rate, count)),
    )


def _type_one_error(
    given: Callable[[Any], Solver], rule: StoppingRule, sizes: list[int], truth: Mapping[str, Any] | None
) -> float | None:
    solver, claim = given(None), rule.claim
    name = solver.scalar_named(solver.labels[0])
    if (
        claim is None
        or name is None
        or len(claim.edges) > 1
        or len(solver.labels) > 1
        or not isinstance(truth, dict | None)
    ):
        return None
    try:
        return float(np.mean(rule.run(given({**(truth or {}), name: claim.edges[0]}), sizes)[2] == 0))
    # The threshold lies on the edge of the support, or beyond it.
    except ValueError:
        return None
