"""Finding a graph's vertices, and numbering them from the busiest down.

Batches of ids are sorted on the device, which brings repeats together, and the distinct ones are
merged into a sorted table in the worker's memory. Busy vertices get neighbouring numbers, so that
their values share cache lines and the gaps between them are short.
"""

import threading
from collections.abc import Sequence
from pathlib import Path

import numba
import numpy as np

from ...chunked import BudgetError, InputError
from ...chunked._graph import MAX_VERTICES
from ...chunked._matrix import bands
from ...chunked._zarr import ChunkedArray, save_array
from ...clusters._backend import pages
from ...clusters._budget import show_size
from ...clusters._workspace import Workspace
from ..sorting._batches import Batch, sort_batches
from ..sorting._records import Records

VERTEX_BYTES = 17  # an id and a count; then either a share of the newcomers' list, or a number
_MOST = 0xFFFFFFFF  # counts stop here; they only decide the order


class Census:
    """Distinct ids in ascending order, and how often each was seen. Any thread may add to it."""

    def __init__(self, capacity: int, name: str, memory: int) -> None:
        self._ids, self._counts = pages(8 * capacity).view("i8"), pages(4 * capacity).view("u4")
        # Ids not yet in the table wait here, so that it is shifted seldom.
        room = capacity // 10 + 1
        self._new_ids, self._new_counts = pages(8 * room).view("i8"), pages(4 * room).view("u4")
        self._size = self._waiting = 0
        self._name, self._memory, self._lock = name, memory, threading.Lock()

    def add(self, ids: np.ndarray, counts: np.ndarray) -> None:
        """`ids` are distinct and ascending."""
        with self._lock:
            while len(ids):
                if self._waiting == len(self._new_ids):  # so it still is, if another thread failed
                    self._admit()
                table = self._ids[: self._size], self._counts
                newcomers = self._new_ids, self._new_counts, self._waiting
                taken, self._waiting = _count_known(ids, counts, *table, *newcomers)
                ids, counts = ids[taken:], counts[taken:]

    def add_sorted(self, ids: np.ndarray, row: int) -> None:
        """`ids` are ascending, and are overwritten."""
        counts = np.ones(len(ids), np.uint32)
        distinct = _collapse(ids, counts)
        self.add(ids[:distinct], counts[:distinct])

    def close(self) -> tuple[np.ndarray, np.ndarray]:
        self._admit()
        del self._new_ids, self._new_counts
        return self._ids[: self._size], self._counts[: self._size]

    def _admit(self) -> None:
        order = np.argsort(self._new_ids[: self._waiting], kind="stable")  # it is in long runs
        ids, counts = self._new_ids[order], self._new_counts[order]
        distinct = _collapse(ids, counts)
        size = self._size + distinct
        if size > MAX_VERTICES:
            raise InputError(f"{self._name} has more than {MAX_VERTICES:,} vertices, the limit.")
        if size > len(self._ids):
            raise BudgetError(
                f"{self._name} has more than the {len(self._ids):,} vertices whose ids fit in "
                f"{show_size(self._memory)}. Raise --memory: allow 40 bytes for each vertex, "
                f"so more than {show_size(40 * size)}."
            )
        _merge(self._ids[:size], self._counts[:size], ids[:distinct], counts[:distinct])
        self._size, self._waiting = size, 0


Tally = tuple[ChunkedArray, ChunkedArray]  # ids and counts
Limits = tuple[int, str, int]  # `Census`'s arguments


def count_ids(
    ids: Records,
    batches: Sequence[Batch],
    piece: int,
    limits: Limits,
    folder: Path,
    space: Workspace,
) -> Tally:
    census = Census(*limits)
    sort_batches(ids, batches, piece, {0: census.add_sorted}, space)
    found, counts = census.close()
    space.progress(1, holding=found.nbytes + counts.nbytes)
    return save_array(folder / "ids", found), save_array(folder / "counts", counts)


def number_vertices(
    tallies: Sequence[Tally], limits: Limits, step: int, store: Path, space: Workspace
) -> Tally:
    """Join the workers' tallies, `step` ids at a time, and write the store's ids and numbers."""
    census = Census(*limits)
    for done, (ids, counts) in enumerate(tallies):
        for pair in zip(bands(ids, 8 * step), bands(counts, 4 * step), strict=True):
            space.progress(done / len(tallies))
            census.add(*pair)
    ids, counts = census.close()
    numbers = pages(counts.nbytes).view(np.uint32)
    numbers[:] = counts
    numbers.sort()
    distinct = numbers[: _distinct(numbers)].copy()
    _number(counts, distinct, numbers)
    space.progress(1, holding=ids.nbytes + 2 * counts.nbytes)
    return save_array(store / "ids", ids), save_array(store / "numbers", numbers)


@numba.njit(nogil=True, cache=True)
def _collapse(ids: np.ndarray, counts: np.ndarray) -> int:
    """Join equal neighbours in place, and return how many ids are left."""
    kept, total = 0, 0
    for index in range(len(ids)):
        total += counts[index]
        if index + 1 == len(ids) or ids[index + 1] != ids[index]:
            ids[kept], counts[kept] = ids[index], min(total, _MOST)
            kept, total = kept + 1, 0
    return kept


@numba.njit(nogil=True, cache=True)
def _count_known(
    ids: np.ndarray,
    counts: np.ndarray,
    known: np.ndarray,
    known_counts: np.ndarray,
    new: np.ndarray,
    new_counts: np.ndarray,
    waiting: int,
) -> tuple[int, int]:
    """Count the known ids and list the new ones. Returns the ids taken and the list's length."""
    at = np.searchsorted(known, ids[0])
    for index in range(len(ids)):
        while at < len(known) and known[at] < ids[index]:
            at += 1
        if at < len(known) and known[at] == ids[index]:
            known_counts[at] = min(np.int64(known_counts[at]) + counts[index], _MOST)
            continue
        new[waiting], new_counts[waiting] = ids[index], counts[index]
        waiting += 1
        if waiting == len(new):
            return index + 1, waiting
    return len(ids), waiting


@numba.njit(nogil=True, cache=True)
def _merge(ids: np.ndarray, counts: np.ndarray, new: np.ndarray, new_counts: np.ndarray) -> None:
    """Merge `new` into a table that has room for it at its end."""
    old = len(ids) - len(new)
    for index in range(len(new) - 1, -1, -1):
        while old and ids[old - 1] > new[index]:
            old -= 1
            ids[old + index + 1], counts[old + index + 1] = ids[old], counts[old]
        ids[old + index], counts[old + index] = new[index], new_counts[index]


@numba.njit(nogil=True, cache=True)
def _distinct(values: np.ndarray) -> int:
    kept = 1
    for value in values:
        if value != values[kept - 1]:
            values[kept] = value
            kept += 1
    return kept


@numba.njit(nogil=True, cache=True)
def _number(counts: np.ndarray, distinct: np.ndarray, numbers: np.ndarray) -> None:
    """A counting sort by descending count, in which ties keep the order of the ids."""
    starts = np.zeros(len(distinct), np.int64)
    for vertex in range(len(counts)):
        numbers[vertex] = np.searchsorted(distinct, counts[vertex])
        starts[numbers[vertex]] += 1
    taken = 0
    for kind in range(len(distinct) - 1, -1, -1):
        starts[kind], taken = taken, taken + starts[kind]
    for vertex in range(len(counts)):
        kind = numbers[vertex]
        numbers[vertex] = starts[kind]
        starts[kind] += 1
