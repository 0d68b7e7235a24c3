"""Very large answers, the fallback engine, and importing."""

import subprocess
import sys

from isolation import in_fresh_process
from meters import timed
from sections.against_nuts import nutpie_figures
from tables import duration, megabytes, table

# The eps at which each model needs about a thousand rows, and about a million.
EPS = {"logistic": (0.18, 0.006), "negbin": (0.075, 0.0024), "weibull": (0.081, 0.0026)}
CLOSED_FORM = "import pymc_samplesize as pss; pss.PoissonDesign(6.25, 2.5).sample_size(pss.VPVC(0.1)).n"


def report(settings):
    yield table("A million rows", "Whole VPVC searches, with compiling.", [_row(model, settings) for model in EPS])
    case = next(settings.cases())
    ours = in_fresh_process(
        "simulated_designs.precision",
        model=case.model,
        n=case.n,
        datasets=4 if settings.smoke else 256,
        seed=settings.seed,
        engine="pymc",
    )
    yield (
        f'With `engine="pymc"`, {case.label} takes {duration(ours["seconds_each"])} a data set, checks included, '
        f"against {duration(nutpie_figures(case, settings)['seconds_each'])} in the nutpie loop."
    )
    light, heavy = (
        min(timed(subprocess.run, [sys.executable, "-c", code], check=True)[0] for _ in range(3))
        for code in (CLOSED_FORM, "import pymc")
    )
    yield (
        f"Starting Python, importing and making a closed-form plan takes {duration(light)}, "
        f"which is {light / heavy:.2f} of `import pymc`."
    )


def _row(model, settings):
    small, large = (
        in_fresh_process(
            "simulated_designs.search", model=model, eps=eps, rtol=0.1 if settings.smoke else 0.01, seed=settings.seed
        )
        for eps in EPS[model]
    )
    return {
        "Model": model,
        **{name: f"n = {x['n']:,} in {duration(x['seconds'])}" for name, x in (("Small", small), ("Large", large))},
        "Ratio": f"{large['seconds'] / small['seconds']:.1f}",
        "Peak memory": megabytes(large["peak"]),
    }
