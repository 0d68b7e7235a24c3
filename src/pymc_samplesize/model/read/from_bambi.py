"""A Bambi model as a PyMC model with the same variables that Bambi reports. Bambi is not imported."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

from pymc_samplesize.attrition import Attrition
from pymc_samplesize.data.arms import arm_labels
from pymc_samplesize.data.frames import columns_of
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.graph.shifted import ShiftedRV, ShiftedTransform
from pymc_samplesize.model.graph.tools import is_array, rebuild
from pymc_samplesize.model.read.bambi_columns import BambiColumns, as_frame, label_of, own_rows, refuse_infinite_terms
from pymc_samplesize.model.read.bambi_copy import detached, is_bambi
from pymc_samplesize.model.read.bambi_truths import BambiTruths
from pymc_samplesize.model.read.frozen import WEIGHTS
from pymc_samplesize.model.read.latent import LOCATION_SCALE
from pymc_samplesize.model.read.observed import are_counts

__all__ = ["BambiModel", "detached", "is_bambi"]


class BambiModel:
    """Bambi sets default priors and centres predictors from the data. Both are frozen here, once.

    Attributes
    ----------
    model : pymc.Model
        Its intercepts are those of Bambi's summaries, not of the centred predictors that Bambi samples.
    note : str
        The frozen priors, for the plan.
    """

    def __init__(self, original: Any, with_covariates: bool) -> None:
        self.spec = spec = detached(original)
        self._weights = spec.response_term.data[:, 1].astype(float) if spec.response_term.is_weighted else None
        if self._are_counted and with_covariates:
            raise ModelError("The weights count identical observations, so new rows have none. Leave weighted() out.")
        refuse_infinite_terms(spec)
        described = str(spec).partition("Priors:")[2].splitlines()
        self._with_covariates, self._columns = with_covariates, BambiColumns(spec)
        self._columns.build(with_covariates)
        self._group_terms = [
            term for each in spec.conditional_parameters.values() for term in each.group_specific_terms.values()
        ]
        self._dims = self._shared_dims()
        shifts = self._centring()
        priors = "\n".join(f"    {line.strip()}" for line in described if " ~ " in line)
        centred = " The intercept's prior is for predictors at their present means." * bool(shifts)
        self.note = f"Bambi's priors were fixed as below. Use the same ones in the analysis.{centred}\n{priors}"
        if self._are_counted:
            self.note = (
                f"The weights are whole numbers, so they count identical observations, and so does n.\n{self.note}"
            )
        self.model = self._uncentred(spec.backend.model, shifts)
        scales = dict(pair for term in self._group_terms for pair in self._scales(term, term.prior, label_of(term)))
        self._truths = BambiTruths(self.model, scales, self._dims, bool(shifts))

    @property
    def _are_counted(self) -> bool:
        return self._weights is not None and are_counts(self._weights)

    def _centring(self) -> dict[str, Variable]:
        """For each intercept, the linear predictor at the means of the predictors."""
        shifts, built = {}, self.spec.backend.model
        for component in self.spec.backend.distributional_components.values():
            if (matrix := component.design_matrix_without_intercept) is not None:
                slopes = [built[label_of(term)] for term in component.component.common_terms.values()]
                intercept = built[label_of(component.component.intercept_term)]
                stacked = pt.concatenate([x.reshape((-1, *intercept.shape)) for x in slopes])
                shifts[intercept.name] = pt.dot(matrix.mean(axis=0), stacked)
        return shifts

    def _shared_dims(self) -> dict[str, str]:
        """An alias gives a term a dim of its own, but the terms of one grouping column must grow together."""
        by_column: dict[str, set[str]] = {}
        for term in self._group_terms:
            by_column.setdefault(term.term.factor.name, set()).add(_factor_dim(term))
        return {dim: f"{column}__factor_dim" for column, dims in by_column.items() if len(dims) > 1 for dim in dims}

    def _scales(self, term: Any, prior: Any, label: str) -> Iterator[tuple[str, str]]:
        """Each non-centred variable among a group effect and its hyperpriors, with its scale."""
        for key, value in prior.args.items():
            if isinstance(value, type(prior)):
                name = f"{label}_{term.hyperprior_alias.get(key, key)}"
                if key == "sigma" and f"{label}_offset" in self.model.named_vars:
                    yield label, name
                yield from self._scales(term, value, name)

    def _uncentred(self, built: pm.Model, shifts: dict[str, Variable]) -> pm.Model:
        dims = {name: tuple(self._dims.get(x, x) for x in each) for name, each in built.named_vars_to_dims.items()}
        coords = {self._dims.get(dim, dim): labels for dim, labels in built.coords.items()}
        with pm.Model(model=None, coords=coords) as model:
            new = {length: model.dim_lengths[self._dims.get(dim, dim)] for dim, length in built.dim_lengths.items()}
            for rv in sorted(built.free_RVs, key=lambda rv: rv.name in shifts):
                draw = rv.owner.op.make_node(*rebuild(rv.owner.inputs, new)).default_output()
                transform = built.rvs_to_transforms[rv]
                if rv.name in shifts:
                    [shift] = rebuild([shifts[rv.name]], new)
                    draw, transform = _lowered(rv.name, draw, transform, shift)
                model.register_rv(draw, rv.name, dims=dims.get(rv.name), default_transform=transform)
                new[rv] = draw + shift if rv.name in shifts else draw
            if self._with_covariates:
                opened = self._columns.open()
                new |= zip(opened, rebuild(list(opened.values()), new), strict=True)
            for x in built.deterministics:
                reported = x - shifts[x.name] if x.name in shifts else x
                pm.Deterministic(x.name, rebuild([reported], new)[0], dims=dims.get(x.name))
            for x in built.potentials:
                pm.Potential(x.name, rebuild([x], new)[0])
            for rv in built.observed_RVs:
                values = built.rvs_to_values[rv].eval(mode="FAST_COMPILE")
                plain = _with_single_bounds(rv) if self.spec.response_term.is_censored else rv
                [plain] = rebuild([plain if self._weights is None else _unweighted(rv)], new)
                setattr(plain.tag, WEIGHTS, self._weights)
                model.register_rv(plain, rv.name, observed=values, dims=dims.get(rv.name))
        return model

    def grow(self, grow: Any) -> Any:
        """Let a grouping column or a group effect stand for its dim, and the outcome's column for the response."""
        response = self.spec.response_term
        if isinstance(grow, list | tuple):
            names = {response.name, *response.term.var_names}
            return [label_of(response) if isinstance(name, str) and name in names else self.grow(name) for name in grow]
        for term in self._group_terms:
            column, dim = term.term.factor.name, _factor_dim(term)
            if grow in (column, f"{column}__factor_dim", dim, term.name, label_of(term), f"{label_of(term)}_offset"):
                return self._dims.get(dim, dim)
        # (1|school/room) calls its inner groups "school:room".
        inner = {x for term in self._group_terms if (x := term.term.factor.name).endswith(f":{grow}")}
        return self.grow(inner.pop()) if len(inner) == 1 else grow

    def arms(self, arms: Any, covariates: Any) -> Any:
        """Let a column stand for its labels, and leave out those of the rows that ``dropna`` drops."""
        if arms is None:
            return None
        if covariates is None or callable(covariates):
            frame, kept = self.spec.data, own_rows(self.spec)
        else:
            frame, kept = covariates, self._columns.complete_rows(covariates)
        if not isinstance(arms, str):
            return np.asarray(arms)[kept] if not kept.all() and np.shape(arms) == kept.shape else arms
        columns = columns_of(frame, "covariates")
        if arms not in columns:
            raise ModelError(f"arms={arms!r} is not among the columns {list(columns)}.")
        labels = arm_labels(np.asarray(columns[arms])[kept], arms)
        return (
            np.repeat(labels, self._weights.astype(int)) if self._weights is not None and self._are_counted else labels
        )

    def dropout(self, dropout: Any) -> Any:
        """Let a column give the times of ``Attrition``."""
        if not isinstance(dropout, Attrition):
            return dropout
        frame, kept, time = self.spec.data, own_rows(self.spec), dropout.time
        if isinstance(time, str) and time not in frame:
            raise ModelError(f"Attrition's time={time!r} is not among the columns {list(frame.columns)}.")
        times = frame[time] if isinstance(time, str) else pd.Series(time)
        return Attrition(
            dropout.rate,
            times[kept] if len(times) == len(kept) else times,
            dropout.subject and self.grow(dropout.subject),
        )

    def design_prior(self, prior: Any) -> Any:
        """Turn true values in Bambi's terms into those of the free variables of ``model``."""
        return self._truths(prior)

    @property
    def predictors(self) -> list[str]:
        """The columns that the right-hand sides use."""
        return sorted(self._columns.needed & set(self.spec.data.columns))

    @property
    def own_covariates(self) -> pd.DataFrame:
        return self.spec.data[self.predictors][own_rows(self.spec)]

    def covariates(self, given: Any) -> dict[str, np.ndarray] | Callable | None:
        """Turn Bambi columns into the ``pm.Data`` of ``model``."""
        if given is None:
            return None
        if callable(given):
            return lambda n, rng: self._columns.values(given(n, rng))
        return self._columns.values(as_frame(given)[self._columns.complete_rows(given)])

    def data(self, given: Any) -> dict[str, Any]:
        """Turn a data frame into the ``pm.Data`` and the observed values of ``model``."""
        response, rv = self.spec.response_term, self.model.observed_RVs[0]
        needed = response.term.var_names & set(self.spec.data.columns)
        frame = as_frame(given)[self._columns.complete_rows(given, also=needed)]
        if response.name in frame and response.name in self.spec.data:
            outcome, labels = frame[response.name].to_numpy(), self.spec.data[response.name][own_rows(self.spec)]
            # Bambi codes labels and booleans by itself, so learn the codes from the data that it was given.
            if not pd.api.types.is_numeric_dtype(labels):
                codes = dict(zip(labels, self.model.rvs_to_values[rv].eval(mode="FAST_COMPILE"), strict=True))
                outcome = np.array([codes.get(label, np.nan) for label in outcome])
        elif response.name in frame:
            outcome = frame[response.name].to_numpy()
        elif needed <= set(frame) and not response.categorical and not response.is_censored:
            outcome = response.evaluate_new_data(frame)
            if outcome.ndim > rv.ndim:
                outcome = outcome[:, 0]
        else:
            raise ModelError(f"data must have the response '{response.name}' as a column of its own.")
        return {rv.name: outcome} | self._columns.values(frame)


