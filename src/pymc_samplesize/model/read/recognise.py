"""Recognise the PyMC models that have a closed form, and nothing that only resembles them."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

import numpy as np
import pymc as pm
from pymc.distributions import transforms
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor.elemwise import DimShuffle, Elemwise

from pymc_samplesize.conjugate.distributions.priors import Prior
from pymc_samplesize.conjugate.distributions.stated import named_prior
from pymc_samplesize.conjugate.families.base import Family
from pymc_samplesize.conjugate.families.bernoulli import Bernoulli
from pymc_samplesize.conjugate.families.exponential import Exponential
from pymc_samplesize.conjugate.families.normal import KnownSigma, UnknownSigma
from pymc_samplesize.conjugate.families.poisson import Poisson

PRIORS = (pm.Gamma, pm.Exponential, pm.InverseGamma, pm.Beta, pm.Uniform, pm.Normal)
LIKELIHOODS = (pm.Poisson, pm.Exponential, pm.Bernoulli, pm.Binomial, pm.Normal)
KINDS = {distribution.rv_type: distribution.__name__ for distribution in PRIORS + LIKELIHOODS}

# Parameter expressions are evaluated here and not by PyTensor: nothing is compiled, small integer
# constants do not fall to single precision, and no clip or switch can hide between the probes.
ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: reduce(np.add, terms),
    "Mul": lambda *factors: reduce(np.multiply, factors),
    "Sub": np.subtract,
    "TrueDiv": np.divide,
    "Pow": np.power,
    "Neg": np.negative,
    "Reciprocal": np.reciprocal,
    "Sqrt": np.sqrt,
    "Sqr": np.square,
    "Exp": np.exp,
    "Log": np.log,
    "Abs": np.abs,
    "Sign": np.sign,
    "Identity": np.positive,
}
PASS_THROUGH = ("ViewOp", "SpecifyShape", "CheckParameterValue", "Assert")

POSITIVE_PROBES = np.array([3e-31, 7e-9, 0.013, 0.6, 1.7, 41.0, 9e7, 2e30])
SHARE_PROBES = np.array([3e-31, 7e-9, 0.013, 0.31, 0.5, 0.77, 0.996, 1 - 1e-9])
REAL_PROBES = np.array([5e3, -2e30, 0.7, -4e-31, -13.0, 6e29, 3e-8, -0.02])


@dataclass(frozen=True)
class Recognised:
    """A model in closed form. ``family`` has the model's variable names and the design prior."""

    family: Family
    observed: str
    counts: Literal["rows", "trials"]
    observed_rows: int


class _NoClosedForm(Exception):
    pass


def recognise(model: pm.Model, target: str, design_prior: Mapping[str, Any] | None) -> Recognised | None:
    """Read ``model`` as a conjugate family, or return None if it or the design prior is anything else."""
    try:
        _require(design_prior is None or isinstance(design_prior, Mapping))
        _require(len(model.observed_RVs) == 1 and not model.potentials)
        (observed,) = model.observed_RVs
        parameter = model.named_vars.get(target)
        _require(any(parameter is rv for rv in model.free_RVs))
        _require(all(rv.ndim == 0 and _keeps_support(model, rv) for rv in model.free_RVs))
        by_trials = _kind(observed) == "Binomial"
        _require(observed.ndim == model.rvs_to_values[observed].ndim == (0 if by_trials else 1))
        family = _family(observed, parameter, [rv for rv in model.free_RVs if rv is not parameter])
        family = family.with_design({name: read_dist(x) for name, x in (design_prior or {}).items()})
        family.require_exact()
        rows = _parameters(observed, {parameter: SHARE_PROBES})[0] if by_trials else _rows(model, observed)
        return Recognised(family, observed.name, "trials" if by_trials else "rows", int(rows))
    except (_NoClosedForm, ValueError, TypeError):
        # Invalid numbers end up here too. The general route has the messages for them.
        return None


def recognise_each(
    model: Any, target: Any, design_prior: Mapping[str, Any] | None, cells: Iterable[Mapping[str, float]]
) -> list[Recognised | None]:
    """Recognise a model under other values of its ``pm.Data``, or a function under other arguments."""
    if not isinstance(model, pm.Model):
        return [recognise(model(2, **cell), target, design_prior) for cell in cells]
    if any(value is not None for value in model.rvs_to_initial_values.values()):
        return [None]  # PyMC cannot copy such a model.
    copy, found = model.copy(), []
    for cell in cells:
        for name, value in cell.items():
            if not np.can_cast(np.min_scalar_type(value if value % 1 else int(value)), copy[name].dtype):
                return [None]
            copy[name].set_value(np.full_like(copy[name].get_value(), value))
        found.append(recognise(copy, target, design_prior))
    return found


def read_dist(value: Any) -> Any:
    """A scalar PyMC ``.dist()`` of a conjugate kind as a prior. Any other value is returned as it is."""
    try:
        return _prior(value) if isinstance(value, Variable) and value.ndim == 0 else value
    except _NoClosedForm:
        return value


def _family(observed: Variable, parameter: Variable, others: list[Variable]) -> Family:
    likelihood, name = _kind(observed), parameter.name
    if likelihood == "Normal":
        return _normal_family(observed, parameter, others)
    _require(not others)
    if likelihood in ("Bernoulli", "Binomial"):
        *trials, p = _parameters(observed, {parameter: SHARE_PROBES})
        _require(_same(p, SHARE_PROBES) and all(np.ndim(x) == 0 for x in trials))
        alpha, beta = _hyperparameters(parameter, "Beta")
        return Bernoulli(target=name, alpha=alpha, beta=beta)
    _require(likelihood in ("Poisson", "Exponential"))
    (rate,) = _parameters(observed, {parameter: POSITIVE_PROBES})
    _require(_same(rate, POSITIVE_PROBES))
    alpha, beta = _hyperparameters(parameter, "Gamma")
    return (Poisson if likelihood == "Poisson" else Exponential)(target=name, alpha=alpha, beta=beta)


