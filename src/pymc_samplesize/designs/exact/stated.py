"""Reads the true values that a user states for a conjugate family."""

from collections.abc import Mapping
from typing import Any

from pymc_samplesize.conjugate.distributions.stated import library_of, read_distribution
from pymc_samplesize.conjugate.families.base import Family


def with_exact_design(family: Family, stated: Mapping[str, Any]) -> Family:
    family = family.with_design(stated)
    family.require_exact()
    return family


def by_name(family: Family, stated: Any) -> dict[str, Any]:
    """What the user stated, by parameter, with PyMC distributions already read."""
    if stated is None:
        return {}
    if isinstance(stated, Mapping):
        return {name: _without_pymc(value) for name, value in stated.items()}
    value = _without_pymc(stated)
    names = list(family.analysis)
    if len(names) > 1:
        names = [name for name in names if type(family.analysis[name]) is type(read_distribution(value))]
    if not names:
        example = ", ".join(f'"{name}": ...' for name in family.analysis)
        raise ValueError(f"Say which parameter the design prior is for: design_prior={{{example}}}.")
    return {names[0]: value}


def _without_pymc(value: Any) -> Any:
    if library_of(value) != "pytensor":
        return value
    from pymc_samplesize.model.read.recognise import read_dist

    return read_dist(value)
