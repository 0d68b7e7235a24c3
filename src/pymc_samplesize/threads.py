"""Settings of the whole process, which several threads may need at once."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager


def held_jointly(setting: Callable[[], AbstractContextManager]) -> Callable[[], AbstractContextManager[None]]:
    """The first thread in enters ``setting``, and the last one out leaves it.

    Threads that each saved and restored it would do so out of order, and leave each other's changes behind.
    """
    lock, entered, holders = threading.Lock(), ExitStack(), 0

    @contextmanager
    def held() -> Iterator[None]:
        nonlocal holders
        with lock:
            if not holders:
                entered.enter_context(setting())
            holders += 1
        try:
            yield
        finally:
            with lock:
                holders -= 1
                if not holders:
                    entered.close()

    return held


# Whatever happens to the warning filters inside this, in any thread, is undone.
own_warning_filters = held_jointly(warnings.catch_warnings)
