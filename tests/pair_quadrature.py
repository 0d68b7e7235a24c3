"""The posterior of ``mixed_zoo.binary_pairs`` on a grid. It shares no code with the package."""

import numpy as np
from scipy import special, stats

BASE, EFFECT = np.linspace(-4.5, 4.5, 61)[:, None, None], np.linspace(-3.6, 3.6, 61)[None, :, None]
TAU = np.linspace(0.05, 4.5, 56)[None, None, :]


def variances(outcomes):
    """Of the effect and of the scale, for outcomes as (data sets, pairs, 2)."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    first, second = (special.expit((BASE + EFFECT * arm)[..., None] + TAU[..., None] * nodes) for arm in (0, 1))
    chances = np.log([a * b @ weights / weights.sum() for a in (1 - first, first) for b in (1 - second, second)])
    prior = stats.norm.logpdf(BASE) + stats.norm.logpdf(EFFECT, 0, 0.8) + stats.gamma.logpdf(TAU, 1 / 0.09, scale=0.135)
    found = []
    for y in outcomes:
        posterior = special.softmax(prior + np.tensordot(np.bincount(y @ [2, 1], minlength=4), chances, 1))
        found.append([(posterior * x**2).sum() - (posterior * x).sum() ** 2 for x in (EFFECT, TAU)])
    return np.array(found).T
