"""The kernels that gather rows, which `_cpu.py` and `_gpu.py` both implement."""

from typing import Protocol

import numpy as np

from ....chunked.stores.graph import Partition
from ....clusters.device import Array
from ....clusters.memory import Device
from . import _cpu
from ._blocks import Intake, RowBlock, Tables


class RowKernels(Protocol):
    def in_place(self, pinned: np.ndarray, address: int) -> Array:
        """Host bytes as an array that kernels use where it is, across the link."""
        ...

    def deposit_edges(
        self,
        weights: str | None,
        tables: Tables,
        intake: Intake,
        partition: Partition,
        packed: Array,
    ) -> None:
        """Put each edge's source in its target's table. Threads may call this at once."""

    def deposit_rows(self, tables: Tables, groups: Array, block: RowBlock) -> None:
        """Add each entry between two groups to its own group's table, likewise."""

    def measure(self, tables: Tables) -> int:
        """Set the rows' lengths to their numbers of keys, and return the total."""
        ...

    def close_up(self, tables: Tables, width: int, entries: Array) -> None:
        """After `measure`: make an entry of each slot that has a key, in order."""


def row_kernels(device: Device) -> RowKernels:
    if device == "cpu":
        return _cpu
    from . import _gpu  # imports CuPy

    return _gpu
