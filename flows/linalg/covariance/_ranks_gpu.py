"""`RankKernels` for the GPU."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ....chunked.arrays import ceil_div, spans
from ....clusters.device import Array
from ....clusters.device.cuda import C_TYPES, kernel
from ...sorting import sort_kernels

_SOURCE = Path(__file__).with_name("ranks.cu")
_THREADS, _SIDE = 256, 32


def transpose(values: Array, out: Array) -> None:
    rows, columns = values.shape
    pitches = (each.strides[0] // each.itemsize for each in (values, out))
    launch = kernel(_SOURCE, "transpose", WORD=_word(values), RANK="float")
    blocks = ceil_div(rows, _SIDE) * ceil_div(columns, _SIDE)
    launch(blocks, _THREADS, values, rows, columns, *pitches, out)


def rank_rows(
    values: Array, ranks: Array, batch: int, threads: int, room: Mapping[str, Array]
) -> None:
    """One stable sort by row and by value orders many rows at once."""
    sorting, length = sort_kernels("gpu"), values.shape[1]
    types = {"WORD": _word(values), "RANK": C_TYPES[ranks.dtype.name]}
    infinity = 0
    if values.dtype.kind == "f":
        infinity = int(np.array(np.inf, values.dtype).view(f"u{values.itemsize}"))
    for start, stop in spans(0, len(values), batch // length):
        flat = values[start:stop].reshape(-1)
        count, blocks = len(flat), ceil_div(len(flat), _THREADS)
        rows, in_order = room["columns"][:count], room["sorted"][:count]
        kernel(_SOURCE, "number_rows", **types)(blocks, _THREADS, count, length, rows)
        order = sorting.order([(rows, False), (flat, False)], room["work"])
        sorting.gather(flat, order, in_order)
        arguments = in_order, order, count, length, infinity, ranks[start:stop]
        kernel(_SOURCE, "mean_ranks", **types)(blocks, _THREADS, *arguments)


def _word(values: Array) -> str:
    return C_TYPES[f"uint{8 * values.itemsize}"]
