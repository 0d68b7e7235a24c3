"""The solver for a conjugate family."""

import copy
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pymc_samplesize import progress
from pymc_samplesize.checking import conjugate as checks
from pymc_samplesize.conjugate.families.base import Family, SufficientStatistics
from pymc_samplesize.conjugate.families.subsamples import Subsamples, observations
from pymc_samplesize.conjugate.laws.limit import ExactLimit
from pymc_samplesize.conjugate.laws.outcomes import OutcomeLaw
from pymc_samplesize.conjugate.laws.variance import ExactLaw
from pymc_samplesize.conjugate.search import sizing
from pymc_samplesize.conjugate.search.size import law_at
from pymc_samplesize.criteria import Criterion, Together
from pymc_samplesize.designs.exact.solution import ExactSolution
from pymc_samplesize.designs.exact.stated import by_name
from pymc_samplesize.errors import ModelError
from pymc_samplesize.laws.limit import Limit
from pymc_samplesize.laws.sample import ExactSample
from pymc_samplesize.posteriors.prior import ExactPrior, TargetPrior
from pymc_samplesize.results import labelled
from pymc_samplesize.search.solver import RealData, Request, Solution, Solver
from pymc_samplesize.simulation.streams import Stream, other_entropy
from pymc_samplesize.wording import listed, versions

if TYPE_CHECKING:
    import xarray as xr

_SUBSAMPLES = 4096
_USUAL_DATASETS = 100_000
_MOST_POSTERIORS = 10**7


