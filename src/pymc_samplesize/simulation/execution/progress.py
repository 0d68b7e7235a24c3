"""A progress bar in PyMC's style, which appears only once the work has gone on for a while."""

import threading
import time
from typing import Any

from pymc.progress_bar import create_simple_progress

_PATIENCE = 2.0


class Cancelled(Exception):
    """The work was called off while a worker was still busy."""


class Progress:
    def __init__(self, show: bool) -> None:
        self._show, self._began = show, time.monotonic()
        self._bar: Any = None
        self._task: Any = None
        self._state: dict[str, Any] = {"description": "Preparing", "completed": 0, "total": 1}
        self._lock = threading.Lock()
        self.cancelled = threading.Event()

    def update(self, description: str, completed: int, total: int) -> None:
        self._state = {"description": description, "completed": completed, "total": total}
        self.tick()

    def tick(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled
        if self._show and time.monotonic() - self._began > _PATIENCE:
            with self._lock:
                if self._bar is None:
                    self._bar = create_simple_progress().__enter__()
                    self._task = self._bar.add_task(**self._state)
                self._bar.update(self._task, **self._state)

    def close(self) -> None:
        self._show = False
        if self._bar is not None:
            self._bar.update(self._task, refresh=True, **self._state)
            self._bar.__exit__(None, None, None)
