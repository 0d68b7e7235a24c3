"""Binary outcomes and counts under Beta and Gamma priors: sums over every likely total."""

import numpy as np
import pymc as pm
from scipy import stats

from problems.drafts import Draft, Unsuitable, draw_size, log_uniform, pick, tidy
from problems.goals import CLAIMS, VARIANCES, draw_goal
from problems.posteriors import Beta, BetaGap, GammaPower, LogGamma, LogGammaRatio
from problems.studies import Counted, Listed, Paired, likely

SIMULATE = {"engine": "importance"}


def most_events(goal, form):
    """How many events the sums have time for."""
    cheap = goal.name in ("APVC", "VPVC")
    return (50_000 if cheap else 1000) if form == "fixed" else (3000 if cheap else 150)


def place(goal, truth, se, top=np.inf):
    if goal.claims:
        goal.around(truth, se)
        if not 0.1 * truth < np.min(goal.bound) <= np.max(goal.bound) < top:
            raise Unsuitable


def one_proportion(rng, goal, form, size, p):
    shape = pick(rng, [2, 4, 10]) if form == "own" else tidy(size * p * rng.uniform(1, 6) if goal.claims else 12)
    believed = (shape, tidy(shape * (1 - p) / p))
    a, b = believed if form == "own" else pick(rng, [(1, 2), (2, 2), (0.5, tidy(0.5 / p)), (1, tidy(1 / p))])
    truth = {"own": {}, "fixed": {"p": p}, "uncertain": {"p": ("Beta", *believed)}}[form]
    by_trials = rng.random() < 0.5
    place(goal, p, np.sqrt(p * (1 - p) / size), 0.9)

    def build():
        with pm.Model() as model:
            chance = pm.Beta("p", a, b)
            if by_trials:
                pm.Binomial("y", 100, chance, observed=1)
            else:
                pm.Bernoulli("y", chance, observed=[0, 0, 1])
        return model

    def studies(n):
        events, weights = likely(stats.binom(n, p) if form == "fixed" else stats.betabinom(n, *believed))
        return Counted(Beta(a + events, b + n - events), weights, events)

    about = f"{'Binomial trials' if by_trials else 'Bernoulli rows'} under Beta({a}, {b})"
    return Draft(
        about, build, "p", goal, studies, size, pick(rng, [1, 1, 1, 5]) if size > 100 else 1, 1, truth, SIMULATE
    )


def draw_form(rng, goal):
    return pick(rng, ["fixed", "uncertain"] + ["own"] * (not goal.claims))


def proportion(rng):
    """Beta(a + k, b + n - k), with k Binomial or Beta-Binomial."""
    goal, p = draw_goal(rng, positive=True), log_uniform(rng, 0.05, 0.4)
    form = draw_form(rng, goal)
    return one_proportion(rng, goal, form, draw_size(rng, 4 / p, most_events(goal, form) / p), p)


def rare_proportion(rng):
    """As `proportion`, with 20 to 100 events in all."""
    size, goal = draw_size(rng, 2000, 1e7), draw_goal(rng, positive=True)
    return one_proportion(rng, goal, draw_form(rng, goal), size, tidy(log_uniform(rng, 20, 100) / size))


def two_proportions(rng):
    """A sum over both counts, of the difference of two Betas."""
    goal = draw_goal(rng, ("APVC", "VPVC", "Assurance", "Assurance"), sides=("above", "below", "outside"))
    size, control = draw_size(rng, 20, 200 if goal.claims else 5000), log_uniform(rng, 0.1, 0.5)
    gap = goal.effect(np.sqrt(2 * control * (1 - control) / size)) if goal.claims else 0.1
    treated, by_trials = tidy(control + gap), rng.random() < 0.5
    if not 0.01 < treated < 0.9:
        raise Unsuitable

    def build():
        with pm.Model() as model:
            chances = {arm: pm.Beta(f"p_{arm}", 1, 1) for arm in ("treated", "control")}
            pm.Deterministic("gap", chances["treated"] - chances["control"])
            for arm, chance in chances.items():
                if by_trials:
                    pm.Binomial(arm, 50, chance, observed=10)
                else:
                    pm.Bernoulli(arm, chance, observed=[0, 1])
        return model

    def studies(n):
        (k, first), (j, second) = (likely(stats.binom(n, p)) for p in (treated, control))
        posterior = BetaGap(Beta(1 + k[:, None], 1 + n - k[:, None]), Beta(1 + j, 1 + n - j))
        return Paired(posterior, np.outer(first, second))

    about = f"Two arms of n {'Binomial trials' if by_trials else 'Bernoulli rows'} under uniform priors"
    return Draft(about, build, "gap", goal, studies, size, 1, 2, {"p_treated": treated, "p_control": control})


def gamma_poisson(a, b, exposure):
    return stats.nbinom(a, b / (b + exposure))


