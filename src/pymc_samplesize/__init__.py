"""How much data do I need? Bayesian sample sizes for PyMC models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pymc_samplesize import kl
from pymc_samplesize.criteria import APVC, VPVC, Precision
from pymc_samplesize.designs.closed_form import (
    BernoulliDesign,
    ExponentialDesign,
    NormalDesign,
    PoissonDesign,
)
from pymc_samplesize.errors import ModelError, Unreachable
from pymc_samplesize.results.asymptotics import Asymptotics
from pymc_samplesize.results.check import Check
from pymc_samplesize.results.coverage import Coverage
from pymc_samplesize.results.plan import Plan

if TYPE_CHECKING:
    from pymc_samplesize.checking.fitted import check
    from pymc_samplesize.designs.general import Design

__all__ = [
    "APVC",
    "VPVC",
    "Asymptotics",
    "BernoulliDesign",
    "Check",
    "Coverage",
    "Design",
    "ExponentialDesign",
    "ModelError",
    "NormalDesign",
    "Plan",
    "PoissonDesign",
    "Precision",
    "Unreachable",
    "check",
    "kl",
]


# These need PyMC, which takes seconds to import and which the closed forms and the KL regions do without.
_ON_FIRST_USE = {"Design": "designs.general", "check": "checking.fitted"}


def __getattr__(name: str) -> Any:
    if name in _ON_FIRST_USE:
        return getattr(import_module(f"{__name__}.{_ON_FIRST_USE[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
