"""The kernels of centralities, which `_cpu.py` and `_gpu.py` both implement."""

from typing import Protocol

from .....chunked.stores.graph import Partition
from .....clusters.device import Array
from .....clusters.memory import Device
from ...rows import RowBlock
from . import _cpu
from ._state import Searches


class CentralityKernels(Protocol):
    """Threads that share a block take searches, not rows."""

    def advance(self, state: Searches, frontier: Array, level: int, block: RowBlock) -> None:
        """From these visits of one level, list the next level's, and count the paths to them."""

    def retreat(self, state: Searches, frontier: Array, level: int, block: RowBlock) -> None:
        """Score each of these visits with its dependency, as Brandes defines it.

        Its `paths` become one more than that, over their number: the next level's are so already.
        """

    def multiply_back(
        self, weights: str | None, values: Array, sums: Array, partition: Partition, packed: Array
    ) -> None:
        """Add each edge's weight times its target's value to its source's sum."""


def centrality_kernels(device: Device) -> CentralityKernels:
    if device == "cpu":
        return _cpu
    from . import _gpu  # imports CuPy

    return _gpu
