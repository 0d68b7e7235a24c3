"""The rows of a Bambi model as ``pm.Data``, each tied to the term that it comes from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort

from pymc_samplesize.data.frames import clean_column, columns_of
from pymc_samplesize.errors import ModelError, reraise_if_ours
from pymc_samplesize.model.graph.resize import value_constants
from pymc_samplesize.model.read.bambi_copy import variables_in

_COUNTED_IN_TRIALS = ("binomial", "beta_binomial", "multinomial", "dirichlet_multinomial")
_ON_PLANNED_ROWS = "Build the model on the planned rows, with a placeholder outcome, and leave covariates out."


@dataclass(frozen=True)
class _Column:
    """``evaluate`` gives None for a frame that leaves this column to the model."""

    values: np.ndarray
    evaluate: Callable[[pd.DataFrame], Any]


def label_of(term: Any) -> str:
    return term.alias or term.name


def own_rows(spec: Any) -> np.ndarray:
    """Which rows of its data a model uses, after ``dropna``."""
    design = spec.conditional_parameters[spec.family.likelihood.parent].design
    return spec.data[design.data.columns].notna().all(axis=1).to_numpy()


def refuse_infinite_terms(spec: Any) -> None:
    for component in spec.conditional_parameters.values():
        for term in (*component.common_terms.values(), *component.offset_terms.values()):
            _finite(term.name, term.data)
        for term in component.group_specific_terms.values():
            _finite(term.name, term.predictor)


class BambiColumns:
    """Builds ``spec``, which must be a private copy, so that every column that holds rows can be replaced.

    Bambi joins, centres and collapses columns before PyMC sees them, so the linear predictors are written again here.
    """

    def __init__(self, spec: Any) -> None:
        self._spec = spec
        self._columns: dict[str, _Column] = {}
        self._bounds: dict[int, _Column] = {}

    def build(self, to_open: bool) -> None:
        if to_open:
            self._keep_rows_in_the_graph()
        self._spec.build()

    def _keep_rows_in_the_graph(self) -> None:
        spec = self._spec
        for component in spec.conditional_parameters.values():
            if component.hsgp_terms:
                name = next(iter(component.hsgp_terms))
                raise ModelError(f"The term '{name}' cannot be recomputed for new covariates. {_ON_PLANNED_ROWS}")
            # With offsets alone, the linear predictor would be a plain array and not part of the graph.
            for term in component.offset_terms.values():
                term.data = pt.constant(term.data)
        response = spec.response_term
        if response.is_truncated:
            for slot, keyword in ((1, "lb"), (2, "ub")):
                if (column := self._argument(slot, keyword)) is not None:
                    self._bounds[slot] = column
            # Bambi would reduce a bound that is the same in every row to one number.
            response.term.data = response.term.data.astype(float)
            response.term.data[:, list(self._bounds)] = np.arange(len(response.term.data))[:, None]

    def open(self) -> dict[Variable, Variable]:
        """Add the ``pm.Data`` to the model in context. Return what replaces each part of Bambi's own graph."""
        backend = self._spec.backend
        opened = {
            built.output: self._predictor(built)
            for built in backend.distributional_components.values()
            if isinstance(built.output, Variable)
        }
        opened |= dict(self._response_parts(backend.model.observed_RVs[0]))
        for name, values in self.values(self._spec.data[own_rows(self._spec)]).items():
            if not np.allclose(values, self._columns[name].values):
                raise ModelError(
                    f"The formula no longer gives the model's own '{name}', so something that it uses has changed "
                    "since the model was made. Make the Bambi model again."
                )
        return opened

    @property
    def needed(self) -> set[str]:
        """The names that the formula uses, apart from the outcome."""
        used: set[str] = set()
        for component in self._spec.conditional_parameters.values():
            for term in component.terms.values():
                used |= term.term.var_names
        response = self._spec.response_term.term.components[0]
        if hasattr(response, "call") and not self._is_counts and not self._spec.response_term.is_censored:
            for argument in (*response.call.args[1:], *response.call.kwargs.values()):
                used |= variables_in(argument)
        return used

    def complete_rows(self, given: Any, also: set[str] | None = None) -> np.ndarray:
        """Which rows ``dropna`` keeps. A placeholder outcome does not count, unless it is in ``also``."""
        frame = as_frame(given)
        if not self._spec.dropna:
            return np.ones(len(frame), bool)
        used = self.needed | (also or set())
        complete = frame[[name for name in frame if name in used]].notna().all(axis=1).to_numpy()
        if not complete.any():
            raise ModelError("Every row given has a missing value in a column of the formula, so dropna leaves none.")
        return complete

    def values(self, given: Any) -> dict[str, np.ndarray]:
        """The value of each ``pm.Data`` for these rows."""
        frame, made = as_frame(given), {}
        for name, column in self._columns.items():
            try:
                with np.errstate(all="ignore"):
                    values = column.evaluate(frame)
                if values is not None:
                    made[name] = clean_column(name, values, column.values).reshape(len(frame), *column.values.shape[1:])
                elif (column.values == column.values[0]).all():
                    made[name] = np.repeat(column.values[:1], len(frame), axis=0)
            except ModelError:
                raise
            except (KeyError, ValueError, TypeError, NameError) as error:
                reraise_if_ours(error)
                raise ModelError(
                    f"Bambi cannot read covariates: {error!r}. Give every column of the formula's right-hand side, "
                    "with no missing values and no new levels."
                ) from error
        return made

    def _data(self, name: str, values: Any, evaluate: Callable[[pd.DataFrame], Any]) -> Variable:
        values = np.array(values)
        self._columns[name] = _Column(values, evaluate)
        return pm.Data(name, values, shape=values.shape)

    def _predictor(self, built: Any) -> Variable:
        component, variables = built.component, self._spec.backend.model
        categories = [len(levels) for levels in self._spec.response_term.coords.values()]
        parts = []
        if component.intercept_term is not None:
            parts.append(variables[label_of(component.intercept_term)][None])
        for term in component.offset_terms.values():
            parts.append(self._data(f"values of {term.name}", term.data.data.astype(float), partial(_term, term)))
        if terms := list(component.common_terms.values()):
            matrix = np.column_stack([term.data for term in terms]).astype(float)
            means = matrix.mean(axis=0) * (built.design_matrix_without_intercept is not None)
            data = self._data(f"predictors of {component.name}", matrix - means, partial(_common, terms, means))
            parts.append(
                pt.dot(data, pt.concatenate([variables[label_of(x)].reshape((-1, *categories)) for x in terms]))
            )
        for term in component.group_specific_terms.values():
            groups = self._data(f"groups of {term.name}", term.group_index, partial(_groups, term))
            effects = variables[label_of(term)][groups]
            if term.term.expr.kind != "intercept":
                slopes = self._data(f"values of {term.name}", term.predictor.astype(float), partial(_slopes, term))
                effects = effects * (slopes[:, None] if categories else slopes)
                if slopes.ndim > 1:
                    effects = effects.sum(axis=1)
            parts.append(effects)
        return sum(parts[1:], start=parts[0])

    @property
    def _is_counts(self) -> bool:
        return getattr(self._spec.family, "KIND", None) == "Multivariate"

    def _response_parts(self, rv: Variable) -> Iterator[tuple[Variable, Variable]]:
        response = self._spec.response_term
        for slot, column in self._bounds.items():
            name = ("lower", "upper")[slot - 1]
            yield rv.owner.inputs[slot - 3], self._data(f"the {name} bound", column.values, column.evaluate)
        for node in toposort([rv], blockers=self._spec.backend.model.free_RVs):
            if getattr(node.op, "name", None) in _COUNTED_IN_TRIALS and response.data.ndim == 2:
                if self._is_counts:
                    column = _Column(response.data.sum(axis=1), self._totals)
                else:
                    column = self._argument(1, "trials") or _Column(response.data[:, 1], _left_out)
                trials = self._data("the trials", column.values.astype("int64"), column.evaluate)
                yield node.op.dist_params(node)[0], trials
        if response.reference is not None or self._is_counts:
            # Bambi spreads the predictor over the rows with ones, and gives the reference category zeros.
            outputs = [built.output for built in self._spec.backend.distributional_components.values()]
            inside = value_constants([x for x in outputs if isinstance(x, Variable)])
            for i, constant in enumerate(value_constants([rv])):
                if constant.data.shape == (len(response.data), 1) and constant not in inside:
                    yield constant, self._data(f"padding {i}", constant.data, _left_out)

    def _argument(self, slot: int, keyword: str) -> _Column | None:
        """A column of the response, such as its trials, if the call takes it from the data."""
        response = self._spec.response_term
        call = response.term.components[0]
        if not hasattr(call, "call"):
            return None
        argument = call.call.args[slot] if slot < len(call.call.args) else call.call.kwargs.get(keyword)
        if not (needed := variables_in(argument) & set(self._spec.data.columns)):
            return None

        def evaluate(frame: pd.DataFrame) -> Any:
            return argument.eval(frame, call.env) if needed & set(frame) else None

        return _Column(response.data[:, slot].copy(), evaluate)

    def _totals(self, frame: pd.DataFrame) -> np.ndarray | None:
        response = self._spec.response_term
        if not response.term.var_names & set(frame):
            return None
        return response.evaluate_new_data(frame).sum(axis=1)


