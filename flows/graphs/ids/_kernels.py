"""The kernels of a hash table of ids, which `_cpu.py` and `_gpu.py` both implement."""

from typing import Protocol

from ....clusters.device import Array
from ....clusters.memory import Device
from . import _cpu
from ._arrays import Ids, TableArrays


class IdKernels(Protocol):
    def intern(self, table: TableArrays, ids: Ids, codes: Array, stride: int) -> None:
        """Count `ids`, adding any that are new, and put their codes in `codes[::stride]`.

        Their offsets are int32, and the table has room for them all. CPU threads may call at once.
        """

    def index(self, table: TableArrays, start: int, stop: int) -> None:
        """Give slots to these codes, which have none. CPU threads may call at once."""

    def order_bytes(self, ids: Ids, work: Array) -> Array:
        """The uint32 permutation, inside `work`, that sorts distinct ids by their bytes."""
        ...

    def measure(self, offsets: Array, order: Array, places: Array) -> None:
        """Put in `places` the offsets that the ids would have in this order."""

    def spell(self, ids: Ids, order: Array, places: Array, start: int, out: Array) -> None:
        """Put in `out` the bytes of the ids in this order, from byte `start` on."""

    def invert(self, order: Array, out: Array) -> None:
        """Put `i` in `out[order[i]]`."""


def id_kernels(device: Device) -> IdKernels:
    if device == "cpu":
        return _cpu
    from . import _gpu  # imports CuPy

    return _gpu
