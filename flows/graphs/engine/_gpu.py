"""`EngineKernels` for the GPU."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cupy  # pyright: ignore[reportMissingImports]

from ....chunked.arrays import ceil_div, spans
from ....chunked.stores.graph import Partition
from ....clusters.device import Array
from ....clusters.device.cuda import C_TYPES, kernel
from ._workload import COMBINE2, COMBINE_ALL, GimvStep
from .cuda import BLOCK, layout_of, over_edges, over_items, weight_macros

_SOURCE = Path(__file__).with_name("kernels.cu")
_MOST_GRID_ROWS = 65_535


class _Bundle(NamedTuple):
    """Stands for several partitions. Its array is a table of them."""

    edges: int  # of the largest
    rows: int = 0
    nbytes: int = 0
    masked: bool = False


def apart(blocks: list[Any]) -> list[list[Any]]:
    return [blocks]


def bundle(blocks: list[tuple[Partition, Array]], table: Array) -> list[tuple[Any, Array]]:
    rows = [(array.data.ptr, *layout_of(each, array)) for each, array in blocks]
    table[: len(rows)] = cupy.array(rows, "int64")
    return [
        (_Bundle(max(row[1] for row in rows[start:stop])), table[start:stop])
        for start, stop in spans(0, len(rows), _MOST_GRID_ROWS)
    ]


def multiply(
    step: GimvStep,
    values: Array,
    first_source: int,
    sums: Array,
    first_target: int,
    partition: Partition,
    packed: Array,
) -> None:
    width = values.nbytes // len(values) // max(4, values.itemsize)
    launch = _multiplier(step, width > 1)
    over_edges(launch, partition, packed, values, first_source, sums, first_target, width)


def count_rows(loops: bool, lengths: Array, partition: Partition, packed: Array) -> None:
    over_edges(kernel(_SOURCE, "count_rows"), partition, packed, int(loops), lengths)


def list_ends(names: Array, ends: Array, partition: Partition, packed: Array) -> None:
    over_edges(kernel(_SOURCE, "list_ends"), partition, packed, names, ends)


def gather(values: Array, column: int, numbers: Array, out: Array) -> None:
    launch = kernel(_SOURCE, "gather", VALUE=C_TYPES[out.dtype.name])
    launch(
        ceil_div(len(out), BLOCK), BLOCK, values, values.shape[1], column, numbers, len(out), out
    )


def scatter(values: Array, numbers: Array, out: Array, column: int) -> None:
    launch = kernel(_SOURCE, "scatter", VALUE=C_TYPES[out.dtype.name])
    given = values, int(values.itemsize == 8), numbers, len(numbers)
    launch(ceil_div(len(numbers), BLOCK), BLOCK, *given, out, out.shape[1], column)


def mask_edges(positions: Array, table: Array, memory: Array) -> None:
    over_items(_SOURCE, "mask_edges", len(positions), positions, table, len(table), memory)


@cache
def _multiplier(step: GimvStep, rows: bool) -> Callable[..., None]:
    bytewise = step.dtype == "uint8"  # four to a word, and only their maximum
    return kernel(
        _SOURCE,
        "multiply_rows" if rows else "multiply",
        VALUE=C_TYPES["uint32" if bytewise else step.dtype],
        COMBINE2=str(COMBINE2.index(step.combine2)),
        COMBINE_ALL=str(len(COMBINE_ALL) if bytewise else COMBINE_ALL.index(step.combine_all)),
        CACHED_BYTES=str(cupy.cuda.Device().attributes["L2CacheSize"] // 2),
        **weight_macros(step.weights),
    )
