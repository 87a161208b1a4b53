"""`SearchKernels` for the GPU."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import cupy  # pyright: ignore[reportMissingImports]

from .....chunked.stores.graph import Partition
from .....clusters.device.cuda import kernel
from ...engine.cuda import BLOCK, weight_macros
from ._state import WAITS, SearchState

_SOURCE = Path(__file__).with_name("kernels.cu")
_BLOCKS = 1024  # they fill a card. Only the card knows the frontier's size
_ROUNDS = 32  # in a call


def select(weights: str, state: SearchState) -> None:
    _kernel("select_near", weights)(_BLOCKS, BLOCK, *state)


def follow(
    weights: str | None, state: SearchState, only: tuple[int, int, Partition] | None = None
) -> None:
    index, address, partition = only or (-1, 0, None)
    rows = (partition.target_start, partition.target_stop) if partition else (0, WAITS)
    sizes = len(state.table), len(state.distances), len(state.ends) // len(state.distances)
    _kernel("follow", weights)(_BLOCKS, BLOCK, *state, *sizes, index, address, *rows)


def end_round(weights: str | None, state: SearchState) -> None:
    _kernel("end_round", weights)(1, 1, state.counts, state.limits)


def rounds(weights: str | None, state: SearchState) -> Callable[[], None]:
    """The launches are recorded once, as a CUDA graph. Rounds after the last do nothing."""
    for name in ("select_near", "follow", "end_round"):  # none can be loaded while recording
        _kernel(name, weights)
    stream = cupy.cuda.get_current_stream()
    stream.begin_capture()
    try:
        for _ in range(_ROUNDS):
            if weights:
                select(weights, state)
            follow(weights, state)
            end_round(weights, state)
    finally:
        graph = stream.end_capture()
    return partial(graph.launch, stream)


def _kernel(name: str, weights: str | None) -> Callable[..., None]:
    return kernel(_SOURCE, name, **weight_macros(weights))