def poisson(rng):
    """Gamma(a + k, b + exposure), with k Poisson or negative binomial."""
    logged = rng.random() < 0.35
    goal = draw_goal(rng, positive=not logged)
    form, growth = draw_form(rng, goal), pick(rng, ["rows", "rows with exposures", "exposure"])
    years = np.array([0.5, 1, 2, 4.5] if growth == "rows with exposures" else [1.0])
    size, events = draw_size(rng, 8, 1e7, len(years)), log_uniform(rng, 20, most_events(goal, form))
    rate = tidy(events / size / years.mean())
    shape = pick(rng, [3, 6, 10]) if form == "own" else tidy(events * rng.uniform(1, 6) if goal.claims else 12)
    believed, weak = (shape, tidy(shape / rate)), pick(rng, [0.5, 1, 2])
    a, b = believed if form == "own" else (weak, tidy(weak / rate * rng.uniform(0.3, 1.5)))
    truth = {"own": {}, "fixed": {"rate": rate}, "uncertain": {"rate": ("Gamma", *believed)}}[form]
    if logged and goal.claims:
        goal.around(np.log(rate), events**-0.5)
    else:
        place(goal, rate, rate * events**-0.5)

    def build():
        with pm.Model() as model:
            mean = pm.Gamma("rate", a, b)
            pm.Deterministic("log_rate", pm.math.log(mean))
            if growth == "exposure":
                pm.Poisson("y", mean * pm.Data("years", 100.0), observed=1)
            else:
                pm.Poisson("y", mean if growth == "rows" else mean * pm.Data("years", years), observed=[0, 1, 0, 2])
        return model

    def studies(n):
        total = n * years.mean()
        k, weights = likely(stats.poisson(rate * total) if form == "fixed" else gamma_poisson(*believed, total))
        return Counted((LogGamma if logged else GammaPower)(a + k, b + total), weights, k)

    options = SIMULATE | ({"grow": "years"} if growth == "exposure" else {})
    about = f"Poisson under Gamma({a}, {b}), grown by {growth}"
    return Draft(about, build, "log_rate" if logged else "rate", goal, studies, size, len(years), 1, truth, options)


def collected_counts(rng):
    """The real counts update the Gamma prior. The new total is negative binomial, or Poisson at a stated rate."""
    size, goal = draw_size(rng, 10, 5000), draw_goal(rng, positive=True)
    fixed, events = goal.claims or rng.random() < 0.3, log_uniform(rng, 25, 150)
    rate = tidy(events / size)
    earlier, b = rng.poisson(rate, 2 + int(size * rng.uniform(0.1, 0.4))), tidy(1 / rate)
    shape, exposure = 2 + earlier.sum(), b + len(earlier)
    place(goal, rate, np.sqrt(rate / (size + len(earlier))))

    def build():
        with pm.Model() as model:
            mean = pm.Gamma("rate", 2, b)
            pm.Poisson("y", mean, observed=[0, 0])
            pm.Poisson("earlier", mean, observed=earlier)
        return model

    def studies(n):
        k, weights = likely(stats.poisson(rate * n) if fixed else gamma_poisson(shape, exposure, n))
        return Counted(GammaPower(shape + k, exposure + n), weights, k)

    about = f"Poisson under Gamma(2, {b}), after {earlier.sum()} events in {len(earlier)} rows"
    options = SIMULATE | {"collected": ["earlier"]}
    return Draft(about, build, "rate", goal, studies, size, 1, 1, {"rate": rate} if fixed else {}, options)


def draw_two_rates(rng, size, most):
    """A goal for a log ratio, and the rates of a control and a treated arm with up to `most` events in the first."""
    goal, events = draw_goal(rng, VARIANCES + CLAIMS), log_uniform(rng, 15, most)
    log_ratio = goal.effect(np.sqrt(2 / events)) if goal.claims else rng.uniform(-0.7, 0.3)
    if abs(log_ratio) > 1.5:
        raise Unsuitable
    return goal, np.array([tidy(2 * events / size), tidy(2 * events / size * np.exp(log_ratio))])


def two_rates(rng):
    """A sum over both counts. With equal arms and priors, the pairs that succeed are the same at every n."""
    size = draw_size(rng, 20, 1e7, 2)
    goal, rates = draw_two_rates(rng, size, 200)
    b = tidy(0.5 / rates[0])

    def build():
        with pm.Model() as model:
            control, treated = pm.Gamma("control", 1, b), pm.Gamma("treated", 1, b)
            pm.Deterministic("log_ratio", pm.math.log(treated) - pm.math.log(control))
            pm.Poisson("y", pm.math.stack([control, treated])[np.array([0, 1])], observed=[0, 0])
        return model

    def studies(n):
        (j, second), (k, first) = (likely(stats.poisson(rate * n / 2)) for rate in rates)
        return Listed(LogGammaRatio(1 + k[:, None], 1, 1 + j, 1), np.outer(first, second))

    truth = dict(zip(["control", "treated"], rates.tolist(), strict=True))
    return Draft(f"Two Poisson arms under Gamma(1, {b})", build, "log_ratio", goal, studies, size, 2, 2, truth)
