"""HTML for a report and for a notebook. The templates escape everything."""

import base64
import io
import os
import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from pymc_samplesize.files import replacing
from pymc_samplesize.results import looks_prose, prose
from pymc_samplesize.results.plan import Plan
from pymc_samplesize.results.sequential import Sequential
from pymc_samplesize.threads import own_warning_filters

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)
# Matplotlib has one style for all threads.
_drawing = threading.Lock()
_STOPPING = "The share of simulated studies that stop at each look."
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
    looks = plan.sequential
    facts = prose.facts(plan, _apart_from_looks(looks_prose.rule(looks)) if looks else {}, in_full=True)
    wanted = {
        "cost": plan.costs is not None,
        "design": plan.candidates is not None,
        "calibration": plan.engine != "exact" and "prior_sbc" in plan.simulations,
    }
    figures = [_figure(plan, kind, caption) for kind, caption in _CAPTIONS.items() if wanted.get(kind, not looks)]
    _write(
        path,
        result=plan,
        headline=prose.headline(plan),
        facts={label: x for label, x in facts.items() if label not in ("Engine", "Checks", "Margin")},
        methods=prose.methods(plan, looks_prose.sentences(looks) if looks else ()),
        tables=_tables(looks, plan.scenarios),
        figures=[_figure(looks, "", _STOPPING), *figures] if looks else figures,
        diagnostics={"Engine": facts["Engine"], "Checks": _checks(plan)},
        caveats=prose.caveats(plan),
    )


def write_sequential(result: Sequential, path: str | os.PathLike) -> None:
    _write(
        path,
        result=result,
        headline=looks_prose.headline(result),
        facts=_apart_from_looks(looks_prose.facts(result, with_scenarios=False)) | {"Growth": result.growth},
        methods=looks_prose.methods(result),
        tables=_tables(result, result.scenarios),
        figures=[_figure(result, "", _STOPPING)],
        diagnostics={},
        caveats=[],
    )


def _checks(plan: Plan) -> str:
    details = plan.diagnostics.get("details")
    return f"{plan.checks.partition(',')[0]}: {details}" if details else plan.checks


def _apart_from_looks(facts: Mapping[str, str]) -> dict[str, str]:
    return {label: x for label, x in facts.items() if not label.startswith("Look ")}


def _tables(looks: Sequential | None, scenarios: Any) -> dict[str, looks_prose.Table]:
    tables = {"Looks": looks_prose.looks_table(looks)} if looks else {}
    if scenarios is not None:
        tables["Operating characteristics"] = looks_prose.scenario_table(scenarios)
    return tables


def _write(path: str | os.PathLike, result: Plan | Sequential, **parts: Any) -> None:
    text = _TEMPLATES.get_template("report.html").render(result=result, notes=result.notes, **parts)
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def _figure(result: Plan | Sequential, kind: str, caption: str) -> tuple[str, str]:
    """As SVG with live text, so that the reader's browser supplies the letters of any script."""
    import matplotlib
    from matplotlib.figure import Figure

    from pymc_samplesize.plots import plot
    from pymc_samplesize.plots.canvas import SIZE, look

    with _drawing, look(), matplotlib.rc_context({"svg.fonttype": "none"}), own_warning_filters():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, svg = Figure(SIZE, layout="constrained"), io.BytesIO()
        plot(result, kind, ax=figure.add_subplot())
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return caption, base64.b64encode(svg.getvalue()).decode()
