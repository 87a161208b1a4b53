"""The kernels of strong components and subgraphs, which `_cpu.py` and `_gpu.py` both implement.

Threads may call any of them at once.
"""

from typing import Protocol

from .....chunked.stores.graph import Partition
from .....clusters.device import Array
from .....clusters.memory import Device
from . import _cpu


class ReachKernels(Protocol):
    def spread(self, marks: Array, changed: Array, partition: Partition, packed: Array) -> None:
        """Pass each mark's bit 1 along the edges, and its bit 2 against them. Note any change.

        The rows of vertices that are `SPENT` may be skipped.
        """

    def widen(self, marks: Array, changed: Array, partition: Partition, packed: Array) -> None:
        """Where one end's mark is 1 and the other's is 0, make that 2, and note the change."""

    def pick_edges(
        self,
        marks: Array,
        groups: Array,
        depths: Array,
        inward: Array,
        outward: Array,
        partition: Partition,
        packed: Array,
    ) -> None:
        """Among edges that join two groups with equal marks, and lead no deeper: raise the target
        group's `inward` to (the source's depth + 1) << 32 | the source group, and the source
        group's `outward` to ~(the target's depth) << 32 | the target group."""


def reach_kernels(device: Device) -> ReachKernels:
    if device == "cpu":
        return _cpu
    from . import _gpu  # imports CuPy

    return _gpu
