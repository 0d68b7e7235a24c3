"""Mixed models beside a compile-once nutpie loop, and as their groups grow many."""

from statistics import geometric_mean

import further_mixed_models
import mixed_models
from isolation import in_fresh_process
from tables import duration, megabytes, table

RIVAL_LOOP = 50
# For ``slopes``, the goals that need about 200, 2,000 and 10,000 subjects.
GOALS = (0.167, 0.0535, 0.024)


def report(settings):
    rows, ratios = [], []
    for model in [*mixed_models.GROW, *further_mixed_models.GROW]:
        if not settings.models or model in settings.models:
            row, ratio = _measured(model, settings)
            rows.append(row)
            ratios += [ratio] * (model in mixed_models.GROW)
    if rows:
        yield table(
            "Mixed models",
            "The time for a data set includes simulation and every check. A search is for VPVC to 2%, with the goal "
            "that the model's own size about meets, and includes `Design()`, compiling and printing. Beside it is "
            f"nutpie's compile time plus {RIVAL_LOOP} data sets.",
            rows,
        )
    if ratios:
        yield f"The geometric mean over the first {len(ratios)} is {geometric_mean(ratios):,.0f}."
    if not settings.smoke and (not settings.models or "slopes" in settings.models):
        searches = [in_fresh_process("mixed_designs.search", model="slopes", eps=x, seed=settings.seed) for x in GOALS]
        rows = [
            {"Subjects": f"{x['n']:,}", "Time": duration(x["seconds"]), "Peak memory": megabytes(x["peak"])}
            for x in searches
        ]
        yield table("Many groups", "Whole searches on `slopes`.", rows)


def _measured(model, settings):
    def run(job, **arguments):
        return in_fresh_process(job, model=model, seed=settings.seed, **arguments)

    nutpie = run(
        "nuts_loops.nutpie_loop", n=None, datasets=1 if settings.smoke else 10, empty_cache=settings.cold_nutpie
    )
    ours = run("mixed_designs.precision", datasets=128 if settings.smoke else 2048)
    search = run("mixed_designs.search", eps=(ours["u2_mean"] + 2 * ours["u2_sd"]) ** 0.5)
    ratio = nutpie["seconds_each"] / ours["seconds_each"]
    return {
        "Model": f"{model}, n = {ours['n']:,}",
        "nutpie": duration(nutpie["seconds_each"]),
        "Ours": duration(ours["seconds_each"]),
        "Ratio": f"{ratio:,.0f}",
        "Search": f"{duration(search['seconds'])}, n = {search['n']:,}",
        f"nutpie, {RIVAL_LOOP} data sets": duration(nutpie["compile_seconds"] + RIVAL_LOOP * nutpie["seconds_each"]),
    }, ratio
