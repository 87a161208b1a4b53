"""A value that a description builds from the disk when it is first needed."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Once(Generic[T]):
    """A lazy value, built by the first thread that asks for it.

    It is not pickled, so each worker builds its own.
    """

    def __init__(self) -> None:
        self._lock, self._values = threading.Lock(), list[T]()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Once, ()

    def get(self, build: Callable[[], T]) -> T:
        with self._lock:
            if not self._values:
                self._values.append(build())
            return self._values[0]
