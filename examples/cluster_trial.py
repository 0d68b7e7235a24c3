"""How many schools, and how many pupils in each, give the cheapest trial that is precise enough?"""

import numpy as np
import pymc as pm

import pymc_samplesize as pss

school = np.repeat(np.arange(24), 10)  # placeholders: schools take turns between the arms
with pm.Model(coords={"school": range(24)}) as model:
    between = pm.Gamma("between", mu=0.3, sigma=0.06)
    level = pm.Normal("level", pm.Normal("base", 0, 1), between, dims="school")
    effect = pm.Normal("effect", 0, 1)
    pm.Normal("score", level[school] + effect * (school % 2), pm.LogNormal("sigma", 0, 0.1), observed=0.0 * school)

design = pss.Design(model, "effect", grow="school", random_seed=1)
cost = {"school": 900, "score": 50}  # to recruit a school, and to test a pupil

print("1. The cheapest trial whose 95% interval for the effect is 0.55 long on average.\n")
plan = design.sample_size(pss.ALC(0.55), cost=cost, multiple_of=2, rtol=0.02)
print(plan)
print(f"\n   The design-effect formula suggests {np.sqrt(900 / 50) / 0.3:.0f} pupils in each school.")

print("\n2. The best that 30,000 can buy.\n")
within = design.sample_size(pss.ALC(0.55), cost=cost, multiple_of=2, budget=30_000)
print(f"   {within.allocation} costs {within.cost:,.0f}, for an interval of {within.achieved:.2f}.")
