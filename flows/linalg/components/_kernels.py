"""The kernel of the columns' moments, which `_cpu.py` and `_gpu.py` both implement."""

from typing import Protocol

from ....clusters.device import Array
from ....clusters.memory import Device
from . import _cpu


class ColumnKernels(Protocol):
    def add_moments(self, piece: Array, counts: Array, means: Array, squares: Array) -> None:
        """Add the values that are not NaN to their columns' float64 moments, by Chan's formula.

        They are summed about one of their own, so a constant column's squares are exactly 0.
        """


def column_kernels(device: Device) -> ColumnKernels:
    if device == "cpu":
        return _cpu
    from . import _gpu  # imports CuPy

    return _gpu
