"""A model and its design prior as text, for a report."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pymc as pm
import xarray as xr

from pymc_samplesize.designs.simulated.recipe import Recipe
from pymc_samplesize.model.grow.choice import built
from pymc_samplesize.model.read.formulas import in_formulas
from pymc_samplesize.model.read.frozen import resolve_name
from pymc_samplesize.wording import MOST_LISTED, is_law, listed, short, versions

_SAID_ELSEWHERE = ("after_pilot", "stated", "candidates", "accrual")


def bambi_lines(spec: Any) -> list[str]:
    lines = [f"Bambi formula: {'; '.join(spec.formula.get_all_formulas())}, with the {spec.family.name} family"]
    return lines + ["The intercept's prior holds where the predictors are at their means."] * spec.center_predictors


def described(recipe: Recipe, sizes: Mapping[str, float], heading: Sequence[str] = ()) -> dict[str, Any]:
    model = built(recipe.model, sizes)
    lines = [line for prior in recipe.priors for line in _prior_lines(prior)]
    options = vars(recipe.options) | {"simulator": recipe.simulator}
    settings = [
        f"{name}: {short(x)}"
        for name, x in options.items()
        if x is not None and not (isinstance(x, tuple | bool) and not x) and name not in _SAID_ELSEWHERE
    ]
    given = {
        resolve_name(key, [x.name for x in model.free_RVs]): x
        for prior in recipe.priors
        if isinstance(prior, dict)
        for key, x in prior.items()
    }
    left = [x.name for x in model.free_RVs if x.name not in given]
    are_all_named = not left and not recipe.options.after_pilot
    if recipe.options.accrual:
        settings.append("Each subject's own follow-up replaces the upper bound.")
    if recipe.options.after_pilot:
        settings.append("The model's own rows count as collected.")
    elif recipe.options.collected and left:
        lines.insert(0, f"The posterior given {listed(recipe.options.collected)}, for the variables that it bears on.")
    return {
        "model": "\n".join([*heading, *in_formulas(model), *settings]),
        "design_prior": "\n".join(
            [*lines, "Any other variable keeps the model's prior."] if lines and not are_all_named else lines
        ),
        "is_fixed": are_all_named and not any(map(is_law, given.values())),
        "priors_agree": not lines,
        "versions": versions("pymc", "pytensor", "jax", "blackjax", "nutpie", "arviz"),
    }


def _prior_lines(prior: Any) -> Iterator[str]:
    if isinstance(prior, xr.DataTree | xr.Dataset):
        draws = prior["posterior"] if "posterior" in getattr(prior, "children", ()) else prior
        yield "Joint draws from a pilot's posterior:"
        for name, x in draws.data_vars.items():
            if x.size <= MOST_LISTED * x.sizes["chain"] * x.sizes["draw"]:
                mean, sd = (short(moment(("chain", "draw")).values) for moment in (x.mean, x.std))
                yield f"  {name}: mean {mean}, SD {sd}"
    elif isinstance(prior, Mapping):
        for name, x in getattr(prior, "given", prior).items():
            yield f"{getattr(name, 'name', name)} {'~' if is_law(x) else 'is fixed at'} {short(x)}"
    else:
        yield (
            "\n".join(in_formulas(prior))
            if isinstance(prior, pm.Model)
            else "The model's posterior, given its own observed data."
        )
