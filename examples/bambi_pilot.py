"""After a pilot of 200 real matches, how many more pin down the home advantage? Needs Bambi."""

from pathlib import Path

import arviz as az
import bambi as bmb
import pandas as pd

import pymc_samplesize as pss

matches = pd.read_csv(Path(__file__).parent / "data" / "football_2015_2019.csv")
pilot = matches.sample(200, random_state=1).assign(at_home=lambda frame: 1.0 - frame.neutral)

priors = {"Intercept": bmb.Prior("Normal", mu=0.4, sigma=0.5), "at_home": bmb.Prior("Normal", mu=0, sigma=0.5)}
model = bmb.Model("home_score ~ at_home", pilot, family="negativebinomial", priors=priors)
idata = model.fit(random_seed=1, progressbar=False)
print("1. What the pilot shows.\n")
print(az.summary(idata, var_names="at_home", kind="stats"))

print("\n2. The matches still needed for a posterior SD of 0.07 in the log of the scoring rate.\n")
design = pss.Design.from_pilot(model, idata, "at_home", random_seed=1)
print(design.sample_size(pss.Precision(0.07)))

print("\n3. What fewer would buy, in 90% of studies.\n")
print(design.achievable([200, 400, 800], pss.Precision).to_series().round(3).to_string())
