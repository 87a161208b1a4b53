"""`AlgorithmKernels` for the GPU."""

from functools import partial
from pathlib import Path

from ....chunked.arrays import ceil_div
from ....chunked.stores.graph import Partition
from ....clusters.device import Array
from ....clusters.device.cuda import kernel
from ..engine.cuda import BLOCK, over_edges, over_items

_SOURCE = Path(__file__).with_name("kernels.cu")
_launch = partial(over_items, _SOURCE)
_THREADS = 1 << 18  # enough to fill a card


def update_ranks(
    ranks: Array, degrees: Array, scale: float, base: float, shares: Array, totals: Array
) -> None:
    vertices, width = ranks.shape
    rows = min(vertices, ceil_div(_THREADS, width))
    launch = kernel(_SOURCE, "update_ranks", REAL="float" if ranks.itemsize == 4 else "double")
    arguments = ranks, degrees, vertices, width, rows, scale, base, shares, totals
    launch(ceil_div(rows * width, BLOCK), BLOCK, *arguments)


def plant(parents: Array) -> None:
    _launch("plant", len(parents), parents)


def unite_edges(parents: Array, partition: Partition, packed: Array) -> None:
    over_edges(kernel(_SOURCE, "unite_edges"), partition, packed, parents)


def unite_pairs(parents: Array, first: int, others: Array) -> None:
    _launch("unite_pairs", len(others), parents, first, others)


def measure_trees(parents: Array, sizes: Array, totals: Array) -> None:
    _launch("measure_trees", len(parents), parents, sizes, totals)


def label_roots(parents: Array, numbers: Array, ids: Array, labels: Array) -> None:
    _launch("label_roots", len(ids), parents, numbers, ids, labels)


def label_members(parents: Array, labels: Array) -> None:
    _launch("label_members", len(parents), parents, labels)


def count_self(
    registers: Array, first_vertex: int, first_register: int, count: int, seed: int
) -> None:
    registers.fill(0)
    place = registers.shape[1], first_vertex, first_register
    _launch("count_self", len(registers), registers, *place, count, seed)


def absorb(gathered: Array, registers: Array, tallies: Array, changed: Array) -> None:
    words = registers.shape[1] // 4
    _launch("absorb", len(registers) * words, gathered, registers, words, tallies, changed)
