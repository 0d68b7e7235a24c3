"""Every kind of model in the gallery, against the truth behind its data and against long NUTS runs."""

from dataclasses import replace

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytest
from gallery_models import CASES

import pymc_samplesize as pss
from pymc_samplesize.engines.contained import contained
from pymc_samplesize.model.graph.resize import value_constants
from pymc_samplesize.simulation.datasets.draw import Compression, simulate
from pymc_samplesize.simulation.studies import Studies
from pymc_samplesize.simulation.truths.strata import Plain

# Our fits are cheap and noisy, so each data set is fitted several times to show any bias.
REPEATS = 6
# These run in every test run, and the others with the slow tests.
ALWAYS = ("logistic_with_data_and_dims", "tobit", "zero_inflated_poisson", "meta_analysis")


def design_of(case):
    model = case.build(case.template) if case.template else case.build
    return pss.Design(model, case.target, random_seed=3, progressbar=False, **case.options)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.engine != "pymc"])
def test_posteriors_are_calibrated(name):
    case = CASES[name]
    tree = design_of(case).simulate(case.n, datasets=512)
    summary = tree["posterior_summary"]
    squares = (summary["truth"] - summary["mean"]) ** 2 / summary["variance"]
    error = squares.std("draw") / np.sqrt(512)
    assert (abs(squares.mean("draw") - 1) < 4 * error).all()
    assert tree["sample_stats"]["passed"].mean() > 0.99
    assert (tree["sample_stats"]["engine"] == case.engine).mean() > 0.9
    assert (tree["sample_stats"]["engine"] != "pymc").mean() > 0.99


def our_fits(case, count, repeats):
    """Data sets row by row, by observed variable, and repeated fits of them by the engine that auto picks."""
    setup = design_of(case)._simulated.setup
    with contained():
        studies = Studies(setup, Plain())
        block = studies.block(case.n, 1)
        data, _ = simulate(block.model, block.theta, Compression(), np.random.default_rng(5))
        job, method = block.job(data.take(slice(count))), studies.choice(case.n).method
        fits = [block.ladder.fit(replace(job, keys=job.keys + key), method) for key in range(repeats)]
    outcomes = {}
    for sized, tiles in zip(block.model.terms, data.terms, strict=True):
        for name, y in zip(sized.term.names, tiles.outcomes, strict=True):
            rows = y.reshape(len(y), -1, *y.shape[3:])[:, : sized.rows]
            outcomes[name] = rows[:, 0] if sized.term.whole else rows
    if case.in_order_of is not None:
        [errors] = [x.data for x in value_constants([sized.term.observed[0].rv]) if x.data.shape == (case.n,)]
        outcomes[name] = outcomes[name][:, np.argsort(errors)[np.argsort(np.argsort(case.in_order_of))]]
    elements = len(setup.labels)
    return outcomes, *(np.stack([getattr(x, name)[:, :elements] for x in fits], 1) for name in ("variance", "noise"))


def nuts_variances(case, outcomes, count):
    """From the analyst's own model, built at the full size. Returns the variances and their noise."""
    model = case.build(case.n)
    with model:
        target = case.target(model) if callable(case.target) else model[case.target]
        name = pm.Deterministic("wanted", target).name
    for i, rv in enumerate(model.observed_RVs):
        shared = pytensor.shared(outcomes[rv.name][0].astype(rv.type.dtype), name=f"seen{i}")
        value = model.rvs_to_values[rv]
        swapped = pm.dims.as_xtensor(shared, dims=value.type.dims) if hasattr(value.type, "dims") else shared
        model.rvs_to_values[rv] = swapped
        model.values_to_rvs[swapped] = model.values_to_rvs.pop(value)
    compiled = nutpie.compile_pymc_model(model, var_names=[name])
    variances = []
    for i in range(count):
        data = {f"seen{j}": outcomes[rv.name][i] for j, rv in enumerate(model.observed_RVs)}
        trace = nutpie.sample(
            compiled.with_data(**data),
            draws=3000,
            tune=500,
            chains=2,
            seed=i,
            target_accept=0.9,
            progress_bar=False,
        )
        variances.append(trace["posterior"][name].values.reshape(2, 3000, -1).var(axis=1))
    variances = np.array(variances)
    return variances.mean(axis=1), (variances[:, 0] - variances[:, 1]) ** 2 / 4


def mean_and_sd(variances, noise):
    return np.array([variances.mean(axis=0), np.sqrt((variances.var(axis=0) - noise.mean(axis=0)).clip(0))])


@pytest.mark.parametrize("name", [pytest.param(x, marks=() if x in ALWAYS else pytest.mark.slow) for x in CASES])
def test_variances_match_long_nuts_runs(name):
    """The mean of u² within 3% and its SD within 8%, or within 3 bootstrap errors of the paired ratio."""
    case, count = CASES[name], 24 if CASES[name].engine == "pymc" else 48
    outcomes, *ours = our_fits(case, count, 1 if case.engine == "pymc" else REPEATS)
    theirs = nuts_variances(case, outcomes, count)

    def gap(at):
        return mean_and_sd(*(x[at] for x in ours)).mean(axis=1) - mean_and_sd(*(x[at] for x in theirs))

    reference = mean_and_sd(*theirs)
    error = np.std([gap(at) for at in np.random.default_rng(0).integers(count, size=(200, count))], axis=0)
    found = gap(slice(None))
    print(name, (found / reference).round(3).ravel(), "±", (error / reference).round(3).ravel())
    assert (np.abs(found) <= np.maximum(np.array([[0.03], [0.08]]) * reference, 3 * error)).all()
