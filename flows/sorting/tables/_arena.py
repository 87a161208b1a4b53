"""Handing out the pieces of one array on the device."""

import threading
from typing import Any

import numpy as np

from ....clusters.device import Array
from ....clusters.memory import aligned


class Arena:
    """Nothing is given back. Any thread may take, and gets a `MemoryError` once all is taken."""

    def __init__(self, memory: Array) -> None:
        self.memory, self._used, self._lock = memory, 0, threading.Lock()

    def reserve(self, nbytes: int) -> int:
        """Where in the `memory` so many bytes start."""
        with self._lock:
            if (start := self._used) + nbytes > len(self.memory):
                raise MemoryError("the arena is full")
            self._used += aligned(nbytes)
        return start

    def take(self, count: int, dtype: Any) -> Array:
        start = self.reserve(nbytes := count * np.dtype(dtype).itemsize)
        return self.memory[start : start + nbytes].view(dtype)
