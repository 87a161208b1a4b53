"""The kernels of a hash table of ids, which `_cpu.py` and `_gpu.py` both implement.

The table holds each id once, end to end, and an id's *code* is its place there. A slot is 0, or has
32 bits of an id's hash above its code plus one. Those bits only say when to compare: ids are equal
if all their bytes are.
"""

from typing import NamedTuple, Protocol

from ....clusters.device import Array
from ....clusters.memory import Device


class Ids(NamedTuple):
    """Id `i` is the bytes `values[offsets[i] : offsets[i + 1]]` or, with no offsets, 8 bytes."""

    values: Array  # on the CPU, 7 bytes past the last id may be read
    offsets: Array

    @property
    def rows(self) -> int:
        return len(self.offsets) - 1 if len(self.offsets) else len(self.values) // 8


class TableArrays(NamedTuple):
    slots: Array  # uint64
    values: Array
    offsets: Array  # int64
    counts: Array  # uint32: how often each id has come
    totals: Array  # one uint64: the number of ids, above 36 bits that count their bytes
    hash_mask: int  # the bits of a hash that are used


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
        from . import _cpu

        return _cpu
    from . import _gpu  # imports CuPy

    return _gpu
