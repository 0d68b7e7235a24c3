"""The exact laws against enumeration, exact fractions, adaptive quadrature and raw simulated rows."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import integrate, stats

import pymc_samplesize as pss
from pymc_samplesize.conjugate.distributions import counts
from pymc_samplesize.conjugate.distributions.priors import Beta
from pymc_samplesize.conjugate.laws.variance import ExactLaw


def law_of(design, n, relative=False):
    return ExactLaw(design._family, np.array([float(n)]), relative)


def close(expected, rel=1e-9):
    return pytest.approx(expected, rel=rel, abs=0)


def check_discrete(law, values, mass):
    mean = mass @ values
    assert law.mean().item() == close(mean)
    assert law.sd().item() == close(np.sqrt(mass @ (values - mean) ** 2))
    order = np.argsort(values)
    for probability in (0.1234, 0.8765):
        quantile = values[order][np.searchsorted(np.cumsum(mass[order]), probability)]
        assert law.quantile(probability).item() == close(quantile)
        for bound in quantile * (1 - 1e-10), quantile * (1 + 1e-10):
            assert law.below(bound).item() == pytest.approx(mass[values < bound].sum(), abs=1e-10)


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("n", [1, 7, 190, 230, 3000])
@pytest.mark.parametrize("prior", [0.02, 0.5, 0.97, (1, 1), (0.3, 0.01), (2, 38), (900, 300)])
def test_bernoulli(prior, n, relative):
    fixed, s = np.isscalar(prior), np.arange(n + 1)
    design = pss.BernoulliDesign(0.4, 3, design_prior=prior if fixed else stats.beta(*prior))
    mean, variance = stats.beta.stats(0.4 + s, 3 + n - s)
    mass = stats.binom.pmf(s, n, prior) if fixed else stats.betabinom.pmf(s, n, *prior)
    check_discrete(law_of(design, n, relative), variance / mean**2 if relative else variance, mass)


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("n", [1, 12, 400])
@pytest.mark.parametrize("prior", [0.003, 2.5, (0.05, 0.5), (6.25, 2.5), (900, 30)])
def test_poisson(prior, n, relative):
    fixed, s = np.isscalar(prior), np.arange(50_000)
    design = pss.PoissonDesign(0.4, 3, design_prior=prior if fixed else stats.gamma(prior[0], 0, 1 / prior[1]))
    mass = stats.poisson.pmf(s, n * prior) if fixed else stats.nbinom.pmf(s, prior[0], prior[1] / (prior[1] + n))
    check_discrete(law_of(design, n, relative), 1 / (0.4 + s) if relative else (0.4 + s) / (3 + n) ** 2, mass)


def rising(x, k):
    return math.prod((x + i for i in range(k)), start=Fraction(1))


@pytest.mark.parametrize("n", [3, 10**8, 10**13])
@pytest.mark.parametrize(("a", "b"), [(2, 38), (10**9, 10**9)])
def test_bernoulli_moments_do_not_cancel(a, b, n):
    def pairs(i, j):
        """E[S falling i times (n - S) falling j]."""
        return math.perm(n, i + j) * rising(a, i) * rising(b, j) / rising(a + b, i + j)

    first = 1 + n + pairs(1, 1)
    square = pairs(2, 2) + pairs(2, 1) + pairs(1, 2) + pairs(1, 1)
    second = (1 + n) ** 2 + 2 * (1 + n) * pairs(1, 1) + square
    scale = (n + 2) ** 2 * (n + 3)
    law = law_of(pss.BernoulliDesign(1, 1, design_prior=stats.beta(a, b)), n)
    assert law.mean().item() == close(float(first / scale), 1e-13)
    assert law.sd().item() == close(math.sqrt((second - first**2) / scale**2), 1e-13)


@pytest.mark.parametrize("n", [1, 4, 50, 10**8, 10**13])
@pytest.mark.parametrize(("a", "b"), [(0.001, 0.001), (0.7, 1e-6), (5, 10), (1e6, 3)])
def test_exponential_moments_match_the_beta_law(a, b, n):
    law = law_of(pss.ExponentialDesign(a, b), n)
    a, b = Fraction(a), Fraction(b)
    first, second = (((a + n) / b**2) ** k * rising(a, 2 * k) / rising(a + n, 2 * k) for k in (1, 2))
    assert law.mean().item() == close(float(first), 2e-13)
    assert law.sd().item() == close(math.sqrt(second - first**2))


@pytest.mark.parametrize("n", [10**8, 10**12])
def test_relative_moments_at_large_n_match_the_delta_method(n):
    law = law_of(pss.PoissonDesign(1, 1, design_prior=3), n, relative=True)
    assert law.mean().item() == close(-math.expm1(-3 * n) / (3 * n), 1e-12)
    assert law.sd().item() == close((3 * n) ** -1.5, 10 / n + 1e-9)


@pytest.mark.parametrize("count", [0, 3, 1000, 3 * 10**7, 10**8 - 2])
def test_beta_binomial_chance_at_large_n(count):
    n = 10**8
    chance = counts.successes_at_most(Beta.of(2, 1), np.array([float(n)]), np.array([float(count)]))
    assert chance.item() == pytest.approx((count + 1) * (count + 2) / ((n + 1) * (n + 2)), abs=1e-13)


def test_few_events_in_many_trials_keep_their_digits():
    n, p = 1e8, 3e-8
    expected = math.exp((n - 1) * math.log1p(-p)) * (1 - p + n * p)
    chance = counts.successes_at_most(Beta.at("p", p), np.array([n]), np.array([1.0]))
    assert chance.item() == pytest.approx(expected, abs=1e-14)


@pytest.mark.parametrize("n", [2, 5, 300])
@pytest.mark.parametrize("relative", [False, True])
def test_normal_chance_matches_adaptive_quadrature(n, relative):
    design_prior = {"mean": 4, "variance": 2}
    design = pss.NormalDesign(alpha=3, beta=5, prior_n=2, prior_mean=1, design_prior=design_prior)
    bound = design.simulate(n, truth=design_prior).posterior_summary.variance.median().item() / 9**relative

    def given(z):
        y = 4 + z * math.sqrt(2 / n)
        allowed = bound * ((2 + n * y) / (2 + n)) ** (2 * relative) * (4 + n) * (2 + n)
        return stats.norm.pdf(z) * stats.chi2.cdf((allowed - 10 - 2 * n / (2 + n) * (y - 1) ** 2) / 2, n - 1)

    expected = integrate.quad(given, -8, 8, epsabs=1e-10, epsrel=0, limit=200)[0]
    assert law_of(design, n, relative).below(bound).item() == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("n", [1, 2, 9])
@pytest.mark.parametrize(
    "design_prior",
    [
        {},
        {"variance": 3},
        {"variance": stats.invgamma(12, 0, 70)},
        {"variance": 3, "mean": stats.norm(-2, 1.5)},
    ],
)
def test_normal_matches_raw_rows(design_prior, n):
    rng, size = np.random.default_rng(0), 200_000
    variance = design_prior.get("variance", stats.invgamma(9, 0, 20))
    variance = np.full(size, variance) if np.isscalar(variance) else variance.rvs(size, rng)
    mean = design_prior.get("mean", stats.norm(1, np.sqrt(variance / 2))).rvs(size, rng)
    y = rng.normal(mean, np.sqrt(variance), (n, size))
    centre = (2 + y.sum(0)) / (2 + n)
    u2 = (20 + (2 + (y**2).sum(0) - (2 + n) * centre**2) / 2) / ((9 + n / 2 - 1) * (2 + n))

    design = pss.NormalDesign(alpha=9, beta=20, prior_n=2, prior_mean=1, design_prior=design_prior)
    assert law_of(design, n).mean().item() == pytest.approx(u2.mean(), abs=4 * u2.std() / size**0.5)
    assert law_of(design, n).sd().item() == close(u2.std(), 0.03)
    for relative, values in [(False, u2), (True, u2 / centre**2)]:
        chance = law_of(design, n, relative).below(np.quantile(values, 0.8)).item()
        assert chance == pytest.approx(0.8, abs=4 * math.sqrt(0.16 / size))
