"""Assembles the result of a study that may stop early."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pymc_samplesize import arguments
from pymc_samplesize.errors import NoVariance, SizeRefused, Unmeasurable, Unreachable
from pymc_samplesize.laws.sample import binomial_error
from pymc_samplesize.results import characteristics
from pymc_samplesize.results.sequential import OUTCOMES, Sequential
from pymc_samplesize.search.solver import Request, Solver
from pymc_samplesize.search.stopping import StoppingRule, type_one_error

# A fixed plan this many times the last look is no rival to it.
_FURTHEST = 20


def sequential(
    given: Callable[[Any], Solver], rule: StoppingRule, looks: Any, truth: Mapping[str, Any] | None
) -> Sequential:
    import xarray as xr

    solver, sizes = given(truth), arguments.each(arguments.size, "looks", looks)
    rule = rule.about(solver)
    if sizes != sorted(set(sizes)):
        raise ValueError(f"looks must be rising sizes, each counted from the start of the study, not {looks!r}.")
    try:
        fixed_n = given(None).solve(Request(rule.criteria, 0.02, _FURTHEST * sizes[-1] if np.ndim(looks) else 10**8)).n
    except (Unreachable, NoVariance, SizeRefused, Unmeasurable):
        if not np.ndim(looks):
            raise
        fixed_n = None
    if fixed_n and not np.ndim(looks):
        count = arguments.count("looks", min(sizes[0], fixed_n), most=arguments.MOST_VALUES)
        sizes = np.ceil(fixed_n * np.arange(1, count + 1) / count).astype(int).tolist()
    with np.errstate(all="ignore"):
        samples, look, outcome = rule.run(solver, sizes)
        truths, count = samples[0].truth, len(look)
        estimate, ranks = np.empty((2, *truths.shape))
        for i, sample in enumerate(samples):
            estimate[look == i], ranks[look == i] = sample.posterior().mean[look == i], sample.ranks()[look == i]
        met = np.broadcast_to((outcome == 0)[:, None], truths.shape)
        figures = characteristics.characteristics(rule.criteria, solver.labels, truths, met, estimate, ranks, rule.prob)
        each_look = [characteristics.mistakes(rule.criteria, sample) for sample in samples]
        at_stopping = {
            name: tuple(np.array([x[name][part] for x in each_look])[look, np.arange(count)] for part in (0, 1))
            for name in each_look[0]
        }
        figures |= characteristics.averaged(at_stopping, np.ones(count))
        null_rate = type_one_error(given, rule, sizes, truth)
    chances = (
        np.bincount(look * len(OUTCOMES) + outcome, minlength=len(sizes) * len(OUTCOMES)).reshape(len(sizes), -1)
        / count
    )
    coords = {"n": sizes, "outcome": list(OUTCOMES), "se": (("n", "outcome"), binomial_error(chances, count))}
    return Sequential(
        stopping=xr.DataArray(chances, coords, ("n", "outcome"), name="stopping"),
        unit=solver.unit,
        datasets=count,
        expected_n=float(np.take(sizes, look).mean()),
        expected_n_se=float(np.take(sizes, look).std() / np.sqrt(count)),
        success_probability=float(met.mean()),
        success_se=float(binomial_error(met.mean(), count)),
        fixed_n=fixed_n,
        characteristics=characteristics.table(figures, solver.labels),
        type_one_error=null_rate,
        type_one_error_se=None if null_rate is None else float(binomial_error(null_rate, count)),
    )
