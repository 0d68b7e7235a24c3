"""Tables over named sets of true values, and over the drift of one of them."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_samplesize import arguments
from pymc_samplesize.designs.safety import varied_first
from pymc_samplesize.errors import NoNull
from pymc_samplesize.search.stopping import Stopped
from pymc_samplesize.wording import values_in_words

if TYPE_CHECKING:
    import xarray as xr

    from pymc_samplesize.designs.sequential import Monitored

type Scenarios = Mapping[str, Mapping[str, Any]]


def are_scenarios(truth: Any) -> bool:
    return isinstance(truth, dict) and any(isinstance(x, dict) for x in truth.values())


def scenario_table(scenarios: Any, figures: Callable[[Any], "xr.Dataset"]) -> "xr.Dataset":
    import xarray as xr

    if not isinstance(scenarios, Mapping) or not all(isinstance(x, Mapping) for x in scenarios.values()):
        raise TypeError('Scenarios are a dict of dicts of true values, as in {"null": {"effect": 0}, "hoped": {}}.')
    table = xr.concat(list(map(figures, scenarios.values())), "scenario")
    described = [values_in_words(x) or "the design prior" for x in scenarios.values()]
    return table.assign_coords(scenario=list(map(str, scenarios)), truth=("scenario", described))


def _claim_holds(watched: "Monitored", under: Stopped) -> bool:
    criterion, sample = watched.rule.asserting, under.samples[-1]
    if criterion is None or criterion.claim is None:
        return False
    truth = sample.truth
    for edge in criterion.claim.edges:
        truth = np.where(np.abs(truth - edge) < 1e-6 * sample.posterior().mean.std(axis=0), edge, truth)
    return bool(criterion.claim.is_true(truth)[:, criterion.applies_to(watched.solver.labels)].all(axis=1).any())


def drift(watched: "Monitored", n: int, truth: Any, historical: float | None) -> "xr.Dataset":
    import xarray as xr

    name, values = varied_first(truth)
    advice = f"State the null by the target's value, as in null={{{watched.solver.labels[0]!r}: 0}}"
    if watched.null_names(name):
        raise ValueError(f"null fixes {name!r}, which is the variable that drifts. {advice}.")
    looks, _ = watched.looks(n)
    if historical is None:
        drawn = watched.solver.samples([n], 128)[0].true_values()
        if name not in drawn:
            raise ValueError(f"{name!r} is not a free variable, so give its historical value as historical=.")
        historical = float(np.median(drawn[name]))
    rows = []
    for value in values:
        point = {**truth, name: value}
        try:
            under = watched.type_one_error(looks, point)
        except NoNull as error:
            raise NoNull(f"The type I error needs the true values under the null, but {error}. {advice}.") from None
        if _claim_holds(watched, under):
            raise ValueError(f"With {name} = {value:g}, the claim is true under the null that you gave. {advice}.")
        rows.append([*under.success, *watched.success(looks, point)])
    names = "type_one_error", "type_one_error_se", "power", "power_se"
    columns = {key: ("value", x) for key, x in zip(names, np.transpose(rows), strict=True)}
    coords = {"value": values, "drift": ("value", np.array(values) - arguments.finite("historical", historical))}
    return xr.Dataset(columns, coords, {"kind": "drift", "name": name, "n": n, "historical": historical})
