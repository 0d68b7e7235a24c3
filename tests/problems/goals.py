"""The criteria, from their definitions in the manual.

Each leaves one number open. `number(studies)` is the value that those studies just meet, and `slack(studies, number)`
is positive where the criterion holds. `arguments(number)` are the keywords of the package's class called `name`.
"""

import numpy as np
from scipy import optimize, special, stats

from problems.drafts import pick, tidy

VARIANCES = ("APVC", "VPVC", "Precision")
WIDTHS = (*VARIANCES, "ALC", "ACC", "WOC")
CLAIMS = ("Assurance",) * 3
EVERY = WIDTHS + CLAIMS


def draw_goal(rng, names=EVERY, positive=False, sides=("above", "below", "outside", "within")):
    """One of the named criteria. A `positive` target may get a relative one."""
    name = pick(rng, names)
    if name == "Assurance":
        return Claim(rng, sides)
    width = {"relative": bool(positive and rng.random() < 0.35)}
    if name not in VARIANCES:
        width = {"level": pick(rng, [0.8, 0.9, 0.95, 0.95, 0.95, 0.99, 0.999])}
    if name in ("ALC", "WOC"):
        width["kind"] = pick(rng, ["hdi", "hdi", "eti"])
    if name in ("Precision", "WOC"):
        return Likely(name, probability=pick(rng, [0.8, 0.9, 0.9, 0.95]), **width)
    if name == "VPVC":
        width["k"] = pick(rng, [1, 2, 2, 3])
    return (Coverage if name == "ACC" else Average)(name, **width)


class Width:
    """A goal whose open number is an SD or a length."""

    claims = False

    def __init__(self, name, **options):
        self.name, self.options = name, options

    def arguments(self, number):
        return {"eps" if self.name in VARIANCES else "length": number, **self.options}

    def widths(self, studies):
        posterior = studies.posterior
        if self.name in VARIANCES:
            return np.sqrt(posterior.var) / (posterior.mean if self.options["relative"] else 1)
        return posterior.length(self.options["level"], self.options.get("kind", "eti"))

    def tooth(self, studies, number):
        return None

    def steep(self, number, later, growth):
        """Whether the width falls at least as fast as the fourth root of n."""
        return later < number * growth**-0.25


class Average(Width):
    """APVC, VPVC and ALC."""

    def number(self, studies):
        widths = self.widths(studies)
        if self.name == "ALC":
            return studies.mean(widths)
        mean = studies.mean(widths**2)
        return np.sqrt(mean + self.options.get("k", 0) * np.sqrt(studies.mean((widths**2 - mean) ** 2)))

    def slack(self, studies, number):
        return 1 - self.number(studies) / number


class Coverage(Width):
    """ACC."""

    def number(self, studies):
        typical = studies.mean(self.widths(studies))
        return typical * optimize.brentq(lambda ratio: self.slack(studies, ratio * typical), 0.3, 30, xtol=1e-5)

    def slack(self, studies, number):
        return studies.mean(studies.posterior.coverage(number)) - self.options["level"]


class Likely(Width):
    """Precision and WOC."""

    def number(self, studies):
        """The quantile of the width, or for listed studies a point half way from it to the next width."""
        logs, probability = np.log(self.widths(studies)), self.options["probability"]
        if studies.continuous and np.ptp(logs) > 0:
            ends = logs.min() - 1, logs.max() + 1
            return np.exp(optimize.brentq(lambda log: studies.chance(log - logs) - probability, *ends))
        logs, weights = (each.ravel() for each in np.broadcast_arrays(logs, studies.weights))
        order = np.argsort(logs)
        place = np.searchsorted(np.cumsum(weights[order]), probability)
        return np.exp(logs[order][place : place + 2].mean())

    def margin(self, studies, number):
        if not hasattr(studies, "widths"):
            studies.widths = self.widths(studies)
        return np.log(number / studies.widths)

    def slack(self, studies, number):
        return studies.chance(self.margin(studies, number)) - self.options["probability"]

    def tooth(self, studies, number):
        return studies.tooth(self.margin(studies, number))


class Claim:
    """Assurance, whose open number is its probability. A kind first places it, by `effect` or `around`."""

    name, claims = "Assurance", True

    def __init__(self, rng, sides):
        self.side = pick(rng, sides)
        self.sure = pick(rng, [0.9, 0.95, 0.95, 0.975, 0.975, 0.975, 0.99, 0.999, 1 - 1e-5, 1 - 1e-7])
        self.sign = {"above": 1, "below": -1}.get(self.side) or pick(rng, [1, -1])
        self.power, self.off_centre = rng.uniform(0.7, 0.93), rng.uniform(0, 0.5)

    def effect(self, se, df=np.inf, null=0.0):
        """Make the claim about `null`, and return a distance from it at which the power is roughly as drawn."""
        distance = (stats.t.ppf(self.sure, df) + special.ndtri(self.power)) * se
        if self.side != "within":
            self.bound = null
            return tidy(self.sign * distance)
        half = tidy(distance + (0.4 + self.off_centre) * se)
        self.bound = (tidy(null - half, 9), tidy(null + half, 9))
        return tidy(self.sign * self.off_centre * se)

    def around(self, truth, se):
        """Make the claim about a bound that lies a suitable distance from `truth`."""
        self.effect(se, null=round(float(truth - self.effect(se)), 1 - int(np.floor(np.log10(se)))))

    def arguments(self, number):
        return {self.side: self.bound, "posterior_prob": self.sure, "probability": number}

    def margin(self, studies):
        """Positive where the claim is made, and nearly linear along a grid."""
        posterior = studies.posterior
        if self.side == "within":
            inside = posterior.cdf(self.bound[1]) - posterior.cdf(self.bound[0])
            return special.ndtri(np.clip(inside, 1e-15, 1 - 1e-15)) - special.ndtri(self.sure)
        if studies.continuous:
            above, below = posterior.ppf(1 - self.sure) - self.bound, self.bound - posterior.ppf(self.sure)
        else:
            lower = posterior.cdf(self.bound)
            above, below = 1 - self.sure - lower, lower - self.sure
        return {"above": above, "below": below, "outside": np.maximum(above, below)}[self.side]

    def number(self, studies):
        return studies.chance(self.margin(studies))

    def slack(self, studies, number):
        return self.number(studies) - number

    def tooth(self, studies, number):
        return studies.tooth(self.margin(studies))

    def steep(self, number, later, growth):
        """Whether the assurance is one that people ask for, and rises by 10 points or more for each e-fold of n."""
        return 0.6 < number < 0.95 and later > number + 0.1 * np.log(growth)
