"""How much data do I need? Bayesian sample sizes for PyMC models."""

from pymc_samplesize.criteria import APVC, VPVC, Precision
from pymc_samplesize.errors import ModelError, Unreachable
from pymc_samplesize.results.plan import Plan

__all__ = ["APVC", "VPVC", "ModelError", "Plan", "Precision", "Unreachable"]
