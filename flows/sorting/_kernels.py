"""The kernels of sorting, which `_cpu.py` and `_gpu.py` both implement."""

from collections.abc import Sequence
from typing import Protocol

from ...clusters.device import Array
from ...clusters.memory import Device
from . import _cpu


class SortKernels(Protocol):
    """The order is stable. NaNs go last in either direction, and the two zeros are equal."""

    def sort_values(self, values: Array, spare: Array, descending: bool, work: Array) -> Array:
        """Sort one array, keeping every value's bits. Returns `values` or `spare`, whichever has
        it.
        """
        ...

    def order(self, keys: Sequence[tuple[Array, bool]], work: Array) -> Array:
        """The uint32 permutation, inside `work`, that sorts by these (values, descending) keys."""
        ...

    def gather(self, values: Array, positions: Array, out: Array) -> None:
        """Put `values[positions]` in `out`."""

    def distinct(self, values: Array, out: Array, work: Array) -> int:
        """Put each of the sorted integers once in `out`, and return how many there are."""
        ...


def sort_kernels(device: Device) -> SortKernels:
    if device == "cpu":
        _cpu.start_numba()
        return _cpu
    from . import _gpu  # imports CuPy

    return _gpu
