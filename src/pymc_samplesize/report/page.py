"""HTML for a report and for a notebook. The templates escape everything."""

import base64
import io
import os
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence

import jinja2

from pymc_samplesize.files import replacing
from pymc_samplesize.results import prose
from pymc_samplesize.results.plan import Plan
from pymc_samplesize.threads import own_warning_filters

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)
# Matplotlib has one style for all threads.
_drawing = threading.Lock()
_CAPTIONS = {
    "curve": "How the criterion changes with the sample size.",
    "law": "How studies of about the planned size vary.",
    "cost": "Other allocations, and what they cost.",
    "design": "How the rows are shared among the candidates.",
    "calibration": "If the posteriors are right, the line stays within the band.",
}


def card(headline: str, facts: Mapping[str, str], notes: Sequence[str] = ()) -> str:
    return _TEMPLATES.get_template("card.html").render(headline=headline, facts=facts, notes=notes)


def write(plan: Plan, path: str | os.PathLike) -> None:
    facts = prose.facts(plan, in_full=True)
    text = _TEMPLATES.get_template("report.html").render(
        plan=plan,
        headline=prose.headline(plan),
        facts={label: x for label, x in facts.items() if label not in ("Engine", "Checks", "Margin")},
        notes=plan.notes,
        engine=facts["Engine"],
        methods=prose.methods(plan),
        caveats=prose.caveats(plan),
        figures=list(_figures(plan)),
    )
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def _figures(plan: Plan) -> Iterator[tuple[str, str]]:
    """As SVG with live text, so that the reader's browser supplies the letters of any script."""
    import matplotlib
    from matplotlib.figure import Figure

    from pymc_samplesize.plots import plot
    from pymc_samplesize.plots.canvas import SIZE, look

    wanted = {
        "cost": plan.costs is not None,
        "design": plan.candidates is not None,
        "calibration": plan.engine != "exact" and "prior_sbc" in plan.simulations,
    }
    for kind, caption in _CAPTIONS.items():
        if wanted.get(kind, True):
            with _drawing, look(), matplotlib.rc_context({"svg.fonttype": "none"}), own_warning_filters():
                warnings.filterwarnings("ignore", "Glyph .* missing")
                figure, svg = Figure(SIZE, layout="constrained"), io.BytesIO()
                plot(plan, kind, ax=figure.add_subplot())
                figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
            yield caption, base64.b64encode(svg.getvalue()).decode()
