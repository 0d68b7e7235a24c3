"""A simulated plan whose names hold markup, dollars and other scripts. Run this file to save it."""

import sys
from functools import cache

import numpy as np
import pymc as pm

import pymc_samplesize as pss

TARGET = '<img src=x onerror="document.title=1">$\\frac{a$ 効果 é'
ARMS = ["<b>$A$</b>", "Б&amp;"]


@cache
def awkward_plan():
    with pm.Model(coords={"<dim>": ["$x", "ü"]}) as model:
        mean = pm.Normal("<pre><script>", 0, 1, dims="<dim>").sum() + pm.Normal(TARGET, 0.5, 0.2) * np.array([0, 1])
        pm.Normal("{{ 7 * 7 }}", mean, pm.LogNormal("σ", 0, 0.1), observed=[0.0, 0.0])
    design = pss.Design(model, TARGET, arms=ARMS, dropout=0.1, random_seed=1, progressbar=False)
    goals = [pss.VPVC(0.15), pss.Statistic(lambda x: x.length(0.5), 0.3, name="<i>width</i>"), pss.ACC(0.8)]
    return design.sample_size(goals, cost=dict(zip(ARMS, [1, 4], strict=True)), rtol=0.05)


if __name__ == "__main__":
    awkward_plan().to_netcdf(sys.argv[1])
