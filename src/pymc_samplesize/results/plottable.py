"""The ``plot`` method of results. Matplotlib is imported only when it is called."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Plottable:
    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw this result, as ``pss.plot`` does."""
        from pymc_samplesize.plots import plot

        return plot(self, ax=ax)
