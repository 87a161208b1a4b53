"""PageRank's, components' and diameter's kernels, which `_cpu.py` and `_gpu.py` both implement."""

from typing import Protocol

from ....chunked.stores.graph import Partition
from ....clusters.device import Array
from ....clusters.memory import Device
from . import _cpu


class AlgorithmKernels(Protocol):
    def update_ranks(
        self, ranks: Array, degrees: Array, scale: float, base: float, shares: Array, totals: Array
    ) -> None:
        """Make each rank `base + scale * rank`, and its share that over its degree, or over 1 if 0.

        For each column, add to `totals` the L1 change in the ranks, and the rank that has no way
        out.
        """

    def plant(self, parents: Array) -> None:
        """Make each vertex a tree of its own."""

    def unite_edges(self, parents: Array, partition: Partition, packed: Array) -> None:
        """Join the trees at the two ends of each edge. Threads may call this at once."""

    def unite_pairs(self, parents: Array, first: int, others: Array) -> None:
        """Join vertex `first + i` with `others[i]`."""

    def measure_trees(self, parents: Array, sizes: Array, totals: Array) -> None:
        """Count each root's vertices in `sizes`. `totals` gets the trees, and the largest size."""

    def label_roots(self, parents: Array, numbers: Array, ids: Array, labels: Array) -> None:
        """Lower each root's label to the least of these ids in its tree."""

    def label_members(self, parents: Array, labels: Array) -> None:
        """Give each vertex its root's label."""

    def count_self(
        self, registers: Array, first_vertex: int, first_register: int, count: int, seed: int
    ) -> None:
        """Make a slice of counters, of `count` registers in all, each holding its own vertex."""

    def absorb(self, gathered: Array, registers: Array, tallies: Array, changed: Array) -> None:
        """Raise the registers to those gathered, keep the tallies true, and note any change."""


def algorithm_kernels(device: Device) -> AlgorithmKernels:
    if device == "cpu":
        return _cpu
    from . import _gpu  # imports CuPy

    return _gpu
