"""Which doses should a phase II trial use, and how many patients does each need?"""

import numpy as np
import pymc as pm

import pymc_samplesize as pss

with pm.Model() as model:
    dose = pm.Data("dose", [0.0, 50, 150])  # in mg
    placebo, emax, ed50 = pm.Normal("placebo", 0, 1), pm.Normal("emax", 1, 0.3), pm.LogNormal("ed50", np.log(25), 0.4)
    pm.Normal("response", placebo + emax * dose / (dose + ed50), 0.5, observed=np.zeros(3))

doses = {"dose": np.arange(0, 151, 6.25)}

print("1. To learn about the whole curve.\n")
curve = pss.Design(model, ["placebo", "emax", "ed50"], random_seed=1)
print(curve.sample_size(pss.InformationGain(5.5), choose=doses, rtol=0.02))

print("\n2. To find the dose with half the effect, where each mg adds to the price of a patient.\n")
half = pss.Design(model, "ed50", random_seed=1)
print(half.sample_size(pss.VPVC(0.25, relative=True), choose=doses, cost=lambda dose: 1000 + 10 * dose, rtol=0.02))
