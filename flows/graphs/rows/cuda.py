"""Launching CUDA kernels over whole rows. It imports CuPy, and so stands beside the door."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ....chunked.arrays import ceil_div
from ....clusters.device.cuda import kernel
from ..engine.cuda import BLOCK
from ._blocks import SHORT, RowBlock

_SHARED = 8 * SHORT  # the longest row whose table fits a block's shared memory
_MOST_BLOCKS, _ENOUGH_BLOCKS = 1 << 13, 1 << 10


def over_rows(source: Path, name: str, block: RowBlock, *arguments: Any) -> None:
    """Launch a kernel whose first arguments are `rows.cuh`'s `ROWS`: for short rows, then long."""
    launch = _launcher(source, name, block)
    launch(0, SHORT, _MOST_BLOCKS, *arguments)
    if block.longest > SHORT:
        launch(SHORT, block.longest, _MOST_BLOCKS, *arguments)


def over_rows_with_tables(source: Path, name: str, block: RowBlock, *arguments: Any) -> None:
    """The same, for one that next takes keys, sums, each block's slots in them, and the nodes.

    Long rows go in classes by their length, so that a hub leaves the others their room.
    """
    launch, nodes = _launcher(source, name, block), len(block.starts) - 1
    shortest, longest = 0, SHORT
    while not shortest or shortest < block.longest:
        roomy = min(3 * longest, len(block.keys) // _ENOUGH_BLOCKS)
        slots = min(max(longest + longest // 2, roomy), nodes)
        blocks = len(block.keys) // slots if longest > _SHARED else _MOST_BLOCKS
        launch(shortest, longest, blocks, block.keys, block.sums, slots, nodes, *arguments)
        shortest, longest = longest, min(8 * longest, block.longest)


def _launcher(source: Path, name: str, block: RowBlock) -> Callable[..., None]:
    """`launch(shortest, longest, the most blocks for long rows, *arguments)`."""
    function, count = kernel(source, name, WIDTH=str(block.width)), block.last - block.first
    rows = block.starts, block.entries, block.first, block.last, block.queue
    if block.longest > SHORT:
        block.queue[:1].fill(0)

    def launch(shortest: int, longest: int, most: int, *arguments: Any) -> None:
        blocks = ceil_div(count, BLOCK)
        if shortest:
            blocks = min(len(block.entries) // shortest, count, most, _MOST_BLOCKS)
        function(blocks, BLOCK, *rows, shortest, longest, *arguments)

    return launch
