"""Pictures of results. They only read them."""

from typing import Any

import xarray as xr
from matplotlib.axes import Axes

from pymc_samplesize.kl import MultinomialRegion
from pymc_samplesize.plots import checks, plans, safety
from pymc_samplesize.plots.canvas import canvas
from pymc_samplesize.results.check import Check
from pymc_samplesize.results.coverage import Coverage
from pymc_samplesize.results.plan import Plan
from pymc_samplesize.results.sequential import Sequential
from pymc_samplesize.results.verification import Verification

_BY_TYPE: dict[type, Any] = {
    Sequential: plans.stopping,
    Check: checks.regions,
    MultinomialRegion: checks.simplex,
    Coverage: checks.coverage,
    Verification: checks.verification,
    xr.DataTree: checks.calibration,
}
_BY_KIND = {
    "sensitivity": safety.sensitivity,
    "robustness": safety.robustness,
    "transition": safety.transition,
    "track": checks.track,
    "drift": safety.drift,
}
_OF_PLANS = {
    "curve": plans.curve,
    "law": plans.law,
    "cost": plans.cost,
    "design": plans.design,
    "calibration": lambda plan, ax: checks.calibration(plan.simulations, ax),
}


def plot(result: Any, kind: str = "curve", *, ax: Axes | None = None) -> Axes:
    """Draw a result.

    Parameters
    ----------
    result
        A ``Plan``, ``Sequential``, ``Check``, ``Coverage`` or ``kl.MultinomialRegion``, or what ``simulate``,
        ``sensitivity``, ``robustness``, ``transition``, ``drift``, ``track`` or ``Plan.verify`` returned.
    kind : {"curve", "law", "cost", "design", "calibration"}
        Which picture of a plan.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure in ArviZ's style.
    """
    if isinstance(result, Plan):
        if (draw := _OF_PLANS.get(kind)) is None:
            raise ValueError(f"kind must be one of {list(_OF_PLANS)}, not {kind!r}.")
    elif (
        draw := _BY_KIND.get(result.attrs.get("kind", ""))
        if isinstance(result, xr.Dataset)
        else _BY_TYPE.get(type(result))
    ) is None:
        raise TypeError(f"pss.plot cannot draw this {type(result).__name__}. See its documentation for what it can.")
    with canvas(ax) as axes:
        draw(result, axes)  # type: ignore[operator]
    return axes
