"""Answers from a conjugate family. They need neither PyMC nor JAX."""

import copy
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pymc_samplesize import advice
from pymc_samplesize.checking import conjugate as checks
from pymc_samplesize.conjugate.distributions.stated import library_of, read_distribution
from pymc_samplesize.conjugate.families.base import Family, SufficientStatistics
from pymc_samplesize.conjugate.families.hyperparameters import with_hyperparameters
from pymc_samplesize.conjugate.families.subsamples import Subsamples, observations
from pymc_samplesize.conjugate.laws.limit import ExactLimit
from pymc_samplesize.conjugate.laws.outcomes import OutcomeLaw
from pymc_samplesize.conjugate.laws.variance import TIE, ExactLaw
from pymc_samplesize.conjugate.search import sizing
from pymc_samplesize.conjugate.search.size import law_at
from pymc_samplesize.criteria import Assurance, Criterion, Together
from pymc_samplesize.designs.grid import NOTHING, Grid
from pymc_samplesize.errors import ModelError
from pymc_samplesize.laws.sample import ExactSample
from pymc_samplesize.results import labelled
from pymc_samplesize.results.characteristics import binomial_error
from pymc_samplesize.results.coverage import Coverage
from pymc_samplesize.results.plan import Plan
from pymc_samplesize.search.solver import Request, Solver, versions
from pymc_samplesize.sizes import Costing
from pymc_samplesize.wording import listed

if TYPE_CHECKING:
    import xarray as xr

_PLAN_DATASETS = 4000
_SUBSAMPLES = 4096
_POSTERIOR_DRAWS = 1000
_USUAL_DATASETS = 100_000
_MOST_POSTERIORS = 10**7


