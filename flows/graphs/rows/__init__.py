"""Whole rows: each vertex's distinct neighbours side by side, for kernels that need them at once.

Partitions cut rows anywhere, and direction, deltas and repeats scatter them further. So a task
first gathers them as plain CSR, which it keeps on the device, in pinned memory or in scratch.
`cuda` is a door too, since importing it loads CuPy. It uses `engine`.
"""

from ._blocks import ADD, APPEND, EMPTY, MARK, MERGE, SHORT, RowBlock
from ._cpu import capacity_for, slot_for, weight_at
from ._room import RowRoom
from ._rows import Rows
from ._spec import RoomLayout, RowSpec, row_workload

__all__ = [
    "ADD",
    "APPEND",
    "EMPTY",
    "MARK",
    "MERGE",
    "SHORT",
    "RoomLayout",
    "RowBlock",
    "RowRoom",
    "RowSpec",
    "Rows",
    "capacity_for",
    "row_workload",
    "slot_for",
    "weight_at",
]
