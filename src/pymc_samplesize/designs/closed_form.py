"""Designs whose sample sizes are exact. They need neither PyMC nor JAX."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_samplesize import arguments
from pymc_samplesize.checking import conjugate as checks
from pymc_samplesize.conjugate.bernoulli import Bernoulli
from pymc_samplesize.conjugate.exponential import Exponential
from pymc_samplesize.conjugate.family import Family
from pymc_samplesize.conjugate.hyperparameters import with_hyperparameters
from pymc_samplesize.conjugate.laws import TIE, ExactLaw
from pymc_samplesize.conjugate.limit import ExactLimit
from pymc_samplesize.conjugate.normal import KnownSigma, UnknownSigma
from pymc_samplesize.conjugate.poisson import Poisson
from pymc_samplesize.conjugate.search import LARGEST_EXACT, Search, passes, prior_passes, scan_law
from pymc_samplesize.conjugate.stated import library_of, read_distribution
from pymc_samplesize.conjugate.subsamples import Subsamples, observations
from pymc_samplesize.criteria import APVC, Criterion
from pymc_samplesize.designs.base import BaseDesign
from pymc_samplesize.designs.grid import NOTHING, Grid, binomial_error
from pymc_samplesize.errors import ModelError, Unreachable
from pymc_samplesize.results import advice, labelled
from pymc_samplesize.results.check import Check
from pymc_samplesize.results.coverage import Coverage
from pymc_samplesize.results.plan import Plan

if TYPE_CHECKING:
    import xarray as xr

    from pymc_samplesize.model.recognise import Recognised

PLAN_DATASETS = 1000
SUBSAMPLES = 4096
POSTERIOR_DRAWS = 1000


class ClosedFormDesign(BaseDesign):
    """A conjugate family as a design."""

    def __init__(
        self,
        family: Family,
        design_prior: Any,
        random_seed: arguments.Seed,
        *,
        observed: str = "y",
        unit: str = "observations",
        pilot_rows: int = 0,
    ):
        self._family = _exact(family, _by_name(family, design_prior))
        self._entropy = arguments.entropy(random_seed)
        self._observed, self._unit, self._pilot_rows = observed, unit, pilot_rows

    def _sample_size(self, criterion: Criterion, rtol: float, max_n: int) -> Plan:
        family, relative = self._family, criterion.relative
        if reason := family.why_infinite(criterion.moments, relative):
            raise Unreachable("\n".join([reason, *self._prior_notes(criterion, np.inf)]))
        scan = scan_law(family, relative)
        search = Search(criterion, scan)
        n = search.size(max_n)
        if n is None:
            limit = min(max_n, LARGEST_EXACT)
            needed = max(search.rough_size, limit + 1)
            reached = criterion.level(self._law([limit], relative)).item()
            notes = self._prior_notes(criterion, needed)
            raise advice.past_limit(criterion, family.target, limit, needed, reached, notes)

        on_average = APVC(criterion.eps, relative=relative)
        if family.why_infinite(on_average.moments, relative):
            n_apvc = None
        else:
            n_apvc = n if criterion == on_average else Search(on_average, scan).size(max_n)
        return Plan(
            criterion=criterion,
            target=family.target,
            n=n,
            n_interval=(n, n),
            n_apvc=n_apvc,
            unit=self._unit,
            sizes={self._observed: n},
            success_probability=self._law([n], relative).below(criterion.bound).clip(0, 1).item(),
            success_se=0.0,
            engine="exact",
            diagnostics={},
            checks=f"none needed: the {family.label} model has a closed form",
            notes=(*self._prior_notes(criterion, n), *self._early_notes(criterion, search.first_pass(), n)),
            make_interval_length=partial(checks.expected_length, family, n),
            make_kl_sizes=partial(checks.kl_sizes, family, criterion),
            make_simulations=partial(self._simulate, n, PLAN_DATASETS, {}),
        )

    def _law(self, sizes: list[int], relative: bool = False) -> ExactLaw:
        return ExactLaw(self._family, np.array(sizes, dtype=float), relative)

    def _early_notes(self, criterion: Criterion, first: int, n: int) -> list[str]:
        notes = [advice.PRIOR_SUFFICES] if prior_passes(self._family, criterion) else []
        if first < n:
            notes.append(
                f"The criterion first holds at n = {first:,}, but fails again at n = {n - 1:,}. "
                f"From n = {n:,} it keeps holding."
            )
        return notes

    def _prior_notes(self, criterion: Criterion, needed: float) -> list[str]:
        """Warn where the design prior's extremes, and not the values it expects, decide the size."""
        family = self._family
        priors = {name: family.design[name] for name in family.influential(criterion.relative)}
        drivers = [name for name, prior in priors.items() if not prior.fixed]
        if not drivers:
            return []
        typical = {name: prior.typical for name, prior in priors.items()}
        at_typical = family.with_design(typical)
        if at_typical.why_infinite(criterion.moments, criterion.relative):
            return []
        notes = [
            f"Do not rely on this result. The design prior of {name!r} spreads over so many orders of "
            "magnitude that most studies drawn from it are like no real one, and the size that they need "
            "can be far too small or far too large."
            for name in drivers
            if priors[name].diffuse
        ]
        # One evaluation spares most plans a second search.
        threshold = min(needed, LARGEST_EXACT) // advice.VAGUE_RATIO
        if not notes and (threshold < 1 or not passes(at_typical, criterion, threshold)):
            return []
        typical_n = Search(criterion, scan_law(at_typical, criterion.relative)).rough_size
        if notes or needed / typical_n >= advice.VAGUE_RATIO:
            notes.append(advice.vague_prior(drivers, typical, typical_n, self._pilot_rows))
        return notes

    def _precision(self, sizes: list[int], datasets: int | None) -> "xr.Dataset":
        law, no_error = self._law(sizes), np.zeros(len(sizes))
        figures = np.stack([law.mean(), law.sd(), no_error, no_error], axis=1)
        return labelled.precision_table(sizes, [self._family.target], figures[..., None])

    def check(self, data: Any, *, prob: float = 0.95, monitored: bool = False, n: int | None = None) -> Check:
        """Set the exact credible interval for these observations beside the KL region. See ``pss.check``."""
        values = observations(self._family, data, self._observed)
        planned = None if n is None else arguments.count("n", n)
        return checks.check_data(self._family, values, arguments.share("prob", prob), monitored, planned)

    def _coverage(
        self, n: int, extra: Sequence[Mapping[str, Any]], prob: float, looks: int, datasets: int, required: float
    ) -> Coverage:
        family, points = self._family, checks.true_values(self._family, extra)
        found, count = checks.coverages(family, n, points, prob, looks > 1, datasets, self._entropy)
        values = [point[family.target] for point in points]
        return Coverage(family.target, n, values, found, count, required, n if looks > 1 else 1)

    def _limit(self) -> ExactLimit:
        return ExactLimit(self._family)

    def _success_rate(
        self, sizes: list[int], goals: Sequence[Criterion], truth: Any, data: Any, datasets: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        rates = self._rates([(self._family, n) for n in sizes], goals, truth, data, datasets or SUBSAMPLES)
        if np.isnan(rates[0]).any():
            raise advice.too_few_rows(max(sizes), len(observations(self._family, data, self._observed)))
        return rates

    def _rates(
        self, studies: list[tuple[Family, int]], goals: Sequence[Criterion], truth: Any, data: Any, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each family and size, and each goal. NaN where the data have too few rows."""
        rates = np.full((len(studies), len(goals)), np.nan)
        if data is None:
            points = _points(self._family, truth, self._entropy)
            for row, (family, n) in zip(rates, studies, strict=True):
                laws = [ExactLaw(_exact(family, point), np.array([n * 1.0]), goals[0].relative) for point in points]
                row[:] = [np.mean([law.below(goal.bound) for law in laws]).clip(0, 1) for goal in goals]
            return rates, 0 * rates if len(points) == 1 else binomial_error(rates, len(points))
        values = observations(self._family, data, self._observed)
        sizes = [n for _, n in studies if n <= len(values)]
        subsamples = Subsamples(values, sizes, count, np.random.default_rng(self._entropy))
        for row, (family, n) in zip(rates, studies, strict=True):
            if n <= len(values):
                with np.errstate(all="ignore"):
                    statistic = goals[0].statistic(*subsamples.posteriors(family, n))
                row[:] = [np.mean(statistic < goal.bound * (1 - TIE)) for goal in goals]
        return rates, binomial_error(rates, count)

    def _sensitivity(
        self, criterion: Criterion, grid: Grid, truth: Any, data: Any, rtol: float, max_n: int
    ) -> list[Sequence[float]]:
        families = [with_hyperparameters(self._family, cell) for cell in grid]
        return self.across(families, criterion, truth, data, max_n)

    def across(
        self, families: Sequence[Family | None], criterion: Criterion, truth: Any, data: Any, max_n: int
    ) -> list[Sequence[float]]:
        """The size under each of some families like this design's, and its success rate."""
        studies = {
            i: (family, n)
            for i, family in enumerate(families)
            if family
            and not family.why_infinite(criterion.moments, criterion.relative)
            and (n := Search(criterion, scan_law(family, criterion.relative)).size(max_n))
        }
        rates, errors = self._rates(list(studies.values()), [criterion], truth, data, SUBSAMPLES // 2)
        rows = {
            i: (n, 0, *figures) for (i, (_, n)), *figures in zip(studies.items(), rates.flat, errors.flat, strict=True)
        }
        return [rows.get(i, NOTHING) for i in range(len(families))]

    def _simulate(self, n: int, datasets: int, truth: Mapping[str, Any]) -> "xr.DataTree":
        family = self._family.with_design(_by_name(self._family, truth))
        with np.errstate(all="ignore"):
            studies = family.draw(n, datasets, np.random.default_rng(self._entropy).spawn(4))
        if not np.isfinite(studies.mean).all():
            uncertain = [name for name in family.influential(False) if not family.design[name].fixed]
            raise ModelError(
                f"Draws from the design prior of {advice.listed(uncertain or [family.target])} overflow. "
                "State the values that you expect with design_prior= or truth=."
            )
        summaries = {
            "truth": studies.truth[family.target],
            "mean": studies.mean,
            "variance": studies.variance,
        }
        return labelled.simulation_tree(
            n=n,
            targets=[family.target],
            truth=studies.truth,
            summaries={name: values[:, None] for name, values in summaries.items()},
            statistics={"engine": np.full(datasets, "exact")},
        )


class PoissonDesign(ClosedFormDesign):
    """Plan for the ``rate`` of Poisson counts, under a Gamma prior.

    Parameters
    ----------
    alpha, beta : float
        The shape and rate of the prior, as in ``pm.Gamma``.
    design_prior : float, distribution or dict, optional
        The true rate, or a SciPy, PreliZ or PyMC Gamma distribution for it. By default, the prior.
    random_seed : int or numpy.random.Generator, optional
        Keys ``simulate``. Sizes do not depend on it.

    Examples
    --------
    >>> import pymc_samplesize as pss
    >>> pss.PoissonDesign(6.25, 2.5).sample_size(pss.VPVC(eps=0.1)).n
    447
    """

    def __init__(self, alpha: float, beta: float, *, design_prior: Any = None, random_seed: arguments.Seed = None):
        super().__init__(Poisson(target="rate", **_positive(alpha=alpha, beta=beta)), design_prior, random_seed)


class ExponentialDesign(ClosedFormDesign):
    """Plan for the ``rate`` of Exponential waiting times, under a Gamma prior.

    Parameters
    ----------
    alpha, beta : float
        The shape and rate of the prior, as in ``pm.Gamma``.
    design_prior : float, distribution or dict, optional
        The true rate, or a SciPy, PreliZ or PyMC Gamma distribution for it. By default, the prior.
    random_seed : int or numpy.random.Generator, optional
        Keys ``simulate``. Sizes do not depend on it.

    Examples
    --------
    >>> import pymc_samplesize as pss
    >>> pss.ExponentialDesign(5, 10).sample_size(pss.VPVC(eps=0.03)).n
    946
    """

    def __init__(self, alpha: float, beta: float, *, design_prior: Any = None, random_seed: arguments.Seed = None):
        family = Exponential(target="rate", **_positive(alpha=alpha, beta=beta))
        super().__init__(family, design_prior, random_seed)


class BernoulliDesign(ClosedFormDesign):
    """Plan for the success probability ``p`` of yes-or-no trials, under a Beta prior.

    Parameters
    ----------
    alpha, beta : float
        The shapes of the prior, as in ``pm.Beta``.
    design_prior : float, distribution or dict, optional
        The true probability, or a SciPy, PreliZ or PyMC Beta distribution for it. By default, the prior.
    random_seed : int or numpy.random.Generator, optional
        Keys ``simulate``. Sizes do not depend on it.

    Examples
    --------
    >>> import pymc_samplesize as pss
    >>> pss.BernoulliDesign(2, 38).sample_size(pss.VPVC(eps=0.007)).n
    2088
    """

    def __init__(self, alpha: float, beta: float, *, design_prior: Any = None, random_seed: arguments.Seed = None):
        super().__init__(Bernoulli(target="p", **_positive(alpha=alpha, beta=beta)), design_prior, random_seed)


class NormalDesign(ClosedFormDesign):
    """Plan for the ``mean`` of Normal measurements, whose ``variance`` is known or has a prior.

    Give either ``sigma`` and ``prior_sd``, or ``alpha``, ``beta`` and ``prior_n``.

    Parameters
    ----------
    sigma, prior_sd : float
        The known SD of one measurement, and the SD of the Normal prior of the mean.
    alpha, beta, prior_n : float
        The variance is InverseGamma(alpha, beta), and given it the mean is Normal with variance
        ``variance / prior_n``.
    prior_mean : float
        The centre of the prior of the mean.
    design_prior : float, distribution or dict, optional
        Numbers, or SciPy, PreliZ or PyMC distributions of the priors' families, for ``"mean"`` and
        ``"variance"``. An unknown variance must be given a number if the mean is given at all.
    random_seed : int or numpy.random.Generator, optional
        Keys ``simulate``. Sizes do not depend on it.

    Examples
    --------
    >>> import pymc_samplesize as pss
    >>> pss.NormalDesign(alpha=6, beta=50, prior_n=1).sample_size(pss.VPVC(eps=0.23)).n
    375
    """

    def __init__(
        self,
        *,
        sigma: float | None = None,
        prior_sd: float | None = None,
        alpha: float | None = None,
        beta: float | None = None,
        prior_n: float | None = None,
        prior_mean: float = 0.0,
        design_prior: Any = None,
        random_seed: arguments.Seed = None,
    ):
        options = {"sigma": sigma, "prior_sd": prior_sd, "alpha": alpha, "beta": beta, "prior_n": prior_n}
        given = _positive(**{name: value for name, value in options.items() if value is not None})
        prior_mean = arguments.finite("prior_mean", prior_mean)
        family: Family
        if given.keys() == {"sigma", "prior_sd"}:
            worth = (given["sigma"] / given["prior_sd"]) ** 2
            family = KnownSigma(target="mean", prior_mean=prior_mean, prior_n=worth, sigma=given["sigma"])
        elif given.keys() == {"alpha", "beta", "prior_n"}:
            family = UnknownSigma(target="mean", nuisance="variance", prior_mean=prior_mean, **given)
        else:
            raise TypeError(
                "NormalDesign takes sigma and prior_sd if the SD is known, or alpha, beta and prior_n if it "
                f"is not. It was given {', '.join(given) or 'none of them'}."
            )
        super().__init__(family, design_prior, random_seed)


def closed_form_design(recognised: "Recognised", random_seed: arguments.Seed) -> ClosedFormDesign:
    """The design for a recognised PyMC model, in that model's names."""
    return ClosedFormDesign(
        recognised.family,
        None,
        random_seed,
        observed=recognised.observed,
        unit=f"{recognised.counts} of {recognised.observed}",
        pilot_rows=recognised.observed_rows if recognised.counts == "rows" else 0,
    )


def _points(family: Family, truth: Any, entropy: int) -> list[dict[str, Any]]:
    """``truth`` as one design prior, or as a sample of points from a posterior."""
    if "posterior" not in getattr(truth, "children", ()):
        return [_by_name(family, truth)]
    posterior = truth["posterior"]
    if not (names := [name for name in family.analysis if name in posterior]):
        raise ModelError(f"The posterior has none of {list(family.analysis)}.")
    at = np.random.default_rng(entropy).integers(posterior[names[0]].size, size=POSTERIOR_DRAWS)
    return [{name: posterior[name].values.flat[i] for name in names} for i in at]


def _exact(family: Family, stated: Mapping[str, Any]) -> Family:
    family = family.with_design(stated)
    family.require_exact()
    return family


def _positive(**values: Any) -> dict[str, Any]:
    return {name: arguments.positive(name, value) for name, value in values.items()}


def _by_name(family: Family, stated: Any) -> dict[str, Any]:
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
    from pymc_samplesize.model.recognise import read_dist

    return read_dist(value)
