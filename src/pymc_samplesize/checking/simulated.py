"""Coverage, and KL sample sizes, for a design that simulates."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from pymc_samplesize.checking.families import mean_sample, rows_at
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.errors import ModelError
from pymc_samplesize.model.batch import Batch, Tiles, tiled
from pymc_samplesize.model.layout import Layout
from pymc_samplesize.model.likelihood import outcome_of
from pymc_samplesize.model.parameters import Values
from pymc_samplesize.results.coverage import QUANTILES
from pymc_samplesize.search.typical import Typical
from pymc_samplesize.simulation.datasets import Form, simulate
from pymc_samplesize.simulation.progress import Progress
from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.simulation.strata import Plain
from pymc_samplesize.simulation.studies import Results, until_checks_pass

_DRAWS = 20_000


def true_values(setup: Setup, extra: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """For each quantile of the target, the most typical values that give it. Group effects stay random."""
    layout = setup.growth.first
    typical, parameters = Typical(setup, layout), layout.reading.parameters
    draws = typical.prior.draw(_DRAWS, setup.rng(18))
    z = np.nan_to_num(parameters.to_z(draws))
    target, label = layout.reading.target(z)[:, 0], setup.labels[0]
    fixed = list(dict.fromkeys([*typical.names, *(set(layout.reading.target.depends_on) & set(setup.lasting))]))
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


def coverage_at(
    setup: Setup, n: int, point: Mapping[str, Any], prob: float, looks: int, datasets: int, progress: Progress
) -> tuple[float, float]:
    """The target's true value, and the share of studies whose interval holds it at every look."""
    held = np.ones(datasets, bool)
    for look in range(looks, 0, -1):
        so_far = partial(_first_rows, setup, look / looks) if looks > 1 else None
        results: Results = until_checks_pass(
            setup.varied(point, so_far), Plain(), progress, lambda x: x.checked(n, datasets)
        )
        held &= np.abs(results.ranks()[:, 0] - 0.5) <= prob / 2
    return float(results.truth.mean()), float(held.mean())


def _first_rows(setup: Setup, share: float, layout: Layout, theta: Values, rng: np.random.Generator) -> Batch:
    """The rows that have arrived, in a random order, when this share of the study is done."""
    if setup.parameters_grow or any(sized.part.whole and sized.grows for sized in layout.parts):
        raise ModelError(
            "Watched coverage needs a study that grows by independent rows, not by groups, trials or a series."
        )
    data = setup.simulator(layout, theta, rng) if setup.simulator else simulate(layout, theta, Form(), rng)[0]
    parts = []
    for sized, tiles in zip(layout.parts, data.parts, strict=True):
        at = rng.permutation(sized.rows)[: max(1, round(share * sized.rows)) if sized.grows else None]
        inputs, outcomes = (
            [tiled(x.reshape(len(x), -1, *x.shape[3:])[:, at], sized.part.tile) for x in arrays]
            for arrays in (tiles.inputs, tiles.outcomes)
        )
        parts.append(Tiles(tiled(np.ones((1, len(at))), sized.part.tile, zero_padding=True), inputs, outcomes))
    return Batch(parts, data.index)


def kl_sizes(setup: Setup, criterion: Criterion) -> dict[str, Any] | None:
    """At the design prior's mean of the target, if that determines the mean of an exponential family."""
    layout = setup.growth.first
    reading, outcome = layout.reading, outcome_of(layout.reading)
    own_rows = all(
        map(np.array_equal, getattr(layout.parts[0].source, "columns", [None]), layout.parts[0].part.columns)
    )
    if setup.simulator or not own_rows or outcome is None or not (sample := mean_sample(reading, outcome)):
        return None
    z = reading.parameters.to_z(setup.prior(layout).draw(4000, setup.rng(19)))
    value = float(reading.target(z)[:, 0].mean())
    rows = rows_at(outcome, z[:500])
    variance = float(np.mean(rows[3]["sigma"][:, 0] ** 2)) if rows and sample.family == "normal" else None
    eps, mean = criterion.eps * (abs(value) if criterion.relative else 1), float(sample.link[0](value))
    if not (0 < eps < np.inf and np.isfinite(mean + (variance or 0))):
        return None
    return sample.kl_sizes(eps, mean, variance, sample.sizes.sum() / layout.n) | {"at": value}
