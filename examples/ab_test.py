"""How many visitors does an A/B test need, and what does it cost to watch the results come in?"""

import numpy as np
import pymc as pm
from scipy import stats

import pymc_samplesize as pss

with pm.Model() as model:
    base = pm.Normal("base", -3, 1)
    lift = pm.Normal("lift", 0, 0.2)  # the log odds ratio of B to A
    pm.Binomial("sales", [1, 1], logit_p=base + lift * np.array([0, 1]), observed=[0, 0])

# About 4% of visitors buy, and we hope that B raises the odds by about 6%.
expected = {"base": stats.norm(-3.2, 0.1), "lift": stats.norm(0.06, 0.015)}
design = pss.Design(model, "lift", grow="trials", arms=["A", "B"], design_prior=expected, random_seed=1)
wins = pss.Assurance(above=0, posterior_prob=0.975)

print("1. A test of fixed size.\n")
plan = design.sample_size(wins, multiple_of=1000)
print(plan)

print("\n2. Six looks with the same threshold finish sooner, but call more false wins.\n")
print(design.sequential(wins, looks=6, futility=0.2))

print("\n3. A stricter threshold at each look, and a later last one, bring those back to about 2.5%.\n")
strict = pss.Assurance(above=0, posterior_prob=0.993)
watched = design.sequential(strict, looks=np.arange(1, 7) * (plan.n // 5), futility=0.2)
print(watched)
print(f"\n   On average that is {1 - watched.expected_n / plan.n:.0%} fewer visitors than the first test.")

print("\n4. A KL sequence may be watched after every visitor. Here is one simulated arm.\n")
rng, monitor = np.random.default_rng(1), pss.kl.Monitor("bernoulli", n=plan.n // 2)
for week in range(1, 5):
    monitor.update(rng.random(plan.n // 8) < 0.04)
    low, high = monitor.interval
    print(f"   Week {week}: after {monitor.t:,} visitors the rate is {low:.2%} to {high:.2%}")
