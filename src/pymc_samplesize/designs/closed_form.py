"""Designs whose sample sizes are exact. They need neither PyMC nor JAX."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pymc_samplesize import arguments
from pymc_samplesize.checking import conjugate as checks
from pymc_samplesize.conjugate.families.base import Family
from pymc_samplesize.conjugate.families.bernoulli import Bernoulli
from pymc_samplesize.conjugate.families.exponential import Exponential
from pymc_samplesize.conjugate.families.hyperparameters import with_hyperparameters
from pymc_samplesize.conjugate.families.normal import KnownSigma, UnknownSigma
from pymc_samplesize.conjugate.families.poisson import Poisson
from pymc_samplesize.conjugate.families.subsamples import observations
from pymc_samplesize.designs.base import BaseDesign
from pymc_samplesize.designs.exact.solver import ExactSolver
from pymc_samplesize.designs.exact.stated import by_name, with_exact_design
from pymc_samplesize.designs.grid import Grid
from pymc_samplesize.results.check import Check
from pymc_samplesize.search.solver import Solver

if TYPE_CHECKING:
    import xarray as xr


class ClosedFormDesign(BaseDesign):
    """A conjugate family as a design."""

    def __init__(self, family: Family, design_prior: Any, random_seed: arguments.Seed):
        self._family = with_exact_design(family, by_name(family, design_prior))
        self._solver = ExactSolver(self._family, arguments.entropy(random_seed))

    def _cells(self, grid: Grid) -> Iterator[Sequence[Solver | None]]:
        families = (with_hyperparameters(self._family, cell) for cell in grid)
        yield [ExactSolver(family, self._solver.entropy) if family else None for family in families]

    def check(self, data: Any, *, prob: float = 0.95, monitored: bool = False, n: int | None = None) -> Check:
        """Set the exact credible interval for these observations beside the KL region. See ``pss.check``."""
        planned = None if n is None else arguments.count("n", n)
        values = observations(self._family, data, "y")
        return checks.check_data(self._family, values, arguments.share("prob", prob), monitored, planned)

    def track(self, data: Any, *, prob: float = 0.95, n: int | None = None) -> "xr.Dataset":
        """Give the credible interval after each observation, beside the KL sequence, which holds at all times.

        The sequence is narrowest near the planned size ``n``. ``pss.plot`` draws the result.
        """
        planned = None if n is None else arguments.count("n", n)
        return checks.track(self._family, observations(self._family, data, "y"), arguments.share("prob", prob), planned)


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


def _positive(**values: Any) -> dict[str, Any]:
    return {name: arguments.positive(name, value) for name, value in values.items()}
