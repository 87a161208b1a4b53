"""A setting of the whole process, which several workers or clients in it may want at once."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager


class ProcessSetting:
    """Decorates a function that makes the setting, and puts its undoing on the given stack."""

    def __init__(self, apply: Callable[[ExitStack], None]) -> None:
        self._apply, self._undo = apply, ExitStack()
        self._lock = threading.RLock()  # the garbage collector may end a block at any point
        self._users = 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        """Hold the setting until the last holder has left its block."""
        with self._lock:
            if not self._users:
                self._apply(self._undo)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()
