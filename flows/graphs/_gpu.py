"""Graph kernels for the GPU. `_cpu.py` has the same functions, and describes them."""

from pathlib import Path
from typing import Any

from ...chunked._graph import Partition
from ...chunked._packing import group_count
from ...chunked._sources import ceil_div
from ...clusters._backend import Array
from ...clusters._cuda import C_TYPES, kernel

_SOURCE = Path(__file__).with_name("kernels.cu")
_BLOCK = 256
_THREADS = 1 << 18  # enough to fill a card


def multiply(partition: Partition, packed: Array, values: Array, sums: Array) -> None:
    threads = 32 * group_count(partition.edges)
    _launch("multiply", sums, threads, packed, partition.edges, partition.rows, values, sums)


def update_ranks(
    sums: Array, degrees: Array, damping: float, base: float, shares: Array, totals: Array
) -> None:
    totals.fill(0)
    arguments = sums, degrees, len(sums), damping, base, shares, totals
    _launch("update_ranks", sums, min(len(sums), _THREADS), *arguments)


def gather_ranks(shares: Array, degrees: Array, numbers: Array, out: Array) -> None:
    _launch("gather_ranks", out, len(out), shares, degrees, numbers, len(out), out)


def _launch(name: str, real: Array, threads: int, *arguments: Any) -> None:
    launch = kernel(_SOURCE, name, REAL=C_TYPES[real.dtype.name])
    launch(ceil_div(threads, _BLOCK), _BLOCK, *arguments)
