"""Frequentist confidence regions from the Kullback-Leibler divergence, for fixed and monitored samples.

A KL region is {mu: t I(x, mu) <= delta}, after t observations with mean x. Bounds are two-sided, and ``alpha`` is
the error level. Time runs along the last axis of the data, and any axes before it are separate streams. Fix every
option before seeing the data.

References
----------
Garivier, "Informational confidence bounds for self-normalized averages and applications", 2013.
"""

from pymc_samplesize.kl.discounting import discounted
from pymc_samplesize.kl.rules import Interval, Rule
from pymc_samplesize.kl.simplex import MultinomialRegion
from pymc_samplesize.kl.sizes import sample_size
from pymc_samplesize.kl.streams import Monitor, interval, sequence
from pymc_samplesize.kl.thresholds import threshold

__all__ = [
    "Interval",
    "Monitor",
    "MultinomialRegion",
    "Rule",
    "discounted",
    "interval",
    "sample_size",
    "sequence",
    "threshold",
]
