"""Whether memory stays flat as the number of data sets grows."""

from isolation import in_fresh_process
from tables import megabytes, table

FACTOR = 10


def report(settings):
    yield table(
        "Peak memory",
        f"The whole process, after the usual number of data sets and then after {FACTOR} times as many.",
        [
            _row(case, settings.seed)
            for case in settings.cases()
            if case.model in ("logistic", "cluster") and case.n > 60
        ],
    )


def _row(case, seed):
    counts = [case.datasets, FACTOR * case.datasets]
    usual, more = in_fresh_process("simulated_designs.peaks", model=case.model, n=case.n, counts=counts, seed=seed)
    return {
        "Model": case.label,
        "Data sets": f"{case.datasets:,}",
        "Peak": megabytes(usual),
        f"Peak at {FACTOR} times": megabytes(more),
        "Growth": f"{more / usual - 1:+.1%}",
    }
