"""`RowKernels` for the GPU."""

from pathlib import Path

import cupy  # pyright: ignore[reportMissingImports]
import numpy as np

from ....chunked.arrays import ceil_div
from ....chunked.stores.graph import Partition
from ....clusters.device import Array
from ....clusters.device.cuda import kernel
from ..engine.cuda import BLOCK, over_edges, over_items, weight_macros
from ._blocks import Intake, RowBlock, Tables
from .cuda import over_rows

_SOURCE = Path(__file__).with_name("kernels.cu")


def in_place(pinned: np.ndarray, address: int) -> Array:
    memory = cupy.cuda.UnownedMemory(address, len(pinned), pinned, cupy.cuda.runtime.getDevice())
    return cupy.ndarray(pinned.shape, np.uint8, cupy.cuda.MemoryPointer(memory, 0))


def deposit_edges(
    weights: str | None, tables: Tables, intake: Intake, partition: Partition, packed: Array
) -> None:
    launch = kernel(_SOURCE, "deposit_edges", **weight_macros(weights))
    wanted = len(intake.degrees), len(intake.loops)
    over_edges(launch, partition, packed, *_window(tables), tables.lengths, *intake, *wanted)


def deposit_rows(tables: Tables, groups: Array, block: RowBlock) -> None:
    over_rows(_SOURCE, "deposit_rows", block, *_window(tables), groups)


def measure(tables: Tables) -> int:
    masks, totals = _marks(tables)
    over_items(_SOURCE, "mark_slots", len(masks), tables.keys, len(tables.keys), masks, totals)
    cupy.cumsum(totals, dtype=totals.dtype, out=totals)
    places, lengths = tables.places[tables.first :], tables.lengths[tables.first :]
    over_items(_SOURCE, "measure", tables.last - tables.first, places, masks, totals, lengths)
    return int(totals[-1])


def close_up(tables: Tables, width: int, entries: Array) -> None:
    if len(entries):
        launch, slots = kernel(_SOURCE, "close_up", WIDTH=str(width)), len(tables.keys)
        arguments = slots, tables.keys, tables.sums, *_marks(tables), entries
        launch(ceil_div(slots, BLOCK), BLOCK, *arguments)


def _window(tables: Tables) -> tuple[object, ...]:
    nodes = len(tables.places) - 1
    return tables.places, tables.keys, tables.sums, tables.first, tables.last, nodes


def _marks(tables: Tables) -> tuple[Array, Array]:
    """For every 32 slots, and one past the end: which have keys, and the total of those so far."""
    count = len(tables.keys) // 32 + 1
    return tables.marks[:count], tables.marks[count : 2 * count]
