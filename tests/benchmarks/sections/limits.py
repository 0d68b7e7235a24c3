"""The large-n limit, and a map of success over priors."""

from isolation import in_fresh_process
from sections.against_nuts import nutpie_figures
from settings import HIERARCHICAL
from tables import duration, table


def report(settings):
    cases = {case.model: case for case in settings.reference_cases() if case.model not in HIERARCHICAL}
    yield table(
        "Asymptotics",
        "`Design()` and `asymptotics()`, with compiling, beside nutpie's compile time plus 10 data sets.",
        [_row(case, settings) for case in cases.values()],
    )
    seconds = in_fresh_process("closed_form_designs.success_map", side=4 if settings.smoke else 40)
    yield f"A 40 × 40 closed-form map of size and success on the football data takes {duration(seconds)}."


def _row(case, settings):
    ours = in_fresh_process("simulated_designs.asymptotics", model=case.model, seed=settings.seed)
    loop = nutpie_figures(case, settings)
    seconds = loop["compile_seconds"] + 10 * loop["seconds_each"]
    return {
        "Model": case.model,
        "Ours": duration(ours["seconds"]),
        "nutpie, 10 data sets": f"{duration(seconds)} ({ours['seconds'] / seconds:.2f})",
        "Mean of v": f"{ours['mean']:.4g} ± {ours['mean_se'] / ours['mean']:.2%}",
        "γ": f"{ours['gamma']:.3f} ± {ours['gamma_se'] / ours['gamma']:.2%}",
    }
