"""Plan a small study with the copy of the package installed in the given folder."""

import sys
from pathlib import Path

import numpy as np
import pymc as pm

import pymc_samplesize as pss

assert Path(pss.__file__).resolve().is_relative_to(Path(sys.argv[1]).resolve()), f"Imported {pss.__file__}"

with pm.Model() as model:
    effect = pm.Normal("effect")
    pm.Normal("y", pm.Normal("base") + effect * np.array([0, 1]), 1.0, observed=[0.0, 0.0])

plan = pss.Design(model, "effect", random_seed=1, progressbar=False).sample_size(pss.APVC(eps=0.11))
print(plan)

# A linear model with known noise has a posterior variance that can be worked out by hand.
EXACT_N = 326
assert plan.engine == "importance"
assert abs(plan.n / EXACT_N - 1) < 0.03
