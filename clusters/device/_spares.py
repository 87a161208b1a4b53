"""Buffers that threads take turns with."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Generic, TypeVar

T = TypeVar("T")


class Spares(Generic[T]):
    def __init__(self, buffers: Iterable[T]) -> None:
        self._free: SimpleQueue[T] = SimpleQueue()
        for buffer in buffers:
            self._free.put(buffer)

    @contextmanager
    def borrow(self) -> Iterator[T]:
        """One that no other thread has. This waits until there is one."""
        buffer = self._free.get()
        try:
            yield buffer
        finally:
            self._free.put(buffer)
