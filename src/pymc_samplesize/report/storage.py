"""Plans in netCDF files. Tables are groups, and everything else is JSON in the root's ``plan`` attribute."""

import dataclasses
import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from pymc_samplesize import criteria
from pymc_samplesize.files import replacing
from pymc_samplesize.results.plan import DETAILS, TABLES, Plan

FORMAT, VERSION = "pymc-samplesize plan", 1
_KINDS = {
    name: getattr(criteria, name)
    for name in ("APVC", "VPVC", "Precision", "ALC", "ACC", "WOC", "Assurance", "Statistic")
}


def save(plan: Plan, path: str | os.PathLike) -> None:
    fields = {f.name: getattr(plan, f.name) for f in dataclasses.fields(plan) if f.compare}
    fields |= {"criteria": list(map(_described, plan.criteria)), "criterion": plan.criteria.index(plan.criterion)}
    details = {name: getattr(plan, name) for name in DETAILS}
    text = json.dumps({"fields": fields, "details": details}, default=lambda x: x.item())
    tree = xr.DataTree.from_dict({name: table for name in TABLES if (table := getattr(plan, name)) is not None})
    tree.attrs = {"format": FORMAT, "format_version": VERSION, "plan": text, "sha256": _digest(text, tree)}
    with replacing(path) as draft:
        tree.to_netcdf(draft, engine="h5netcdf")


def load(path: str | os.PathLike) -> Plan:
    """Read a plan that ``Plan.to_netcdf`` saved. It prints, plots and reports without the model.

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
    if version != VERSION or attrs.get("sha256") != _digest(str(attrs.get("plan")), tree):
        raise ValueError(f"{path} is damaged: its contents do not match the checksum that was saved with them.")
    saved = json.loads(attrs["plan"])
    fields, details = saved["fields"], saved["details"]
    goals = tuple(map(_criterion, fields["criteria"]))
    fields |= {"criteria": goals, "criterion": goals[fields["criterion"]]}
    fields |= {name: tuple(fields[name]) for name in ("n_by_criterion", "n_interval", "notes")}
    details |= {name: table.copy() if table.children else table.to_dataset() for name, table in tree.children.items()}
    return Plan(**fields, makers={name: lambda x=x: x for name, x in details.items()})


def _described(criterion: criteria.Criterion) -> dict[str, Any]:
    given = {f.name: getattr(criterion, f.name) for f in dataclasses.fields(criterion) if f.repr}
    return {"kind": next(name for name, kind in _KINDS.items() if isinstance(criterion, kind)), "given": given}


def _criterion(described: dict[str, Any]) -> criteria.Criterion:
    def not_saved(posterior: Any) -> np.ndarray:
        raise ValueError("A file keeps a statistic's name and values, and not its function. Write that again.")

    return _KINDS[described["kind"]](*[not_saved] * (described["kind"] == "Statistic"), **described["given"])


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
