"""Interval, assurance and custom criteria in closed form, against sums over every outcome and plain simulation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import pymc_samplesize as pss
from pymc_samplesize.posteriors import exact

SEEDED = settings(max_examples=25, deadline=None, derandomize=True, database=None)
SHAPES = st.floats(0.3, 4) | st.floats(4, 3e6)


def shortest(law, level):
    lengths = lambda p: law.ppf(p + level) - law.ppf(p)  # noqa: E731
    inner = optimize.minimize_scalar(lengths, bounds=(0, 1 - level), options={"xatol": 1e-12}).fun
    return min(inner, lengths(0), lengths(1 - level))


@SEEDED
@given(a=SHAPES, b=st.floats(1.01, 3e6), level=st.floats(0.3, 0.995), is_beta=st.booleans())
def test_shortest_intervals_match_an_optimiser(a, b, level, is_beta):
    ours, law = (
        (exact.BetaPosterior(a, b), stats.beta(a, b))
        if is_beta
        else (exact.GammaPosterior(a, b), stats.gamma(a, scale=1 / b))
    )
    length = ours.length(level)
    assert length == pytest.approx(shortest(law, level), rel=1e-6)
    assert ours.missed(float(length)) == pytest.approx(1 - level, rel=1e-5)
    assert length <= ours.length(level, "eti") * (1 + 1e-9)


def last_failure(chances, probability):
    return int(np.flatnonzero(np.r_[True, np.array(chances) < probability])[-1])


@SEEDED
@given(
    truth=st.sampled_from([stats.beta(30, 40), stats.beta(90, 100), 0.4, 0.5]),
    claim=st.sampled_from(
        [{"above": 0.25}, {"below": 0.7}, {"within": (0.2, 0.7)}, {"outside": (0.1, 0.25)}, {"outside": 0.22}]
    ),
    posterior_prob=st.sampled_from([0.8, 0.95]),
    probability=st.floats(0.5, 0.9),
)
def test_assurance_on_a_sawtooth_matches_every_size(truth, claim, posterior_prob, probability):
    criterion, chances = pss.Assurance(**claim, posterior_prob=posterior_prob, probability=probability), []
    for n in range(1, 330):
        s = np.arange(n + 1)
        low, high = stats.beta.cdf(
            np.array([criterion.claim.edges[0], criterion.claim.edges[-1]])[:, None], 2 + s, 3 + n - s
        )
        outside = np.maximum(low, 1 - low) if len(criterion.claim.edges) == 1 else 1 - high + low
        sure = {"above": 1 - low, "below": low, "within": high - low, "outside": outside}[criterion.claim.side]
        masses = stats.binom.pmf(s, n, truth) if np.isscalar(truth) else stats.betabinom.pmf(s, n, *truth.args)
        chances.append(masses @ (sure > posterior_prob))
    plan = pss.BernoulliDesign(2, 3, design_prior=truth).sample_size(criterion)
    assert plan.n == last_failure(chances, probability) + 1 < 300
    assert plan.success_probability == pytest.approx(chances[plan.n - 1], abs=1e-9)
    if (first := 1 + int(np.argmax(np.array(chances) >= probability))) < plan.n:
        assert f"first holds at n = {first}," in plan.notes[-1]


def test_rare_events_have_long_teeth():
    n = pss.PoissonDesign(1, 1, design_prior=2e-5).sample_size(pss.Assurance(below=6e-5)).n
    sizes = np.arange(n - 1, 3 * n)
    most = (stats.gamma.cdf(6e-5, 1 + np.arange(40)[:, None], scale=1 / (1 + sizes)) > 0.95).sum(axis=0) - 1
    holds = stats.poisson.cdf(most, 2e-5 * sizes) >= 0.8
    assert not holds[0]
    assert holds[1:].all()


def test_the_worst_outcome_of_a_proportion():
    worst = [max(shortest(stats.beta(2 + s, 7 + n - s), 0.95) for s in range(n + 1)) for n in range(28, 36)]
    assert pss.BernoulliDesign(2, 7).sample_size(pss.WOC(0.3)).n == 28 + np.argmax(np.array(worst) <= 0.3) > 28
    for design in (pss.PoissonDesign(2, 1), pss.ExponentialDesign(2, 1), pss.NormalDesign(alpha=3, beta=1, prior_n=1)):
        with pytest.raises(pss.Unreachable, match=r"probability=0\.95"):
            design.sample_size(pss.WOC(0.3))


def raw_posteriors(family, n, count=200_000):
    rng = np.random.default_rng(0)
    if family == "normal":
        sigma = stats.invgamma(6, scale=8).rvs(count, random_state=rng) ** 0.5
        y = rng.normal(0.5, sigma / 2**0.5)[:, None] + sigma[:, None] * rng.normal(size=(count, n))
        squares = 2 + n * y.var(axis=1) + 2 * n / (2 + n) * (y.mean(axis=1) - 0.5) ** 2
        design = pss.NormalDesign(
            alpha=2, beta=1, prior_n=2, prior_mean=0.5, design_prior={"variance": stats.invgamma(6, scale=8)}
        )
        return design, stats.t(4 + n, (1 + y.sum(axis=1)) / (2 + n), np.sqrt(squares / (4 + n) / (2 + n)))
    rate, truth = rng.gamma(9, 0.1, count), stats.gamma(9, scale=0.1)
    if family == "poisson":
        return pss.PoissonDesign(2, 1, design_prior=truth), stats.gamma(2 + rng.poisson(n * rate), scale=1 / (1 + n))
    return pss.ExponentialDesign(2, 1, design_prior=truth), stats.gamma(2 + n, scale=1 / (1 + rng.gamma(n, 1 / rate)))


@pytest.mark.parametrize("family", ["normal", "poisson", "exponential"])
def test_separate_design_priors_match_plain_simulation(family):
    design, law = raw_posteriors(family, 20)
    lengths, doubt = law.ppf(0.95) - law.ppf(0.05), law.cdf(0.6)
    expected = {
        pss.ALC(1, 0.9, kind="eti"): lengths.mean(),
        pss.WOC(1, 0.9, 0.8, kind="eti"): np.quantile(lengths, 0.8),
        pss.Assurance(above=0.6): np.mean(doubt < 0.05),
        pss.Assurance(within=(0.2, 1.3), posterior_prob=0.8): np.mean(law.cdf(1.3) - law.cdf(0.2) > 0.8),
        pss.Statistic(lambda x: x.below(0.6), 1, k=1): doubt.mean() + doubt.std(),
    }
    assert [design.achievable(20, each).item() for each in expected] == pytest.approx(
        list(expected.values()), abs=0.004
    )


def test_a_custom_statistic_under_both_reductions_equals_the_built_in_ones():
    for design in (pss.PoissonDesign(6.25, 2.5), pss.NormalDesign(alpha=6, beta=5, prior_n=1)):
        assert (
            design.sample_size(pss.Statistic(lambda x: x.variance, 0.01, k=2)).n == design.sample_size(pss.VPVC(0.1)).n
        )
        own = pss.Statistic(lambda x: x.sd, 0.1003, probability=0.9)
        assert design.sample_size(own).n == design.sample_size(pss.Precision(0.1003)).n


def test_several_criteria_name_the_one_that_binds():
    design = pss.NormalDesign(sigma=1, prior_sd=1e6, design_prior=0.3)
    goals = [pss.ALC(0.5), pss.Assurance(above=0), pss.APVC(0.21)]
    plan = design.sample_size(goals)
    assert (plan.n, plan.n_by_criterion, plan.criterion) == (69, (62, 69, 23), goals[1])
    assert plan.success_probability == pytest.approx(stats.norm.cdf(0.3 * 69**0.5 - stats.norm.ppf(0.95)))
    assert plan.summary()["binds"].tolist() == [False, True, False]
    assert "Binding:   Assurance(above=0" in str(plan)


def test_assurance_above_its_ceiling_is_refused():
    with pytest.raises(pss.Unreachable, match=r"ceiling is 69\.1%"):
        pss.NormalDesign(sigma=1, prior_sd=1, prior_mean=0.5).sample_size(pss.Assurance(above=0))


def test_multiples_and_budgets():
    design = pss.BernoulliDesign(1, 1, design_prior=stats.beta(16, 24))
    for multiple in (4, 5, 7):
        sizes = np.arange(multiple, 100, multiple)
        passes = design.achievable(sizes, pss.Assurance(above=0.2)).values >= 0.8
        assert (
            design.sample_size(pss.Assurance(above=0.2), multiple_of=multiple).n
            == sizes[np.flatnonzero(~passes)[-1] + 1]
        )
    plan = pss.NormalDesign(sigma=2, prior_sd=1).sample_size(pss.APVC(0.1), cost=3, budget=290)
    assert (plan.n, plan.cost, plan.achieved) == (96, 288, pytest.approx(0.2))
    assert "budget does not meet" in plan.notes[0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pss.Assurance(), "exactly one"),
        (lambda: pss.Assurance(above=0, below=1), "exactly one"),
        (lambda: pss.Assurance(within=(1, -1)), "lower < upper"),
        (lambda: pss.Assurance(above=0, probability=80), "90% as 0.9"),
        (lambda: pss.ALC(-1), "greater than 0"),
        (lambda: pss.ALC(1, kind="hpd"), "hdi"),
        (lambda: pss.Statistic(abs, 1, k=2, probability=0.5), "not both"),
        (lambda: pss.PoissonDesign(2, 1).sample_size(pss.Statistic(lambda x: -x.sd, 1)), "smaller is better"),
        (lambda: pss.PoissonDesign(2, 1).sample_size(pss.ALC(1, target="slope")), "targets are"),
        (lambda: pss.PoissonDesign(2, 1).sample_size(pss.ALC(1), budget=10), "needs a cost"),
        (lambda: pss.PoissonDesign(2, 1).sample_size(pss.ALC(1), cost=20, budget=10), "smallest study"),
        (lambda: pss.PoissonDesign(2, 1).sample_size([pss.Assurance(above=1), pss.Assurance(below=1)]), "ceiling"),
    ],
)
def test_impossible_requests(make, message):
    with pytest.raises(ValueError, match=message):
        make()
