"""What an analyst would write without this library: simulate from the prior, fit with NUTS, repeat."""

from statistics import mean

import nutpie
import pymc as pm

from jobs import model_function
from meters import peak_megabytes, timed

SAMPLING = {"draws": 1000, "chains": 2, "cores": 2}


def nutpie_loop(model, n, datasets, seed):
    built = model_function(model)(n) if n else model_function(model)()
    compile_seconds, compiled = timed(nutpie.compile_pymc_model, built)
    simulate = _simulator(built, seed)

    def study(index):
        swapped = compiled.with_data(seen=simulate())
        trace = nutpie.sample(swapped, seed=seed + index, progress_bar=False, **SAMPLING)
        return float(trace.posterior["effect"].var())

    # The first fit pays for lazy imports. Charging it to nobody favours nutpie.
    study(datasets)
    seconds = mean(timed(study, index)[0] for index in range(datasets))
    return {"compile_seconds": compile_seconds, "seconds_each": seconds, "peak": peak_megabytes()}


def one_fit(model, n, seed):
    """A plain ``pm.sample``, with its defaults, on one simulated study."""
    built = model_function(model)(n)
    pm.set_data({"seen": _simulator(built, seed)()}, model=built)
    return timed(pm.sample, model=built, random_seed=seed, progressbar=False)[0]


def _simulator(model, seed):
    """Compiled once and ahead of the timings, as a careful analyst would have it."""
    draw, dtype = pm.compile([], model["y"], random_seed=seed), model["seen"].dtype
    draw()
    return lambda: draw().astype(dtype)
