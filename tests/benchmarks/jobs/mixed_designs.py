"""The library on mixed models, each at its own default size unless told otherwise."""

import further_mixed_models
import mixed_models
from jobs import model_function
from jobs.simulated_designs import time_per_dataset
from meters import peak_megabytes, timed
from pymc_samplesize import VPVC
from pymc_samplesize.designs.general import Design

GROW = mixed_models.GROW | further_mixed_models.GROW


def _design(built, model, seed):
    return Design(built, "effect", grow=GROW[model], random_seed=seed, progressbar=False)


def precision(model, datasets, seed, n=None):
    built = model_function(model)()
    n = n or (len(built.coords[GROW[model]]) if GROW[model] else len(built["seen"].get_value()))
    return time_per_dataset(_design(built, model, seed), n, datasets) | {"n": n}


def search(model, eps, seed):
    built = model_function(model)()

    def planned():
        plan = _design(built, model, seed).sample_size(VPVC(eps), rtol=0.02)
        return plan, str(plan)

    seconds, (plan, _) = timed(planned)
    return {"seconds": seconds, "n": int(plan.n), "engine": plan.engine, "peak": peak_megabytes()}
