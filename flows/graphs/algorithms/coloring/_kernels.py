"""The kernels of coloring, which `_cpu.py` and `_gpu.py` both implement."""

from typing import Protocol

from .....chunked.stores.graph import Partition
from .....clusters.device import Array
from .....clusters.memory import Device
from . import _cpu
from ._problem import Window


class ColoringKernels(Protocol):
    """Threads may call those that take a partition at once."""

    def count_pairs(
        self,
        matrix: bool,
        table: Array,
        share: int,
        shares: int,
        degrees: Array,
        full: Array,
        partition: Partition,
        packed: Array,
    ) -> None:
        """Count a share of the pairs, each once: at both ends, or in a `matrix` at its target."""

    def hash_places(self, numbers: Array, first: int, seed: int, ties: Array) -> None:
        """Give each of these vertices the hash of its place among the ids, from `first` on."""

    def pick_keys(
        self,
        keys: Array,
        ties: Array,
        low: int,
        high: int,
        picked: Array,
        vertices: Array,
        counts: Array,
    ) -> int:
        """List the vertices whose `~key << 32 | tie` is from `low` to `high`, while there is room.

        Returns their number, or any number that is too many.
        """
        ...

    def assign_ranks(
        self, permutation: Array, vertices: Array, first: int, keys: Array, ranks: Array
    ) -> None:
        """Rank `vertices[permutation]` from `first` on.

        Their keys become `NONE`, which is below any range.
        """

    def list_selves(
        self, ranks: Array, first: int, stop: int, cursors: Array, lists: Array
    ) -> None:
        """Add each vertex of a window to its own list. With empty `lists`, only move cursors."""

    def list_edges(
        self,
        nets: bool,
        mirrored: bool,
        ranks: Array,
        first: int,
        stop: int,
        cursors: Array,
        lists: Array,
        partition: Partition,
        packed: Array,
    ) -> None:
        """Add each source to its target's list: as a net, or as a rank if that is earlier.

        With empty `lists`, only move the cursors.
        """

    def color_window(self, rule: int, window: Window, states: Array, counts: Array) -> None:
        """Make each state of a window final. The lists may be overwritten."""

    def color_nets(
        self,
        rule: int,
        base: int,
        window: Window,
        words: Array,
        owners: Array,
        states: Array,
        counts: Array,
    ) -> int:
        """Color those that can take one of the band from `base`, and return how many cannot.

        A net's word has a bit for each color of the band. Under the other rules, which need no
        bands, it is the number of colors that the net has reached, above a table of 32 bits.
        """
        ...

    def harvest(self, ranks: Array, states: Array, retire: bool, colors: Array) -> None:
        """Copy the final colors from their ranks to their vertices, which may then `retire`."""


def coloring_kernels(device: Device) -> ColoringKernels:
    if device == "cpu":
        return _cpu
    from . import _gpu  # imports CuPy

    return _gpu
