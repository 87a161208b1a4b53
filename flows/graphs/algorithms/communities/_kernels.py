"""The kernels of communities, which `_cpu.py` and `_gpu.py` both implement."""

from typing import Protocol

from .....clusters.device import Array
from .....clusters.memory import Device
from ...rows import RowBlock
from . import _cpu
from ._state import Labelling, Turn


class CommunityKernels(Protocol):
    def choose(self, state: Labelling, turn: Turn, block: RowBlock) -> None:
        """List a move for each active node of this turn that is better off with another label, and
        if the turn `wakes`, wake its neighbours. No label changes.

        Ties go to the smallest label. A node that is best off alone looks for an unused one. In
        refining, no node joins one that could leave in the same turn.
        """

    def apply(self, state: Labelling, rule: int, moves: Array) -> None:
        """Make the moves, which are spent by it.

        Nodes that choose one label at once could together outweigh what each would gain. So but
        for the first, a node moves only if it can bear the total with all of them. If not, it is
        woken. Labels that spread have no totals.
        """

    def weigh(self, labels: Array, weights: Array, block: RowBlock) -> None:
        """Add each row's weights to its node's: with `labels`, only those that lead to others."""


def community_kernels(device: Device) -> CommunityKernels:
    if device == "cpu":
        return _cpu
    from . import _gpu  # imports CuPy

    return _gpu
