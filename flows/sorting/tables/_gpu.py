"""`KeyKernels` for the GPU."""

from pathlib import Path
from typing import Any

import numpy as np

from ....chunked.arrays import ceil_div
from ....clusters.device import Array
from ....clusters.device.cuda import kernel
from ....clusters.memory import aligned
from ._gather import Bytes, allocate

_SOURCE = Path(__file__).with_name("kernels.cu")
_THREADS, _MERGED, _TILE = 256, 8, 2048


def order_keys(keys: Bytes, work: Array) -> np.ndarray:
    rows, used = len(keys.offsets) - 1, 0

    def room(count: int, dtype: Any) -> Array:
        nonlocal used
        start, nbytes = used, count * np.dtype(dtype).itemsize
        used += aligned(nbytes)
        return work[start : start + nbytes].view(dtype)

    first, last = int(keys.offsets[0]), int(keys.offsets[-1])
    offsets, data = room(rows + 1, np.int32), room(last - first, np.uint8)
    offsets.set(keys.offsets - np.int32(first) if first else keys.offsets)
    data.set(keys.data[first:last])
    front = room(rows, np.uint64), room(rows, np.uint32)
    back = room(rows, np.uint64), room(rows, np.uint32)
    shared = room(1, np.int32)
    shared.fill(last - first)

    def launch(name: str, threads: int, *arguments: Any) -> None:
        blocks = ceil_div(threads, _THREADS)
        kernel(_SOURCE, name)(blocks, _THREADS, rows, offsets, data, shared, *arguments)

    launch("shared_bytes", rows)
    launch("sort_tiles", ceil_div(rows, _MERGED), *front)
    width = _TILE
    while width < rows:
        launch("merge_pairs", ceil_div(rows, _MERGED), width, *front, *back)
        front, back, width = back, front, 2 * width
    return front[1].get(out=allocate(rows, np.uint32)[1])
