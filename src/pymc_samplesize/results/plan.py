"""The answer to "how much data do I need?"."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from pymc_samplesize import arguments
from pymc_samplesize.criteria import Criterion
from pymc_samplesize.progress import MAX_TIME
from pymc_samplesize.results import looks_prose, prose
from pymc_samplesize.results.sequential import Sequential

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes

    from pymc_samplesize.results.verification import Verification

DETAILS = ("n_apvc", "achieved", "interval_length", "kl_sizes", "protection", "description")
TABLES = ("simulations", "curve", "costs", "candidates", "scenarios")


class Source(Protocol):
    """Works out what a plan was not given at first."""

    def detail(self, name: str) -> Any: ...

    def design(self) -> Any: ...

    def study(self, index: int, max_time: float | None) -> "xr.DataTree": ...

    def verify(self, datasets: int, max_time: float | None) -> "Verification": ...


@dataclass(frozen=True, kw_only=True, repr=False)
class Plan:
    """A sample size with its evidence. Print it for a summary in words.

    Attributes
    ----------
    n : int
        The smallest size from which every criterion keeps holding, or the largest within the budget.
    n_interval : tuple of int
        A 95% interval for the Monte Carlo error in ``n``. Both ends equal ``n`` where it is exact.
    converged : bool
        Whether ``rtol`` was reached. If not, quote the interval, and see ``notes`` for why.
    unit : str
        What ``n`` counts.
    growth : str
        How the model was grown into a study of size ``n``.
    criteria, n_by_criterion : tuple
        What was asked for, and the size that each needs on its own. Those far from binding are found only to 5%.
    criterion, binding_target
        The criterion, and the element of the target, that decide ``n``.
    sizes : dict
        The size of each observed variable at ``n``: the number to enrol.
    arms, completers : dict
        The number to enrol in each named arm, and with dropout, the number expected to complete.
    allocation, cost, budget
        Under a cost: each size that it depends on, the total, and any budget. ``allocation`` also counts the groups
        of factors that grow together, and with ``choose``, the rows at each candidate that is used.
    expected_events : dict
        The expected number of rows that are not censored, for each censored variable.
    duration : float or None
        With ``accrual``, the time from the first entry to the planned end.
    sequential : Sequential or None
        With ``looks``: their thresholds, the type I error and where studies stop. ``n`` is then the largest size, and
        ``simulations`` and ``curve`` are those of a study that is analysed only at its last look.
    success_probability, success_se : float
        The chance that one study of size ``n`` meets every goal for every element, and its standard error.
    error_rates : dict
        Each with its standard error: ``wrong_choice`` and ``mean_loss`` among the studies that name a best element, or
        the ``misleading_evidence`` of a Bayes factor. With ``alpha`` and one look, the ``type_one_error``.
    n_equal, saving
        With ``choose``: the size that equal shares would need, and the share of their size or cost that is saved.
    ceiling : float or None
        The assurance of an endless study, where that is the criterion.
    engine : str
        The engine that fitted most data sets.
    diagnostics : dict
        The figures behind ``checks``. A single fit may have a small ESS, as thousands are averaged.
    checks : str
        Their verdict. ``diagnostics["details"]`` says what was checked, in words.
    notes : tuple of str
        What else the analyst should know before quoting ``n``.
    seed : int
        As ``random_seed``, it gives this plan again.
    deferred : tuple of str
        The attributes that the printout only names, as they take a while to work out when they are first read.
    """

    criteria: tuple[Criterion, ...]
    n_by_criterion: tuple[int, ...]
    criterion: Criterion
    target: str
    binding_target: str
    n: int
    n_interval: tuple[int, int]
    converged: bool
    unit: str
    growth: str
    sizes: Mapping[str, int]
    arms: Mapping[str, int] = field(default_factory=dict)
    completers: Mapping[str, float] = field(default_factory=dict)
    allocation: Mapping[str, int] = field(default_factory=dict)
    cost: float | None = None
    budget: float | None = None
    expected_events: Mapping[str, float] = field(default_factory=dict)
    success_probability: float
    success_se: float
    error_rates: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    n_equal: int | None = None
    saving: float | None = None
    duration: float | None = None
    sequential: Sequential | None = field(default=None, compare=False)
    ceiling: float | None = None
    engine: str
    diagnostics: Mapping[str, Any]
    checks: str
    notes: tuple[str, ...] = ()
    seed: int
    deferred: tuple[str, ...] = ()
    details: dict[str, Any] = field(default_factory=dict, compare=False)
    source: Source | None = field(default=None, compare=False)

    def _detail(self, name: str) -> Any:
        if name not in self.details and self.source:
            self.details[name] = self.source.detail(name)
        return self.details.get(name)

    def _live(self, name: str) -> Source:
        if self.source is None:
            raise ValueError(
                f"This plan has no PyMC model, which {name} needs. Make it with pss.Design(model, target)."
            )
        return self.source

    @property
    def n_apvc(self) -> int | None:
        """The size at which a goal for the posterior SD is met on average, or None where that cannot be given."""
        return self._detail("n_apvc")

    @property
    def achieved(self) -> float:
        """The eps, length, level or assurance that ``criterion`` gets at ``n``."""
        return self._detail("achieved")

    @property
    def interval_length(self) -> float:
        """The expected length of the 95% equal-tailed credible interval at ``n``, for the widest element."""
        return self._detail("interval_length")

    @property
    def kl_sizes(self) -> Mapping[str, Any] | None:
        """The ``"fixed"`` and ``"monitored"`` sizes at which a KL interval is as narrow as the credible one should be.

        They are for a sample whose estimate is ``"at"``, the design prior's mean. None where the target does not
        determine the mean of an exponential family.
        """
        return self._detail("kl_sizes")

    @property
    def protection(self) -> str | None:
        """What the margin protects against, or None where the model has no large-n limit to say it with."""
        return self._detail("protection")

    @property
    def description(self) -> Mapping[str, Any]:
        """The ``"model"`` and its ``"design_prior"`` as text, and the ``"versions"`` that made the plan."""
        return self._detail("description")

    @property
    def simulations(self) -> "xr.DataTree":
        """The studies behind the plan, as from ``Design.simulate``. They have weights, and a size near ``n``."""
        return self._detail("simulations")

    @property
    def curve(self) -> "xr.Dataset":
        """Over sizes around ``n``: what ``criterion`` has ``achieved``, and the 5, 50 and 95% points of one study."""
        return self._detail("curve")

    @property
    def costs(self) -> "xr.Dataset | None":
        """The ``cost``, and the ``shortfall``, which is 1 on the goal, over the first two sizes of ``allocation``."""
        return self._detail("costs")

    @property
    def candidates(self) -> "xr.Dataset | None":
        """With ``choose``: the ``share`` and the ``count`` of every ``candidate``, with its values."""
        return self._detail("candidates")

    @property
    def scenarios(self) -> "xr.Dataset | None":
        """The operating characteristics at ``n`` under each of the ``scenarios`` that were given."""
        return self._detail("scenarios")

    @property
    def design(self) -> Any:
        """The design, with its sizes in this plan's proportions. A loaded plan has none."""
        return self._live("design").design()

    def study(self, index: int = 0, *, max_time: float | None = MAX_TIME) -> "xr.DataTree":
        """One of ``simulations`` in full, as from ``Design.study``."""
        if arguments.count("index", index, 0) >= (count := self.simulations["sample_stats"].sizes["draw"]):
            raise IndexError(f"The plan has {count:,} studies, so index must be below that.")
        return self._live("study").study(int(index), max_time)

    def verify(self, datasets: int = 20, *, max_time: float | None = MAX_TIME) -> "Verification":
        """Refit fresh data sets of size ``n`` with plain ``pm.sample``, and compare.

        Each refit takes as long as one real analysis. Print the result, or read its ``agrees``. At
        ``max_time`` it gives the refits that are finished, if there are two.
        """
        return self._live("verify").verify(arguments.study_count(datasets), max_time)

    def summary(self) -> "pd.DataFrame":
        """One row for each criterion."""
        import pandas as pd

        shared = {
            "n": self.n,
            "n_lower": self.n_interval[0],
            "n_upper": self.n_interval[1],
            **{name: getattr(self, name) for name in ("unit", "success_probability", "success_se", "engine")},
            **({} if self.cost is None else {"cost": self.cost}),
        }
        rows = [
            {"target": prose.target_of(self, each), "n_alone": n, "binds": each == self.criterion, **shared}
            for each, n in zip(self.criteria, self.n_by_criterion, strict=True)
        ]
        return pd.DataFrame(rows, pd.Index(list(map(repr, self.criteria)), name="criterion"))

    def plot(self, kind: str = "curve", *, ax: "Axes | None" = None) -> "Axes":
        """Draw the ``"curve"`` against n, the ``"law"`` over studies, ``"cost"``, ``"design"`` or ``"calibration"``."""
        from pymc_samplesize.plots import plot

        return plot(self, kind, ax=ax)

    def report(self, path: str | os.PathLike) -> None:
        """Write one self-contained HTML page."""
        from pymc_samplesize.report.page import write

        write(self, path)

    def to_netcdf(self, path: str | os.PathLike) -> None:
        """Save the plan, for ``pss.load``. The file is written whole or not at all."""
        from pymc_samplesize.report.storage import save

        save(self, path)

    def _facts(self) -> dict[str, str]:
        looks = looks_prose.rule(self.sequential) if self.sequential else {}
        return prose.facts(self, looks | looks_prose.scenario_facts(self.details.get("scenarios")))

    def __repr__(self) -> str:
        return prose.as_text(prose.headline(self), self._facts(), self.notes)

    def _repr_html_(self) -> str:
        from pymc_samplesize.report.page import card

        return card(prose.headline(self), self._facts(), self.notes)
