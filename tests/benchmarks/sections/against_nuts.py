"""Speed and accuracy on the reference models, beside loops of NUTS fits."""

from dataclasses import dataclass
from functools import cache

from isolation import in_fresh_process
from settings import Case
from tables import against, duration, megabytes, table

SHORT_LOOP = 10


@dataclass(frozen=True)
class Measured:
    case: Case
    nutpie: dict
    pymc: dict
    precision: dict
    search: dict

    def nutpie_seconds(self, datasets):
        return self.nutpie["compile_seconds"] + datasets * self.nutpie["seconds_each"]


def report(settings):
    measured = [_measure(case, settings) for case in settings.cases()]
    yield table(
        "Time per data set",
        "Simulation is included. NUTS runs 2 chains of 1,000 draws on two cores. `pm.sample` compiles on "
        "every call; nutpie and this library are timed after warm-up.",
        [_speed_row(each) for each in measured],
    )
    yield table(
        "Whole search",
        "A VPVC search, with `Design()` and compiling. The nutpie loops are its compile time plus that many "
        "times its time per data set. Brackets give our time as a multiple of the loop's.",
        [_search_row(each) for each in measured],
    )
    yield table(
        "Accuracy",
        "From the timed runs above. Brackets give the difference from the reference value, and ± our own "
        "Monte Carlo standard error.",
        [_accuracy_row(each) for each in measured],
    )


def nutpie_figures(case, settings):
    return _nutpie_loop(case.model, case.n, case.nutpie_datasets, settings.seed, settings.cold_nutpie)


@cache
def _nutpie_loop(model, n, datasets, seed, cold):
    return in_fresh_process("nuts_loops.nutpie_loop", model=model, n=n, datasets=datasets, seed=seed, empty_cache=cold)


def _measure(case, settings):
    def run(job, **arguments):
        return in_fresh_process(job, model=case.model, seed=settings.seed, **arguments)

    return Measured(
        case,
        nutpie_figures(case, settings),
        run("nuts_loops.pymc_loop", n=case.n, datasets=case.pymc_datasets),
        run("simulated_designs.precision", n=case.n, datasets=case.datasets),
        run("simulated_designs.search", eps=case.eps, rtol=case.rtol),
    )


def _speed_row(each):
    ours = each.precision["seconds_each"]
    return {
        "Model": each.case.label,
        "`pm.sample`": duration(each.pymc["seconds_each"]),
        "nutpie compile": duration(each.nutpie["compile_seconds"]),
        "nutpie": duration(each.nutpie["seconds_each"]),
        "Ours": duration(ours),
        "nutpie / ours": f"{each.nutpie['seconds_each'] / ours:,.0f}",
        "`pm.sample` / ours": f"{each.pymc['seconds_each'] / ours:,.0f}",
        "Peak memory, ours": megabytes(each.precision["peak"]),
        "Peak memory, nutpie": megabytes(each.nutpie["peak"]),
    }


def _search_row(each):
    def loop(datasets):
        seconds = each.nutpie_seconds(datasets)
        return f"{duration(seconds)} ({each.search['seconds'] / seconds:.2f})"

    return {
        "Model": each.case.label,
        "rtol": each.case.rtol,
        "Engine": each.search["engine"],
        "Ours": duration(each.search["seconds"]),
        f"nutpie, {SHORT_LOOP} data sets": loop(SHORT_LOOP),
        "nutpie, longer loop": f"{each.case.rival_loop} data sets: {loop(each.case.rival_loop)}",
        "Peak memory, ours": megabytes(each.search["peak"]),
    }


def _accuracy_row(each):
    def moment(name):
        value = each.precision[name]
        return f"{against(value, getattr(each.case, name))} ± {each.precision[f'{name}_se'] / value:.1%}"

    return {
        "Model": each.case.label,
        "Data sets": f"{each.case.datasets:,}",
        "Mean of u²": moment("u2_mean"),
        "SD of u²": moment("u2_sd"),
        "n from the search": against(each.search["n"], each.case.n, ","),
    }
