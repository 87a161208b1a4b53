"""The kernels that make a piece dense, which `_cpu.py` and `_gpu.py` both implement."""

from typing import Protocol

from ....clusters.device import Array
from ....clusters.memory import Device
from . import _cpu


class PanelKernels(Protocol):
    def scatter(
        self, offsets: Array, first: int, indices: Array, values: Array, left: int, out: Array
    ) -> None:
        """Add entries, from the matrix's entry `first` on, to the rows that `offsets` bound.

        `out` is contiguous, and starts at the column `left`. Entries outside it are passed over.
        """

    def look_up(self, codes: Array, table: Array, out: Array) -> None:
        """`out[i] = table[codes[i]]`."""

    def standardize(
        self, piece: Array, shifts: Array, scales: Array, fill: bool, out: Array
    ) -> None:
        """`(piece - shifts) * scales`, in float64, into part of a panel. With `fill`, NaN is 0.

        A column whose scale is 0 is all 0, whatever it holds.
        """


def panel_kernels(device: Device) -> PanelKernels:
    if device == "cpu":
        return _cpu
    from . import _gpu  # imports CuPy

    return _gpu
