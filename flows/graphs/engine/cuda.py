"""Launching CUDA kernels over partitions. It imports CuPy, and so stands beside the door."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ....chunked.arrays import ceil_div
from ....chunked.stores.graph import Partition, group_count
from ....clusters.device import Array
from ....clusters.device.cuda import C_TYPES, kernel

BLOCK = 256


def over_edges(
    launch: Callable[..., None], partition: Partition, packed: Array, *rest: object
) -> None:
    """Launch a kernel whose first arguments are `groups.cuh`'s `PARTITION`: a warp for a group."""
    across = ceil_div(32 * group_count(partition.edges), BLOCK)
    blocks = across if partition.nbytes else (across, len(packed))
    launch(blocks, BLOCK, packed, *layout_of(partition, packed), *rest)


def over_items(source: Path, name: str, count: int, *arguments: Any, threads: int = 1) -> None:
    """Launch a kernel whose first argument is `count`, with `threads` for each."""
    kernel(source, name)(ceil_div(count * threads, BLOCK), BLOCK, count, *arguments)


def layout_of(partition: Partition, packed: Array) -> tuple[int, int, int, int]:
    mask = len(packed) - partition.mask_bytes if partition.masked else 0
    return partition.edges, partition.rows, partition.nbytes, mask


def weight_macros(weights: str | None) -> dict[str, str]:
    return {"WEIGHT": C_TYPES[weights]} if weights else {}