def _normal_family(observed: Variable, mean: Variable, others: list[Variable]) -> Family:
    _require(_kind(mean) == "Normal" and len(others) <= 1)
    probes = dict.fromkeys(others, POSITIVE_PROBES)
    prior_mean, prior_sd = _parameters(mean, probes)
    mu, sigma = _parameters(observed, probes | {mean: REAL_PROBES})
    _require(_same(mu, REAL_PROBES) and np.ndim(prior_mean) == 0)
    _require(math.isfinite(prior_mean) and np.all(sigma > 0) and np.all(prior_sd > 0))
    prior_n = np.ravel((sigma / prior_sd) ** 2)
    _require(_same(prior_n, prior_n[0]))
    shared = {"target": mean.name, "prior_mean": float(prior_mean), "prior_n": float(np.median(prior_n))}
    if not others:
        _require(np.ndim(sigma) == 0)
        return KnownSigma(sigma=float(sigma), **shared)
    (nuisance,) = others
    by_precision = _kind(nuisance) != "InverseGamma"
    _require(_same(sigma ** (-2 if by_precision else 2), POSITIVE_PROBES))
    alpha, beta = _hyperparameters(nuisance, "Gamma" if by_precision else "InverseGamma")
    return UnknownSigma(alpha=alpha, beta=beta, nuisance=nuisance.name, by_precision=by_precision, **shared)


def _prior(rv: Variable) -> Prior:
    prior = named_prior(_kind(rv), [float(x) for x in _parameters(rv, {})])
    if prior is None:
        raise _NoClosedForm
    return prior


def _hyperparameters(rv: Variable, label: str) -> tuple[float, float]:
    """alpha and beta of a prior that must belong to the family ``label``."""
    _require(_prior(rv).label == label)
    if _kind(rv) == "Uniform":
        return 1.0, 1.0
    *alpha, beta = map(float, _parameters(rv, {}))
    return alpha[0] if alpha else 1.0, beta


def _kind(rv: Variable) -> str:
    _require(rv.owner is not None and type(rv.owner.op) in KINDS)
    return KINDS[type(rv.owner.op)]


def _parameters(rv: Variable, probes: Mapping[Variable, np.ndarray]) -> list[Any]:
    """The parameters of ``rv`` as PyMC's constructors take them: by rate, where the Op holds a scale."""
    kind = _kind(rv)
    with np.errstate(all="ignore"):
        *leading, last = (_evaluate(x, probes) for x in rv.owner.op.dist_params(rv.owner))
        return [*leading, 1 / last if kind in ("Gamma", "Exponential") else last]


def _evaluate(x: Variable, probes: Mapping[Variable, np.ndarray]) -> Any:
    """The value of an expression that is the same in every row, at each probe if it depends on them."""
    if x in probes:
        return probes[x]
    _require(all(getattr(x.type, "broadcastable", [False])))
    if x.owner is None:
        return np.float64(_stored(x).item())
    op, inputs = x.owner.op, x.owner.inputs
    if isinstance(op, DimShuffle) or type(op).__name__ in PASS_THROUGH:
        return _evaluate(inputs[0], probes)
    if type(op).__name__ == "Subtensor" and len(inputs) == 2 and x.ndim == 0:
        return np.float64(_stored(inputs[0])[_stored(inputs[1])].item())
    _require(isinstance(op, Elemwise))
    operation = type(op.scalar_op).__name__
    values = [_evaluate(term, probes) for term in inputs]
    if operation == "Cast":
        _require(x.dtype.startswith("float") or np.all(values[0] == np.round(values[0])))
        return values[0]
    _require(operation in ARITHMETIC)
    return ARITHMETIC[operation](*values)


def _stored(x: Variable) -> np.ndarray:
    _require(isinstance(x, Constant | SharedVariable))
    return np.asarray(x.data if isinstance(x, Constant) else x.get_value(borrow=True))


def _rows(model: pm.Model, observed: Variable) -> int:
    values = model.rvs_to_values[observed]
    while values.owner is not None and isinstance(values.owner.op, Elemwise) and len(values.owner.inputs) == 1:
        (values,) = values.owner.inputs
    stored = _stored(values)
    _require(not np.isnan(stored).any())
    return len(stored)


def _keeps_support(model: pm.Model, rv: Variable) -> bool:
    """Whether the transform of ``rv`` reaches all of its prior's support."""
    transform, kind = model.rvs_to_transforms[rv], _kind(rv)
    if transform is None:
        return True
    if kind in ("Gamma", "Exponential", "InverseGamma"):
        return type(transform) in (type(transforms.log), type(transforms.log_exp_m1))
    if kind == "Uniform" and type(transform) is transforms.Interval:
        ends = transform.args_fn(*rv.owner.inputs)
        return [_evaluate(end, {}) if isinstance(end, Variable) else end for end in ends] == [0, 1]
    return kind != "Normal" and type(transform) is type(transforms.logodds)


def _same(values: Any, expected: Any) -> bool:
    return bool(np.allclose(values, expected, rtol=1e-12, atol=0))


def _require(condition: Any) -> None:
    if not condition:
        raise _NoClosedForm
