"""Numbers and names as they appear in messages."""

import json
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version

import numpy as np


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
    return f"{100 * share:.15g}%" if share > 0.999 else f"{100 * share:g}%"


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
