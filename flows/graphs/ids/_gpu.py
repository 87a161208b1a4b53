"""`IdKernels` for the GPU."""

from pathlib import Path
from typing import Any

import cupy  # pyright: ignore[reportMissingImports]
import numpy as np

from ....chunked.arrays import ceil_div
from ....clusters.device import Array
from ....clusters.device.cuda import kernel
from ._arrays import Ids, TableArrays

_HASHING, _ORDERING = Path(__file__).with_name("kernels.cu"), Path(__file__).with_name("order.cu")
_THREADS, _MERGED, _COPIED = 256, 8, 16


def intern(table: TableArrays, ids: Ids, codes: Array, stride: int) -> None:
    for name in "claim_slots", "add_ids", "read_codes":
        _over_table(name, ids.rows, table, *ids, codes, stride)


def index(table: TableArrays, start: int, stop: int) -> None:
    _over_table("index_ids", stop - start, table, start)


def order_bytes(ids: Ids, work: Array) -> Array:
    rows, width = ids.rows, 1
    words, positions = work[: 16 * rows], work[16 * rows : 24 * rows].view(np.uint32)
    front, back = (words[: 8 * rows], positions[:rows]), (words[8 * rows :], positions[rows:])
    (shared := work[24 * rows : 24 * rows + 8].view(np.int64)).fill(len(ids.values))
    _launch("shared_bytes", rows, *ids, shared)
    _launch("make_words", rows, *ids, shared, *front)
    while width < rows:
        threads = ceil_div(rows, min(_MERGED, 2 * width))
        _launch("merge_pairs", threads, *ids, shared, rows, width, *front, *back)
        front, back, width = back, front, 2 * width
    return front[1]


def measure(offsets: Array, order: Array, places: Array) -> None:
    _launch("lengths", len(places), offsets, order, places)
    cupy.cumsum(places, out=places)


def spell(ids: Ids, order: Array, places: Array, start: int, out: Array) -> None:
    threads = ceil_div(len(out), _COPIED)
    _launch("spell", threads, *ids, order, len(order), places, start, len(out), out)


def invert(order: Array, out: Array) -> None:
    _launch("invert", len(order), order, out)


def _over_table(name: str, threads: int, table: TableArrays, *arguments: Any) -> None:
    launch = kernel(_HASHING, name, FIXED=str(int(not len(table.offsets))))
    own = *table[:-1], len(table.slots), np.uint64(table.hash_mask)
    launch(ceil_div(threads, _THREADS), _THREADS, threads, *own, *arguments)


def _launch(name: str, threads: int, *arguments: Any) -> None:
    kernel(_ORDERING, name)(ceil_div(threads, _THREADS), _THREADS, threads, *arguments)
