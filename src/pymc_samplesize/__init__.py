"""How much data do I need? Bayesian sample sizes for PyMC models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pymc_samplesize import kl
from pymc_samplesize.accrual import Accrual
from pymc_samplesize.attrition import Attrition
from pymc_samplesize.criteria import (
    ACC,
    ALC,
    APVC,
    VPVC,
    WOC,
    Assurance,
    BayesFactor,
    Best,
    ExpectedLoss,
    InformationGain,
    Precision,
    Statistic,
)
from pymc_samplesize.designs.closed_form import (
    BernoulliDesign,
    ExponentialDesign,
    NormalDesign,
    PoissonDesign,
)
from pymc_samplesize.errors import ModelError, OutOfTime, Unreachable
from pymc_samplesize.results.asymptotics import Asymptotics
from pymc_samplesize.results.check import Check
from pymc_samplesize.results.coverage import Coverage
from pymc_samplesize.results.plan import Plan
from pymc_samplesize.results.sequential import Sequential

if TYPE_CHECKING:
    from pymc_samplesize.checking.fitted import check
    from pymc_samplesize.designs.general import Design
    from pymc_samplesize.plots import plot
    from pymc_samplesize.report.storage import load

__all__ = [
    "ACC",
    "ALC",
    "APVC",
    "VPVC",
    "WOC",
    "Accrual",
    "Assurance",
    "Asymptotics",
    "Attrition",
    "BayesFactor",
    "BernoulliDesign",
    "Best",
    "Check",
    "Coverage",
    "Design",
    "ExpectedLoss",
    "ExponentialDesign",
    "InformationGain",
    "ModelError",
    "NormalDesign",
    "OutOfTime",
    "Plan",
    "PoissonDesign",
    "Precision",
    "Sequential",
    "Statistic",
    "Unreachable",
    "check",
    "kl",
    "load",
    "plot",
]


# These need PyMC, Matplotlib or xarray, which are slow to import, and which the closed forms do without.
_ON_FIRST_USE = {"Design": "designs.general", "check": "checking.fitted", "plot": "plots", "load": "report.storage"}


def __getattr__(name: str) -> Any:
    if name in _ON_FIRST_USE:
        return getattr(import_module(f"{__name__}.{_ON_FIRST_USE[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
