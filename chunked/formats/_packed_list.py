"""Long lists in little memory, for what is known of each part of an input.

A path takes about 500 bytes as an object, and a folder may have a million files. Neighbours in
such a list are alike, so blocks of them, pickled and compressed, take a few bytes for each.
"""

import heapq
import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar, overload

T = TypeVar("T")

_BLOCK_ITEMS = 64
_RUN_ITEMS = 1024


class PackedList(Sequence[T]):
    """A list whose items are pickled and compressed in blocks.

    Iterating is quick, but each index unpacks a whole block. A short list is not packed.
    """

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._blocks: list[bytes] = []
        self._tail: list[T] = []
        for item in items:
            self.append(item)

    def append(self, item: T) -> None:
        self._tail.append(item)
        if len(self._tail) == _BLOCK_ITEMS:
            self._blocks.append(zlib.compress(pickle.dumps(self._tail)))
            self._tail = []

    def __len__(self) -> int:
        return len(self._blocks) * _BLOCK_ITEMS + len(self._tail)

    def __iter__(self) -> Iterator[T]:
        return self._items_from(0)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> "PackedList[T]": ...
    def __getitem__(self, index: int | slice) -> "T | PackedList[T]":
        wanted = range(len(self))[index]
        if isinstance(wanted, int):
            return next(self._items_from(wanted))
        count = max(0, wanted.stop - wanted.start)
        return PackedList(islice(self._items_from(wanted.start), 0, count, wanted.step))

    def _items_from(self, start: int) -> Iterator[T]:
        first, skip = divmod(start, _BLOCK_ITEMS)
        for block in self._blocks[first:]:
            yield from pickle.loads(zlib.decompress(block))[skip:]
            skip = 0
        yield from self._tail[skip:]


def sorted_packed(items: Iterable[T], key: Callable[[T], Any] | None = None) -> Iterator[T]:
    """As `sorted`, and stable too, but with few of the items and their keys unpacked at a time."""
    items, runs = iter(items), []
    while run := list(islice(items, _RUN_ITEMS)):
        runs.append(PackedList(sorted(run, key=key)))  # pyright: ignore
    return heapq.merge(*runs, key=key)
