"""Simulation results as xarray objects. xarray is imported on use, as closed-form plans do not need it."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_samplesize.criteria import Criterion, Law
from pymc_samplesize.errors import ModelError
from pymc_samplesize.laws.sample import Sample
from pymc_samplesize.search.solver import Solver

if TYPE_CHECKING:
    import xarray as xr

PRECISION_FIELDS = ("u2_mean", "u2_sd", "u2_mean_se", "u2_sd_se")
DRAWS = 1000
_MOST_ROWS, _MOST_PREDICTED = 2**21, 2**22


def precision_table(sizes: Sequence[int], targets: Sequence[str], figures: np.ndarray) -> "xr.Dataset":
    """Label ``figures``, of shape (sizes, PRECISION_FIELDS, targets)."""
    import xarray as xr

    fields = {name: (("n", "target"), figures[:, i]) for i, name in enumerate(PRECISION_FIELDS)}
    return without_single_target(xr.Dataset(fields, coords={"n": list(sizes), "target": list(targets)}))


def success_table(sizes: Any, eps: Any, rates: np.ndarray, errors: np.ndarray) -> "xr.DataArray":
    """Label rates of shape (sizes, eps). An axis that was given as one number is dropped."""
    import xarray as xr

    coords = {"n": np.ravel(sizes).astype(int), "eps": np.ravel(eps), "se": (("n", "eps"), errors)}
    table = xr.DataArray(rates, coords, ("n", "eps"), name="success_rate")
    return table.squeeze([name for name, given in (("n", sizes), ("eps", eps)) if not np.ndim(given)])


def estimates(name: str, sizes: Any, figures: Sequence[tuple[float, float]]) -> "xr.DataArray":
    """One value and its standard error for each size. A size that was given as one number is no axis."""
    import xarray as xr

    values, errors = np.transpose(figures)
    table = xr.DataArray(values, {"n": np.ravel(sizes).astype(int), "se": ("n", errors)}, "n", name=name)
    return table if np.ndim(sizes) else table.squeeze("n")


def curve_table(
    criterion: Criterion, sizes: Sequence[int], figures: Sequence[tuple[float, float, Law]]
) -> "xr.Dataset":
    """From the criterion's figure, its standard error and the statistic's law, at each size."""
    import xarray as xr

    values, errors, laws = zip(*figures, strict=True)
    spread = np.sort([[criterion.shown(law.quantile(p).max()) for p in (0.05, 0.5, 0.95)] for law in laws]).T
    columns = zip(("achieved", "achieved_se", "lower", "median", "upper"), (values, errors, *spread), strict=True)
    return xr.Dataset({name: ("n", np.array(x)) for name, x in columns}, {"n": list(sizes)})


def _group(
    values: Mapping[str, np.ndarray],
    leading: Sequence[str],
    attrs: Mapping[str, Any],
    dims: Mapping[str, Sequence[str]] | None = None,
    coords: Mapping[str, Any] | None = None,
) -> "xr.Dataset":
    """A group as ArviZ makes them. A slash cannot stand in a name there, so it becomes a bar."""
    import xarray as xr

    def axes(name: str, x: np.ndarray) -> list[str]:
        own = (dims or {}).get(name) or (f"{name}_dim_{i}" for i in range(np.ndim(x) - len(leading)))
        return [*leading, *(dim.replace("/", "|") for dim in own)]

    group = xr.Dataset({name.replace("/", "|"): (axes(name, x), x) for name, x in values.items()})
    known = {dim.replace("/", "|"): labels for dim, labels in (coords or {}).items()}
    labels = {dim: np.arange(size) for dim, size in group.sizes.items()}
    # A dim that grows with n had its labels at another size.
    labels |= {dim: _plain(given) for dim, given in known.items() if len(given) == group.sizes.get(dim)}
    usual = {
        "created_at": datetime.now(UTC).isoformat(),
        "creation_library": "pymc-samplesize",
        "creation_library_version": version("pymc-samplesize"),
        "inference_library": "pymc-samplesize",
        "inference_library_version": version("pymc-samplesize"),
    }
    return group.assign_coords(labels).assign_attrs(
        usual | dict(attrs) | ({"sample_dims": list(leading)} if leading else {})
    )


def _plain(labels: Any) -> np.ndarray:
    """Labels that netCDF can hold: numbers, or else text."""
    labels = list(labels)
    are_numbers = all(isinstance(x, int | float | np.number) for x in labels)
    return np.array(labels if are_numbers else list(map(str, labels)))


def simulation_tree(n: int, sample: Sample, solver: Solver, criterion: Criterion | None = None) -> "xr.DataTree":
    import xarray as xr

    def group(values: Mapping[str, np.ndarray], *labels: Any) -> "xr.Dataset":
        return _group({name: x[None] for name, x in values.items()}, ["chain", "draw"], {"n": n}, *labels)

    targets, statistics = sample.labels, {"weight": sample.weights, **sample.diagnostics()}
    with np.errstate(all="ignore"):
        posterior, truth = sample.posterior(), sample.true_values()
        summaries = {
            "truth": sample.truth,
            "mean": posterior.mean,
            "variance": posterior.variance,
            "rank": sample.ranks(),
        }
    summaries |= {name: statistics.pop(name) for name in list(statistics) if statistics[name].ndim > 1}
    if criterion:
        summaries["statistic"] = criterion.shown(sample.law(criterion).noiseless)
    summary = group(summaries, dict.fromkeys(summaries, ("target",)), {"target": targets})
    groups = {
        "prior": group(truth, solver.dims, solver.coords),
        "posterior_summary": without_single_target(summary),
        "sample_stats": group(statistics),
    }
    if solver.priors_agree:
        # ArviZ takes no weights, so keep each study with a chance in proportion to its own.
        weights = statistics["weight"]
        ranks = summaries["rank"][np.random.default_rng(0).random(len(weights)) * weights.max() < weights]
        groups["prior_sbc"] = group(dict(zip(targets, ranks.T, strict=True)))
    return xr.DataTree.from_dict(groups)


def refuse_too_many_rows(rows: int) -> None:
    if rows > _MOST_ROWS:
        raise ModelError(f"A study is written out row by row up to {_MOST_ROWS:,} rows, and this one has {rows:,}.")


def predictive_draws(values: int) -> int:
    """How many draws of each chain get predictions, for a study with this many observed values."""
    return int(np.clip(_MOST_PREDICTED // values, 2, DRAWS))


def study_tree(
    *,
    posterior: Mapping[str, np.ndarray],
    observed: Mapping[str, np.ndarray],
    constants: Mapping[str, np.ndarray],
    predictive: Mapping[str, np.ndarray],
    truth: Mapping[str, np.ndarray],
    attrs: Mapping[str, Any],
    dims: Mapping[str, Sequence[str]] | None = None,
    coords: Mapping[str, Any] | None = None,
) -> "xr.DataTree":
    import xarray as xr

    groups = {
        "posterior": _group(posterior, ["chain", "draw"], attrs, dims, coords),
        "posterior_predictive": _group(predictive, ["chain", "draw"], attrs),
        "observed_data": _group(observed, [], attrs),
        "constant_data": _group(constants, [], attrs),
        "truth": _group(truth, [], attrs, dims, coords),
    }
    return xr.DataTree.from_dict({name: group for name, group in groups.items() if group.data_vars})


def without_single_target(dataset: "xr.Dataset") -> "xr.Dataset":
    return dataset.squeeze("target") if dataset.sizes["target"] == 1 else dataset
