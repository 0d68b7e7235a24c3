"""Mixed models that the engine was not tuned to. Each outcome is a pm.Data named "seen", and the target is "effect"."""

import numpy as np
import pymc as pm

GROW = {"cohort_counts": "clinic", "rater_study": "patient", "crossover": "subject"}


def cohort_counts(clinics=30):
    """Yearly admissions in clinics of unequal size, with a trend of each clinic's own, and extra variation."""
    clinic, year = np.repeat(np.arange(clinics), 6), np.tile(np.arange(6) - 2.5, clinics)
    size = np.resize([20, 35, 60, 120, 45], clinics)
    with pm.Model(coords={"clinic": range(clinics)}) as model:
        level = pm.Normal("level", pm.Normal("base", -2, 0.4), pm.HalfNormal("level_sd", 0.5), dims="clinic")
        trend = pm.Normal("trend", 0, 0.1) + pm.HalfNormal("trend_sd", 0.1) * pm.Normal("trend_z", dims="clinic")
        eta = level[clinic] + trend[clinic] * year + pm.Normal("effect", 0, 0.3) * (clinic % 2) * (year > 0)
        alpha = pm.Gamma("alpha", mu=15, sigma=5)
        seen = pm.Data("seen", np.zeros(len(clinic), int))
        pm.NegativeBinomial("y", mu=size[clinic] * pm.math.exp(eta), alpha=alpha, observed=seen)
    return model


def rater_study(patients=90):
    """Each patient is scored by three of twelve raters, and outliers are expected."""
    patient = np.repeat(np.arange(patients), 3)
    rater = (patient + np.tile([0, 1, 5], patients)) % 12
    with pm.Model(coords={"patient": range(patients), "rater": range(12)}) as model:
        state = pm.Normal("state", pm.Normal("base", 5, 2), pm.Gamma("patient_sd", mu=1, sigma=0.3), dims="patient")
        harshness = pm.ZeroSumNormal("harshness", pm.HalfNormal("rater_sd", 0.5), dims="rater")
        mu = state[patient] + harshness[rater] + pm.Normal("effect") * (patient // 2 % 2)
        seen = pm.Data("seen", np.zeros(len(patient)))
        pm.StudentT("y", nu=6, mu=mu, sigma=pm.LogNormal("sigma", -0.3, 0.2), observed=seen)
    return model


def crossover(subjects=36):
    """Four periods, with a level, a response and a drift for each subject, all correlated."""
    subject, period = np.repeat(np.arange(subjects), 8), np.tile(np.arange(8) // 2, subjects)
    treated = (subject + period) % 2
    with pm.Model(coords={"subject": range(subjects), "term": range(3), "period": range(4)}) as model:
        spreads = pm.Gamma.dist(mu=np.array([0.5, 0.2, 0.1]), sigma=np.array([0.15, 0.08, 0.04]))
        chol, _, _ = pm.LKJCholeskyCov("cov", n=3, eta=2, sd_dist=spreads)
        own = pm.MvNormal("own", np.zeros(3), chol=chol, dims=("subject", "term"))
        design = np.column_stack([np.ones(len(subject)), treated, period - 1.5])
        mu = pm.Normal("season", 3, 1, dims="period")[period] + (own[subject] * design).sum(axis=1)
        mu += pm.Normal("effect", 0, 0.5) * treated
        pm.LogNormal("y", mu, pm.LogNormal("sigma", -1.3, 0.2), observed=pm.Data("seen", np.ones(len(subject))))
    return model
