"""True values for coverage, and KL sample sizes, for a design that simulates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pymc_samplesize.checking.families import mean_sample, rows_at
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.data.table import RowTable
from pymc_samplesize.model.read.likelihood import outcome_of
from pymc_samplesize.results.coverage import QUANTILES
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.streams import Stream
from pymc_samplesize.simulation.truths.typical import Typical

_DRAWS = 20_000


def true_values(setup: Setup, extra: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """For each quantile of the target, the most typical values that give it. Group effects stay random."""
    model = setup.growth.first
    typical, parameters = Typical(setup, model), model.functions.parameters
    draws = typical.prior.draw(_DRAWS, setup.rng(Stream.COVERAGE))
    z = np.nan_to_num(parameters.to_z(draws))
    target, label = model.functions.target(z)[:, 0], setup.labels[0]
    fixed = list(dict.fromkeys([*typical.names, *(set(model.functions.target.depends_on) & set(setup.lasting))]))
    entries = np.r_[tuple(parameters.slices[name] for name in fixed)]
    ranks = np.argsort(np.argsort(z[:, entries], axis=0), axis=0) / _DRAWS
    oddness, order = ((ranks - 0.5) ** 2).sum(axis=1), np.argsort(target)
    points = {}
    for p in QUANTILES:
        near = order[int((p - 0.01) * _DRAWS) : int((p + 0.01) * _DRAWS)]
        if label in typical.names:
            point = typical.values | {label: np.quantile(target, p)}
        else:
            point = {name: draws[name][near[np.argmin(oddness[near])]] for name in fixed}
        points[float(np.quantile(target, p))] = point
    return [*points.values(), *(typical.values | dict(each) for each in extra)]


def kl_sizes(setup: Setup, criterion: Criterion) -> dict[str, Any] | None:
    """At the design prior's mean of the target, if that determines the mean of an exponential family."""
    model = setup.growth.first
    functions, outcome = model.functions, outcome_of(model.functions)
    source = model.terms[0].source
    own_rows = isinstance(source, RowTable) and all(map(np.array_equal, source.columns, model.terms[0].term.columns))
    if setup.simulator or not own_rows or outcome is None or not (sample := mean_sample(functions, outcome)):
        return None
    z = functions.parameters.to_z(setup.prior(model).draw(4000, setup.rng(Stream.KL_SIZES)))
    value = float(functions.target(z)[:, 0].mean())
    rows = rows_at(outcome, z[:500])
    variance = float(np.mean(rows[3]["sigma"][:, 0] ** 2)) if rows and sample.family == "normal" else None
    eps, mean = (criterion.sd_wanted or 0) * (abs(value) if criterion.is_relative else 1), float(sample.link[0](value))
    if not (0 < eps < np.inf and np.isfinite(mean + (variance or 0))):
        return None
    return sample.kl_sizes(eps, mean, variance, sample.sizes.sum() / model.n) | {"at": value}