def _factor_dim(term: Any) -> str:
    return f"{term.alias or term.term.factor.name}__factor_dim"


def _lowered(name: str, draw: Variable, transform: Any, shift: Variable) -> tuple[Variable, Any]:
    """A prior moved down by ``shift``, and its transform."""
    node = draw.owner
    if not draw.dtype.startswith("float"):
        raise ModelError(f"'{name}' has a discrete prior, so the model must be made with center_predictors=False.")
    if transform is None and node.op.name in {*LOCATION_SCALE, "flat"} - {"lognormal"}:
        inputs = list(node.inputs)
        for slot in LOCATION_SCALE.get(node.op.name, ())[:1]:
            inputs[2 + slot] = inputs[2 + slot] - shift
        return node.op.make_node(*inputs).default_output(), None
    return ShiftedRV.rv_op(draw, shift), None if transform is None else ShiftedTransform(transform)


def _unweighted(rv: Variable) -> Variable:
    """Bambi wraps the distribution in a ``CustomDist`` whose density is weighted."""
    node = rv.owner
    return rebuild(node.op.inner_outputs, dict(zip(node.op.inner_inputs, node.inputs, strict=True)))[rv.index]


def _with_single_bounds(rv: Variable) -> Variable:
    """Bambi gives every row both censoring bounds, even on a side where nothing is censored."""
    distribution, *bounds = rv.owner.inputs
    bounds = [x.data.flat[0] if is_array(x) and (x.data == x.data.flat[0]).all() else x for x in bounds]
    return rv.owner.op.rv_op(distribution, *bounds, size=distribution.shape)
