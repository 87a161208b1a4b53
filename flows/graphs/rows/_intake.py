"""Bringing a graph's partitions to the device, for one window of rows after another."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby, repeat

import numpy as np

from ....chunked.stores.graph import Adjacency, Partition
from ....clusters.device import Array, Load
from ..engine import Engine

Window = tuple[int, int]  # the first node, and the one past the last


class WindowedPartitions:
    """The windows must be visited in their order, which is from the last nodes to the first.

    In a small budget a partition spans many windows. So a GPU reads ahead from one window to the
    next, and keeps a partition for as long as it comes up again at once.
    """

    def __init__(
        self, engine: Engine, sides: Sequence[Adjacency], windows: Sequence[Window]
    ) -> None:
        self._engine, self._sides = engine, sides
        self._arriving = self._arrivals(windows)

    def visit(self, side: int, window: Window, work: Callable[[Partition, Array], object]) -> None:
        """`work(partition, its bytes on the device)`. Each window has every side in turn."""
        space, partitions = self._engine.space, self._within(side, window)
        if space.device == "cpu":
            space.pipeline.apply(work, [(each, self._bytes_of(side, each)) for each in partitions])
            return
        for partition in partitions:
            arrived, packed = next(self._arriving)
            assert arrived == (side, partition), "windows or sides were visited out of order"
            work(partition, packed)

    def _arrivals(self, windows: Sequence[Window]) -> Iterator[tuple[tuple[int, Partition], Array]]:
        wanted = (
            (side, partition)
            for window in windows
            for side in range(len(self._sides))
            for partition in self._within(side, window)
        )
        runs = [(key, self._bytes_of(*key), len(list(uses))) for key, uses in groupby(wanted)]
        away = Load | np.ndarray
        loads = (packed for _, packed, _ in runs if isinstance(packed, away))
        fed = self._engine.space.pipeline.feed(loads)
        for key, packed, uses in runs:
            on_device = next(fed) if isinstance(packed, away) else packed
            yield from repeat((key, on_device), uses)

    def _within(self, side: int, window: Window) -> list[Partition]:
        first, last = window
        partitions = reversed(self._sides[side].partitions)
        return [
            each for each in partitions if each.target_start < last and each.target_stop > first
        ]

    def _bytes_of(self, side: int, partition: Partition) -> Array | Load:
        engine, edges = self._engine, self._sides[side]
        if edges.folder == engine.edges.folder and partition in engine.kept:
            return engine.kept[partition]
        return Load((edges.size(partition),), np.dtype("uint8"), partial(edges.read, partition))
