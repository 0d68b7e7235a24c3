"""The posterior variance of the effect in the cluster model, on a grid, with no part of the library."""

import numpy as np
from scipy import special, stats

from reference_models import PEOPLE_PER_SITE

_TAUS = np.arange(0.025, 3.5, 0.05)
_LOG_ODDS = np.arange(-6, 5, 0.08)


def _log_chances():
    """Of each number of events in one site, as (events, tau, the arm's log odds)."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(101)
    chance = special.expit(_LOG_ODDS[:, None] + _TAUS[:, None, None] * nodes)
    by_events = [stats.binom.pmf(k, PEOPLE_PER_SITE, chance) @ weights for k in range(PEOPLE_PER_SITE + 1)]
    return np.log(by_events)


def effect_variances(events):
    """``events`` is (studies, sites). Sites take turns between the arms."""
    effect = _LOG_ODDS - _LOG_ODDS[:, None]
    prior = stats.norm.pdf(_LOG_ODDS, -0.5, 0.5)[:, None] * stats.norm.pdf(effect)
    table, found = _log_chances(), []
    for some in np.array_split(events, 1 + len(events) // 500):
        tallies = [(some[:, arm::2, None] == np.arange(len(table))).sum(axis=1) for arm in (0, 1)]
        logs = (np.tensordot(x, table, 1) for x in tallies)
        control, treated = (np.exp(x - x.max(axis=(1, 2), keepdims=True)) for x in logs)
        total, first, second = (
            (control @ (prior * effect**power) * treated).sum(axis=2) @ stats.norm.pdf(_TAUS, 0, 0.6)
            for power in range(3)
        )
        found.append(second / total - (first / total) ** 2)
    return np.concatenate(found)


def simulated_events(sites, studies, rng):
    tau, base, effect = rng.normal([0, -0.5, 0], [0.6, 0.5, 1], (studies, 3)).T[..., None]
    log_odds = base + effect * (np.arange(sites) % 2) + tau * rng.normal(size=(studies, sites))
    return rng.binomial(PEOPLE_PER_SITE, special.expit(log_odds))
