"""How many subjects and how many items does a reading experiment need? The model is written in Bambi."""

import bambi as bmb
import numpy as np
import pandas as pd

import pymc_samplesize as pss

# Placeholders: each of 16 subjects reads each of 12 items once, in the condition that a Latin square gives.
subject, item = np.divmod(np.arange(16 * 12), 12)
data = pd.DataFrame({"subject": subject, "item": item, "hard": (subject + item) % 2 - 0.5})
data["log_time"] = np.random.default_rng(0).normal(6, 0.4, len(data))
model = bmb.Model("log_time ~ hard + (hard|subject) + (hard|item)", data)

expected = {
    "Intercept": 6.0,
    "hard": 0.05,
    "sigma": 0.3,
    "1|subject_sigma": 0.2,
    "hard|subject_sigma": 0.06,
    "1|item_sigma": 0.1,
    "hard|item_sigma": 0.05,
}
design = pss.Design(model, "hard", grow=["subject", "item"], design_prior=expected, random_seed=1)
goal = pss.VPVC(0.025)

print("1. With three items for every four subjects, as in the placeholders.\n")
print(design.sample_size(goal, multiple_of=4, rtol=0.02))

print("\n2. The cheapest mix, if a subject costs 20 and an item 8 to write and test.\n")
plan = design.sample_size(goal, cost={"subject": 20, "item": 8}, multiple_of=2, rtol=0.02)
print(f"   {plan.allocation} costs {plan.cost:,.0f}.")
