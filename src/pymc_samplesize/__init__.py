"""How much data do I need? Bayesian sample sizes for PyMC models."""

from pymc_samplesize.criteria import APVC, VPVC, Precision
from pymc_samplesize.designs.closed_form import (
    BernoulliDesign,
    ExponentialDesign,
    NormalDesign,
    PoissonDesign,
)
from pymc_samplesize.errors import ModelError, Unreachable
from pymc_samplesize.results.plan import Plan

__all__ = [
    "APVC",
    "VPVC",
    "BernoulliDesign",
    "ExponentialDesign",
    "ModelError",
    "NormalDesign",
    "Plan",
    "PoissonDesign",
    "Precision",
    "Unreachable",
]
