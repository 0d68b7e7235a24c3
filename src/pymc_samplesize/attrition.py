"""What a user says of subjects who leave."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pymc_samplesize import arguments
from pymc_samplesize.sizes import label_of


def check_rates(name: str, rates: Any) -> None:
    for rate in rates.values() if isinstance(rates, Mapping) else [rates]:
        if arguments.finite(name, rate):
            arguments.share(name, rate)


def rates_in_words(rates: Any) -> str:
    if isinstance(rates, Mapping):
        return ", ".join(f"{100 * rate:g}% in {label_of(name)}" for name, rate in rates.items())
    return f"{100 * rates:g}%"


@dataclass(frozen=True, eq=False)
class Attrition:
    """For ``Design(dropout=)``: a subject who leaves misses every later visit.

    Parameters
    ----------
    rate : float or dict
        The chance of leaving before each visit after the first, whatever the outcomes: overall, or by arm.
    time : str or sequence
        What orders the visits: a dim, a ``pm.Data``, a Bambi column, or one value for each row.
    subject : str, optional
        The dim, variable or Bambi column of the subjects, if they are nested in the groups that grow. By default they
        are those groups.

    Examples
    --------
    >>> import pymc_samplesize as pss
    >>> pss.Attrition({"placebo": 0.05, "drug": 0.1}, time="week").rate["drug"]
    0.1
    """

    rate: float | Mapping[Any, float]
    time: Any = "visit"
    subject: str | None = None

    def __post_init__(self) -> None:
        check_rates("rate", self.rate)

    def __repr__(self) -> str:
        time = repr(self.time) if isinstance(self.time, str) else "[...]"
        return f"Attrition({self.rate!r}, time={time}, subject={self.subject!r})"
