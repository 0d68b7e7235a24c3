"""Criteria: a statistic of one posterior, and a reduction of its law over studies. They know nothing of engines."""

from pymc_samplesize.criteria.assurance import Assurance
from pymc_samplesize.criteria.base import MISTAKES, Criterion, Law, expectations_of, first_claim
from pymc_samplesize.criteria.choice import Best, ExpectedLoss
from pymc_samplesize.criteria.claims import Claim
from pymc_samplesize.criteria.custom import Statistic, Together
from pymc_samplesize.criteria.evidence import BayesFactor, InformationGain
from pymc_samplesize.criteria.intervals import ACC, ALC, WOC
from pymc_samplesize.criteria.variance import APVC, VPVC, Precision

__all__ = [
    "ACC",
    "ALC",
    "APVC",
    "MISTAKES",
    "VPVC",
    "WOC",
    "Assurance",
    "BayesFactor",
    "Best",
    "Claim",
    "Criterion",
    "ExpectedLoss",
    "InformationGain",
    "Law",
    "Precision",
    "Statistic",
    "Together",
    "expectations_of",
    "first_claim",
]
