"""The search against a check of every n."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import pymc_samplesize as pss
from pymc_samplesize.conjugate.laws.variance import ExactLaw

quick = settings(max_examples=120, deadline=None, derandomize=True, database=None)
SIZES = np.arange(1.0, 401)


def spread(low, high):
    return st.floats(np.log(low), np.log(high)).map(lambda x: float(np.exp(x)))


def gammas(low, high):
    distribution = st.builds(lambda a, m: stats.gamma(a, scale=m / a), spread(0.2, 200), spread(low, high))
    return st.none() | spread(low, high) | distribution


shapes = spread(0.2, 200)
betas = st.none() | st.floats(0.01, 0.99) | st.builds(stats.beta, shapes, shapes)
normals = st.floats(-20, 20) | st.builds(stats.norm, st.floats(-20, 20), spread(0.1, 10))
variances = spread(0.1, 100) | st.builds(stats.invgamma, spread(2.1, 50), st.just(0), spread(0.1, 100))
normal_priors = {"prior_mean": st.floats(-20, 20)}
DESIGNS = {
    "poisson": st.builds(pss.PoissonDesign, shapes, shapes, design_prior=gammas(0.01, 20)),
    "bernoulli": st.builds(pss.BernoulliDesign, shapes, shapes, design_prior=betas),
    "exponential": st.builds(pss.ExponentialDesign, shapes, shapes, design_prior=gammas(0.01, 20)),
    "known sigma": st.builds(
        pss.NormalDesign,
        sigma=spread(0.5, 20),
        prior_sd=spread(0.1, 10),
        design_prior=normals,
        **normal_priors,
    ),
    "unknown sigma": st.builds(
        pss.NormalDesign,
        alpha=spread(2.1, 200),
        beta=shapes,
        prior_n=shapes,
        design_prior=st.fixed_dictionaries({}, optional={"variance": variances})
        | st.fixed_dictionaries({"variance": spread(0.1, 100), "mean": normals}),
        **normal_priors,
    ),
}


def check_against_every_size(design, criterion, holds):
    plan = design.sample_size(criterion, max_n=10**15)
    failing = np.flatnonzero(~holds) + 1
    last_failure = failing.max(initial=0)
    if plan.n <= len(holds):
        assert plan.n == last_failure + 1
        first = np.argmax(holds) + 1
        assert any(f"first holds at n = {first:,}," in note for note in plan.notes) == (first < plan.n)
    else:
        law = ExactLaw(design._family, np.array([plan.n - 1.0, plan.n]), criterion.relative)
        assert list(criterion.reduce(law) < criterion.bound) == [False, True]


@pytest.mark.parametrize("family", DESIGNS)
@quick
@given(data=st.data(), n=st.integers(1, 150), k=st.floats(0, 4), relative=st.booleans())
def test_moment_criteria(family, data, n, k, relative):
    design, relative = data.draw(DESIGNS[family]), relative and "sigma" not in family
    levels = pss.VPVC(1, k).reduce(ExactLaw(design._family, SIZES, relative))
    criterion = pss.VPVC(np.sqrt(levels[n - 1] * (1 - 1e-6)), k, relative=relative)
    check_against_every_size(design, criterion, levels < criterion.bound)


@pytest.mark.parametrize("family", DESIGNS)
@quick
@given(data=st.data(), n=st.integers(1, 150), probability=st.floats(0.03, 0.99), relative=st.booleans())
def test_precision(family, data, n, probability, relative):
    design = data.draw(DESIGNS[family])
    level = ExactLaw(design._family, np.array([float(n)]), relative).quantile(probability).item()
    criterion = pss.Precision(np.sqrt(level * (1 - 1e-6)), probability, relative=relative)
    chance = ExactLaw(design._family, SIZES, relative).below(criterion.bound)
    try:
        check_against_every_size(design, criterion, chance >= probability - 1e-12)
    except pss.Unreachable:
        assert ExactLaw(design._family, np.array([1e15]), relative).below(criterion.bound) < probability


@pytest.mark.parametrize("eps", [2e-5, 2.2e-5, 2.45e-5])
def test_wide_teeth_of_a_rare_event(eps):
    rate = 1e-4
    n = np.arange(1, 1_000_000)
    holds = stats.poisson.cdf(np.ceil(eps**2 * (1 + n) ** 2 - 1) - 1, rate * n) >= 0.9
    assert np.count_nonzero(np.diff(holds)) > 1
    check_against_every_size(pss.PoissonDesign(1, 1, design_prior=rate), pss.Precision(eps), holds)


def test_sawtooth_near_a_hundred_million():
    eps = 1.6e-5
    plan = pss.PoissonDesign(2, 150).sample_size(pss.Precision(eps), max_n=10**9)
    n = np.arange(plan.n - 1, plan.n + 20_000)
    holds = stats.nbinom.cdf(np.ceil(eps**2 * (150 + n) ** 2 - 2) - 1, 2, 150 / (150 + n)) >= 0.9
    assert plan.n > 10**8
    assert not holds[0]
    assert holds[1:].all()


def test_narrow_failure_where_the_posterior_mean_crosses_zero():
    design = pss.NormalDesign(sigma=1, prior_sd=0.01, prior_mean=10, design_prior=-7)
    criterion = pss.Precision(0.1, relative=True)
    holds = ExactLaw(design._family, np.arange(1.0, 50_000), True).below(criterion.bound) >= 0.9
    assert 0 < np.count_nonzero(~holds) < 1000
    check_against_every_size(design, criterion, holds)


def test_a_tie_does_not_meet_the_strict_inequality():
    assert pss.NormalDesign(sigma=1, prior_sd=1).sample_size(pss.APVC(0.1)).n == 100  # 1 / (1 + n)
    assert pss.ExponentialDesign(5, 10).sample_size(pss.APVC(0.1)).n == 25  # 0.3 / (6 + n)
    assert pss.ExponentialDesign(5, 10).sample_size(pss.Precision(0.1, relative=True)).n == 96  # 1 / (5 + n)
