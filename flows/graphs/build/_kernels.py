"""The kernels that build a graph, which `_cpu.py` and `_gpu.py` both implement."""

from typing import Protocol

from ....chunked.stores.graph import Partition
from ....clusters.device import Array
from ....clusters.memory import Device
from . import _cpu


class BuildKernels(Protocol):
    def measure(self, keys: Array, work: Array) -> tuple[int, int]:
        """The rows and gap bytes that sorted keys take. `pack` needs `work` as it is left."""
        ...

    def pack(self, keys: Array, work: Array, rows: int, out: Array) -> None:
        """Pack sorted keys into `out`, which is as long as `packed_size` says."""

    def count_edges(
        self,
        weights: str | None,
        in_degrees: Array,
        out_degrees: Array,
        out_weights: Array | None,
        loops: Array,
        partition: Partition,
        packed: Array,
    ) -> None:
        """Add a partition's edges to the totals. Threads may call this at once."""


def build_kernels(device: Device) -> BuildKernels:
    if device == "cpu":
        return _cpu
    from . import _gpu  # imports CuPy

    return _gpu
