"""The kernels of triangles and cores, which `_cpu.py` and `_gpu.py` both implement."""

from typing import Protocol

from .....clusters.device import Array
from .....clusters.memory import Device
from ...rows import RowBlock, Rows
from . import _cpu


class CohesionKernels(Protocol):
    def count_triangles(
        self, triangles: Array, links: Array, degrees: Array, held: RowBlock, block: RowBlock
    ) -> None:
        """Count, at all three corners, each triangle whose least busy corner is in `block` and
        whose middle one is `held`. Count each edge to a held vertex in both ends' `degrees`.

        If entries mark their directions, a corner's `links` gain those of the opposite edge.
        """

    def peel(self, rows: Rows, degrees: Array, order: Array) -> None:
        """Lower the degrees towards the core numbers, by removing the least until none is left.

        It stops early, or does nothing, where sweeps of `lower_cores` would be quicker. `order` is
        room for a word for each vertex.
        """

    def lower_cores(
        self, cores: Array, slack: Array, chase: bool, lowered: Array, block: RowBlock
    ) -> None:
        """Lower the estimate of each vertex with negative slack to its neighbours' h-index.

        Slack is up to how many more neighbours than it needs are at or above a vertex's estimate.
        A vertex that falls takes one from those it passes. Races may leave slack wrong, but never
        an estimate too low. With `chase`, short rows that lose their slack are taken at once.
        `lowered[0]` counts the falls.
        """


def cohesion_kernels(device: Device) -> CohesionKernels:
    if device == "cpu":
        return _cpu
    from . import _gpu  # imports CuPy

    return _gpu
