"""Covariate rows that come from the user rather than from the template."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from pymc_samplesize.data.frames import clean_column, columns_of
from pymc_samplesize.data.table import RowTable
from pymc_samplesize.errors import ModelError, reraise_if_ours
from pymc_samplesize.model.graph.to_numpy import Formula
from pymc_samplesize.model.graph.tools import is_array, rebuild
from pymc_samplesize.model.read.frozen import FrozenModel
from pymc_samplesize.model.read.terms import LikelihoodTerm
from pymc_samplesize.model.read.unsupported import FiniteCovariates


def given_data(frozen: FrozenModel, frame: Any, unused: list[str] | None = None) -> dict[str, np.ndarray]:
    """The columns of ``frame`` that name a ``pm.Data``, checked against it. The others are added to ``unused``."""
    unused = [] if unused is None else unused
    columns = columns_of(frame, "covariates")
    model = frozen.model
    levels = [labels for labels in model.coords.values() if labels]
    found, used = {}, set()
    for name, constant in frozen.data.items():
        like = constant.data
        dims = model.named_vars_to_dims.get(name) or (None,)
        predictors = model.coords.get(dims[-1]) if like.ndim == 2 else None
        if (key := next((k for k in (name, name.split("::")[-1]) if k in columns), None)) is not None:
            found[name] = clean_column(key, columns[key], like, levels)
            used.add(key)
        elif predictors and all(label in columns for label in predictors):
            found[name] = np.stack([clean_column(each, columns[each], like) for each in predictors], axis=1)
            used.update(predictors)
    if not found or (isinstance(frame, Mapping) and used != set(columns)):
        raise ModelError(
            f"covariates has {sorted(map(str, set(columns) - used))}, but the model's pm.Data are "
            f"{sorted(frozen.data)}. Wrap each covariate in pm.Data, and use the same names."
        )
    unused.extend(str(name) for name in columns if name not in used)
    lengths = {name: len(values) if values.ndim else 0 for name, values in found.items()}
    if len(set(lengths.values())) > 1 or 0 in lengths.values():
        raise ModelError(f"The covariates must have the same number of rows, at least one, not {lengths}.")
    return found


class ColumnMap:
    """Recomputes a term's columns from new values of the data behind them. Other data keep their rows."""

    def __init__(self, term: LikelihoodTerm, sources: Mapping[Variable, Variable], given: Sequence[Variable]) -> None:
        expressions = [sources[constant] for constant, _ in term.origins]
        self._constants = [constant for constant, _ in term.origins]
        self._finite = FiniteCovariates(term.names[0], [each.rv for each in term.observed], sources)
        rows = term.template_rows
        leaves = [v for v in ancestors(expressions) if is_array(v) and rows in v.data.shape]
        self.given = [leaf for leaf in leaves if leaf in given]
        self.kept = [leaf for leaf in leaves if leaf not in given and rows > 1]
        self._axes = {leaf: leaf.data.shape.index(rows) for leaf in self.given + self.kept}
        inputs = {
            leaf: pt.tensor(dtype=leaf.dtype, shape=(None, *np.delete(leaf.data.shape, axis).tolist()))
            for leaf, axis in self._axes.items()
        }
        placed = {leaf: pt.moveaxis(rows_first, 0, self._axes[leaf]) for leaf, rows_first in inputs.items()}
        outputs = zip(rebuild(expressions, placed), term.origins, strict=True)
        self._formula = Formula(list(inputs.values()), [pt.moveaxis(x, axis, 0) for x, (_, axis) in outputs])
        self._shapes = [x.type.shape[1:] for x in inputs.values()]
        self._kept_rows = RowTable([np.moveaxis(leaf.data, self._axes[leaf], 0) for leaf in self.kept], rows)

    def __call__(
        self, values: Mapping[str, np.ndarray], rng: np.random.Generator | None, *, shuffle: bool
    ) -> list[np.ndarray]:
        given = [values[leaf.name] for leaf in self.given]
        for leaf, array, shape in zip(self.given, given, self._shapes, strict=False):
            if array.shape[1:] != shape:
                raise ModelError(f"Each row of '{leaf.name}' must have shape {shape}, not {array.shape[1:]}.")
        if not self.kept:
            return self._finite.check_rows(self._constants, self._formula(*given))
        at = self._kept_rows.positions(len(given[0]))
        # A pattern in the new rows must not line up with one in the kept rows by accident.
        if shuffle:
            at = (rng or np.random.default_rng(0)).permutation(at)
        made = self._formula(*given, *(column[at] for column in self._kept_rows.columns))
        return self._finite.check_rows(self._constants, made)


def first_that_works[T](call: Callable[[int], T], option: str) -> tuple[int, T]:
    """A size at which the user's function runs, and what it gives there. Many need a whole number of blocks."""
    for n in (120, 5040):
        try:
            return n, call(n)
        except Exception as error:
            reraise_if_ours(error)
            failure = error
    if isinstance(failure, ModelError):
        raise failure
    raise ModelError(f"The {option} function failed at n = 120 and at n = 5,040: {failure!r}") from failure
