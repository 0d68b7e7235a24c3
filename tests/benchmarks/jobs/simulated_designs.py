"""The library on the reference models."""

import reference_models
from meters import peak_megabytes, timed
from pymc_samplesize import VPVC, Design

WARM_UP_DATASETS = 256


def precision(model, n, datasets, seed):
    design = _design(model, seed)
    # Only compiled code carries over: the timed call simulates, fits and checks every data set anew.
    design.precision(n, datasets=min(datasets, WARM_UP_DATASETS))
    seconds, table = timed(design.precision, n, datasets=datasets)
    figures = {name: table[name].item() for name in ("u2_mean", "u2_sd", "u2_mean_se", "u2_sd_se")}
    return figures | {"seconds_each": seconds / datasets, "peak": peak_megabytes()}


def search(model, eps, rtol, seed):
    seconds, plan = timed(lambda: _design(model, seed).sample_size(VPVC(eps), rtol=rtol))
    return {"seconds": seconds, "n": int(plan.n), "engine": plan.engine, "peak": peak_megabytes()}


def asymptotics(model, seed):
    seconds, limit = timed(lambda: _design(model, seed).asymptotics())
    return {"seconds": seconds} | {name: getattr(limit, name) for name in ("mean", "mean_se", "gamma", "gamma_se")}


def peaks(model, n, counts, seed):
    """The peak memory so far, after each number of data sets in turn."""
    design, found = _design(model, seed), []
    for datasets in counts:
        design.precision(n, datasets=datasets)
        found.append(peak_megabytes())
    return found


def _design(model, seed):
    return Design(getattr(reference_models, model), "effect", random_seed=seed, progressbar=False)
