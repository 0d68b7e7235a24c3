"""Columns as users hold them (pandas, Polars, dicts, lists), as clean arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymc_samplesize.errors import ModelError


def columns_of(frame: Any, what: str) -> dict[str, Any]:
    if isinstance(frame, Mapping):
        return dict(frame)
    if hasattr(frame, "columns"):
        return {name: frame[name] for name in frame.columns}
    raise TypeError(f"{what} must be a data frame or a dict of columns, not {type(frame).__name__}.")


def clean_column(name: str, column: Any, like: np.ndarray, levels: Sequence[Sequence[Any]] = ()) -> np.ndarray:
    """``column`` with the type of ``like``. Labels become positions in the one list of ``levels`` that fits."""
    values = np.asarray(column)
    if missing := int(np.sum(pd.isna(values) | (np.ma.isMaskedArray(column) and column.mask))):
        raise ModelError(f"'{name}' has {missing} missing values. Drop or fill those rows.")
    if values.dtype.kind in "OUST" and any(isinstance(value, str) for value in values.flat):
        fitting = {tuple(labels) for labels in levels if set(values.flat) <= set(labels)}
        if len(fitting) != 1:
            raise ModelError(
                f"'{name}' holds labels such as {str(values.flat[0])!r}, but the model holds numbers there. "
                "Give the same codes as in the model, or list the labels in one of the model's coords."
            )
        values = pd.Index(fitting.pop()).get_indexer(values.ravel()).reshape(values.shape)
    if values.dtype.kind in "MmcV":
        raise ModelError(f"'{name}' holds {values.dtype} values. Convert them to numbers, as in the model.")
    values = values.astype(float)
    if like.dtype.kind != "f" and (values.astype(like.dtype) != values).any():
        raise ModelError(
            f"'{name}' has values that do not fit its type in the model, {like.dtype}. "
            "Give whole numbers, or build the model with floats there."
        )
    return values.astype(like.dtype)
