"""The kernels of exact and of sparse sums, which `_cpu.py` and `_gpu.py` both implement."""

from collections.abc import Sequence
from typing import Protocol

from .....clusters.device import Array
from .....clusters.memory import Device
from . import _cpu
from ._terms import Terms


class IntegerProducts(Protocol):
    def put(self, piece: Array, row: int, column: int) -> None:
        """Place a piece in the panel, less 128 if it is unsigned. Add its sums and its squares."""

    def add(self, rows: int, tiles: Sequence[tuple[int, Array]]) -> None:
        """Add the products of the panel's first rows to each strip's row of tiles, exactly."""


class SumKernels(Protocol):
    def make_integer_products(self, panel: Array, work: Array, totals: Array) -> IntegerProducts:
        """The two rows of `totals` take the columns' sums, and their summed squares."""
        ...

    def add_terms(
        self, terms: Terms, count: int, across: int, triangle: bool, work: Array, tiles: Array
    ) -> None:
        """Add the first `count` terms' products to a block that has `across` strips across."""

    def centre_tile(
        self, tile: Array, down: Array, across: Array, rows: int, centred: bool
    ) -> None:
        """`down` and `across` have two rows each: their strip's `Totals.moves`, and its sums.

        The moves are made first, which among whole numbers is exact.
        """


def sum_kernels(device: Device) -> SumKernels:
    if device == "cpu":
        return _cpu
    from . import _gpu  # imports CuPy

    return _gpu
