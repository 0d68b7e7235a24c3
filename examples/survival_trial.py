"""A phase III survival trial with three looks, staggered entry, and controls borrowed from an earlier trial."""

import numpy as np
import pymc as pm

import pymc_samplesize as pss

CONTROL = np.log(np.log(2) / 12)  # the log hazard for a median of 12 months

with pm.Model() as model:
    treated = pm.Data("treated", [0, 1])
    log_hazard, log_hr = pm.Normal("log_hazard", -3, 2), pm.Normal("log_hr", 0, 1)
    pm.Deterministic("hr", pm.math.exp(log_hr))
    # A power prior: the earlier controls had 80 deaths in 1,385 months, and count half.
    pm.Potential("earlier", 0.5 * (80 * log_hazard - 1385 * pm.math.exp(log_hazard)))
    lifetime = pm.Exponential.dist(pm.math.exp(log_hazard + log_hr * treated))
    pm.Censored("months", lifetime, lower=None, upper=36, observed=[10.0, 10.0])

design = pss.Design(
    model,
    "hr",
    design_prior={"log_hazard": CONTROL, "hr": 0.7},
    collected=["earlier"],
    accrual=pss.Accrual(24, follow_up=12, loss_rate=-np.log(0.95) / 12),
    arms=["control", "treated"],
    unit="patients",
    random_seed=1,
)
benefit = pss.Assurance(below=1, probability=0.8)
scenarios = {"null": {"hr": 1}, "hoped": {"hr": 0.7}, "null with drift": {"hr": 1, "log_hazard": CONTROL - 0.2}}

print("1. The size, with thresholds that keep the type I error at 2.5% if the controls have not changed.\n")
plan = design.sample_size(benefit, looks=[0.5, 0.75, 1], alpha=0.025, scenarios=scenarios, multiple_of=2, rtol=0.02)
print(plan)
plan.report("survival_trial.html")

worth = pss.Design(model, "log_hazard", design_prior={"hr": 0.7}, collected=["earlier"], censoring=24).prior_ess()
print(f"\n2. On the control hazard, the prior is worth {worth:.0f} patients, in both arms, followed for two years.")
