"""`KeyKernels` for the GPU, and the sort of keys that are there already."""

from pathlib import Path
from typing import Any

import numpy as np

from ....chunked.arrays import ceil_div
from ....clusters.device import Array
from ....clusters.device.cuda import kernel
from ._arena import Arena
from ._gather import Bytes, allocate, pooled

_SOURCE = Path(__file__).with_name("kernels.cu")
_THREADS, _MERGED, _TILE = 256, 8, 2048


def order_keys(keys: Bytes, work: Array) -> np.ndarray:
    rows, arena = len(keys.offsets) - 1, Arena(work)
    first, last = int(keys.offsets[0]), int(keys.offsets[-1])
    offsets, data = arena.take(rows + 1, np.int64), arena.take(last - first, np.uint8)
    on_host = pooled(keys.offsets, np.int64)
    on_host -= first
    offsets.set(on_host)
    data.set(keys.data[first:last])
    order = order_spans(data, offsets[:-1], offsets[1:], arena)
    return order.get(out=allocate(rows, np.uint32)[1])


def order_spans(data: Array, starts: Array, ends: Array, arena: Arena) -> Array:
    """The stable permutation that sorts the keys in these spans. It takes 24 bytes for each."""
    rows = len(starts)
    front = arena.take(rows, np.uint64), arena.take(rows, np.uint32)
    back = arena.take(rows, np.uint64), arena.take(rows, np.uint32)
    shared = arena.take(1, np.int32)
    shared.fill(np.iinfo(np.int32).max)

    def launch(name: str, threads: int, *arguments: Any) -> None:
        blocks = ceil_div(threads, _THREADS)
        kernel(_SOURCE, name)(blocks, _THREADS, rows, starts, ends, data, shared, *arguments)

    launch("shared_bytes", rows)
    launch("sort_tiles", ceil_div(rows, _MERGED), *front)
    width = _TILE
    while width < rows:
        launch("merge_pairs", ceil_div(rows, _MERGED), width, *front, *back)
        front, back, width = back, front, 2 * width
    return front[1]
