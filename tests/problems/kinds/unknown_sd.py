"""Normal or log-normal outcomes with an unknown SD: quadrature over the estimate and its chi-squared residuals."""

import numpy as np
import pymc as pm
from scipy import stats

from problems.drafts import Draft, Unsuitable, draw_size, log_uniform, pick, tidy
from problems.goals import EVERY, draw_goal
from problems.posteriors import GammaPower, Symmetric
from problems.studies import Gridded, at_scores, scores

Z = scores(721)[0]


def true_sd(sd, doubt, logged):
    """A fixed or log-normal SD, as the design prior of whichever variable the model has."""
    if logged:
        return {"log_sd": ("Normal", float(np.log(sd)), doubt) if doubt else float(np.log(sd))}
    return {"sd": ("LogNormal", float(np.log(sd)), doubt) if doubt else sd}


def flat_sd(logged):
    return pm.Deterministic("sd", pm.math.exp(pm.Flat("log_sd"))) if logged else pm.HalfFlat("sd")


def residuals(df, sd, doubt):
    """Sums of squares with the widest source of variation along the last axis, and the weights of any other axis."""
    if not doubt:
        return sd**2 * at_scores(stats.chi2(df), Z), 1.0
    z, weights = scores(55)
    return at_scores(stats.chi2(df), z)[:, None] * (sd * np.exp(doubt * Z)) ** 2, weights


def t_test(rng):
    """With flat priors the posterior is t on n - p degrees of freedom, or one fewer if it is the SD that is flat."""
    goal, sd, logged = draw_goal(rng, EVERY + ("Assurance",) * 3), log_uniform(rng, 0.1, 3), rng.random() < 0.7
    x = np.array(pick(rng, [[1], [0, 1], [0, 1], [0, 1, 1]]))
    family, p = pick(rng, ["Normal", "Normal", "LogNormal"]), min(len(x), 2)
    lost, unit = p + (not logged), 1 / np.var(x) if p == 2 else 1.0
    smallest = lost + (1 if goal.claims else 4)
    size = draw_size(rng, max(4, smallest + 1), pick(rng, [30, 30, 300, 1e7]), len(x))
    se = sd * np.sqrt(unit / size)
    effect = goal.effect(se, size - lost) if goal.claims else tidy(0.5 * sd)
    if goal.claims and max(abs(effect), np.max(goal.bound)) > 8 * sd:
        raise Unsuitable
    scatter = tidy(se * rng.uniform(0.3, 1)) * (rng.random() < 0.4)
    doubt = 0 if goal.claims else pick(rng, [0, 0.2, 0.4])
    truth = {"effect": ("Normal", effect, scatter) if scatter else effect} | true_sd(sd, doubt, logged)

    def build():
        with pm.Model() as model:
            mean = pm.Flat("base") + pm.Flat("effect") * x if p == 2 else pm.Flat("effect")
            getattr(pm, family)("y", mean, flat_sd(logged), observed=np.ones(max(2, len(x))))
        return model

    def studies(n):
        if not goal.claims:
            squares, weights = residuals(n - p, sd, doubt)
            return Gridded(Symmetric(0, np.sqrt(squares / (n - lost) * unit / n), n - lost), len(Z), weights)
        z, weights = scores(145)
        scale = sd * np.sqrt(at_scores(stats.chi2(n - p), z) / (n - lost) * unit / n)
        estimate = effect + np.sqrt(scatter**2 + sd**2 * unit / n) * scores(361)[0]
        return Gridded(Symmetric(estimate, scale[:, None], n - lost), 361, weights)

    about = f"{family} t test with arms {x.tolist()}, flat in {'log SD' if logged else 'SD'}"
    return Draft(
        about, build, "effect", goal, studies, size, len(x), smallest, truth | ({"base": 1.0} if p == 2 else {})
    )


def conjugate_normal(rng):
    """The Normal-inverse-Gamma update. Under the model's own prior, b / b_n is Beta(a, n / 2)."""
    size, goal, sd = draw_size(rng, 5, pick(rng, [100, 1e7])), draw_goal(rng), log_uniform(rng, 0.1, 100)
    own, by_precision = not goal.claims and rng.random() < 0.6, rng.random() < 0.5
    a, prior_n = pick(rng, [5, 8, 15] if own else [1, 2, 3]), pick(rng, [0.1, 0.5, 1])
    b = tidy(a * sd**2 * rng.uniform(0.7, 1.4))
    mean = goal.effect(sd / np.sqrt(size), size + 2 * a) if goal.claims else tidy(rng.normal() * sd)
    truth = {} if own else {"mean": mean} | ({"precision": sd**-2} if by_precision else {"variance": sd**2})

    def build():
        with pm.Model() as model:
            variance = 1 / pm.Gamma("precision", a, b) if by_precision else pm.InverseGamma("variance", a, b)
            centre = pm.Normal("mean", 0, pm.math.sqrt(variance / prior_n))
            pm.Normal("y", centre, pm.math.sqrt(variance), observed=np.zeros(3))
        return model

    def studies(n):
        def posterior(centre, b_n):
            return Symmetric(centre, np.sqrt(b_n / (a + n / 2) / (prior_n + n)), 2 * a + n)

        if own:
            return Gridded(posterior(0, b / at_scores(stats.beta(a, n / 2), Z)), len(Z))
        (z, weights), inner = scores(73), scores(361)[0]
        z_mean, z_squares = (inner, z) if goal.claims else (z[:, None], inner)
        squares = sd**2 * at_scores(stats.chi2(n - 1), z_squares)
        average, shrink = mean + sd / np.sqrt(n) * z_mean, n / (prior_n + n)
        b_n = b + ((squares[:, None] if goal.claims else squares) + prior_n * shrink * average**2) / 2
        return Gridded(posterior(shrink * average, b_n), 361, weights)

    about = f"Normal with a conjugate prior ({a}, {b}, {prior_n}) on its {'precision' if by_precision else 'variance'}"
    return Draft(about, build, "mean", goal, studies, size, 1, 2, truth, {"engine": "importance"})


def spread(rng):
    """With flat priors the precision is Gamma((n - 1) / 2, SS / 2), or of shape (n - 2) / 2 if the SD is flat."""
    size, goal, sd = draw_size(rng, 12, pick(rng, [200, 1e6])), draw_goal(rng, positive=True), log_uniform(rng, 0.2, 2)
    family, logged = pick(rng, ["Normal", "LogNormal"]), rng.random() < 0.5
    doubt = pick(rng, [0, 0.25]) if goal.name in ("APVC", "VPVC", "Precision") else 0
    if goal.claims:
        goal.around(sd, sd / np.sqrt(2 * size))
        if np.min(goal.bound) < 0.2 * sd:
            raise Unsuitable

    def build():
        with pm.Model() as model:
            getattr(pm, family)("y", pm.Flat("mean"), flat_sd(logged), observed=[1.0, 2.0, 3.0])
        return model

    def studies(n):
        squares, weights = residuals(n - 1, sd, doubt)
        return Gridded(GammaPower((n - 2 + logged) / 2, squares / 2, -0.5), len(Z), weights)

    about = f"The SD of a {family}, flat in {'log SD' if logged else 'SD'}"
    return Draft(about, build, "sd", goal, studies, size, 1, 8, {"mean": 1.0} | true_sd(sd, doubt, logged))