def as_frame(given: Any) -> pd.DataFrame:
    columns = {name: np.asarray(x) for name, x in columns_of(given, "covariates").items()}
    lengths = {name: len(x) for name, x in columns.items() if x.ndim}
    if len(set(lengths.values())) != 1 or 0 in lengths.values():
        raise ModelError(f"The columns must have the same number of rows, at least one, not {lengths}.")
    return pd.DataFrame(columns)


def _left_out(_: pd.DataFrame) -> None:
    return None


def _term(term: Any, frame: pd.DataFrame) -> np.ndarray:
    return _finite(term.name, term.term.eval_new_data(frame))


def _common(terms: list[Any], means: np.ndarray, frame: pd.DataFrame) -> np.ndarray:
    return np.column_stack([_term(term, frame) for term in terms]) - means


def _slopes(term: Any, frame: pd.DataFrame) -> np.ndarray:
    return _finite(term.name, term.term.expr.eval_new_data(frame))


def _groups(term: Any, frame: pd.DataFrame) -> np.ndarray:
    members = term.term.factor.eval_new_data(frame)
    if not members.any(axis=1).all():
        raise ModelError(f"covariates has a group that '{term.name}' lacks. For more groups, use grow=.")
    return members.argmax(axis=1)


def _finite(name: str, values: Any) -> np.ndarray:
    values = np.asarray(values, float)
    if np.isinf(values).any():
        raise ModelError(f"The term '{name}' has infinite values. Drop those rows, or give them finite values.")
    if np.isnan(values).any():
        raise ModelError(f"The term '{name}' has missing or undefined values. Drop or fill those rows.")
    return values
