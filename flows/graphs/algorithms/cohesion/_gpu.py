"""`CohesionKernels` for the GPU."""

from pathlib import Path

import cupy  # pyright: ignore[reportMissingImports]

from .....clusters.device import Array
from .....clusters.device.cuda import kernel
from ...engine.cuda import BLOCK
from ...rows import RowBlock, Rows
from ...rows.cuda import over_rows

_SOURCE = Path(__file__).with_name("kernels.cu")
_PEELING_BLOCKS, _STEPS_AT_ONCE = 1024, 64
_DONE = 3  # the phase, which is the first word of `peeling.cu`'s state
_ENTRIES_A_STEP = 1 << 15  # a sweep of h-indices takes about so many in the time of a launch


def count_triangles(
    triangles: Array, links: Array, degrees: Array, held: RowBlock, block: RowBlock
) -> None:
    other = held.entries, held.first, held.last
    over_rows(_SOURCE, "count_triangles", block, *other, triangles, links, degrees)


def lower_cores(cores: Array, slack: Array, chase: bool, lowered: Array, block: RowBlock) -> None:
    over_rows(_SOURCE, "lower_cores", block, cores, slack, int(chase), lowered)


def peel(rows: Rows, degrees: Array, order: Array) -> None:
    if not rows.stretches or rows.shared or not all(each.pool for each in rows.stretches):
        return
    launch, state = kernel(_SOURCE.with_name("peeling.cu"), "peel"), cupy.zeros(7, "uint32")
    table = cupy.array([(each.first, each.entries.data.ptr) for each in rows.stretches], "int64")
    for _ in range(0, 1 + int(rows.starts[-1]) // _ENTRIES_A_STEP, _STEPS_AT_ONCE):
        for _ in range(_STEPS_AT_ONCE):
            launch(_PEELING_BLOCKS, BLOCK, rows.starts, table, rows.nodes, degrees, order, state)
        if int(state[0]) == _DONE:
            break
