"""A study that may stop early."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pymc_samplesize.criteria.base import Criterion
from pymc_samplesize.results import looks_prose, prose
from pymc_samplesize.results.plottable import Plottable

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

OUTCOMES = ("success", "futility", "undecided")
PROGRESS = ("mean_subjects", "mean_events", "mean_time")
TABLES = ("stopping", "characteristics", "scenarios")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Sequential(Plottable):
    """The result of ``Design.sequential``. Print it for a summary in words.

    Attributes
    ----------
    n : int
        The largest size.
    stopping : xarray.DataArray
        The chance of stopping at each look with each ``outcome``: "success", "futility", or at the last look
        "undecided". The looks lie along ``n``, ``events`` or ``time``, as ``by`` says, and ``se`` is the standard
        error. With accrual, ``mean_subjects``, ``mean_events`` and ``mean_time`` say where a study stands at each.
    thresholds : tuple of float
        The posterior probability, or Bayes factor, that each look asks for.
    fixed_n : int or None
        The size of the plan with no looks, or None if no size up to 20 times ``n`` meets the criterion.
    characteristics : xarray.Dataset
        As from ``Design.operating_characteristics``, at the look at which each study stopped.
    scenarios : xarray.Dataset or None
        The same for each named set of true values.
    type_one_error, type_one_error_se : float or None
        The chance of success under the null, on other studies than those that set the thresholds. Where it is None,
        ``why_no_type_one_error`` gives the reason.
    criteria, target, unit, arms, sizes, growth, description, notes, seed
        As for a ``Plan``.
    futility, alpha, spending, truth, null
        As they were given, the last two in words.
    """

    criteria: tuple[Criterion, ...]
    target: str
    unit: str
    n: int
    by: str
    thresholds: tuple[float, ...]
    futility: float | Criterion | None
    alpha: float | None
    spending: str | Sequence[float] | None
    datasets: int
    fixed_n: int | None
    type_one_error: float | None
    type_one_error_se: float | None
    why_no_type_one_error: str | None
    truth: str
    null: str
    arms: Mapping[str, int]
    sizes: Mapping[str, int]
    growth: str
    description: Mapping[str, Any]
    notes: tuple[str, ...]
    seed: int
    stopping: "xr.DataArray"
    characteristics: "xr.Dataset"
    scenarios: "xr.Dataset | None"

    def _figure(self, name: str) -> float:
        return float(self.characteristics[name].values.flat[0])

    @property
    def expected_n(self) -> float:
        """The mean size at stopping."""
        return self._figure("expected_n")

    @property
    def expected_n_se(self) -> float:
        return self._figure("expected_n_se")

    @property
    def expected_events(self) -> float | None:
        """With accrual, the mean number of events at stopping."""
        return self._figure("expected_events") if "expected_events" in self.characteristics else None

    @property
    def expected_duration(self) -> float | None:
        """With accrual, the mean time from the first entry to stopping."""
        return self._figure("expected_duration") if "expected_duration" in self.characteristics else None

    @property
    def success_probability(self) -> float:
        """The chance of meeting the goal at some look."""
        return self._figure("assurance")

    @property
    def success_se(self) -> float:
        return self._figure("assurance_se")

    @property
    def saving(self) -> float:
        """The share of ``fixed_n`` that is saved on average, or of ``n`` if there is none."""
        return 1 - self.expected_n / (self.fixed_n or self.n)

    def summary(self) -> "pd.DataFrame":
        """The chance of stopping at each look, by outcome."""
        return self.stopping.to_pandas()  # type: ignore[return-value]

    def report(self, path: str | os.PathLike) -> None:
        """Write one self-contained HTML page."""
        from pymc_samplesize.report.page import write_sequential

        write_sequential(self, path)

    def to_netcdf(self, path: str | os.PathLike) -> None:
        """Save the result, for ``pss.load``. The file is written whole or not at all."""
        from pymc_samplesize.report.storage import save

        save(self, path)

    def __repr__(self) -> str:
        return prose.as_text(looks_prose.headline(self), looks_prose.facts(self), self.notes)

    def _repr_html_(self) -> str:
        from pymc_samplesize.report.page import card

        return card(looks_prose.headline(self), looks_prose.facts(self), self.notes)
