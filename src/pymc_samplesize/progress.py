"""The clock of the call that is under way, and its progress bar.

Slow code calls ``tick``, which is where it can stop.
"""

import contextvars
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pymc_samplesize import arguments
from pymc_samplesize.errors import OutOfTime

MAX_TIME = 120
_PATIENCE = 2.0


# Like KeyboardInterrupt, these two must pass the handlers that expect failures of the user's code.
class TimeUp(BaseException):
    """The call has reached its limit."""


class Cancelled(BaseException):
    """The work was called off while a worker was still busy."""


class _Display:
    """A bar in PyMC's style, which appears only once the work has gone on for a while."""

    def __init__(self, show: bool) -> None:
        self._show, self._lock = show, threading.Lock()
        self._bar: Any = None
        self._began = self._since = time.monotonic()
        self._stage, self._completed, self._total = "reading and compiling the model", 0, 1
        self._spent: dict[str, float] = defaultdict(float)
        self._causes: dict[str, str] = {}
        self.estimate = ""

    def begin(self, stage: str, completed: int, total: int, cause: str) -> None:
        with self._lock:
            now = time.monotonic()
            self._spent[self._stage] += now - self._since
            self._stage, self._completed, self._total, self._since = stage, completed, total, now
            self._causes[stage] = cause

    def slowest(self) -> str:
        self.begin(self._stage, self._completed, self._total, self._causes.get(self._stage, ""))
        stage, seconds = max(self._spent.items(), key=lambda item: item[1])
        done = f" ({self._completed:,} of {self._total:,} done)" if stage == self._stage and self._total > 1 else ""
        return f"The slowest part, at {seconds:.1f} s, was {stage}{done}. {self._causes.get(stage, '')}".strip()

    def refresh(self, deadline: float) -> None:
        now = time.monotonic()
        if not self._show or now - self._began < _PATIENCE:
            return
        left = f"at most {max(deadline - now, 0):.0f} s left" if deadline < math.inf else ""
        lines = self._stage[0].upper() + self._stage[1:], "; ".join(filter(None, [self.estimate, left]))
        state = {"description": "\n".join(filter(None, lines)), "completed": self._completed, "total": self._total}
        with self._lock:
            if self._bar is None:
                # The closed forms show no bar, and do without PyMC.
                from pymc.progress_bar import create_simple_progress

                self._bar = create_simple_progress().__enter__()
                self._task = self._bar.add_task(**state)
            self._bar.update(self._task, **state)

    def close(self) -> None:
        if self._bar is not None:
            self.refresh(math.inf)
            self._bar.update(self._task, refresh=True)
            self._bar.__exit__(None, None, None)
        self._show = False


@dataclass(frozen=True)
class _Call:
    display: _Display | None = None
    deadline: float = math.inf
    cancellations: tuple[threading.Event, ...] = ()


_NO_CALL = _Call()
_call = contextvars.ContextVar("call", default=_NO_CALL)


@contextmanager
def _within(call: _Call) -> Iterator[None]:
    token = _call.set(call)
    try:
        yield
    finally:
        _call.reset(token)


@contextmanager
def limited(max_time: float | None, show: bool) -> Iterator[None]:
    """A public call. It raises ``OutOfTime`` at the limit, unless the work catches ``TimeUp`` to give what it has."""
    seconds = math.inf if max_time is None else arguments.positive("max_time", max_time)
    display = _Display(show)
    try:
        with _within(_Call(display, time.monotonic() + seconds)):
            yield
    except TimeUp as reached:
        sentences = [
            f"The call reached max_time={seconds:g} s before it had an answer.",
            *reached.args,
            display.slowest(),
            "Finished work is kept, so the same call on this design carries on. For no limit, pass\n    max_time=None",
        ]
        raise OutOfTime(" ".join(sentences)) from None
    finally:
        display.close()


@contextmanager
def overtime(seconds: float = math.inf) -> Iterator[None]:
    """For wrapping up, which may take this long whatever the limit."""
    with _within(replace(_call.get(), deadline=time.monotonic() + seconds)):
        yield


def cancellable[R](work: Callable[..., R], cancelled: threading.Event) -> Callable[..., R]:
    """``work`` for another thread, under this call's clock."""
    call = _call.get()
    return partial(_run, replace(call, cancellations=(*call.cancellations, cancelled)), work)


def _run[R](call: _Call, work: Callable[..., R], *given: Any) -> R:
    with _within(call):
        return work(*given)


def tick() -> None:
    call = _call.get()
    if any(event.is_set() for event in call.cancellations):
        raise Cancelled
    if time.monotonic() > call.deadline:
        raise TimeUp
    if call.display:
        call.display.refresh(call.deadline)


def update(stage: str, completed: int = 0, total: int = 1, *, cause: str = "") -> None:
    """Say what is being done, and for an error message, any ``cause`` of its being slow."""
    if display := _call.get().display:
        display.begin(stage, completed, total, cause)
    tick()


def estimate(words: str) -> None:
    """Say what is known of the answer so far."""
    if display := _call.get().display:
        display.estimate = words


class TimedLock:
    """A re-entrant lock, the wait for which ends at the call's limit."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        while not self._lock.acquire(timeout=0.2):
            tick()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


def result_of[R](future: Future[R]) -> R:
    # Once Polars is imported, Ctrl-C does not end a wait that has no time limit.
    while not wait([future], timeout=0.2).done:
        tick()
    return future.result()
