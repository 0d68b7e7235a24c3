"""The answer to "how much data do I need?"."""

import math
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pymc_samplesize import arguments
from pymc_samplesize.criteria import APVC, Criterion

if TYPE_CHECKING:
    import xarray as xr

    from pymc_samplesize.results.verification import Verification


@dataclass(frozen=True, kw_only=True, repr=False)
class Plan:
    """A sample size with its evidence. Print it for a summary in words.

    Attributes
    ----------
    n : int
        The smallest size from which the criterion keeps holding.
    n_interval : tuple of int
        A 95% interval for the Monte Carlo error in ``n``. Both ends equal ``n`` where it is exact.
    n_apvc : int or None
        The size at which the goal is met on average, or None where that cannot be given.
    unit : str
        What ``n`` counts.
    sizes : dict
        The size of each observed variable at ``n``.
    expected_events : dict
        The expected number of rows that are not censored, for each censored variable.
    success_probability, success_se : float
        The chance that one study of size ``n`` meets the goal for every element of the target, and its
        standard error.
    engine : str
        The engine that fitted most data sets.
    diagnostics : dict
        The figures behind ``checks``.
    checks : str
        What was checked, in words.
    notes : tuple of str
        What else the analyst should know before quoting ``n``.
    """

    criterion: Criterion
    target: str
    n: int
    n_interval: tuple[int, int]
    n_apvc: int | None
    unit: str
    sizes: Mapping[str, int]
    expected_events: Mapping[str, float] = field(default_factory=dict)
    success_probability: float
    success_se: float
    engine: str
    diagnostics: Mapping[str, Any]
    checks: str
    notes: tuple[str, ...] = ()
    make_simulations: Callable[[], "xr.DataTree"] = field(compare=False)
    make_interval_length: Callable[[], float] = field(compare=False)
    make_kl_sizes: Callable[[], Mapping[str, Any] | None] = field(default=lambda: None, compare=False)
    make_protection: Callable[[], str | None] = field(default=lambda: None, compare=False)
    verifier: Callable[[int, int], "Verification"] | None = field(default=None, compare=False)

    @cached_property
    def simulations(self) -> "xr.DataTree":
        """The simulated studies behind the plan, laid out as by ``Design.simulate``."""
        return self.make_simulations()

    @cached_property
    def protection(self) -> str | None:
        """What the margin protects against, or None where the model has no large-n limit to say it with."""
        return self.make_protection()

    @cached_property
    def interval_length(self) -> float:
        """The expected length of the 95% equal-tailed credible interval at ``n``, for the widest element."""
        return self.make_interval_length()

    @cached_property
    def kl_sizes(self) -> Mapping[str, Any] | None:
        """The ``"fixed"`` and ``"monitored"`` sizes at which a KL interval is as narrow as eps makes the credible one.

        They are for a sample whose estimate is ``"at"``, the design prior's mean. None where the target does not
        determine the mean of an exponential family.
        """
        return self.make_kl_sizes()

    def verify(self, datasets: int = 20) -> "Verification":
        """Refit fresh data sets of size ``n`` with plain ``pm.sample``, and compare.

        Each refit takes as long as one real analysis. Print the result, or read its ``agrees``.
        """
        if self.verifier is None:
            raise ValueError("This plan has no PyMC model to refit. Make it with pss.Design(model, target).")
        return self.verifier(self.n, arguments.count("datasets", datasets, least=2))

    def __repr__(self) -> str:
        low, high = self.n_interval
        error = "exact" if self.engine == "exact" else f"95% Monte Carlo interval {low:,} to {high:,}"
        goal = f"{self.criterion.goal_in_words(self.target)}, {self.criterion.assurance_in_words()}"
        chance = f"{self.success_probability:.1%}"
        if self.success_se >= 0.0005:
            chance += f" (standard error {self.success_se:.1%})"
        rows = {"Goal": f"{goal} ({type(self.criterion).__name__})"}
        if len(self.sizes) > 1 or self.n not in self.sizes.values():
            each = ", ".join(f"{name}: {size:,}" for name, size in self.sizes.items())
            rows["Sizes"] = f"{sum(self.sizes.values()):,} in all ({each})" if len(self.sizes) > 1 else each
        if self.expected_events:
            each = ", ".join(f"{count:,.0f} in {name}" for name, count in self.expected_events.items())
            rows["Events"] = f"expect {each}, and the rest censored"
        rows["Success"] = f"one study of this size meets the goal with probability {chance}"
        if not isinstance(self.criterion, APVC):
            rows["APVC size"] = (
                "not given: the average posterior variance is out of reach or rests on rare data sets"
                if self.n_apvc is None
                else f"{self.n_apvc:,} would meet the goal only on average"
            )
        if math.isfinite(self.interval_length):
            rows["Interval"] = f"the 95% credible interval is expected to be {self.interval_length:.3g} long"
        if sizes := self.kl_sizes:
            rows["KL sizes"] = (
                f"a frequentist 95% interval as narrow as eps implies, which needs no prior, takes {sizes['fixed']:,}, "
                f"or {sizes['monitored']:,} if the data are watched (at {self.target} = {sizes['at']:.3g})"
            )
        if self.protection:
            rows["Margin"] = self.protection
        reason = self.diagnostics.get("reason")
        rows["Engine"] = f"{self.engine}, because {reason}" if reason else self.engine
        rows["Checks"] = self.checks
        lines = [f"Sample size: n = {self.n:,} {self.unit} ({error})"]
        lines += [_fill(text, f"  {label + ':':<11}") for label, text in rows.items()]
        for note in self.notes:
            lines += ["", *(line if line.startswith(" ") else _fill(line) for line in note.splitlines())]
        return "\n".join(lines)


def _fill(text: str, label: str = "") -> str:
    return textwrap.fill(text, 100, initial_indent=label, subsequent_indent=" " * len(label), break_long_words=False)
