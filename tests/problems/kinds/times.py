"""Times to events. With D events in a total time T, a Gamma(a, b) prior on the rate becomes Gamma(a + D, b + T)."""

import numpy as np
import pymc as pm
from scipy import stats

from problems.drafts import Draft, draw_size, log_uniform, pick, tidy
from problems.goals import WIDTHS, draw_goal
from problems.kinds.counts import SIMULATE, draw_two_rates, place
from problems.posteriors import GammaPower, LogGamma, LogGammaRatio
from problems.studies import Gridded, Listed, at_scores, likely, scores


def waiting_times(rng):
    """Exponential or Gamma rows of known shape s. T is Gamma(n s), or under the model's prior b / (b + T) is Beta."""
    size, goal = draw_size(rng, 6, pick(rng, [200, 1e6])), draw_goal(rng, positive=True)
    shape, rate, power = pick(rng, [1, 1, 2, 3.5]), log_uniform(rng, 0.01, 10), pick(rng, [1, -1])
    own = not goal.claims and rng.random() < 0.5
    a = pick(rng, [8, 15] if own else [1, 2, 3])
    b = tidy(a / rate * rng.uniform(0.7, 1.4))
    place(goal, rate**power, rate**power / np.sqrt(size * shape))
    z = scores(721)[0]

    def build():
        with pm.Model() as model:
            hazard = pm.Gamma("rate", a, b)
            pm.Deterministic("scale", 1 / hazard)
            if shape == 1:
                pm.Exponential("y", hazard, observed=np.ones(3))
            else:
                pm.Gamma("y", shape, hazard, observed=np.ones(3))
        return model

    def studies(n):
        b_n = b / at_scores(stats.beta(a, n * shape), z) if own else b + at_scores(stats.gamma(n * shape), z) / rate
        return Gridded(GammaPower(a + n * shape, b_n, power), len(z))

    about = f"{'Exponential' if shape == 1 else f'Gamma({shape})'} times under Gamma({a}, {b})"
    truth = {} if own else {"rate": rate}
    return Draft(about, build, "rate" if power == 1 else "scale", goal, studies, size, 1, 3, truth, SIMULATE)


def one_hazard(rng, about, size, rate, events, upper, options):
    """The width of the log rate, and the rate's relative SD, depend on D alone. `events(n)` gives its distribution."""
    goal, flat = draw_goal(rng, WIDTHS, positive=True), rng.random() < 0.4
    relative = goal.options.get("relative")
    a = 0 if flat else pick(rng, [1, 2])

    def build():
        with pm.Model() as model:
            if flat:
                hazard = pm.Deterministic("rate", pm.math.exp(pm.Flat("log_rate")))
            else:
                hazard = pm.Gamma("rate", a, tidy(a / rate))
                pm.Deterministic("log_rate", pm.math.log(hazard))
            pm.Censored("y", pm.Exponential.dist(hazard), lower=None, upper=upper, observed=[upper / 2, upper])
        return model

    def studies(n):
        counts, weights = events(n)
        kept = a + counts > 0  # A flat prior needs an event. At the answer, about one study in 10**8 has none.
        return Listed((GammaPower if relative else LogGamma)(a + counts[kept], 1.0), weights[kept])

    truth = {"log_rate": float(np.log(rate))} if flat else {"rate": rate}
    about = f"{about}, {'flat in the log rate' if flat else f'Gamma prior of shape {a}'}"
    return Draft(about, build, "rate" if relative else "log_rate", goal, studies, size, 1, 2, truth, options)


def censored(rng):
    """One follow-up for all, so D is Binomial, with any dropout in its chance."""
    size, upper, lost = draw_size(rng, 40, 1e7), pick(rng, [1.0, 24.0, 365.0]), pick(rng, [0, 0, 0.15])
    rate = tidy(-np.log1p(-log_uniform(rng, 25, min(3000, 0.8 * size)) / size) / upper)
    chance = -np.expm1(-rate * upper) * (1 - lost)
    about = f"Exponential times censored at {upper}" + f", with dropout {lost}" * bool(lost)
    options = {"dropout": lost} if lost else {}
    return one_hazard(rng, about, size, rate, lambda n: likely(stats.binom(n, chance)), upper, options)


def poisson_binomial(chances):
    """The number of events in rows with chances under 0.4, from the series of its log generating function."""
    points = 2 * int(chances.sum()) + 64
    shift = np.exp(-2j * np.pi * np.arange(points) / points) - 1
    log, powers = np.zeros(points, complex), np.ones(len(chances))
    for order in range(1, 120):
        powers = powers * chances
        log -= powers.sum() * (-shift) ** order / order
        if powers.sum() * 2.0**order < 1e-13:
            break
    weights = np.fft.ifft(np.exp(log)).real
    return np.flatnonzero(weights > 1e-11), weights[weights > 1e-11]


def staggered_entry(rng):
    """Uniform follow-ups make D Binomial at their mean chance. Steady recruitment makes it Poisson-binomial."""
    if rng.random() < 0.5:
        size, (low, high) = draw_size(rng, 60, 1e7), pick(rng, [(180, 730), (30, 365)])
        rate = tidy(log_uniform(rng, 25, min(3000, 0.6 * size)) / size * 2 / (low + high))
        chance = 1 - np.exp(-rate * low) * -np.expm1(-rate * (high - low)) / (rate * (high - low))
        options = {"censoring": lambda n, rng: rng.uniform(low, high, n)}
        about = f"Exponential times followed for {low} to {high} days"
        return one_hazard(rng, about, size, rate, lambda n: likely(stats.binom(n, chance)), 365.0, options)

    size = draw_size(rng, 300, 50_000)
    daily = tidy(size / rng.uniform(200, 1000), 2)

    def follow_up(n):
        return 30 + np.arange(n) / daily

    rate = tidy(log_uniform(rng, 25, min(1000, 0.1 * size)) / follow_up(size).sum())
    options = {"censoring": lambda n, rng: follow_up(n)}
    about = f"Exponential times with {daily} recruits a day, until 30 days after the last"
    return one_hazard(
        rng, about, size, rate, lambda n: poisson_binomial(-np.expm1(-rate * follow_up(n))), 365.0, options
    )


def rare_deaths(rng):
    """A sum over both arms' Binomial D. Events are so rare that each T is its expectation to about 1 in 10**5."""
    size = draw_size(rng, 5e5, 1e7, 2)
    goal, rates = draw_two_rates(rng, size, 80)
    b, chances = tidy(0.5 / rates[0]), -np.expm1(-rates)

    def build():
        with pm.Model() as model:
            control, treated = pm.Gamma("control", 1, b), pm.Gamma("treated", 1, b)
            pm.Deterministic("log_ratio", pm.math.log(treated) - pm.math.log(control))
            time = pm.Exponential.dist(pm.math.stack([control, treated])[np.array([0, 1])])
            pm.Censored("y", time, lower=None, upper=1.0, observed=[0.5, 1.0])
        return model

    def studies(n):
        (j, second), (k, first) = (likely(stats.binom(n // 2, chance)) for chance in chances)
        times = b + n / 2 * chances / rates
        return Listed(LogGammaRatio(1 + k[:, None], times[1], 1 + j, times[0]), np.outer(first, second))

    truth = dict(zip(["control", "treated"], rates.tolist(), strict=True))
    about = f"Two arms of Exponential times censored at 1, under Gamma(1, {b})"
    return Draft(about, build, "log_ratio", goal, studies, size, 2, 2, truth)
