"""A Bambi model as a PyMC model with the same variables that Bambi reports. Bambi is not imported."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph import Variable

from pymc_samplesize.data.arms import arm_labels
from pymc_samplesize.data.frames import columns_of
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.graph.resize import value_constants
from pymc_samplesize.model.graph.tools import rebuild
from pymc_samplesize.model.read.latent import LOCATION_SCALE


def is_bambi(model: Any) -> bool:
    return any(kind.__module__.startswith("bambi.") and kind.__name__ == "Model" for kind in type(model).__mro__)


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
        self._spec = copy.copy(original)
        self._spec.build()
        built = self._spec.backend.model
        self._matches = self._match_columns(built) if with_covariates else {}
        shifts = self._centring()
        described = str(self._spec).partition("Priors:")[2].splitlines()
        priors = "\n".join(f"    {line.strip()}" for line in described if " ~ " in line)
        centred = " The intercept's prior is for predictors at their present means." * bool(shifts)
        self.note = f"Bambi's priors were fixed as below. Use the same ones in the analysis.{centred}\n{priors}"
        self.model = self._uncentred(built, shifts)

    def _centring(self) -> dict[str, Variable]:
        """For each intercept, the linear predictor at the means of the predictors."""
        shifts, built = {}, self._spec.backend.model
        for component in self._spec.backend.distributional_components.values():
            if (matrix := component.design_matrix_without_intercept) is not None:
                slopes = [built[term.alias or term.name] for term in component.component.common_terms.values()]
                term = component.component.intercept_term
                intercept = built[term.alias or term.name]
                stacked = pt.concatenate([x.reshape((-1, *intercept.shape)) for x in slopes])
                shifts[intercept.name] = pt.dot(matrix.mean(axis=0), stacked)
        return shifts

    def _uncentred(self, built: pm.Model, shifts: dict[str, Variable]) -> pm.Model:
        dims = built.named_vars_to_dims
        with pm.Model(model=None, coords=built.coords) as model:
            new = {x: pm.Data(name, x.data) for name, (x, _) in self._matches.items()}
            new |= {built.dim_lengths[dim]: model.dim_lengths[dim] for dim in built.dim_lengths}
            for rv in sorted(built.free_RVs, key=lambda rv: rv.name in shifts):
                name, node, shift = rv.name, rv.owner, 0
                inputs = rebuild(node.inputs, new)
                if name in shifts and node.op.name in {*LOCATION_SCALE, "flat"} - {"lognormal"}:
                    [shift] = rebuild([shifts[name]], new)
                    for slot in LOCATION_SCALE.get(node.op.name, ())[:1]:
                        inputs[2 + slot] = inputs[2 + slot] - shift
                elif name in shifts:
                    name += "_centred"
                draw = node.op.make_node(*inputs).default_output()
                transform = built.rvs_to_transforms[rv]
                model.register_rv(draw, name, dims=dims.get(rv.name), default_transform=transform)
                new[rv] = draw + shift if isinstance(shift, Variable) else draw
            for x in built.deterministics:
                pm.Deterministic(x.name, rebuild([x], new)[0], dims=dims.get(x.name))
            for x in built.potentials:
                pm.Potential(x.name, rebuild([x], new)[0])
            for rv in built.observed_RVs:
                values = built.rvs_to_values[rv].eval(mode="FAST_COMPILE")
                model.register_rv(rebuild([rv], new)[0], rv.name, observed=values, dims=dims.get(rv.name))
        return model

    def grow(self, grow: Any) -> Any:
        """Let a grouping column stand for its dim."""
        return f"{grow}__factor_dim" if f"{grow}__factor_dim" in self.model.coords else grow

    def arms(self, arms: Any, covariates: Any) -> Any:
        """Let a column stand for its labels."""
        if not isinstance(arms, str):
            return arms
        columns = columns_of(
            self._spec.data if covariates is None or callable(covariates) else covariates, "covariates"
        )
        if arms not in columns:
            raise ModelError(f"arms={arms!r} is not among the columns {list(columns)}.")
        return arm_labels(columns[arms], arms)

    def design_prior(self, prior: Any) -> Any:
        """Restore to a pilot's posterior the standardised group effects, which Bambi drops."""
        if not isinstance(prior, xr.DataTree) or "posterior" not in prior.children:
            return prior
        posterior = prior["posterior"].to_dataset()
        for rv in self.model.free_RVs:
            effect = rv.name.removesuffix("_offset")
            if rv.name not in posterior and effect in posterior and f"{effect}_sigma" in posterior:
                posterior[rv.name] = posterior[effect] / posterior[f"{effect}_sigma"]
        return posterior

    def covariates(self, given: Any) -> dict[str, np.ndarray] | Callable | None:
        """Turn Bambi columns into the ``pm.Data`` of ``model``."""
        if given is None:
            return None
        if callable(given):
            return lambda n, rng: self.covariates(given(n, rng))
        return self._as_data(given)

    def _as_data(self, given: Any) -> dict[str, np.ndarray]:
        frame = pd.DataFrame({name: np.asarray(x) for name, x in columns_of(given, "covariates").items()})
        features = self._features(frame)
        made = {}
        for name, (constant, matches) in self._matches.items():
            if absent := [key for key, _ in matches if key not in features]:
                raise ModelError(f"covariates lacks the column '{absent[0]}', which the model uses.")
            columns = np.column_stack([features[key] + shift for key, shift in matches])
            made[name] = columns.reshape(-1, *constant.data.shape[1:])
        return made

    def data(self, given: Any) -> dict[str, Any]:
        """Turn a data frame into the ``pm.Data`` and the observed values of ``model``."""
        columns, response = columns_of(given, "data"), self._spec.response_term
        if response.name not in columns:
            raise ModelError(f"data must have the response '{response.name}' as a column of its own.")
        # Bambi codes labels and booleans by itself, so learn the codes from the data that it was given.
        rv = self.model.observed_RVs[0]
        outcome, labels = np.asarray(columns[response.name]), self._spec.data[response.name]
        if not pd.api.types.is_numeric_dtype(labels):
            codes = dict(zip(labels, self.model.rvs_to_values[rv].eval(mode="FAST_COMPILE"), strict=True))
            outcome = np.array([codes.get(label, np.nan) for label in outcome])
        return {rv.name: outcome} | self._as_data(given)

    def _features(self, frame: pd.DataFrame) -> dict[Any, np.ndarray]:
        """Every column that Bambi derives from a data frame."""
        blocks: dict[Any, Any] = {"ones": np.ones(len(frame))}
        try:
            for name, component in self._spec.conditional_parameters.items():
                if (common := component.design.common) is not None:
                    blocks[name] = common.evaluate_new_data(frame).design_matrix
                for label, term in component.group_specific_terms.items():
                    blocks[name, label] = term.term.factor.eval_new_data(frame).argmax(axis=1)
                    blocks[name, label, "slope"] = term.term.expr.eval_new_data(frame)
        except (KeyError, ValueError, TypeError, NameError) as error:
            raise ModelError(
                f"Bambi cannot read covariates: {error!r}. Give every column of the formula's right-hand side, "
                "with no missing values and no new levels."
            ) from error
        features = {
            (key, i): column.astype(float)
            for key, block in blocks.items()
            for i, column in enumerate(np.asarray(block).reshape(len(frame), -1).T)
        }
        return features | {name: x.to_numpy(float) for name, x in frame.select_dtypes("number").items()}

    def _match_columns(self, built: pm.Model) -> dict[str, tuple[Variable, list[tuple[Any, float]]]]:
        """For each constant that holds rows, the feature and the shift that give each of its columns."""
        features = self._features(self._spec.data)
        rows = len(self._spec.data)
        found: dict[str, tuple[Variable, list[tuple[Any, float]]]] = {}
        for constant in value_constants(built.observed_RVs):
            if constant.data.shape[:1] != (rows,) or np.isinf(constant.data).any():
                continue
            matches = []
            for column in constant.data.reshape(rows, -1).T:
                keys = [key for key, x in features.items() if np.ptp(column - x) <= 1e-9 * np.ptp(column)]
                if not keys:
                    raise ModelError(
                        "A term of this Bambi model cannot be recomputed for new covariates. Build the model on "
                        "the planned rows, with a placeholder outcome, and leave covariates out."
                    )
                matches.append((keys[0], float(column[0] - features[keys[0]][0])))
            found[f"Bambi columns {len(found)}"] = constant, matches
        return found
