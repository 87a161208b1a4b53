"""The kernels of a frontier search, which `_cpu.py` and `_gpu.py` both implement."""

from typing import Protocol

from .....chunked.stores.graph import Partition
from .....clusters.device import Array
from .....clusters.memory import Device
from . import _cpu
from ._state import SearchState


class SearchKernels(Protocol):
    def select(self, state: SearchState, frontier: Array, limit: float, following: Array) -> None:
        """Move the vertices that are beyond `limit` to the next frontier, and unmark the others."""

    def follow(
        self,
        weights: str | None,
        state: SearchState,
        frontier: Array,
        following: Array,
        only: tuple[int, int, Partition] | None = None,
    ) -> None:
        """Lower the distances along the frontier's edges, and queue the vertices whose distances
        fell.

        Edges that are on the disk are marked as wanted. With `only`, follow just those of one such
        partition: its place in the table, where it has been put, and itself.
        """


def search_kernels(device: Device) -> SearchKernels:
    if device == "cpu":
        return _cpu
    from . import _gpu  # imports CuPy

    return _gpu
