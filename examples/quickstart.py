"""How many football matches must we watch to learn the goal rate, and the home advantage?"""

from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

import pymc_samplesize as pss

matches = pd.read_csv(Path(__file__).parent / "data" / "football_2015_2019.csv")

print("1. Goals per match, to a posterior SD of 0.1 goals\n")

with pm.Model() as goal_model:
    rate = pm.Gamma("rate", mu=2.5, sigma=1)
    pm.Poisson("goals", rate, observed=matches.home_score + matches.away_score)

# A Gamma prior on a Poisson rate has a closed form, which Design recognises.
print(pss.Design(goal_model, "rate", random_seed=1).sample_size(pss.VPVC(eps=0.1)))

print("\n2. The home advantage, to a posterior SD of 0.08 in the log of the scoring rate\n")

# A team's past record is a stand-in for the rating that a new study would take from earlier seasons.
margin = matches.home_score - matches.away_score
margins = pd.concat([margin.set_axis(matches.home_team), -margin.set_axis(matches.away_team)])
rating = margins.groupby(level=0).mean()
rating_gap = matches.home_team.map(rating) - matches.away_team.map(rating)

with pm.Model() as home_model:
    at_home = pm.Data("at_home", np.where(matches.neutral, 0.0, 1.0))
    gap = pm.Data("gap", rating_gap / rating_gap.std())
    base = pm.Normal("base", 0.2, 0.2)
    home_advantage = pm.Normal("home_advantage", 0.2, 0.2)
    strength = pm.Normal("strength", 0.4, 0.1)
    alpha = pm.Gamma("alpha", mu=5, sigma=2)
    expected_goals = pm.math.exp(base + home_advantage * at_home + strength * gap)
    pm.NegativeBinomial("home_score", mu=expected_goals, alpha=alpha, observed=matches.home_score)

# No closed form here: Design simulates studies on the real venues and ratings, and fits each one.
print(pss.Design(home_model, "home_advantage", random_seed=1).sample_size(pss.VPVC(eps=0.08)))
