"""`SearchKernels` for the GPU."""

from pathlib import Path

from .....chunked.arrays import ceil_div
from .....chunked.stores.graph import Partition
from .....clusters.device import Array
from .....clusters.device.cuda import kernel
from ...engine.cuda import BLOCK, weight_macros
from ._state import WAITS, SearchState

_SOURCE = Path(__file__).with_name("kernels.cu")
_MOST_BLOCKS = 1 << 13


def select(state: SearchState, frontier: Array, limit: float, following: Array) -> None:
    weights = "float64" if state.distances.itemsize == 8 else None
    launch = kernel(_SOURCE, "select_near", **weight_macros(weights))
    arguments = state.distances, state.queued, state.counts, frontier, len(frontier), limit
    launch(ceil_div(len(frontier), BLOCK), BLOCK, *arguments, following)


def follow(
    weights: str | None,
    state: SearchState,
    frontier: Array,
    following: Array,
    only: tuple[int, int, Partition] | None = None,
) -> None:
    index, address, partition = only or (-1, 0, None)
    rows = (partition.target_start, partition.target_stop) if partition else (0, WAITS)
    blocks = min(ceil_div(32 * len(frontier), BLOCK), _MOST_BLOCKS)
    sizes = len(state.table), len(state.distances), len(state.ends) // len(state.distances)
    queues = frontier, len(frontier), following
    launch = kernel(_SOURCE, "follow", **weight_macros(weights))
    launch(blocks, BLOCK, *state, *sizes, *queues, index, address, *rows)
