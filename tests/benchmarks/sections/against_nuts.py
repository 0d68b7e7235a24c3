"""Speed and accuracy beside a compile-once nutpie loop."""

from dataclasses import dataclass
from functools import cache
from statistics import geometric_mean

from isolation import in_fresh_process
from settings import HIERARCHICAL, Case
from tables import against, duration, megabytes, table
from untuned_models import CASES as UNTUNED

REFITS = 8


@dataclass(frozen=True)
class Measured:
    case: Case
    nutpie: dict
    precision: dict
    search: dict
    one_fit: float

    @property
    def ratio(self):
        return self.nutpie["seconds_each"] / self.precision["seconds_each"]

    @property
    def fits(self):
        return self.search["seconds"] / self.one_fit


def report(settings):
    measured = [_measure(case, settings) for case in settings.cases()]
    yield table(
        "Time per data set",
        "Simulation is included, and both sides are timed after warm-up. nutpie runs 2 chains of 1,000 draws on two "
        "cores. Accuracy is the difference from the reference values in the mean and the SD of u². Models that have "
        f"none give the ratio of u² to that of `pm.sample` on {REFITS} shared data sets. ± is a standard error.",
        [_speed_row(each) for each in measured],
    )
    yield table(
        "A whole plan",
        "`Design()`, a VPVC search and printing, with all compiling, beside one plain `pm.sample` at that n. The last "
        "two columns are further searches on the same design, as a share of the first.",
        [_search_row(each) for each in measured],
    )
    untuned = {name for name, *_ in UNTUNED}
    for label, is_untuned in (("regular", False), ("untuned", True)):
        own = [x for x in measured if x.case.model not in HIERARCHICAL and (x.case.model in untuned) == is_untuned]
        if own:
            ratios, fits = [x.ratio for x in own], [x.fits for x in own]
            yield (
                f"Over the {label} models, the geometric mean of the ratio per data set is "
                f"{geometric_mean(ratios):,.0f}"
                f", and the least is {min(ratios):,.0f}. A whole plan takes {geometric_mean(fits):.2f} fits in the "
                f"geometric mean, and at most {max(fits):.2f}."
            )


def nutpie_figures(case, settings):
    return _nutpie_loop(case.model, case.n, case.nutpie_datasets, settings.seed, settings.cold_nutpie)


@cache
def _nutpie_loop(model, n, datasets, seed, cold):
    return in_fresh_process("nuts_loops.nutpie_loop", model=model, n=n, datasets=datasets, seed=seed, empty_cache=cold)


def _measure(case, settings):
    def run(job, **arguments):
        return in_fresh_process(job, model=case.model, seed=settings.seed, **arguments)

    refits = 0 if case.u2_mean else 2 if settings.smoke else REFITS
    search = run("simulated_designs.search", eps=case.eps, rtol=case.rtol, later=True, refits=refits)
    # The first of two fits fills PyTensor's cache.
    fits = [run("nuts_loops.one_fit", n=search["n"]) for _ in range(1 if settings.smoke else 2)]
    precision = run("simulated_designs.precision", n=case.n, datasets=case.datasets)
    return Measured(case, nutpie_figures(case, settings), precision, search, min(fits))


def _speed_row(each):
    def moment(name):
        value = each.precision[name]
        return f"{value / getattr(each.case, name) - 1:+.1%} ± {each.precision[f'{name}_se'] / value:.1%}"

    return {
        "Model": each.case.label,
        "nutpie": duration(each.nutpie["seconds_each"]),
        "Ours": duration(each.precision["seconds_each"]),
        "Ratio": f"{each.ratio:,.0f}",
        "Cores busy": f"{each.precision['cores']:.1f}",
        "Accuracy": f"{moment('u2_mean')}; {moment('u2_sd')}"
        if each.case.u2_mean
        else f"{each.search['ratio']:.3f} ± {each.search['ratio_se']:.3f}",
    }


def _search_row(each):
    ours, case = each.search, each.case
    return {
        "Model": case.model,
        "rtol": case.rtol,
        "n": against(ours["n"], case.n, ",") if case.u2_mean else f"{ours['n']:,}",
        "`pm.sample`": duration(each.one_fit),
        "Ours": duration(ours["seconds"]),
        "Fits": f"{each.fits:.2f}",
        "Peak memory": megabytes(ours["peak"]),
        "Second eps": f"{ours['other_eps'] / ours['seconds']:.2f}",
        "Then ALC": f"{ours['other_criterion'] / ours['seconds']:.2f}",
    }
