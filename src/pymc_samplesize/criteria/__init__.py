"""Criteria: a statistic of one posterior, and a reduction of its law over studies. They know nothing of engines."""

from pymc_samplesize.criteria.assurance import Assurance
from pymc_samplesize.criteria.base import Criterion, Law
from pymc_samplesize.criteria.custom import Statistic, Together
from pymc_samplesize.criteria.intervals import ACC, ALC, WOC
from pymc_samplesize.criteria.variance import APVC, VPVC, Precision, VarianceCriterion

__all__ = [
    "ACC",
    "ALC",
    "APVC",
    "VPVC",
    "WOC",
    "Assurance",
    "Criterion",
    "Law",
    "Precision",
    "Statistic",
    "Together",
    "VarianceCriterion",
]
