"""Counting small integers on the CPU, each at its own place in an array.

That misses the cache once for an id, where the hash table does three times, and needs no sort.
"""

import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pyarrow as pa

from ....chunked.arrays import Appender, RowNumbers, spans
from ....chunked.columns import Column
from ._table import MOST_COUNTED, Dictionary


class Tally:
    """Each thread has its own counts, in a share of `room`. So no two fight over a hub's."""

    def __init__(self, room: np.ndarray, threads: int) -> None:
        width = len(room) // (4 * threads)
        self._counts = room[: 4 * threads * width].view(np.uint32).reshape(threads, width)
        self._threads = ThreadPoolExecutor(threads, "outcore")
        self._used = self._seen = 0  # no page beyond the largest id is touched

    def add(self, ids: np.ndarray) -> bool:
        """Count the ids, or none of them if one has no place. Returns whether it did."""
        threads, width = self._counts.shape
        needed = int(ids.max()) + 1
        if needed > width or ids.min() < 0 or self._seen + len(ids) > MOST_COUNTED:
            return False
        self._counts[:, self._used : needed] = 0
        self._used, self._seen = max(self._used, needed), self._seen + len(ids)
        list(self._threads.map(_count, np.array_split(ids, threads), self._counts))
        return True

    def dictionaries(self, parent: Path, step: int) -> list[Dictionary]:
        """What has been counted, if anything. It is written `step` ids at a time."""
        if not self._seen:
            return []
        folder = parent / uuid.uuid4().hex[:12]
        ids = Appender(folder / "values", np.dtype("int64"))
        counts = Appender(folder / "counts", np.dtype("uint32"))
        for start, stop in spans(0, self._used, step):
            sums = self._counts[:, start:stop].sum(axis=0, dtype=np.uint32)
            found = np.flatnonzero(sums)
            counts.append(sums[found])
            found += start
            ids.append(found)
        column = Column("vertex", pa.int64(), ids.close())
        return [Dictionary(folder, column, counts.close(), RowNumbers((ids.rows,)))]

    def close(self) -> None:
        self._threads.shutdown()


@numba.njit(nogil=True, cache=True)
def _count(ids: np.ndarray, counts: np.ndarray) -> None:
    for id in ids:
        counts[np.uint64(id)] += 1
