"""Numbers and names as they appear in messages."""

import json
import math
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

MOST_LISTED = 12


def about(size: float) -> str:
    """A rough size, to two figures."""
    if not size < 1e18:
        return "more than 1e+18"
    rounded = float(f"{max(size, 1):.2g}")
    return f"about {rounded:,.0f}" if rounded < 1e9 else f"about {rounded:.1e}"


def number(value: float) -> str:
    """To six figures, or to as many as keep it apart from 1."""
    return f"{value:.15g}" if 0.999 < value < 1 else f"{value:g}"


def percent(share: float) -> str:
    """A stated probability, which is never rounded up to 100%."""
    return f"{100 * share:.{max(4, 2 - math.floor(math.log10(max(1 - share, 1e-13))))}g}%"


def listed(names: Sequence[str]) -> str:
    quoted = [f"'{name}'" for name in names]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), quoted[-1]]))


def paste_line(values: Mapping[str, np.ndarray | float]) -> str:
    rounded = np.vectorize(lambda x: float(f"{x:.4g}"), otypes=[float])
    entries = (f"{json.dumps(name, ensure_ascii=False)}: {rounded(x).tolist()}" for name, x in values.items())
    return f"    design_prior={{{', '.join(entries)}}}"


def versions(*packages: str) -> dict[str, str]:
    names = ("pymc-samplesize", *packages, "numpy", "scipy")
    return {name: version(name) for name in names} | {"python": platform.python_version()}


def whole(target: str) -> str:
    """A target's name, where its elements count together."""
    return target.removeprefix("each element of ")


def short(value: Any) -> str:
    """A value, or a distribution from SciPy, PreliZ or PyMC, as a reader of a report would want it."""
    if hasattr(value, "owner"):
        # Whoever holds a PyMC distribution has imported PyMC.
        from pymc.printing import str_for_dist

        return str_for_dist(value)
    if hasattr(value, "kwds"):
        given = [*map(short, value.args), *(f"{name}={short(x)}" for name, x in value.kwds.items())]
        return f"{'Normal' if value.dist.name == 'norm' else f'scipy.stats.{value.dist.name}'}({', '.join(given)})"
    if hasattr(value, "columns"):
        return f"a table of {len(value):,} rows"
    if isinstance(value, Mapping):
        return ", ".join(f"{name} = {short(x)}" for name, x in value.items())
    if isinstance(value, np.ndarray | np.generic):
        return short(value.tolist()) if value.size <= MOST_LISTED else f"{value.size:,} values"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(short, value[:MOST_LISTED]))}{', ...' * (len(value) > MOST_LISTED)}]"
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1e4 else f"{value:,.0f}"
    name = getattr(value, "__name__", "<lambda>")
    return (
        ("drawn by a function" if name == "<lambda>" else f"drawn by the function {name}")
        if callable(value)
        else str(value)
    )


def is_law(value: Any) -> bool:
    return (
        any(map(is_law, value))
        if isinstance(value, list | tuple)
        else any(hasattr(value, x) for x in ("owner", "rvs", "icdf"))
    )


def values_in_words(truth: Mapping[Any, Any] | None) -> str:
    return ", ".join(
        f"{getattr(name, 'name', name)} {'~' if is_law(x) else '='} {short(x)}" for name, x in (truth or {}).items()
    )
