"""The same work with JAX on the processor and on an accelerator, where there is one."""

from isolation import in_fresh_process
from tables import duration, table

MODELS = {("logistic", 1000), ("negbin", 400), ("cluster", 400), ("many_predictors", 1000), ("many_clusters", 1000)}


def report(settings):
    if in_fresh_process("simulated_designs.backend") != "cpu":
        yield table(
            "On a GPU",
            "The time for each data set, and then for a whole search with its n.",
            [_row(case, settings) for case in settings.cases() if (case.model, case.n) in MODELS],
        )


def _row(case, settings):
    row = {"Model": case.label}
    for name in ("CPU", "GPU"):
        shared = {"model": case.model, "seed": settings.seed, "cpu_only": name == "CPU"}
        each = in_fresh_process("simulated_designs.precision", n=case.n, datasets=case.datasets, **shared)
        search = in_fresh_process("simulated_designs.search", eps=case.eps, rtol=case.rtol, **shared)
        row[name] = f"{duration(each['seconds_each'])}; {duration(search['seconds'])}, {search['n']:,}"
    return row
