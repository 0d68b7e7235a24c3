"""Finished work, kept so that another call, or the same one after an interrupt, need not do it again.

A key names everything that its value depends on, so no result depends on what happens to be here.
"""

import threading
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from cachetools import LRUCache


class Memory:
    """Forgets what was used longest ago."""

    def __init__(self, most_bytes: int = 2**27) -> None:
        self._kept: LRUCache = LRUCache(most_bytes, getsizeof=lambda entry: entry[1])
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            return self._kept.get(key, (None,))[0]

    def put[T](self, key: Hashable, value: T, size: int = 1000) -> T:
        with self._lock:
            self._kept[key] = value, size
        return value


def token(value: Any) -> Hashable:
    """Equal for equal numbers, and for things with a ``token`` of their own. Anything else equals nothing."""
    if isinstance(value, Mapping):
        return tuple((name, token(x)) for name, x in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(token, value))
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value.shape, value.dtype.str, value.tobytes()
    return value if value is None or np.isscalar(value) else getattr(value, "token", None) or object()
