"""Launching CUDA kernels over whole rows. It imports CuPy, and so stands beside the door."""

from pathlib import Path
from typing import Any

from ....chunked.arrays import ceil_div
from ....clusters.device.cuda import kernel
from ..engine.cuda import BLOCK
from ._blocks import SHORT, RowBlock

_SHARED = 8 * SHORT  # the longest row whose table fits a block's shared memory
_MOST_BLOCKS, _MOST_TABLES = 1 << 13, 1 << 10


def over_rows(
    source: Path, name: str, block: RowBlock, *arguments: Any, tables: bool = False
) -> None:
    """Launch a kernel whose first arguments are `rows.cuh`'s `ROWS`: for short rows, then long.

    If it needs `tables`, the longest rows go in classes, so that a hub leaves the rest their room.
    """
    launch, nodes = kernel(source, name, WIDTH=str(block.width)), len(block.starts) - 1
    rows = block.starts, block.entries, block.first, block.last, block.queue
    if block.longest > SHORT:
        block.queue[:1].fill(0)
    launch(ceil_div(block.last - block.first, BLOCK), BLOCK, *rows, 0, SHORT, *arguments)
    shortest = SHORT
    while shortest < block.longest:
        longest = min(8 * shortest, block.longest) if tables else block.longest
        blocks = min(len(block.entries) // shortest, block.last - block.first, _MOST_BLOCKS)
        if tables and longest > _SHARED:
            capacity = min(longest + longest // 2, nodes)
            blocks = min(blocks, _MOST_TABLES, len(block.keys) // capacity)
        launch(blocks, BLOCK, *rows, shortest, longest, *arguments)
        shortest = longest
