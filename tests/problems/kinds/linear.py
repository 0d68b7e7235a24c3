"""Normal outcomes with known variances, and a mean of base + effect * x.

With information I and prior precision P the posterior covariance is C = (I + P)^-1. Over studies the posterior mean
C (P m + I theta + e), with e ~ N(0, I), is itself Normal.
"""

import numpy as np
import pymc as pm
from scipy import stats

from problems.drafts import Draft, draw_size, log_uniform, pick, tidy
from problems.goals import draw_goal
from problems.posteriors import Symmetric
from problems.studies import Gridded, Listed, at_scores, likely, scores


def gram(n, total, squares):
    """X'X for the columns 1 and x, from the number of rows and the sums of x and its square."""
    n, total, squares = np.broadcast_arrays(n, total, squares)
    return np.stack([np.stack([n, total], -1), np.stack([total, squares], -1)], -2)


def gram_of(x):
    return gram(len(x), np.sum(x), np.sum(np.square(x)))


class Line:
    """Priors and true values for base and effect, scaled to the `information` of the size aimed at."""

    def __init__(self, rng, goal, sd, information, flat=False):
        self.goal, self.flat = goal, flat
        se = np.sqrt(np.linalg.inv(information)[1, 1])
        effect = goal.effect(se) if goal.claims else tidy(rng.normal(0, 0.5) * sd)
        form = pick(rng, ["fixed", "uncertain"] + ["own"] * (not flat))
        self.mean = np.zeros(2)
        self.sd = np.array([tidy(sd * pick(rng, [2, 10])), tidy(max(sd * pick(rng, [0.5, 1, 5]), 3 * se, abs(effect)))])
        if form == "own" and goal.claims:
            self.mean[1], self.sd[1] = tidy(1.3 * effect), tidy(se * rng.uniform(2.5, 4))
        self.precision = np.diag(self.sd**-2) * (not flat)
        self.score = self.precision @ self.mean

        base, doubt = tidy(rng.normal() * sd), [tidy(0.3 * sd), tidy(se * rng.uniform(0.3, 1))]
        self.truth, self.true_mean, self.true_cov = {
            "own": ({}, self.mean, np.diag(self.sd**2)),
            "fixed": ({"base": base, "effect": effect}, np.array([base, effect]), np.zeros((2, 2))),
            "uncertain": (
                {"base": ("Normal", base, doubt[0]), "effect": ("Normal", effect, doubt[1])},
                np.array([base, effect]),
                np.diag(doubt) ** 2,
            ),
        }[form]

    def declare(self):
        if self.flat:
            return pm.Flat("base"), pm.Flat("effect")
        return pm.Normal("base", self.mean[0], self.sd[0]), pm.Normal("effect", self.mean[1], self.sd[1])

    def model(self, x, sd):
        with pm.Model() as model:
            base, effect = self.declare()
            pm.Normal("y", base + effect * pm.Data("x", x), sd, observed=np.zeros(len(x)))
        return model

    def update(self, x, y, sd):
        """Take real data into the prior, and into the true values unless those are stated."""
        self.precision = self.precision + gram_of(x) / sd**2
        self.score = self.score + np.array([y.sum(), x @ y]) / sd**2
        if not self.truth:
            self.true_cov = np.linalg.inv(self.precision)
            self.true_mean = self.true_cov @ self.score

    def studies(self, information, weights=1.0, points=None):
        """`information` may be a batch, with `weights`, or along the `points` of a grid."""
        row = np.linalg.inv(information + self.precision)[..., 1]
        u = np.sqrt(row[..., 1])
        if not self.goal.claims:
            return Gridded(Symmetric(0, u), points) if points else Listed(Symmetric(0, u), weights)
        gain = np.einsum("...i,...ij->...j", row, information)
        centre = row @ self.score + gain @ self.true_mean
        scatter = np.sqrt(np.sum(gain * (gain @ self.true_cov + row), axis=-1))
        points = 19 if self.goal.side in ("above", "below") else 361  # A one-sided margin is linear.
        means = centre[..., None] + scatter[..., None] * scores(points)[0]
        return Gridded(Symmetric(means, u[..., None]), points, weights)


def known_sd(rng):
    """Whole copies of the model's rows, so that I is n times a constant."""
    x = np.array(pick(rng, [[0, 1], [0, 1, 1], [0, 0, 0, 1], [0, 0, 1, 1, 1], [0, 1, 2, 4]]), float)
    size, goal, sd = draw_size(rng, 4, 1e7, len(x)), draw_goal(rng), log_uniform(rng, 0.1, 100)
    each = gram_of(x) / len(x) / sd**2
    line = Line(rng, goal, sd, size * each)
    about = f"Normal with SD {sd}, reusing x = {x.tolist()}"
    return Draft(
        about, lambda: line.model(x, sd), "effect", goal, lambda n: line.studies(n * each), size, len(x), 1, line.truth
    )


