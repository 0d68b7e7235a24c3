"""How many patients show that a drug slows a decline, when some of them leave before the last visit?"""

import numpy as np
import pymc as pm

import pymc_samplesize as pss

# Placeholders: twelve patients, who take turns between the arms, are each seen five times in two years.
patient, years = np.repeat(np.arange(12), 5), np.tile(np.arange(5) / 2, 12)
with pm.Model(coords={"patient": range(12), "term": ["level", "slope"]}) as model:
    year, treated = pm.Data("year", years), pm.Data("treated", patient % 2)
    spreads = pm.Gamma.dist(mu=np.array([4.0, 2.0]), sigma=np.array([0.6, 0.3]))
    chol, _, _ = pm.LKJCholeskyCov("spread", n=2, eta=4, sd_dist=spreads)
    own = pm.Normal("z", dims=("patient", "term")) @ chol.T
    slope = pm.Normal("decline", -3, 2) + pm.Normal("effect", 0, 2) * treated + own[patient, 1]
    mean = pm.Normal("baseline", 25, 5) + own[patient, 0] + slope * year
    pm.Normal("score", mean, pm.Gamma("sigma", mu=2, sigma=0.3), observed=np.zeros(60))

works = pss.Assurance(above=0, posterior_prob=0.975, probability=0.8)
options = {"grow": "patient", "arms": "treated", "design_prior": {"effect": 1.0}, "random_seed": 1}

print("1. Before each visit, 5% of controls and 10% of the treated leave for good.\n")
leaving = pss.Attrition({0: 0.05, 1: 0.1}, time="year")
plan = pss.Design(model, "effect", dropout=leaving, **options).sample_size(works, multiple_of=2, rtol=0.02)
print(plan)

print("\n2. If nobody left.\n")
full = pss.Design(model, "effect", **options).sample_size(works, multiple_of=2, rtol=0.02)
completing = sum(plan.completers.values()) / plan.n
print(f"   {full.n} patients would do. Dividing by the {completing:.0%} who complete gives {full.n / completing:.0f},")
print("   which is too many: those who leave have told us something by then.")
