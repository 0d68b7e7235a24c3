"""The library on the reference models."""

import time

import jax

from jobs import model_function
from meters import peak_megabytes, timed
from pymc_samplesize import ACC, ALC, APVC, VPVC, WOC, Assurance, Precision, Statistic
from pymc_samplesize.designs.general import Design
from pymc_samplesize.memory import Memory
from pymc_samplesize.simulation.execution.block import Block

WARM_UP_DATASETS = 256


def precision(model, n, datasets, seed, engine="auto"):
    # The slow engines remember single fits, so they warm up on other data.
    return time_per_dataset(_design(model, seed, engine=engine), n, datasets, n if engine == "auto" else n + 2)


def time_per_dataset(design, n, datasets, warm_up_n=None):
    design.precision(warm_up_n or n, datasets=min(datasets, WARM_UP_DATASETS))
    _forget(design)
    busy = time.process_time()
    seconds, table = timed(design.precision, n, datasets=datasets)
    figures = {name: table[name].item() for name in ("u2_mean", "u2_sd", "u2_mean_se", "u2_sd_se")}
    return figures | {
        "seconds_each": seconds / datasets,
        "cores": (time.process_time() - busy) / seconds,
        "peak": peak_megabytes(),
    }


def _forget(design):
    """Only compiled code carries over, so the next call simulates, fits and checks every data set anew."""
    design._solver.setup.shared.memory = Memory()


def search(model, eps, rtol, seed, later=False, refits=0):
    """With ``later``, also a second eps and then a second criterion. ``refits`` go to pm.sample."""

    def whole():
        design = _design(model, seed)
        plan = design.sample_size(VPVC(eps), rtol=rtol)
        print(plan)
        return design, plan

    seconds, (design, plan) = timed(whole)
    found = {"seconds": seconds, "n": int(plan.n), "engine": plan.engine, "peak": peak_megabytes()}
    if later:
        found["other_eps"] = timed(design.sample_size, VPVC(1.15 * eps), rtol=rtol)[0]
        found["other_criterion"] = timed(design.sample_size, ALC(3 * eps), rtol=rtol)[0]
    if refits:
        checked = plan.verify(refits)
        found |= {"ratio": checked.ratio, "ratio_se": checked.ratio_se}
    return found


def criteria(model, eps, seed):
    """The seconds of each whole search after compiling, over the data sets that it fitted."""
    design, counts, fit = _design(model, seed), [], Block.fit
    design.sample_size(VPVC(eps), rtol=0.05)
    Block.fit = lambda self, method, count: counts.append(count) or fit(self, method, count)
    goals = [VPVC(eps), APVC(0.8 * eps), Precision(eps), ALC(3 * eps), ACC(3 * eps), WOC(3.7 * eps, probability=0.9)]
    goals += [Assurance(outside=0, probability=0.6), Statistic(lambda x: x.quantile(0.9) - x.mean, 1.2 * eps, k=2)]
    found = {}
    for goal in goals:
        _forget(design)
        counts.clear()
        found[type(goal).__name__] = timed(design.sample_size, goal)[0], sum(counts)
    return found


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


def backend():
    return jax.default_backend()


def _design(model, seed, **options):
    return Design(model_function(model), "effect", random_seed=seed, progressbar=False, **options)
