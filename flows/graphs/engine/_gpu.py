"""The engine's kernels for the GPU. `_cpu.py` has the same functions, and describes them."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cupy  # pyright: ignore[reportMissingImports]

from ....chunked._adjacency import Partition
from ....chunked._packing import group_count
from ....chunked._sources import ceil_div, spans
from ....clusters._backend import Array
from ....clusters._cuda import C_TYPES, kernel
from ._needs import COMBINE2, COMBINE_ALL, Step

_SOURCE = Path(__file__).with_name("kernels.cu")
BLOCK = 256
_MOST_GRID_ROWS = 65_535


class _Bundle(NamedTuple):
    """Stands for several partitions. Its array is a table of them."""

    edges: int  # of the largest
    rows: int = 0
    nbytes: int = 0


def bundle(blocks: list[tuple[Partition, Array]], table: Array) -> list[tuple[Any, Array]]:
    rows = [(array.data.ptr, each.edges, each.rows, each.nbytes) for each, array in blocks]
    table[: len(rows)] = cupy.array(rows, "int64")
    return [
        (_Bundle(max(row[1] for row in rows[start:stop])), table[start:stop])
        for start, stop in spans(0, len(rows), _MOST_GRID_ROWS)
    ]


def over_edges(
    launch: Callable[..., None], partition: Partition, packed: Array, *rest: object
) -> None:
    """Launch a kernel whose first arguments are `groups.cuh`'s `PARTITION`: a warp for a group."""
    across = ceil_div(32 * group_count(partition.edges), BLOCK)
    blocks = across if partition.nbytes else (across, len(packed))
    launch(blocks, BLOCK, packed, partition.edges, partition.rows, partition.nbytes, *rest)


def weight_macros(weights: str | None) -> dict[str, str]:
    return {"WEIGHT": C_TYPES[weights]} if weights else {}


def multiply(
    step: Step,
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


def gather(values: Array, column: int, numbers: Array, out: Array) -> None:
    launch = kernel(_SOURCE, "gather", VALUE=C_TYPES[out.dtype.name])
    launch(
        ceil_div(len(out), BLOCK), BLOCK, values, values.shape[1], column, numbers, len(out), out
    )


@cache
def _multiplier(step: Step, rows: bool) -> Callable[..., None]:
    bytewise = step.dtype == "uint8"  # four to a word, and only their maximum
    return kernel(
        _SOURCE,
        "multiply_rows" if rows else "multiply",
        VALUE=C_TYPES["uint32" if bytewise else step.dtype],
        COMBINE2=str(COMBINE2.index(step.combine2)),
        COMBINE_ALL=str(len(COMBINE_ALL) if bytewise else COMBINE_ALL.index(step.combine_all)),
        **weight_macros(step.weights),
    )