class ExactSolver(Solver):
    """``pilot_rows`` counts the model's rows if they could be real data, and ``after_pilot`` says that they are."""

    def __init__(
        self,
        family: Family,
        entropy: int,
        observed: str = "y",
        unit: str = "observations",
        pilot_rows: int = 0,
        after_pilot: bool = False,
    ) -> None:
        self.family, self.observed, self.unit, self._entropy = family, observed, unit, entropy
        self._pilot_rows, self._after_pilot = pilot_rows, after_pilot
        self.labels, self.scalars = [family.target], list(family.analysis)

    def given(self, truth: Any) -> Self:
        other = copy.copy(self)
        other.family = self.family.with_design(by_name(self.family, truth))
        vars(other).pop("asymptotics", None)
        return other

    def plan(self, request: Request) -> Plan:
        family, criteria = self.family, request.criteria
        for each in criteria:
            each.applies_to(self.labels)
        costing = Costing(request.cost, request.multiple_of, [self.observed])
        if request.budget is None:
            found = [sizing.Sizing(family, each, request.max_n, self._pilot_rows) for each in criteria]
            binding = max(found, key=lambda each: each.n)
            n = sizing.in_multiples(found, costing.multiples[self.observed], request.max_n)
            criterion, needs, notes = binding.criterion, [each.n for each in found], binding.notes(self._after_pilot)
            makers: dict[str, Any] = {"n_apvc": binding.on_average}
        else:
            costing.refuse_small(request.budget)
            n = costing.most(self.observed, {}, request.budget, request.max_n)
            shortfalls = [each.shortfall(self._law(each, n)).item() for each in criteria]
            criterion, needs, makers = criteria[int(np.argmax(shortfalls))], [n] * len(criteria), {}
            notes = [advice.over_budget(criterion, self.achieved(n, criterion)[0])] if max(shortfalls) >= 1 else []
        makers |= {
            "achieved": lambda: self.achieved(n, criterion)[0],
            "interval_length": partial(checks.expected_length, family, n),
            "kl_sizes": partial(checks.kl_sizes, family, criterion),
            "protection": partial(self.protection, criterion),
            "description": self._description,
            "simulations": partial(self.simulate, n, _PLAN_DATASETS, criterion),
            "curve": partial(self._curve, criterion, n),
            "study": partial(self.study, n),
            "solver": lambda: self,
        }
        return Plan(
            criteria=criteria,
            n_by_criterion=tuple(needs),
            criterion=criterion,
            target=family.target,
            binding_target=family.target,
            n=n,
            n_interval=(n, n),
            unit=self.unit,
            sizes={self.observed: n},
            allocation={} if request.cost is None else {self.observed: n},
            cost=None if request.cost is None else costing({self.observed: n}),
            budget=request.budget,
            success_probability=self.exact_chance(n, criteria),
            success_se=0.0,
            ceiling=self.ceiling(criterion).item() if isinstance(criterion, Assurance) else None,
            engine="exact",
            diagnostics={},
            checks=f"none needed: the {family.label} model has a closed form",
            notes=tuple(notes),
            seed=self._entropy,
            makers=makers,
        )

    def _description(self) -> dict[str, Any]:
        family = self.family
        stated = "\n".join(f"{name} ~ {prior}" for name, prior in family.stated.items())
        after = "\n(These priors hold the pilot's data.)" * self._after_pilot
        model = f"{family.in_words(self.observed)}{after}"
        return {"model": model, "design_prior": stated, "priors_agree": not stated, "versions": versions()}

    def _law(self, criterion: Criterion, n: Any) -> ExactLaw | OutcomeLaw:
        self.family.require_exact()
        criterion.applies_to(self.labels)
        sizing.refuse_infinite(self.family, criterion, self._pilot_rows)
        return law_at(self.family, criterion, n)

    def achieved(self, n: int, criterion: Criterion) -> tuple[float, float]:
        return criterion.achieved(self._law(criterion, n)), 0.0

    def ceiling(self, criterion: Assurance) -> np.ndarray:
        return sizing.ceiling(self.family, criterion)

    def exact_chance(self, n: int, criteria: Sequence[Criterion]) -> float:
        self.family.require_exact()
        goal = criteria[0] if len(criteria) == 1 else Together(tuple(criteria))
        return law_at(self.family, goal, n).below(goal.bound).clip(0, 1).item()

    def _curve(self, criterion: Criterion, n: int) -> "xr.Dataset":
        is_slow = self.family.has_squares and isinstance(self._law(criterion, n), OutcomeLaw)
        sizes = np.unique(
            np.r_[n, np.linspace(n / 4, max(2 * n, 8), 12 if is_slow else 71).round().clip(1)].astype(int)
        )
        laws = [self.looks([size], _PLAN_DATASETS)[0].law(criterion) for size in sizes.tolist()]
        exact = self._law(criterion, sizes)
        # An exact quantile of these statistics costs dozens of exact probabilities.
        if isinstance(exact, OutcomeLaw) and criterion.share not in (None, 1) and not isinstance(criterion, Assurance):
            figures = [(*law.with_error(criterion.achieved), law) for law in laws]
        else:
            figures = [(x, 0.0, law) for x, law in zip(criterion.figures(exact), laws, strict=True)]
        return labelled.curve_table(criterion, sizes.tolist(), figures)

    def precision(self, sizes: list[int], datasets: int | None) -> "xr.Dataset":
        law, no_error = ExactLaw(self.family, np.array(sizes, dtype=float)), np.zeros(len(sizes))
        figures = np.stack([law.mean(), law.sd(), no_error, no_error], axis=1)
        return labelled.precision_table(sizes, self.labels, figures[..., None])

    def _studies(self, sizes: Sequence[int], datasets: int) -> list[SufficientStatistics]:
        family, (for_truth, *streams) = self.family, np.random.default_rng(self._entropy).spawn(1 + len(sizes))
        with np.errstate(all="ignore"):
            truth = family.true_values(datasets, for_truth)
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

    def _sample(self, studies: SufficientStatistics) -> ExactSample:
        with np.errstate(all="ignore"):
            posterior = self.family.posterior(studies.n, studies.total[:, None], np.reshape(studies.squares, (-1, 1)))
        truth = studies.truth[self.family.target][:, None]
        return ExactSample(labels=self.labels, truth=truth, weights=np.ones(len(truth)), exact=posterior)

    def looks(
        self, sizes: Sequence[int], datasets: int | None, criteria: Sequence[Criterion] = ()
    ) -> list[ExactSample]:
        datasets = datasets or int(np.clip(5 * _USUAL_DATASETS // len(sizes), 2000, _USUAL_DATASETS))
        if len(sizes) > 1 and len(sizes) * datasets > _MOST_POSTERIORS:
            raise ValueError(f"The looks times the data sets can be at most {_MOST_POSTERIORS:,}. Use fewer of either.")
        return list(map(self._sample, self._studies(sizes, datasets)))

    def simulate(self, n: int, datasets: int, criterion: Criterion | None = None) -> "xr.DataTree":
        [studies] = self._studies([n], datasets)
        sample = self._sample(studies)
        with np.errstate(all="ignore"):
            summaries = {
                "truth": sample.truth,
                "mean": sample.exact.mean,
                "variance": sample.exact.variance,
                "rank": sample.ranks(),
            }
        return labelled.simulation_tree(
            n=n,
            targets=self.labels,
            truth=studies.truth,
            summaries=summaries | ({"statistic": criterion.shown(sample.law(criterion).values)} if criterion else {}),
            statistics={"weight": sample.weights, "engine": np.full(datasets, "exact")},
            priors_agree=not self.family.stated,
        )

    def study(self, n: int, index: int) -> "xr.DataTree":
        labelled.refuse_too_many_rows(n)
        [studies], rng = self._studies([n], index + 1), np.random.default_rng([self._entropy, 20, index])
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

    def coverage(
        self, n: int, extra: Sequence[Mapping[str, Any]], prob: float, looks: int, datasets: int, required: float
    ) -> Coverage:
        family, points = self.family, checks.true_values(self.family, extra)
        found, count = checks.coverages(family, n, points, prob, looks > 1, datasets, self._entropy)
        values = [point[family.target] for point in points]
        return Coverage(family.target, n, values, found, count, required, n if looks > 1 else 1)

    def _limit(self) -> ExactLimit:
        return ExactLimit(self.family)

    def success_rate(
        self, sizes: list[int], goals: Sequence[Criterion], truth: Any, data: Any, datasets: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        rates = self._rates([(self.family, n) for n in sizes], goals, truth, data, datasets or _SUBSAMPLES)
        if np.isnan(rates[0]).any():
            raise advice.too_few_rows(max(sizes), len(observations(self.family, data, self.observed)))
        return rates

    def _rates(
        self, studies: list[tuple[Family, int]], goals: Sequence[Criterion], truth: Any, data: Any, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each family and size, and each goal. NaN where the data have too few rows."""
        rates = np.full((len(studies), len(goals)), np.nan)
        if data is None:
            points = _points(self.family, truth, self._entropy)
            for row, (family, n) in zip(rates, studies, strict=True):
                families = [with_exact_design(family, point) for point in points]
                row[:] = [
                    np.mean([law_at(x, goal, n).below(goal.bound) for x in families]).clip(0, 1) for goal in goals
                ]
            return rates, 0 * rates if len(points) == 1 else binomial_error(rates, len(points))
        values = observations(self.family, data, self.observed)
        sizes = [n for _, n in studies if n <= len(values)]
        subsamples = Subsamples(values, sizes, count, np.random.default_rng(self._entropy))
        for row, (family, n) in zip(rates, studies, strict=True):
            if n <= len(values):
                with np.errstate(all="ignore"):
                    posteriors = subsamples.posteriors(family, n)
                    row[:] = [np.mean(goal.statistic(posteriors) < goal.bound * (1 - TIE)) for goal in goals]
        return rates, binomial_error(rates, count)

    def sensitivity(self, request: Request, grid: Grid, truth: Any, data: Any) -> list[Sequence[float]]:
        return self.across([with_hyperparameters(self.family, cell) for cell in grid], request, truth, data)

    def across(
        self, families: Sequence[Family | None], request: Request, truth: Any, data: Any
    ) -> list[Sequence[float]]:
        """The size under each of some families like this design's, and its success rate."""
        [criterion] = request.criteria
        studies = {
            i: (family, n)
            for i, family in enumerate(families)
            if family and (n := sizing.size_or_none(family, criterion, request.max_n))
        }
        rates, errors = self._rates(list(studies.values()), [criterion], truth, data, _SUBSAMPLES // 2)
        rows = {
            i: (n, 0, *figures) for (i, (_, n)), *figures in zip(studies.items(), rates.flat, errors.flat, strict=True)
        }
        return [rows.get(i, NOTHING) for i in range(len(families))]


def _points(family: Family, truth: Any, entropy: int) -> list[dict[str, Any]]:
    """``truth`` as one design prior, or as a sample of points from a posterior."""
    if "posterior" not in getattr(truth, "children", ()):
        return [by_name(family, truth)]
    posterior = truth["posterior"]
    if not (names := [name for name in family.analysis if name in posterior]):
        raise ModelError(f"The posterior has none of {list(family.analysis)}.")
    at = np.random.default_rng(entropy).integers(posterior[names[0]].size, size=_POSTERIOR_DRAWS)
    return [{name: posterior[name].values.flat[i] for name in names} for i in at]


def with_exact_design(family: Family, stated: Mapping[str, Any]) -> Family:
    family = family.with_design(stated)
    family.require_exact()
    return family


def by_name(family: Family, stated: Any) -> dict[str, Any]:
    """What the user stated, by parameter, with PyMC distributions already read."""
    if stated is None:
        return {}
    if isinstance(stated, Mapping):
        return {name: _without_pymc(value) for name, value in stated.items()}
    value = _without_pymc(stated)
    names = list(family.analysis)
    if len(names) > 1:
        names = [name for name in names if type(family.analysis[name]) is type(read_distribution(value))]
    if not names:
        example = ", ".join(f'"{name}": ...' for name in family.analysis)
        raise ValueError(f"Say which parameter the design prior is for: design_prior={{{example}}}.")
    return {names[0]: value}


def _without_pymc(value: Any) -> Any:
    if library_of(value) != "pytensor":
        return value
    from pymc_samplesize.model.read.recognise import read_dist

    return read_dist(value)