class ExactSolver(Solver):
    """``pilot_rows`` counts the model's rows if they could be real data.

    ``before_pilot`` is the family without them.
    """

    def __init__(
        self,
        family: Family,
        entropy: int,
        observed: str = "y",
        unit: str = "observations",
        pilot_rows: int = 0,
        before_pilot: Family | None = None,
    ) -> None:
        super().__init__(
            labels=[family.target],
            unit=unit,
            scalars=list(family.analysis),
            entropy=entropy,
            priors_agree=not family.stated,
            is_exact=True,
        )
        self.family, self.observed, self.pilot_rows = family, observed, pilot_rows
        self.after_pilot, self._first = before_pilot is not None, before_pilot or family
        self._draws: dict[str, np.ndarray] = {}
        self._data: RealData | None = None

    def given(self, truth: Any = None, data: RealData | None = None) -> Self:
        other = copy.copy(self)
        other._data, other.priors_agree = data, self.priors_agree and truth is None
        is_posterior = "posterior" in getattr(truth, "children", ())
        other.is_exact = self.is_exact and not (data or is_posterior)
        if not is_posterior:
            other.family = self.family.with_design(by_name(self.family, truth))
            return other
        posterior = truth["posterior"]
        other._draws = {name: posterior[name].values.ravel() for name in self.family.analysis if name in posterior}
        for name, draws in other._draws.items():
            for extreme in (draws.min(), draws.max()):
                self.family.with_design({name: extreme})
        if not other._draws:
            raise ModelError(f"The posterior has none of {list(self.family.analysis)}.")
        return other

    def solve(self, request: Request) -> Solution:
        return ExactSolution(self, request.ready_for(self))

    def reseeded(self) -> Self:
        other = copy.copy(self)
        other.entropy = other_entropy(self.entropy)
        return other

    def with_target_at(self, element: int, value: float) -> Self:
        return self.given({self.family.target: value})

    def description(self) -> dict[str, Any]:
        family = self.family
        stated = [
            f"{name} {'is fixed at' if x.fixed else '~'} {f'{x.typical:.4g}' if x.fixed else x}"
            for name, x in family.stated.items()
        ]
        after = "\n(These priors hold the pilot's data.)" if self.after_pilot else ""
        return {
            "model": f"{family.in_words(self.observed)}{after}",
            "design_prior": "\n".join(stated),
            "priors_agree": not stated,
            "is_fixed": all(prior.fixed for prior in family.design.values()),
            "versions": versions(),
        }

    def prior(self) -> TargetPrior:
        others = [name for name in self._first.analysis if name != self._first.target]
        with np.errstate(all="ignore"):
            return ExactPrior(self.labels, self._first.posterior(np.zeros(1), np.zeros(1)), *others)

    def law(self, criterion: Criterion, n: Any) -> ExactLaw | OutcomeLaw:
        progress.tick()
        self.family.require_exact()
        criterion.applies_to(self.labels)
        sizing.refuse_infinite(self.family, criterion, self.pilot_rows)
        return law_at(self.family, criterion, n)

    def measure(self, n: int, criterion: Criterion) -> tuple[float, float]:
        [criterion] = self.about([criterion])
        return criterion.achieved(self.law(criterion, n)), 0.0

    def moments(self, n: int, datasets: int | None) -> np.ndarray:
        law = ExactLaw(self.family, np.array([float(n)]))
        return np.array([law.mean(), law.sd(), [0], [0]])

    def ceiling(self, criterion: Criterion) -> np.ndarray:
        return sizing.ceiling(self.family, criterion)

    def chance(self, n: int, criteria: Sequence[Criterion], datasets: int | None) -> tuple[float, float]:
        if not self.is_exact:
            return super().chance(n, criteria, datasets)
        progress.tick()
        self.family.require_exact()
        criteria = self.about(criteria)
        goal = criteria[0] if len(criteria) == 1 else Together(tuple(criteria))
        return law_at(self.family, goal, n).below(goal.bound).clip(0, 1).item(), 0.0

    def _studies(self, sizes: Sequence[int], datasets: int) -> list[SufficientStatistics]:
        family, (for_truth, *streams, for_draws) = (
            self.family,
            np.random.default_rng(self.entropy).spawn(2 + len(sizes)),
        )
        with np.errstate(all="ignore"):
            truth = family.true_values(datasets, for_truth)
            if self._draws:
                at = for_draws.integers(min(map(len, self._draws.values())), size=datasets)
                truth |= {name: x[at] for name, x in self._draws.items()}
            steps = (
                family.study(b - a, truth, rng) for (a, b), rng in zip(pairwise([0, *sizes]), streams, strict=True)
            )
            found = list(accumulate(steps, SufficientStatistics.joined))
        if not (np.isfinite(found[-1].total) & np.isfinite(found[-1].squares)).all():
            uncertain = [name for name in family.influential(False) if not family.design[name].fixed]
            raise ModelError(
                f"Draws from the design prior of {listed(uncertain or [family.target])} overflow. "
                "State the values that you expect with design_prior= or truth=."
            )
        return found

    def _subsamples(self, data: RealData, n: int) -> SufficientStatistics:
        if data.prepared is None:
            values, rng = observations(self.family, data.rows, self.observed), np.random.default_rng(self.entropy)
            data.prepared = Subsamples(values, data.sizes, data.count or _SUBSAMPLES, rng)
        return data.prepared.at(n)

    def _sample(self, studies: SufficientStatistics) -> ExactSample:
        progress.tick()
        with np.errstate(all="ignore"):
            posterior = self.family.posterior(studies.n, studies.total[:, None], np.reshape(studies.squares, (-1, 1)))
        truth = studies.truth.get(self.family.target, np.nan * studies.total)[:, None]
        return ExactSample(
            labels=self.labels,
            truth=truth,
            weights=np.ones(len(truth)),
            exact=posterior,
            true_values=lambda: studies.truth,
        )

    def samples(
        self, sizes: Sequence[int], datasets: int | None, criteria: Sequence[Criterion] = ()
    ) -> list[ExactSample]:
        if self._data:
            return [self._sample(self._subsamples(self._data, n)) for n in sizes]
        datasets = datasets or int(np.clip(5 * _USUAL_DATASETS // len(sizes), 2000, _USUAL_DATASETS))
        if len(sizes) > 1 and len(sizes) * datasets > _MOST_POSTERIORS:
            raise ValueError(f"The looks times the data sets can be at most {_MOST_POSTERIORS:,}. Use fewer of either.")
        return list(map(self._sample, self._studies(sizes, datasets)))

    def study(self, n: int, index: int) -> "xr.DataTree":
        labelled.refuse_too_many_rows(n)
        [studies], rng = self._studies([n], index + 1), np.random.default_rng([self.entropy, Stream.STUDY, index])
        total, squares = float(studies.total[index]), float(np.ravel(studies.squares)[-1])
        after = self.family.updated(n, total, squares).without_design()
        draws = {name: x.reshape(4, -1) for name, x in after.true_values(4 * labelled.DRAWS, rng).items()}
        few = {name: x[:, : labelled.predictive_draws(n)].ravel() for name, x in draws.items()}
        return labelled.study_tree(
            posterior=draws,
            observed={self.observed: self.family.rows(n, total, squares, rng)},
            constants={},
            predictive={self.observed: self.family.predictive(few, n, rng).reshape(4, -1, n)},
            truth={name: x[index] for name, x in studies.truth.items()},
            attrs={"n": n, "dataset": index, "method": "exact"},
        )

    def spread_of_truths(self, extra: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        return checks.true_values(self.family, extra)

    def coverage(
        self, n: int, truth: Mapping[str, Any], prob: float, looks: int, datasets: int
    ) -> tuple[float, float, int | None, int]:
        """A watched study is looked at after every observation."""
        rate, count = checks.coverage(self.family, n, truth, prob, looks > 1, datasets, self.entropy)
        return truth[self.family.target], rate, count, n if looks > 1 else 1

    def limit(self) -> Limit:
        return ExactLimit(self.family)
