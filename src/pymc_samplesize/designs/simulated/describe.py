"""A model and its design prior as text, for a report."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.printing import str_for_dist

from pymc_samplesize.designs.simulated.recipe import Recipe
from pymc_samplesize.model.grow.choice import built
from pymc_samplesize.wording import listed, versions

_MOST_LISTED = 12


def described(recipe: Recipe, sizes: Mapping[str, float]) -> dict[str, Any]:
    model = built(recipe.model, sizes)
    lines = [line for prior in recipe.priors for line in _prior_lines(prior)]
    options = vars(recipe.options) | {"simulator": recipe.simulator}
    settings = [
        f"{name}: {_short(x)}"
        for name, x in options.items()
        if x is not None
        and not (isinstance(x, tuple | bool) and not x)
        and name not in ("after_pilot", "stated", "candidates")
    ]
    if recipe.options.after_pilot:
        settings.append("The model's own rows count as collected.")
    elif recipe.options.collected:
        lines.insert(0, f"The posterior given {listed(recipe.options.collected)}, for the variables that it bears on.")
    return {
        "model": "\n".join([*(line.strip() for line in model.str_repr().splitlines()), *settings]),
        "design_prior": "\n".join([*lines, "Any other variable keeps the model's prior."] if lines else []),
        "priors_agree": not lines,
        "versions": versions("pymc", "pytensor", "jax", "blackjax", "nutpie", "arviz"),
    }


def _prior_lines(prior: Any) -> Iterator[str]:
    if isinstance(prior, xr.DataTree | xr.Dataset):
        draws = prior["posterior"] if "posterior" in getattr(prior, "children", ()) else prior
        yield "Joint draws from a pilot's posterior:"
        for name, x in draws.data_vars.items():
            if x.size <= _MOST_LISTED * x.sizes["chain"] * x.sizes["draw"]:
                mean, sd = (_short(moment(("chain", "draw")).values) for moment in (x.mean, x.std))
                yield f"  {name}: mean {mean}, SD {sd}"
    elif isinstance(prior, Mapping):
        yield from (f"{getattr(name, 'name', name)} ~ {_short(x)}" for name, x in prior.items())
    else:
        yield prior.str_repr() if isinstance(prior, pm.Model) else "The model's posterior, given its own observed data."


def _short(value: Any) -> str:
    if hasattr(value, "owner"):
        return str_for_dist(value)
    if hasattr(value, "kwds"):
        given = [*map(_short, value.args), *(f"{name}={_short(x)}" for name, x in value.kwds.items())]
        return f"scipy.stats.{value.dist.name}({', '.join(given)})"
    if hasattr(value, "columns"):
        return f"a table of {len(value):,} rows"
    if isinstance(value, Mapping):
        return ", ".join(f"{name} = {_short(x)}" for name, x in value.items())
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return np.array2string(value, threshold=_MOST_LISTED, formatter={"float_kind": "{:.4g}".format})
    if isinstance(value, list | tuple | np.ndarray):
        return f"[{', '.join(map(_short, value[:_MOST_LISTED]))}{', ...' * (len(value) > _MOST_LISTED)}]"
    return f"the function {getattr(value, '__name__', '')}" if callable(value) else str(value)
