"""Regions from raw observations: at one size, at every time, or batch by batch."""

from typing import Any

import numpy as np

from pymc_samplesize import arguments
from pymc_samplesize.kl.observations import coded, numbers, refuse_outside
from pymc_samplesize.kl.rules import Interval, Rule
from pymc_samplesize.kl.simplex import MultinomialRegion


class _Totals:
    """Running sufficient statistics, and the region that they give."""

    def __init__(self, family: str, alpha: float, method: str, n: int | None, options: dict[str, Any]) -> None:
        self._skip = bool(options.pop("skip_missing", False))
        self._state: list[Any] = [0.0, 0.0, 0.0]
        self._shift: Any = np.nan
        self._streams: tuple[int, ...] | None = None
        self.rule = None if family == "multinomial" else Rule(family, alpha, method, n, **options)
        if self.rule is None:
            if (given := options.pop("categories", None)) is None:
                raise ValueError("A multinomial needs categories=: their number or their labels, fixed in advance.")
            self._categories = (
                list(given) if np.iterable(given) else list(range(arguments.count("categories", given, 2)))
            )
            self._region = lambda counts: MultinomialRegion(counts, alpha, method, n, **options)
            self._state = [np.zeros(len(self._categories))]
            self.now()

    def add(self, data: Any, *, at_each_time: bool) -> Interval | MultinomialRegion:
        values = numbers(data, self._skip) if self.rule else coded(data, self._categories, self._skip)
        if self._streams not in (None, values.shape[:-1]):
            raise ValueError(f"Earlier batches had streams of shape {self._streams}, not {values.shape[:-1]}.")
        seen, shift, axis = ~np.isnan(values), self._shift, -1 if self.rule else -2
        if self.rule is None:
            terms = [values[..., None] == np.arange(len(self._categories))]
        else:
            refuse_outside(values, self.rule.family, self.rule.support)
            terms = [seen, np.where(seen, values, 0)]
            if self.rule.family == "normal":
                # Sums about each stream's first value keep their digits.
                first = (
                    np.take_along_axis(values, seen.argmax(axis=-1)[..., None], -1)[..., 0] if values.size else shift
                )
                shift = np.where(np.isnan(shift), first, shift)
                terms[1] = np.where(seen, values - shift[..., None], 0)
                terms.append(terms[1] ** 2)
        state = [before + x.sum(axis=axis) for before, x in zip(self._state, terms, strict=False)]
        if at_each_time:
            running = [
                np.expand_dims(x0, axis) + x.cumsum(axis=axis) for x0, x in zip(self._state, terms, strict=False)
            ]
            result = self._bounds(running, np.expand_dims(shift, -1))
        else:
            result = self._bounds(state, shift)
        # Only now, so that a refused batch leaves nothing behind.
        self._state, self._shift, self._streams = state, shift, values.shape[:-1]
        return result

    @property
    def count(self) -> Any:
        return np.asarray(self._state[0] if self.rule else self._state[0].sum(axis=-1), dtype=int)[()]

    def now(self) -> Interval | MultinomialRegion:
        return self._bounds(self._state, self._shift)

    def _bounds(self, state: list[Any], shift: Any) -> Interval | MultinomialRegion:
        if self.rule is None:
            return self._region(state[0])
        if self.rule.family != "normal":
            return self.rule.bounds(*state[:2])
        t, total, squares = state
        return self.rule.bounds(t, total + t * np.nan_to_num(shift), squares - total**2 / np.maximum(t, 1))


def interval(data: Any, family: str, alpha: float = 0.05, **options: Any) -> Any:
    """A confidence interval for the mean of a sample whose size was fixed in advance.

    Parameters
    ----------
    data : array
        Observations along the last axis. An empty sample gives the whole support.
    family : {"bernoulli", "bounded", "poisson", "normal", "exponential", "gamma", "multinomial"}
    alpha : float
    **options
        ``sigma``, ``shape`` or ``bounds``, as for ``Rule``. ``categories``, for a multinomial: their number or
        labels. ``skip_missing=True`` takes NaN and None as not observed, which is valid only if whether a value is
        seen does not depend on it.

    Returns
    -------
    Interval, or a MultinomialRegion

    Examples
    --------
    >>> from pymc_samplesize import kl
    >>> [round(float(end), 3) for end in kl.interval([1] * 30 + [0] * 70, family="bernoulli")]
    [0.187, 0.432]
    """
    return _Totals(family, alpha, "fixed", None, options).add(data, at_each_time=False)


def sequence(
    data: Any, family: str, alpha: float = 0.05, method: str = "mixture", n: int | None = None, **options: Any
) -> Any:
    """Intervals that all hold together, so that the data may be watched and the study stopped at any time.

    Takes the arguments of ``interval`` and of ``Rule``. ``lower`` and ``upper`` have the shape of ``data``, and a
    multinomial adds an axis of categories. A skipped observation repeats the interval before it.
    """
    return Monitor(family, alpha, method, n, **options).update(data)


class Monitor:
    """A confidence sequence that takes observations in batches, in constant memory. See ``sequence``.

    Examples
    --------
    >>> from pymc_samplesize import kl
    >>> monitor = kl.Monitor("poisson", n=500)
    >>> _ = monitor.update([3, 1, 4])
    >>> _ = monitor.update([1, 5])
    >>> int(monitor.t), bool(monitor.interval.lower < 2.8 < monitor.interval.upper)
    (5, True)
    """

    def __init__(
        self, family: str, alpha: float = 0.05, method: str = "mixture", n: int | None = None, **options: Any
    ) -> None:
        if "fixed" in (method, options.get("threshold")):
            raise ValueError("A fixed-n interval loses its guarantee when it is watched. Use kl.interval, once.")
        self._totals = _Totals(family, alpha, method, n, options)

    def update(self, batch: Any) -> Any:
        """Take more observations, and return the region after each of them."""
        return self._totals.add(batch, at_each_time=True)

    @property
    def interval(self) -> Any:
        """The region now."""
        return self._totals.now()

    @property
    def t(self) -> Any:
        """How many observations each stream has had."""
        return self._totals.count