def dropout(rng):
    """A sum over the two Binomial numbers who complete."""
    goal, sd = draw_goal(rng, sides=("above", "below", "outside")), log_uniform(rng, 0.1, 100)
    size = draw_size(rng, 16, 600 if goal.claims else 4000, 2)
    lost = pick(rng, [(0.1, 0.1), (0.3, 0.3), (0.05, 0.25), (0.2, 0.4)])
    options = {"dropout": lost[0]} if lost[0] == lost[1] else {"arms": "x", "dropout": dict(enumerate(lost))}

    def information(control, treated):
        return gram(control + treated, treated, treated) / sd**2

    def studies(n):
        (control, first), (treated, second) = (likely(stats.binom(n // 2, 1 - share)) for share in lost)
        return line.studies(information(control[:, None], treated), np.outer(first, second))

    line = Line(rng, goal, sd, information(*(size / 2 * (1 - share) for share in lost)))
    about = f"Normal with SD {sd}, two arms that lose {lost}"
    return Draft(about, lambda: line.model([0, 1], sd), "effect", goal, studies, size, 2, 2, line.truth, options)


def random_covariate(rng):
    """Under flat priors only the centred sum of squares of a Normal x matters, and it is chi-squared on n - 1."""
    size, goal, sd = draw_size(rng, 15, 1e7), draw_goal(rng), log_uniform(rng, 0.1, 100)
    centre, width = pick(rng, [(0, 1), (2, 0.5), (50, 10)])
    line = Line(rng, goal, sd, gram(size, 0, size * width**2) / sd**2, flat=True)
    points = 73 if goal.claims else 721
    z, weights = scores(points)

    def studies(n):
        return line.studies(gram(n, 0, width**2 * at_scores(stats.chi2(n - 1), z)) / sd**2, weights, points)

    options = {"covariates": lambda n, rng: {"x": rng.normal(centre, width, n)}}
    x = centre + width * np.linspace(-1.5, 1.5, 6)
    about = f"Normal with SD {sd} and flat priors, x drawn from N({centre}, {width})"
    return Draft(about, lambda: line.model(x, sd), "effect", goal, studies, size, 1, 8, line.truth, options)


def rare_exposure(rng):
    """A sum over the Binomial number exposed."""
    size, goal, sd = draw_size(rng, 1000, 1e7), draw_goal(rng), log_uniform(rng, 0.1, 100)
    share = tidy(log_uniform(rng, 20, min(400, size / 20)) / size)
    line = Line(rng, goal, sd, size * gram(1, share, share) / sd**2)

    def studies(n):
        exposed, weights = likely(stats.binom(n, share))
        return line.studies(gram(n, exposed, exposed) / sd**2, weights)

    options = {"covariates": lambda n, rng: {"x": 1.0 * (rng.random(n) < share)}}
    about = f"Normal with SD {sd}, each row exposed with chance {share}"
    return Draft(about, lambda: line.model([0.0, 1.0], sd), "effect", goal, studies, size, 1, 1, line.truth, options)


def trend(rng):
    """X'X of the n times themselves."""
    size, goal, sd = draw_size(rng, 6, 50_000), draw_goal(rng), log_uniform(rng, 0.1, 100)
    yearly = 12 if size < 200 else 365 if size < 5000 else 8760

    def times(n):
        return np.arange(n) / yearly

    def studies(n):
        return line.studies(gram_of(times(n)) / sd**2)

    line = Line(rng, goal, sd, gram_of(times(size)) / sd**2)
    options = {"covariates": lambda n, rng: {"x": times(n)}}
    about = f"Normal with SD {sd}, a trend measured {yearly} times a year"
    return Draft(about, lambda: line.model(times(6), sd), "effect", goal, studies, size, 1, 2, line.truth, options)


def function_of_n(rng):
    """X'X of the n rows that the function builds."""
    size, goal, sd = draw_size(rng, 6, 50_000), draw_goal(rng), log_uniform(rng, 0.1, 100)
    name, x = pick(
        rng,
        [
            ("doses spaced evenly from 0 to 1", lambda n: np.linspace(0, 1, n)),
            ("every third row treated", lambda n: 1.0 * (np.arange(n) % 3 == 0)),
            ("a learning curve in log(1 + trial)", lambda n: np.log1p(np.arange(n))),
        ],
    )
    line = Line(rng, goal, sd, gram_of(x(size)) / sd**2)

    def model(n):
        return line.model(x(n), sd)

    def studies(n):
        return line.studies(gram_of(x(n)) / sd**2)

    about = f"Normal with SD {sd}, as a function of n with {name}"
    return Draft(about, lambda: model, "effect", goal, studies, size, 1, 2, line.truth)


def random_intercepts(rng):
    """Each pair of sites adds X'V^-1 X, with V the marginal covariance of its rows."""
    size, goal, sd = draw_size(rng, 16, 200, 2), draw_goal(rng), log_uniform(rng, 0.1, 100)
    rows, between = pick(rng, [2, 4, 10, 20]), tidy(sd * rng.uniform(0.2, 1))
    by_site, centred = rng.random() < 0.7, rng.random() < 0.5
    site, visit = np.divmod(np.arange(24 * rows), rows)
    x = (site if by_site else visit) % 2
    pair = slice(2 * rows)
    columns = np.column_stack([np.ones(2 * rows), x[pair]])
    covariance = sd**2 * np.eye(2 * rows) + between**2 * (site[pair, None] == site[pair])
    each = columns.T @ np.linalg.solve(covariance, columns) / 2
    line = Line(rng, goal, sd, size * each)

    def build():
        with pm.Model(coords={"site": range(24)}) as model:
            base, effect = line.declare()
            if centred:
                level = pm.Normal("level", base, between, dims="site")
            else:
                level = base + between * pm.Normal("z", dims="site")
            pm.Normal("y", level[site] + effect * x, sd, observed=np.zeros(len(x)))
        return model

    about = (
        f"Sites of {rows} with SDs {between} and {sd}, {'centred' if centred else 'non-centred'}, "
        f"treated {'by site' if by_site else 'within sites'}"
    )
    return Draft(
        about, build, "effect", goal, lambda n: line.studies(n * each), size, 2, 2, line.truth, {"grow": "site"}
    )


def crossed(rng):
    """The joint precision of coefficients and random effects, with the effects removed by a Schur complement."""
    size, goal, sd = draw_size(rng, 8, 60, 2), draw_goal(rng), log_uniform(rng, 0.1, 100)
    items = pick(rng, [4, 8, 12])
    by_subject, by_item, by_slope = (tidy(sd * rng.uniform(0.2, 0.8)) for _ in range(3))
    slopes = rng.random() < 0.4

    def layout(n):
        who, what = np.divmod(np.arange(n * items), items)
        return who, what, (who + what) % 2 - 0.5

    def information(n):
        who, what, x = layout(n)
        fixed = np.column_stack([np.ones(len(x)), x]) / sd
        blocks = [by_subject * np.eye(n)[who], by_item * np.eye(items)[what]]
        effects = np.hstack(blocks + [by_slope * np.eye(n)[who] * x[:, None]] * slopes) / sd
        cross = effects.T @ fixed
        return fixed.T @ fixed - cross.T @ np.linalg.solve(effects.T @ effects + np.eye(len(cross)), cross)

    line = Line(rng, goal, sd, information(size))

    def build():
        who, what, x = layout(16)
        with pm.Model(coords={"subject": range(16), "item": range(items)}) as model:
            base, effect = line.declare()
            if slopes:
                effect = effect + pm.Normal("v", 0, by_slope, dims="subject")[who]
            latent = pm.Normal("u", 0, by_subject, dims="subject")[who] + pm.Normal("w", 0, by_item, dims="item")[what]
            pm.Normal("y", base + effect * x + latent, sd, observed=np.zeros(len(x)))
        return model

    def studies(n):
        return line.studies(information(n))

    about = f"Subjects crossed with {items} items in two lists, SD {sd}{', with random slopes' * slopes}"
    return Draft(about, build, "effect", goal, studies, size, 2, 2, line.truth, {"grow": "subject"})


def collected_rows(rng):
    """The real rows update the prior, and the new ones add to that."""
    size, goal, sd = draw_size(rng, 12, 3000, 2), draw_goal(rng), log_uniform(rng, 0.1, 100)
    x, historical = np.array([0.0, 1.0]), rng.random() < 0.5
    old_x = np.zeros(int(size * rng.uniform(0.3, 2))) if historical else np.tile(x, 1 + int(size * rng.uniform(0, 0.2)))
    each = gram_of(x) / 2 / sd**2
    line = Line(rng, goal, sd, size * each + gram_of(old_x) / sd**2)
    old_y = rng.normal(line.true_mean[0] + line.true_mean[1] * old_x, sd)
    line.update(old_x, old_y, sd)

    def build():
        with line.model(x, sd) as model:
            pm.Normal("earlier", model["base"] + model["effect"] * old_x, sd, observed=old_y)
        return model

    about = f"Normal with SD {sd}, after {len(old_x)} {'historical controls' if historical else 'pilot rows'}"
    options = {"collected": ["earlier"]}
    return Draft(about, build, "effect", goal, lambda n: line.studies(n * each), size, 2, 2, line.truth, options)


def fixed_reference(rng):
    """I is that of n treated rows and a set number of reference rows, all still to be drawn."""
    size, goal, sd = draw_size(rng, 4, 2000), draw_goal(rng), log_uniform(rng, 0.1, 100)
    reference = int(size * rng.uniform(1.5, 5))

    def information(n):
        return gram(n + reference, n, n) / sd**2

    line = Line(rng, goal, sd, information(size))

    def build():
        with pm.Model() as model:
            base, effect = line.declare()
            pm.Normal("y", base + effect, sd, observed=np.zeros(4))
            pm.Normal("reference", base, sd, observed=np.zeros(reference))
        return model

    about = f"Normal with SD {sd}, against {reference} reference rows to come"
    options = {"fixed": ["reference"]}
    return Draft(about, build, "effect", goal, lambda n: line.studies(information(n)), size, 1, 1, line.truth, options)
