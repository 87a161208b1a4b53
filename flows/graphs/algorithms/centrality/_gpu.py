"""`CentralityKernels` for the GPU."""

from pathlib import Path

from .....chunked.stores.graph import Partition
from .....clusters.device import Array
from .....clusters.device.cuda import kernel
from ...engine.cuda import over_edges, over_items, weight_macros
from ...rows import RowBlock
from ._state import Searches

_SOURCE = Path(__file__).with_name("kernels.cu")


def advance(state: Searches, frontier: Array, level: int, block: RowBlock) -> None:
    _over_visits("advance", state, frontier, level, block)


def retreat(state: Searches, frontier: Array, level: int, block: RowBlock) -> None:
    _over_visits("retreat", state, frontier, level, block)


def multiply_back(
    weights: str | None, values: Array, sums: Array, partition: Partition, packed: Array
) -> None:
    launch = kernel(_SOURCE, "multiply_back", **weight_macros(weights))
    over_edges(launch, partition, packed, values, sums)


def _over_visits(name: str, state: Searches, frontier: Array, level: int, block: RowBlock) -> None:
    rows = block.starts, block.entries, block.first, block.last, len(state.scores)
    over_items(_SOURCE, name, len(frontier), frontier, level, *rows, *state, threads=32)
