"""The kernels of a frontier search, which `_cpu.py` and `_gpu.py` both implement."""

from collections.abc import Callable
from typing import Protocol

from .....chunked.stores.graph import Partition
from .....clusters.memory import Device
from . import _cpu
from ._state import SearchState


class SearchKernels(Protocol):
    """A round is `select`, if there are weights, then `follow`, and then `end_round`."""

    def select(self, weights: str, state: SearchState) -> None:
        """Move the vertices that are beyond the limit to the next frontier; unmark the others."""

    def follow(
        self,
        weights: str | None,
        state: SearchState,
        only: tuple[int, int, Partition] | None = None,
    ) -> None:
        """Lower the distances along the frontier's edges, and queue the vertices whose distances
        fell.

        Edges that are on the disk are marked as wanted. With `only`, follow just those of one such
        partition: its place in the table, where it has been put, and itself.
        """

    def end_round(self, weights: str | None, state: SearchState) -> None:
        """Make the next frontier the present one, and move the limit if too few were within it."""

    def rounds(self, weights: str | None, state: SearchState) -> Callable[[], None]:
        """A function that runs many rounds in one call. No edges may be on the disk."""
        ...


def search_kernels(device: Device) -> SearchKernels:
    if device == "cpu":
        return _cpu
    from . import _gpu  # imports CuPy

    return _gpu
