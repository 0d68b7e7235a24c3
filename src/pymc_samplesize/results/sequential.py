"""A study that may stop early."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pymc_samplesize.criteria.base import MISTAKES
from pymc_samplesize.results import prose
from pymc_samplesize.results.plottable import Plottable

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

OUTCOMES = ("success", "futility", "undecided")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Sequential(Plottable):
    """The result of ``Design.sequential``.

    Attributes
    ----------
    stopping : xarray.DataArray
        The chance of stopping at each look ``n`` with each ``outcome``: "success", "futility", or at the last look
        "undecided". The coordinate ``se`` is its standard error.
    expected_n, expected_n_se : float
        The mean size at stopping.
    success_probability, success_se : float
    fixed_n : int or None
        The size of the plan with no looks, or None if no size up to 20 times the last look meets the criterion.
    characteristics : xarray.Dataset
        As from ``Design.operating_characteristics``, at the size at which each study stopped.
    type_one_error, type_one_error_se : float or None
        The chance of a one-sided claim when the target lies on its threshold. None unless the target is one free
        variable; then give ``truth=`` to find it.
    """

    stopping: "xr.DataArray"
    unit: str
    datasets: int
    expected_n: float
    expected_n_se: float
    success_probability: float
    success_se: float
    fixed_n: int | None
    characteristics: "xr.Dataset"
    type_one_error: float | None
    type_one_error_se: float | None

    @property
    def saving(self) -> float:
        """The share of ``fixed_n`` that is saved on average, or of the last look if there is none."""
        return 1 - self.expected_n / (self.fixed_n or int(self.stopping["n"][-1]))

    def summary(self) -> "pd.DataFrame":
        """The chance of stopping at each look, by outcome."""
        return self.stopping.to_pandas()  # type: ignore[return-value]

    def _words(self) -> tuple[str, dict[str, str]]:
        against = (
            f"the fixed plan's {self.fixed_n:,}"
            if self.fixed_n
            else "the last look, as no fixed size near it meets the goal"
        )
        rows = {
            "Saving": f"{self.saving:.1%} against {against}",
            "Success": prose.with_error(self.success_probability, self.success_se),
        }
        if self.type_one_error is not None:
            rows["Type I"] = f"{prose.with_error(self.type_one_error, self.type_one_error_se or 0)} at the threshold"
        for label, name, words in [
            ("Errors", "false_positive_rate", "of the studies in which the claim is false make it"),
            ("Coverage", "coverage", "of the credible intervals at stopping hold the truth"),
        ]:
            if name in self.characteristics:
                pairs = zip(*(np.ravel(self.characteristics[key]) for key in (name, f"{name}_se")), strict=True)
                if each := [prose.with_error(*pair) for pair in pairs if not np.isnan(pair[0])]:
                    rows[label] = f"{', '.join(each)} {words}"
        own = {
            name: (self.characteristics[name].max().item(), self.characteristics[f"{name}_se"].max().item())
            for name in MISTAKES
            if name in self.characteristics
        }
        if own := {name: x for name, x in own.items() if not np.isnan(x[0])}:
            rows["Mistakes"] = prose.errors_in_words(own)
        for n, chances in zip(self.stopping["n"].values, self.stopping.values, strict=True):
            each = [f"{chance:.1%} {name}" for name, chance in zip(OUTCOMES, chances, strict=True) if chance]
            rows[f"At {n:,}"] = ", ".join(each) or "none stop"
        headline = (
            f"Expected size: {self.expected_n:,.1f} ± {self.expected_n_se:,.1f} {self.unit} ({self.datasets:,} studies)"
        )
        return headline, rows

    def __repr__(self) -> str:
        return prose.as_text(*self._words())

    def _repr_html_(self) -> str:
        from pymc_samplesize.report.page import card

        return card(*self._words())
