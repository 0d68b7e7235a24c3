"""The worth of any prior in units of n: the expected ratio of its information about the target to one unit's."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pymc_samplesize.criteria.variance import APVC
from pymc_samplesize.designs.simulated.recipe import Recipe
from pymc_samplesize.designs.simulated.solver import SimulatedSolver
from pymc_samplesize.errors import ModelError
from pymc_samplesize.fisher.information import FisherPrediction
from pymc_samplesize.model.graph.to_numpy import BatchFormula
from pymc_samplesize.model.read.inverse import Inverse
from pymc_samplesize.model.read.parameters import Parameters, Values
from pymc_samplesize.simulation.streams import Stream

_LARGE = 1e10
_DRAWS = 8192
_STEPS = np.linspace(-14, 14, 2801)


def prior_worth(solver: SimulatedSolver, recipe: Recipe) -> float:
    setup = solver.setup
    model, rng = setup.growth.first, setup.rng(Stream.SCREEN_TRUTHS)
    parameters, target, density = model.functions.parameters, model.functions.target, setup.ladder(model).model.density
    if density is None or setup.parameters_grow:
        raise ModelError("prior_ess needs a model with derivatives, which grows by rows or trials and not by groups.")
    names, inverse = solver.prior().behind([0]), Inverse.of(parameters, target.element(0))
    is_alone = inverse is not None and _stands_alone(inverse)
    if inverse and is_alone:
        if (grid := _on_a_grid(inverse)) is None:
            return 0.0
        values, weights, curvature = (np.tile(x, 2) for x in grid)
        own = np.array(setup.prior(model).draw(len(values), rng)[inverse.name], float)
        own.reshape(len(values), -1)[:, inverse.element] = values
        fixed = {inverse.name: own}
    else:
        fixed = _analysis_draws(recipe, parameters, names, rng)
    theta = setup.prior(model).draw(len(next(iter(fixed.values()))), rng, fixed)
    if not is_alone:
        weights, curvature = np.ones(_DRAWS), _mixture_curvature(target(parameters.to_z(theta))[:, 0])
    prediction = FisherPrediction(model, density, theta, weights, setup.rng(Stream.SCREEN_DATA))
    parts = prediction.weights * curvature[prediction.usable] * prediction.statistic(APVC(1.0), _LARGE)[:, 0] * _LARGE
    # An integral that the far tails still add to does not exist.
    far = prediction.weights < 1e-6 * weights.max()
    if prediction.broken > 0.01 or abs(parts[far].sum()) > 0.05 * np.abs(parts).sum() + 1e-3 * weights.sum():
        return math.nan
    return float(parts.sum() / prediction.weights.sum())


def _log_prior(parameters: Parameters, z: np.ndarray) -> np.ndarray:
    return np.nan_to_num(
        BatchFormula([parameters.z], [parameters.log_prior])(len(z), z)[0], nan=-np.inf, neginf=-np.inf
    )


def _stands_alone(inverse: Inverse) -> bool:
    """Whether the prior of its coordinate is the same whatever the others are."""
    parameters = inverse.parameters
    z = np.repeat(parameters.to_z(parameters.probes)[:3], 2, axis=0)
    z[:, inverse.coordinate] = [-0.2, 0.3] * 3
    changes = np.diff(_log_prior(parameters, z).reshape(3, 2))
    return bool(np.allclose(changes, changes[0], rtol=1e-7, atol=1e-7))


def _on_a_grid(inverse: Inverse) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The variable's values, their weights, and the curvature of the target's log density. None if it is flat."""
    if inverse.name in inverse.parameters.improper and not inverse.parameters.has_data:
        return None
    centre, scale = 0.0, 1.0
    for _ in range(4):
        z = centre + scale * np.sinh(_STEPS)
        heights = _log_prior(inverse.parameters, inverse.z_at(z))
        near = np.flatnonzero(heights > heights.max() - 0.5)
        centre, scale = z[heights.argmax()], (z[min(near[-1] + 1, len(z) - 1)] - z[max(near[0] - 1, 0)]) / 2
    kept = np.flatnonzero(heights > heights.max() - 20)
    z, heights = (x[kept[0] : kept[-1] + 1] for x in (z, heights - heights.max()))
    weights, steps = np.exp(heights) * np.gradient(z), np.gradient(inverse.quantity(inverse.z_at(z)))
    slopes = np.gradient(heights + np.log(np.abs(np.gradient(z) / steps))) / steps
    curvature = np.nan_to_num(-np.gradient(slopes) / steps, posinf=0, neginf=0)
    return inverse.own_values(z)[3:-3], weights[3:-3], curvature[3:-3]


def _analysis_draws(recipe: Recipe, parameters: Parameters, names: Sequence[str], rng: np.random.Generator) -> Values:
    """Of these variables, from their prior given any data in hand."""
    informed = {name for x in parameters.collected_names for name in parameters.in_potentials[x]}
    flat = {name: parameters.probes[name][-1] for name in parameters.improper if name not in {*names, *informed}}
    setup = replace(recipe, priors=[*recipe.priors[: recipe.options.after_pilot], flat]).setup()
    theta = setup.prior(setup.growth.first).draw(_DRAWS, rng)
    return {name: theta[name] for name in names}


def _mixture_curvature(x: np.ndarray) -> np.ndarray:
    """Of the log density at each draw, under the mixture of up to four Normals that the BIC prefers."""
    best, found = np.inf, x
    for count in range(1, 5):
        means, variances = np.quantile(x, np.linspace(0.3, 0.7, count)), x.var() * np.geomspace(1, 0.1, count)
        shares = np.full(count, 1 / count)
        for _ in range(200):
            pulls = (means - x[:, None]) / variances
            parts = shares * np.exp(-(pulls**2) * variances / 2) / np.sqrt(variances) + 1e-300
            owed = parts / parts.sum(axis=1, keepdims=True)
            shares, means = owed.mean(axis=0), x @ owed / owed.sum(axis=0)
            variances = ((x[:, None] - means) ** 2 * owed).sum(axis=0) / owed.sum(axis=0) + 1e-6 * variances.min()
        # Draws from a fit can repeat, so only half of them count.
        if (score := 3 * count * np.log(len(x)) - np.log(parts.sum(axis=1)).sum()) < best:
            best, found = score, (owed * pulls).sum(axis=1) ** 2 - (owed * (pulls**2 - 1 / variances)).sum(axis=1)
    return found
