"""A graph's vertices: the user's ids in ascending order, and the number that each has."""

from bisect import bisect_right
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from ...arrays import ChunkedArray, Joined, Once, Source, View, read_all, save_array, spans
from ...columns import Column, computed, places_in, to_numpy
from ...errors import InputError
from .._matrix import bands
from .._table import Table, table_columns

MAX_VERTICES = (1 << 32) - 1
ADDED_BYTES = 48  # for each vertex that an update added, while the ids are read in order
_PIECE = 1 << 14  # ids that are searched at a time

Listed = tuple[ChunkedArray, ChunkedArray]  # ascending ids, and their numbers


def _additions(lists: Sequence[Listed]) -> tuple[np.ndarray, ...]:
    """The added vertices' rows among all the ids, with their ids and their numbers."""
    ids, numbers = (read_all(Joined(each)) for each in zip(*lists[1:], strict=True))
    order = np.argsort(ids)
    ids, rows, done, passed = ids[order], np.arange(len(ids)), 0, 0
    for band in bands(lists[0][0], 1 << 18):
        stop = np.searchsorted(ids, band[-1])
        rows[done:stop] += passed + np.searchsorted(band, ids[done:stop])
        done, passed = stop, passed + len(band)
    rows[done:] += passed
    return rows, ids, numbers[order]


@dataclass(frozen=True)
class _Merged(View):
    """The ids or the numbers of the first list, with those of the others in their places."""

    vertices: "Vertices"
    side: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.vertices.count,)

    def overhead(self, nbytes: int) -> int:
        return 2 * nbytes + self.source.overhead(nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        rows, *added = self.vertices._added.get(partial(_additions, self.vertices.lists))
        low, high = np.searchsorted(rows, [row, row + len(out)]).tolist()
        self.source.read(own := np.empty(len(out) - high + low, out.dtype), row - low)
        old = np.ones(len(out), bool)
        old[rows[low:high] - row] = False
        out[old], out[~old] = own, added[self.side][low:high]


@dataclass(frozen=True)
class Vertices:
    """The mapping between the user's ids and vertex numbers.

    Integer ids that updates add wait in lists of their own, and take the next numbers.
    """

    lists: tuple[Listed, ...]
    places: ChunkedArray  # by number, each vertex's place in the first list
    labels: Table | None  # where the user's ids are not int64: they, in order; `ids` are 0, 1, 2
    _added: Once[tuple[np.ndarray, ...]] = field(default_factory=Once, init=False, compare=False)

    @classmethod
    def open(cls, folder: Path, labelled: bool) -> "Vertices":
        labels = Table.open(folder / "labels") if labelled else None
        return cls((open_list(folder),), ChunkedArray.open(folder / "places"), labels)

    @property
    def count(self) -> int:
        return sum(ids.shape[0] for ids, _ in self.lists)

    @property
    def added(self) -> int:
        return self.count - self.places.shape[0]

    @property
    def ids(self) -> Source:
        return _Merged(self.lists[0][0], self, 0) if self.added else self.lists[0][0]

    @property
    def numbers(self) -> Source:
        """The vertex number of each id, in the ids' order. In a base, the busiest vertex is 0."""
        return _Merged(self.lists[0][1], self, 1) if self.added else self.lists[0][1]

    @property
    def column(self) -> Column:
        """The user's ids, in ascending order."""
        return table_columns(self.labels)[0] if self.labels else Column.of("vertex", self.ids)

    def numbers_of(self, ids: pa.Array) -> np.ndarray:
        """Each id's vertex number, or -1. Only the stretches that could hold one are read.

        The ids have the type that `column` is stored as.
        """
        found = np.full(len(ids), -1, np.int64)
        order = computed("sort_indices", ids)[: len(ids) - ids.null_count]
        ids, order = ids.take(order), to_numpy(order)
        for listed, numbers in self.lists:
            _search(
                ids, order, self.column if self.labels else Column.of("", listed), numbers, found
            )
        return found

    def ids_of(self, numbers: np.ndarray) -> np.ndarray:
        """The user's ids of a few vertices. Only the chunks that hold them are read."""
        first = numbers < self.places.shape[0]
        places = self.places.take(numbers[first])
        if self.labels:
            ids = (label_at(self.column, place) for place in places.tolist())
            return np.fromiter(ids, object if self.column.offsets else np.uint64, len(places))
        ids = np.empty(len(numbers), np.int64)
        ids[first], start = self.lists[0][0].take(places), self.places.shape[0]
        for added, theirs in self.lists[1:]:
            if (own := (start <= numbers) & (numbers < start + added.shape[0])).any():
                ids[own] = read_all(added)[np.argsort(read_all(theirs))[numbers[own] - start]]
            start += added.shape[0]
        return ids


def label_at(labels: Column, place: int) -> Any:
    """As Python has it: text, an integer, bytes or a UUID."""
    return labels.read_as(labels.arrow_field.type, place, place + 1)[0].as_py()


def plain_id(id: Any) -> Any:
    """An id as JSON and command lines have it. Bytes are hexadecimal."""
    return id.hex() if isinstance(id, bytes) else str(id) if isinstance(id, UUID) else id


def _search(
    ids: pa.Array, order: np.ndarray, listed: Column, numbers: Source, found: np.ndarray
) -> None:
    starts, done = range(0, listed.rows, _PIECE), 0
    id_at = cache(lambda row: listed.read(row, row + 1)[0].as_py())
    while done < len(ids):
        piece = bisect_right(starts, ids[done].as_py(), 1, key=id_at)
        start = starts[piece - 1]
        known = listed.read(start, min(start + _PIECE, listed.rows))
        stop = bisect_right(ids, known[-1].as_py(), done + 1, key=lambda id: id.as_py())
        stop = len(ids) if piece == len(starts) else stop
        places, own = _places(ids[done:stop], known), np.empty(len(known), np.int64)
        numbers.read(own, start)
        found[order[done:stop][places >= 0]], done = own[places[places >= 0]], stop


def _places(ids: pa.Array, known: pa.Array) -> np.ndarray:
    """`places_in`, for ids that ascend. Integers then need no hashing."""
    if not ids.type == known.type == pa.int64():
        return places_in(ids, known)
    wanted, listed = to_numpy(ids), to_numpy(known)
    places = np.searchsorted(listed[:-1], wanted)
    return np.where(listed[places] == wanted, places, -1)


def open_list(folder: Path) -> Listed:
    return ChunkedArray.open(folder / "ids"), ChunkedArray.open(folder / "numbers")


def save_numbers(folder: Path, numbers: np.ndarray, threads: int = 1) -> ChunkedArray:
    """Write `numbers` and their inverse, `places`."""
    places = np.empty_like(numbers)

    def invert(span: tuple[int, int]) -> None:
        places[numbers[slice(*span)]] = np.arange(*span, dtype=places.dtype)

    with ThreadPoolExecutor(threads) as pool:  # with temporaries of a byte for each vertex
        list(pool.map(invert, spans(0, len(numbers), max(_PIECE, len(numbers) // (12 * threads)))))
    save_array(folder / "places", places, threads)
    return save_array(folder / "numbers", numbers, threads)


def check_vertex_count(name: str, vertices: int) -> None:
    if vertices > MAX_VERTICES:
        raise InputError(f"{name} has more than {MAX_VERTICES:,} vertices, the limit.")
