"""The kernels that update a graph, which `_cpu.py` and `_gpu.py` both implement."""

from typing import Protocol

from ....chunked.stores.graph import Partition
from ....clusters.device import Array
from ....clusters.memory import Device
from . import _cpu


class UpdateKernels(Protocol):
    """A key is `target << 32 | source`. `found` flags each of some sorted, distinct keys."""

    def look_up(self, ids: Array, numbers: Array, wanted: Array, out: Array) -> None:
        """Give each wanted id that is among the ascending `ids` its number."""

    def mirror(self, keys: Array, out: Array, loops: bool) -> None:
        """Turn each key round. Without `loops`, a loop becomes no edge."""

    def mark_keys(self, keys: Array, others: Array, value: int, found: Array) -> None:
        """Set the flag of each key that is among the sorted `others`."""

    def sift(self, keys: Array, found: Array, value: int, counts: Array) -> None:
        """Keys whose flag is not `value` become no edge. Count the others, and the loops among
        them.
        """

    def find_edges(
        self,
        keys: Array,
        found: Array,
        span: tuple[int, int],
        positions: Array,
        counts: Array,
        partition: Partition,
        packed: Array,
    ) -> None:
        """Flag the keys of a partition's edges. Threads may call this at once.

        Of those whose positions are in `span`, list as many as fit; count all, and the loops.
        """


def update_kernels(device: Device) -> UpdateKernels:
    if device == "cpu":
        return _cpu
    from . import _gpu  # imports CuPy

    return _gpu
