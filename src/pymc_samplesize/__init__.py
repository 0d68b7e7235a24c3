"""How much data do I need? Bayesian sample sizes for PyMC models."""

from typing import TYPE_CHECKING, Any

from pymc_samplesize.criteria import APVC, VPVC, Precision
from pymc_samplesize.designs.closed_form import (
    BernoulliDesign,
    ExponentialDesign,
    NormalDesign,
    PoissonDesign,
)
from pymc_samplesize.errors import ModelError, Unreachable
from pymc_samplesize.results.asymptotics import Asymptotics
from pymc_samplesize.results.plan import Plan

if TYPE_CHECKING:
    from pymc_samplesize.designs.general import Design

__all__ = [
    "APVC",
    "VPVC",
    "Asymptotics",
    "BernoulliDesign",
    "Design",
    "ExponentialDesign",
    "ModelError",
    "NormalDesign",
    "Plan",
    "PoissonDesign",
    "Precision",
    "Unreachable",
]


def __getattr__(name: str) -> Any:
    # Design needs PyMC and JAX, which take seconds to import and which the closed forms do without.
    if name == "Design":
        from pymc_samplesize.designs.general import Design

        return Design
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
