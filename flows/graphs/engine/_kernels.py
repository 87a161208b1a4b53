"""The engine's kernels, which `_cpu.py` and `_gpu.py` both implement."""

from typing import Any, Protocol

from ....chunked.stores.graph import Partition
from ....clusters.device import Array
from ....clusters.memory import Device
from . import _cpu
from ._workload import GimvStep


class EngineKernels(Protocol):
    def apart(self, blocks: list[Any]) -> list[list[Any]]:
        """The blocks, in lists that may each be multiplied at once: layers have rows in common."""
        ...

    def bundle(self, blocks: list[tuple[Partition, Array]], table: Array) -> list[Any]:
        """Partitions that are on the device, as the blocks that kernels take best.

        Threads take them one by one. A GPU takes them in one launch, listed in `table`, since the
        end of each launch leaves most of the card idle.
        """
        ...

    def multiply(
        self,
        step: GimvStep,
        values: Array,
        first_source: int,
        sums: Array,
        first_target: int,
        partition: Partition,
        packed: Array,
    ) -> None:
        """Combine a partition's edges into `sums`. The two vectors start at these vertices.

        Threads may call this at once for partitions of one layer: those share only their end rows.
        """

    def count_rows(self, loops: bool, lengths: Array, partition: Partition, packed: Array) -> None:
        """Count each target's edges, with its `loops` or without. Threads may call this at once."""

    def list_ends(self, names: Array, ends: Array, partition: Partition, packed: Array) -> None:
        """Put the sources' names in `ends[0]`, or all ones if removed, and targets' in `[1]`."""

    def gather(self, values: Array, column: int, numbers: Array, out: Array) -> None:
        """Put `values[numbers, column]` in `out`."""

    def scatter(self, values: Array, numbers: Array, out: Array, column: int) -> None:
        """Put the floats `values` in `out[numbers, column]`, unless a number is all ones."""

    def mask_edges(self, positions: Array, table: Array, memory: Array) -> None:
        """Set the bits of the edges at these ascending positions, if `table` has their partitions.

        Its rows ascend: a partition's first position, its end, and its mask's place in `memory`.
        """


def engine_kernels(device: Device) -> EngineKernels:
    if device == "cpu":
        return _cpu
    from . import _gpu  # imports CuPy

    return _gpu
