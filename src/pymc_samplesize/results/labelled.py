"""Simulation results as xarray objects. xarray is imported on use, as closed-form plans do not need it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import xarray as xr

PRECISION_FIELDS = ("u2_mean", "u2_sd", "u2_mean_se", "u2_sd_se")


def precision_table(sizes: Sequence[int], targets: Sequence[str], figures: np.ndarray) -> "xr.Dataset":
    """Label ``figures``, of shape (sizes, PRECISION_FIELDS, targets)."""
    import xarray as xr

    fields = {name: (("n", "target"), figures[:, i]) for i, name in enumerate(PRECISION_FIELDS)}
    return _without_single_target(xr.Dataset(fields, coords={"n": list(sizes), "target": list(targets)}))


def success_table(sizes: Any, eps: Any, rates: np.ndarray, errors: np.ndarray) -> "xr.DataArray":
    """Label rates of shape (sizes, eps). An axis that was given as one number is dropped."""
    import xarray as xr

    coords = {"n": np.ravel(sizes).astype(int), "eps": np.ravel(eps), "se": (("n", "eps"), errors)}
    table = xr.DataArray(rates, coords, ("n", "eps"), name="success_rate")
    return table.squeeze([name for name, given in (("n", sizes), ("eps", eps)) if not np.ndim(given)])


def simulation_tree(
    *,
    n: int,
    targets: Sequence[str],
    truth: Mapping[str, np.ndarray],
    summaries: Mapping[str, np.ndarray],
    statistics: Mapping[str, np.ndarray],
    dims: Mapping[str, Sequence[str]] | None = None,
    coords: Mapping[str, Any] | None = None,
) -> "xr.DataTree":
    """Label simulated studies. Every array leads with the data set; ``summaries`` then have the target."""
    import xarray as xr

    def axes(name: str, values: np.ndarray) -> list[str]:
        return ["dataset", *((dims or {}).get(name) or (f"{name}_dim_{i}" for i in range(values.ndim - 1)))]

    prior = xr.Dataset({name.replace("/", "|"): (axes(name, x), x) for name, x in truth.items()})
    summary = xr.Dataset({name: (("dataset", "target"), x) for name, x in summaries.items()})
    groups = {
        "prior": prior.assign_coords({dim: list(x) for dim, x in (coords or {}).items() if dim in prior.dims}),
        "posterior_summary": _without_single_target(summary.assign_coords(target=list(targets))),
        "sample_stats": xr.Dataset({name: ("dataset", x) for name, x in statistics.items()}),
    }
    attrs = {"n": n, "creation_library": "pymc-samplesize", "sample_dims": ["dataset"]}
    index = np.arange(summary.sizes["dataset"])
    return xr.DataTree.from_dict(
        {name: group.assign_coords(dataset=index).assign_attrs(attrs) for name, group in groups.items()}
    )


def _without_single_target(dataset: "xr.Dataset") -> "xr.Dataset":
    return dataset.squeeze("target") if dataset.sizes["target"] == 1 else dataset
