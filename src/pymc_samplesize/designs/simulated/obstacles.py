"""Reads a design as far as it can, so that one refusal names everything that is in the way."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pymc as pm

from pymc_samplesize import advice, tuning
from pymc_samplesize.designs.simulated.recipe import Recipe
from pymc_samplesize.errors import ModelError, Obstacle
from pymc_samplesize.model.grow.by_rows import FUNCTION_FORM
from pymc_samplesize.model.grow.choice import as_observed
from pymc_samplesize.model.read.design_prior import DesignPrior, NeedsDesignPrior
from pymc_samplesize.model.read.plausible import plausible_values, wide_priors
from pymc_samplesize.simulation.datasets.compression import values_per_dataset
from pymc_samplesize.simulation.datasets.draw import Compression, simulate
from pymc_samplesize.wording import listed, paste_line

_DRAWS, _MOST_VALUES = 256, 2**21
# Simulated outcomes this many times the largest real one show a prior that was never meant to be drawn from.
_FAR_BEYOND = 30


def unless_obstructed[T](build: Callable[[Recipe], T], recipe: Recipe) -> T:
    found: list[ModelError] = []
    while True:
        try:
            made = build(recipe)
        except ModelError as error:
            if str(error) in map(str, found):
                break
            found.append(error)
            if not isinstance(error, Obstacle):
                break
            recipe = replace(recipe, options=replace(recipe.options, **error.assumed))
        else:
            if not found:
                return made
            break
    raise _together(found, recipe)


def _together(found: list[ModelError], recipe: Recipe) -> ModelError:
    messages, is_prior = list(map(str, found)), isinstance(found[-1], NeedsDesignPrior)
    needs_function = any(FUNCTION_FORM in message for message in messages)
    if (
        isinstance(recipe.model, pm.Model)
        and not recipe.priors
        and (needs_function or isinstance(found[0], Obstacle) or is_prior)
    ):
        with suppress(ModelError):
            if not is_prior and (further := _about_the_prior(recipe)):
                messages, is_prior = [*messages, further], True
            if is_prior and (rows := recipe.pilot_rows):
                messages[-1] += "\n" + advice.real_data(rows, with_function=needs_function)
    if len(messages) > 1:
        messages = [f"There are {len(messages)} obstacles.", *(f"{i}. {x}" for i, x in enumerate(messages, start=1))]
    found[0].args = ("\n\n".join(messages),)
    return found[0]


def _about_the_prior(recipe: Recipe) -> str | None:
    """Its obstacles show at the model's own size, however the model is to grow."""
    model = as_observed(recipe.model, recipe.target, recipe.coords, (), recipe.options.collected)
    parameters = model.functions.parameters
    if parameters.improper or not recipe.options.collected:
        try:
            DesignPrior(parameters, [])
        except NeedsDesignPrior as error:
            return str(error)
    count = int(np.clip(_MOST_VALUES // values_per_dataset(model, Compression()), 8, _DRAWS))
    theta = parameters.to_theta(parameters.forward_draws[0][:count])
    values = plausible_values(parameters, [x for x in parameters.names if x not in model.functions.latent.names])
    culprits = wide_priors(parameters) or list(values)
    try:
        data = simulate(model, theta, Compression(), np.random.default_rng(0))[0]
    except NotImplementedError:
        return None
    except (ValueError, OverflowError):
        return advice.extreme_prior(culprits, "simulated", values)
    for sized, tiles in zip(model.terms, data.terms, strict=True):
        logp = sized.term.log_likelihoods(theta, tiles)
        if not np.isfinite(logp).all():
            return advice.extreme_prior(culprits, "simulated", values)
        largest = np.abs(tiles.outcomes[0]).max() / np.abs(sized.term.template_outcomes[0]).max()
        are_certain = np.mean(np.abs(logp).max(axis=1) < 1e-3) > tuning.MANY_FAILURES
        if (largest > _FAR_BEYOND or are_certain) and recipe.pilot_rows:
            return (
                f"The prior of {listed(culprits)} gives data far more extreme than the model's own, and such "
                f"studies would drive "
                f"n. Paste this line, and put in the numbers or distributions that you expect:\n{paste_line(values)}"
            )
    return None
