"""Observations as users hold them, as arrays of floats with NaN where one was skipped."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or value != value


def _array(data: Any) -> np.ndarray:
    if hasattr(data, "columns"):
        if len(data.columns) != 1:
            raise ValueError("Pass one column of the data frame. For several streams, pass an array with time last.")
        data = data[data.columns[0]]
    values = np.atleast_1d(np.asarray(data))
    return np.where(np.ma.getmaskarray(data), np.array(None), values) if np.ma.isMaskedArray(data) else values


def _allowing(values: np.ndarray, skip_missing: bool) -> np.ndarray:
    if not skip_missing and (missing := int(np.isnan(values).sum())):
        raise ValueError(
            f"The data have {missing} missing values. Drop them, or pass skip_missing=True if whether a value is "
            "seen does not depend on it."
        )
    return values


def numbers(data: Any, skip_missing: bool = False) -> np.ndarray:
    values = _array(data)
    if values.dtype.kind not in "biufO" or (values.dtype == object and any(isinstance(x, str) for x in values.flat)):
        raise ValueError(f"The data must be numbers or booleans, not values such as {values.flat[0]!r}.")
    if values.dtype == object:
        values = np.array([np.nan if _is_missing(x) else x for x in values.flat], dtype=float).reshape(values.shape)
    return _allowing(values.astype(float, copy=False), skip_missing)


def coded(data: Any, categories: Sequence[Any], skip_missing: bool) -> np.ndarray:
    values, codes = _array(data), {label: i for i, label in enumerate(categories)}
    try:
        flat = [np.nan if _is_missing(x) else codes[x] for x in values.ravel().tolist()]
    except KeyError as error:
        raise ValueError(f"The data hold {error}, which is not among the categories {list(categories)}.") from None
    return _allowing(np.array(flat, dtype=float).reshape(values.shape), skip_missing)


def refuse_outside(values: np.ndarray, family: str, support: Sequence[float]) -> None:
    wrong = np.isinf(values) | (values < support[0]) | (values > support[1])
    wanted = f"finite, and from {support[0]:g} to {support[1]:g}"
    if family in ("bernoulli", "poisson"):
        wrong |= (values != np.floor(values)) & ~np.isnan(values)
        wanted = "0 or 1" if family == "bernoulli" else "whole numbers from 0 up"
    if wrong.any():
        raise ValueError(f"The {family} family needs data that are {wanted}, not {values[wrong][0]:g}.")
