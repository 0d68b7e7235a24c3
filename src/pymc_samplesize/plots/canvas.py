"""ArviZ's look, and the marks that several plots share."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import arviz_plots  # noqa: F401  It registers its styles with Matplotlib.
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

SIZE = (7.5, 4.8)
LINES = ("-", "--", ":", "-.")
MARKERS = "osD^v<>"
_SMALLER = {"axes.titlesize": 12, "axes.labelsize": 11, "xtick.labelsize": 10, "ytick.labelsize": 10, "font.size": 10}


def look() -> Any:
    return matplotlib.style.context(["arviz-variat", _SMALLER, {"figure.dpi": 100}])


@contextmanager
def canvas(ax: Axes | None) -> Iterator[Axes]:
    """Afterwards, no label is read as mathematics, since labels hold the user's names."""
    with look() if ax is None else nullcontext():
        if is_new := ax is None:
            import matplotlib.pyplot as plt

            ax = plt.subplots(figsize=SIZE, layout="constrained")[1]
        assert ax is not None
        try:
            yield ax
        except BaseException:
            if is_new:
                plt.close(ax.get_figure(root=True))
            raise
        handles, labels = ax.get_legend_handles_labels()
        if handles:
            columns = 1 if max(map(len, labels)) > 48 else 2
            below = ax.transAxes + matplotlib.transforms.ScaledTranslation(0, -0.58, ax.figure.dpi_scale_trans)
            ax.legend(
                loc="upper center",
                bbox_to_anchor=(0.5, 0),
                bbox_transform=below,
                ncols=columns,
                frameon=False,
                fontsize=9,
            )
        legend = ax.get_legend()
        for text in (ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts, *(legend.get_texts() if legend else ())):
            text.set_parse_math(False)


def colour(position: int) -> str:
    """Fixed now, since Matplotlib would look "C0" up only when the style is no longer in force."""
    return matplotlib.colors.to_hex(f"C{position}")


def label(ax: Axes, title: str, x: str, y: str) -> None:
    ax.set(title=textwrap.fill(title, 64), xlabel=textwrap.fill(x, 80), ylabel=textwrap.fill(y, 44))


def in_percent(axis: Any) -> None:
    axis.set_major_formatter(PercentFormatter(1))


def in_whole_numbers(axis: Any) -> None:
    axis.set_major_locator(matplotlib.ticker.MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
