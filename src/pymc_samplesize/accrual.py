"""When subjects enter a study of times to an event, and how long they are followed."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from pymc_samplesize import arguments


@dataclass(frozen=True, eq=False)
class Accrual:
    """For ``Design(accrual=)``. It replaces the upper bound of the model's ``pm.Censored`` times, and shares their
    unit.

    Parameters
    ----------
    duration : float, optional
        Subjects enter evenly over this time, however many they are.
    rate : float or dict, optional
        Or they enter at this rate, for as long as it takes. A dict gives the rate from each time on, as in
        ``{0: 5, 6: 20}``. With a ``duration`` too, it gives only the shape.
    follow_up : float
        The study ends this long after the last entry.
    loss_rate : float
        The hazard of being lost to follow-up. If 5% are lost in 12 months, it is ``-log(0.95) / 12``.

    Examples
    --------
    >>> import pymc_samplesize as pss
    >>> pss.Accrual(rate={0: 5, 6: 20}, follow_up=12).end(330)
    33.0
    """

    duration: float | None = None
    _: KW_ONLY
    rate: float | Mapping[float, float] | None = None
    follow_up: float = 0
    loss_rate: float = 0

    def __post_init__(self) -> None:
        is_piecewise = isinstance(self.rate, Mapping)
        if (self.duration is None) == (self.rate is None) and not is_piecewise:
            raise ValueError("Give either a duration or a rate, as the other follows from the number of subjects.")
        if self.duration is not None:
            arguments.positive("duration", self.duration)
        starts, rates = self._pieces
        if not len(starts) or starts[0] != 0 or (rates < 0).any() or rates[-1] == 0:
            raise ValueError(f"rate must be positive. A dict of rates must begin at time 0, not be {self.rate!r}.")
        for name in ("follow_up", "loss_rate"):
            if arguments.finite(name, getattr(self, name)) < 0:
                raise ValueError(f"{name} must be 0 or more, not {getattr(self, name)!r}.")

    @property
    def _pieces(self) -> np.ndarray:
        given = self.rate if isinstance(self.rate, Mapping) else {0: 1 if self.rate is None else self.rate}
        return (
            np.array(sorted([arguments.finite("rate", x) for x in piece] for piece in given.items())).reshape(-1, 2).T
        )

    def entry(self, subjects: int, shares: Any) -> np.ndarray:
        """The times by which these shares of the subjects have entered."""
        starts, rates = self._pieces
        times = np.r_[starts, starts[-1] + max(subjects / rates[-1], self.duration or 0)]
        entered = np.r_[0, np.cumsum(np.diff(times) * rates)]
        total = subjects if self.duration is None else np.interp(self.duration, times, entered)
        return np.interp(shares * total, entered, times)

    def end(self, subjects: int) -> float:
        """The duration of the whole study."""
        return float(self.entry(subjects, 1.0)) + self.follow_up

    def loss(self, shares: np.ndarray) -> np.ndarray:
        """These quantiles of the time to loss."""
        return -np.log1p(-shares) / self.loss_rate if self.loss_rate else np.full(shares.shape, np.inf)

    def __str__(self) -> str:
        if isinstance(self.rate, Mapping):
            rates = ", ".join(f"{rate:g} from time {start:g}" for start, rate in self._pieces.T)
            entry = f"at rates {'in proportion to' if self.duration else 'of'} {rates}"
        else:
            entry = "evenly" if self.duration else f"at a rate of {self.rate:g}"
        until = f" until time {self.duration:g}" if self.duration else ""
        loss = f", with a hazard of loss of {self.loss_rate:.3g}" * bool(self.loss_rate)
        return f"subjects enter {entry}{until}, and follow-up ends {self.follow_up:g} after the last entry{loss}"
