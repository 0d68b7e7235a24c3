"""How many visitors does a test of three variants need, and what does it cost to look at the results every week?"""

import numpy as np
import pymc as pm
from scipy import stats

import pymc_samplesize as pss

WEEKLY = 12_000

with pm.Model(coords={"variant": ["A", "B", "C"]}) as model:
    rate = pm.Beta("rate", 4, 96, dims="variant")
    pm.Binomial("sales", [1, 1, 1], rate, observed=[0, 0, 0], dims="variant")

# About 4% of visitors buy from A, and we hope for more from B and C.
expected = {"rate": stats.norm([0.040, 0.042, 0.046], 0.0005)}
design = pss.Design(model, "rate", grow="trials", design_prior=expected, random_seed=1)
wins, weeks = pss.Best(0.95), WEEKLY * np.arange(1, 9)

print("1. A test of fixed size that names a winner.\n")
print(design.sample_size(wins, multiple_of=3000, rtol=0.03))

print("\n2. Stopping in the first week in which any variant wins is quicker.\n")
print(design.sequential(wins, weeks))

print("\n3. But if the variants are all alike, it often names a winner all the same.\n")
alike = design.sequential(wins, weeks, truth={"rate": 0.04})
print(f"   That happens in {alike.success_probability:.0%} of tests.")

print("\n4. If a near tie does not matter, stop once the choice is expected to lose under 0.01 percentage points.\n")
print(design.sequential(pss.ExpectedLoss(0.0001), weeks))
