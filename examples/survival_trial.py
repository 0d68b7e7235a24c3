"""How many patients must a survival trial enrol, if some of them drop out?"""

import pymc as pm
from scipy import stats

import pymc_samplesize as pss

with pm.Model() as model:
    treated = pm.Data("treated", [0, 1])
    log_scale = pm.Normal("log_scale", 3, 1)  # in months
    shape = pm.LogNormal("shape", 0, 0.5)
    log_hazard_ratio = pm.Normal("log_hazard_ratio", 0, 1)
    lifetime = pm.Weibull.dist(shape, pm.math.exp(log_scale - log_hazard_ratio * treated / shape))
    pm.Censored("months", lifetime, lower=None, upper=24, observed=[10.0, 10.0])

design = pss.Design(
    model,
    "log_hazard_ratio",
    # A median of about 15 months under control, and a hazard ratio of about 0.7.
    design_prior={"log_scale": stats.norm(3, 0.1), "shape": 1.3, "log_hazard_ratio": stats.norm(-0.36, 0.08)},
    censoring=24,
    arms="treated",
    dropout={0: 0.1, 1: 0.2},
    random_seed=1,
)
benefit = pss.Assurance(below=0, posterior_prob=0.975)

print("1. An 80% chance of showing a benefit, and an interval no longer than 0.55 on average, in blocks of four.\n")
plan = design.sample_size([benefit, pss.ALC(0.55)], multiple_of=4, rtol=0.02)
print(plan)

print("\n2. How that trial behaves.\n")
for ratio, value in {"1": 0, "0.8": -0.223, "0.7": -0.357}.items():
    found = design.operating_characteristics(plan.n, benefit, truth={"log_hazard_ratio": value})
    overstated = f", and then overstates it {found['exaggeration'].item():.2f}-fold" if value else ""
    print(
        f"   At a hazard ratio of {ratio}, it claims a benefit {found['assurance'].item():.1%} of the time{overstated}."
    )
