"""A Bernoulli confidence sequence. Run as a script, this times confseq's, in an interpreter that has it."""

import json
import sys
import time

import numpy as np

TUNED_TO = 10_000


def _measure(steps, sequence):
    data = (np.random.default_rng(0).random(steps) < 0.3).astype(int)
    start = time.perf_counter()
    lower, upper = sequence(data)
    return {"seconds": time.perf_counter() - start, "widths": (upper - lower)[[99, 999, 9999, -1]].tolist()}


def ours(steps):
    import scipy.optimize.elementwise  # noqa: F401  Imports are outside the timings, as for confseq.

    from meters import peak_megabytes
    from pymc_samplesize import kl

    return _measure(steps, lambda data: kl.sequence(data, "bernoulli", n=TUNED_TO)) | {"peak": peak_megabytes()}


if __name__ == "__main__":
    from confseq.boundaries import bernoulli_confidence_interval

    def theirs(data):
        return np.transpose(
            [bernoulli_confidence_interval(s, t, 0.05, TUNED_TO) for t, s in enumerate(data.cumsum().tolist(), 1)]
        )

    print(json.dumps(_measure(int(sys.argv[1]), theirs)))
