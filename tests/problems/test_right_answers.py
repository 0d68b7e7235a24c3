"""The right answers themselves, against slower or better known routes."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats

from problems.generator import solved
from problems.kinds import KINDS, counts, unknown_sd
from problems.kinds.times import poisson_binomial
from problems.posteriors import Beta, BetaGap, GammaPower, LogGamma


def drafts_of(kind, count):
    return (solved(KINDS.index(kind) + turn * len(KINDS)) for turn in range(count))


@pytest.mark.parametrize("level", [0.8, 0.999])
@pytest.mark.parametrize(
    ("posterior", "law"),
    [
        (Beta(0.5, 40.0), stats.beta(0.5, 40)),
        (Beta(1.5, 40.0), stats.beta(1.5, 40)),
        (Beta(21.0, 1e7), stats.beta(21, 1e7)),
        (GammaPower(3.0, 2.0), stats.gamma(3, scale=0.5)),
        (GammaPower(6.0, 2.0, -1), stats.invgamma(6, scale=2)),
        (GammaPower(5.0, 4.0, -0.5), stats.gengamma(5, -2, scale=2)),
        (LogGamma(4.0, 1.0), stats.loggamma(4)),
    ],
)
def test_shortest_intervals_match_a_direct_search(posterior, law, level):
    best = optimize.minimize_scalar(
        lambda below: law.ppf(below + level) - law.ppf(below), bounds=(0, 1 - level), options={"xatol": 1e-12}
    )
    assert posterior.var == pytest.approx(law.var(), rel=1e-8, abs=0)
    assert posterior.length(level, "hdi") == pytest.approx(best.fun, rel=1e-5)
    assert 1 - posterior.coverage(best.fun) == pytest.approx(1 - level, rel=1e-4)


def test_the_gap_between_betas_matches_adaptive_quadrature():
    gap = BetaGap(Beta(np.array([[9.0]]), np.array([[40.0]])), Beta(np.array([1.0, 4.0]), np.array([48.0, 45.0])))
    right = integrate.quad(lambda p: stats.beta.cdf(p, 9, 40) * stats.beta.pdf(p, 4, 45), 0, 1)[0]
    assert gap.cdf(0)[0, 1] == pytest.approx(right)


def test_events_with_unequal_chances_match_scipy():
    chances = np.linspace(0.01, 0.3, 200)
    events, weights = poisson_binomial(chances)
    assert weights == pytest.approx(stats.poisson_binom(chances).pmf(events), abs=1e-10)


def test_t_tests_match_the_noncentral_t():
    checked = 0
    for draft, _, n in drafts_of(unknown_sd.t_test, 40):
        goal, truth = draft.goal, draft.truth
        if goal.claims and goal.side != "within" and "log_sd" in truth and np.isscalar(truth["effect"]):
            unit, df = {1: (1, n - 1), 2: (4, n - 2), 3: (4.5, n - 2)}[draft.step]
            shift, critical = (
                abs(truth["effect"]) / np.exp(truth["log_sd"]) * np.sqrt(n / unit),
                stats.t.ppf(goal.sure, df),
            )
            power = stats.nct.sf(critical, df, shift) + (goal.side == "outside") * stats.nct.sf(critical, df, -shift)
            assert goal.number(draft.studies(n)) == pytest.approx(power, abs=1e-6)
            checked += 1
    assert checked >= 3


def test_no_size_fails_past_the_answer_on_a_sawtooth():
    checked = 0
    for draft, number, n in drafts_of(counts.proportion, 25):
        if draft.goal.name in ("Assurance", "Precision") and n < 500:
            sizes = range(n - draft.step, 2 * n, draft.step)
            assert [m for m in sizes if draft.goal.slack(draft.studies(m), number) <= 0] == [n - draft.step]
            checked += 1
    assert checked >= 3
