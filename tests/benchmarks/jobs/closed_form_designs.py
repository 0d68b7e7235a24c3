"""Closed-form plans whose answer is very large."""

from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

import pymc_samplesize as pss
from meters import timed

FAMILIES = {
    "Poisson": partial(pss.PoissonDesign, 6.25, 2.5),
    "Exponential": partial(pss.ExponentialDesign, 5, 10),
    "Bernoulli": partial(pss.BernoulliDesign, 2, 38),
    "Normal, known σ": partial(pss.NormalDesign, sigma=2, prior_sd=1),
    "Normal, unknown σ": partial(pss.NormalDesign, alpha=6, beta=50, prior_n=1),
}
CRITERIA = (pss.APVC, pss.VPVC, pss.Precision)
TRIAL_EPS = 0.002


def plans(n, repeats):
    return {
        family: {criterion.__name__: _plan_near(n, make, criterion, repeats) for criterion in CRITERIA}
        for family, make in FAMILIES.items()
    }


def success_map(side):
    import xarray  # noqa: F401  Imports are outside the timings.

    matches = pd.read_csv(Path(__file__).parents[3] / "examples" / "data" / "football_2015_2019.csv")
    grid = {"prior_mean": np.linspace(1, 4, side), "prior_sd": np.linspace(0.1, 1.5, side)}
    goals = matches.home_score + matches.away_score
    return timed(pss.PoissonDesign(6.25, 2.5).sensitivity, pss.VPVC(0.1), grid, data=goals)[0]


def _plan_near(n, make_design, criterion, repeats):
    def plan(eps):
        return make_design().sample_size(criterion(eps), max_n=10 * n)

    # n grows as 1 / eps². Each repeat has an eps of its own, so that no cache can answer it.
    eps = TRIAL_EPS * (plan(TRIAL_EPS).n / n) ** 0.5
    runs = [timed(plan, eps * (1 + 0.001 * repeat)) for repeat in range(repeats)]
    return {"seconds": median(seconds for seconds, _ in runs), "n": int(runs[0][1].n)}
