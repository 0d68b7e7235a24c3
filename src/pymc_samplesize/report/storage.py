"""Plans in netCDF files. Tables are groups, and everything else is JSON in the root's ``plan`` attribute."""

import dataclasses
import hashlib
import io
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from pymc_samplesize.criteria import Criterion
from pymc_samplesize.files import replacing
from pymc_samplesize.results import sequential
from pymc_samplesize.results.plan import DETAILS, TABLES, Plan
from pymc_samplesize.results.sequential import Sequential

FORMAT, VERSION = "pymc-samplesize plan", 3
_FORMAT_1_ENGINES = {"importance": "importance sampling", "hmc": "Hamiltonian Monte Carlo", "pymc": "MCMC in PyMC"}


def _of_plan(plan: Plan) -> tuple[dict[str, Any], dict[str, Any]]:
    """What goes into the JSON, and the tables by their paths."""
    fields = {f.name: getattr(plan, f.name) for f in dataclasses.fields(plan) if f.compare}
    fields |= {"criteria": list(map(_described, plan.criteria)), "criterion": plan.criteria.index(plan.criterion)}
    saved, tables = _of_sequential(plan.sequential) if plan.sequential else ({}, {})
    saved |= {"fields": fields, "details": {name: getattr(plan, name) for name in DETAILS}}
    return saved, tables | {name: table for name in TABLES if (table := getattr(plan, name)) is not None}


def _of_sequential(result: Sequential) -> tuple[dict[str, Any], dict[str, Any]]:
    fields = {name: x for name, x in vars(result).items() if name not in sequential.TABLES}
    fields["criteria"] = list(map(_described, result.criteria))
    if isinstance(result.futility, Criterion):
        fields["futility"] = _described(result.futility)
    tables = {name: getattr(result, name) for name in sequential.TABLES} | {"stopping": result.stopping.to_dataset()}
    return {"sequential": fields}, {f"sequential/{name}": x for name, x in tables.items() if x is not None}


def _sequential(fields: dict[str, Any], tree: xr.DataTree) -> Sequential:
    fields = {name: tuple(x) if isinstance(x, list) else x for name, x in fields.items()}
    fields["criteria"] = tuple(map(_criterion, fields["criteria"]))
    if isinstance(fields["futility"], dict):
        fields["futility"] = _criterion(fields["futility"])
    tables: dict[str, Any] = {name: tree[name].to_dataset() if name in tree else None for name in sequential.TABLES}
    return Sequential(**fields, **tables | {"stopping": tables["stopping"]["stopping"]})


def save(result: Plan | Sequential, path: str | os.PathLike) -> None:
    saved, tables = _of_plan(result) if isinstance(result, Plan) else _of_sequential(result)
    text, tree = json.dumps(saved, default=lambda x: x.item()), xr.DataTree.from_dict(tables)
    tree.attrs = {"format": FORMAT, "format_version": VERSION, "plan": text, "sha256": _digest(text, tree)}
    # HDF5 crashes the process when a write of its own fails part-way.
    contents = io.BytesIO()
    tree.to_netcdf(contents, engine="h5netcdf")
    with replacing(path) as draft:
        draft.write_bytes(contents.getvalue())


def load(path: str | os.PathLike) -> Any:
    """Read the ``Plan`` or the ``Sequential`` that ``to_netcdf`` saved. It prints, plots and reports without the model.

    Raises
    ------
    ValueError
        If the file is damaged, is not a plan, or comes from a newer version.
    """
    path = Path(path).expanduser()
    with path.open("rb") as file:
        try:
            with xr.open_datatree(file, engine="h5netcdf", decode_times=False, decode_timedelta=False) as opened:
                tree = opened.load()
        # HDF5 reports damage in many ways.
        except Exception as error:
            raise ValueError(f"{path} is damaged, or is not a netCDF file: {error}") from error
    attrs = tree.attrs
    if str(attrs.get("format")) != FORMAT:
        raise ValueError(f"{path} is a netCDF file, but not a plan saved by pymc-samplesize.")
    if isinstance(version := attrs.get("format_version"), int | np.integer) and version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this reads up to {VERSION}. Upgrade pymc-samplesize."
        )
    if version not in range(1, VERSION + 1) or attrs.get("sha256") != _digest(str(attrs.get("plan")), tree):
        raise ValueError(f"{path} is damaged: its contents do not match the checksum that was saved with them.")
    saved = json.loads(attrs["plan"])
    tables = dict(tree.children)
    looks = _sequential(saved["sequential"], tables.pop("sequential")) if "sequential" in saved else None
    if "fields" not in saved:
        return looks
    fields, details = saved["fields"], saved["details"]
    if version == 1:
        _from_format_1(fields)
    if version in (1, 2):
        _from_format_2(fields)
    goals = tuple(map(_criterion, fields["criteria"]))
    fields |= {"criteria": goals, "criterion": goals[fields["criterion"]]}
    fields |= {name: tuple(fields[name]) for name in ("n_by_criterion", "n_interval", "notes", "deferred")}
    fields["error_rates"] = {name: tuple(x) for name, x in fields.get("error_rates", {}).items()}
    details |= {name: table.copy() if table.children else table.to_dataset() for name, table in tables.items()}
    return Plan(**fields, details=details, sequential=looks)


def _from_format_1(fields: dict[str, Any]) -> None:
    fields |= {"deferred": [], "growth": ""}
    if fields["engine"] in _FORMAT_1_ENGINES:
        fields["diagnostics"]["description"] = _FORMAT_1_ENGINES[fields["engine"]]


def _from_format_2(fields: dict[str, Any]) -> None:
    fields["converged"] = not any(note.startswith("The search stopped at its limit") for note in fields["notes"])


def _described(criterion: Criterion) -> dict[str, Any]:
    return {"kind": criterion.saved_as, "given": criterion.settings}


def _criterion(described: dict[str, Any]) -> Criterion:
    if (kind := Criterion.kinds.get(described["kind"])) is None:
        raise ValueError(f"The plan's criterion is a {described['kind']}. Import that class before loading the plan.")
    return kind.from_settings(described["given"])


def _digest(text: str, tree: xr.DataTree) -> str:
    digest = hashlib.sha256(text.encode())
    for node in sorted(tree.subtree, key=lambda node: node.path):
        for name, x in sorted(node.to_dataset(inherit=False).variables.items(), key=lambda item: str(item[0])):
            is_text = x.dtype.kind in "OUST"
            values = (
                json.dumps(x.values.tolist()).encode()
                if is_text
                else np.nan_to_num(x.values.astype("<f8"), nan=-0.125).tobytes()
            )
            digest.update(f"{node.path}/{name}".encode() + values)
    return digest.hexdigest()
