"""Gathering rows: from a graph's partitions, or from other rows, by groups of their nodes.

The nodes go a window at a time. Each has a hash table, with room for all that it could be offered,
and the tables are then closed up. The last rows are made first, and so get the nearest memory:
they are the shortest, and would gain least from being streamed.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from ....chunked.arrays import spans
from ....clusters.device import Array, Load
from ..engine import Engine
from ._blocks import APPEND, EMPTY, Intake, Tables
from ._intake import Window, WindowedPartitions
from ._kernels import row_kernels
from ._pool import Pool
from ._rows import Depot, Rows, Stretch, cuts
from ._spec import RoomLayout, RowSpec

_WORTH_SHARING = 1 << 20  # entries of contracted rows; with fewer, each worker has them all


class RowRoom:
    """A task's memory for rows, and the making of them. All workers must make the same calls."""

    def __init__(self, engine: Engine, spec: RowSpec, layout: RoomLayout) -> None:
        self._engine, self._kernels = engine, row_kernels(engine.space.device)
        room, pinned = engine.space.arrays["room"], engine.space.pinned
        # From the plan alone, even if pinning failed: workers must hold one another's stretches.
        slots = layout.slots_in(len(room), len(pinned))
        ends = np.cumsum([0, 8 * slots, 4 * slots, 4 * layout.width * slots, slots]).tolist()
        sums, keys, staging, marks = (room[a:b].view("uint32") for a, b in pairwise(ends))
        self._marks, self._pools = marks, [Pool(room[ends[-1] :])]
        if len(pinned) and (address := engine.space.backend.address(pinned)):
            self._pools.append(Pool(self._kernels.in_place(pinned, address)))
        buffers = room[: ends[2]].view("uint32"), keys, sums.view("int64"), staging
        self._depot = Depot(engine, spec.scratch, *buffers, self._pools[0])
        self._turn = 0  # which row of "starts" the newest rows have

    def pieces(self, count: int) -> list[slice]:
        """Of so many nodes, short enough for the temporaries of array expressions."""
        return [slice(*span) for span in spans(0, count, self._engine.plan.piece)]

    def gather(
        self,
        spec: RowSpec,
        shared: bool = True,
        degrees: Array | None = None,
        loops: Array | None = None,
    ) -> Rows:
        """The graph's rows. Each edge is in only that of its less busy end, given room for
        `degrees`. Each vertex's `loops` add their weights there, once for each side."""
        space, self._turn = self._engine.space, 0
        places, none = space.arrays["starts"][0], space.arrays["starts"][0, :0]
        places.fill(0)
        steps = list(spans(0, spec.vertices, space.buffers.outbound.size // 8))
        for source in spec.degrees:
            arriving = space.pipeline.feed(Load.of(source, (b - a,), a) for a, b in steps)
            for piece, (start, stop) in zip(arriving, steps, strict=True):
                places[1 + start : 1 + stop] += piece
        if degrees is not None:
            degrees[...] = places[1:]
        vectors = none if degrees is None else degrees, none if loops is None else loops

        shared = shared and len(self._engine.plan.shares) > 1
        own, windows = self._lay_out(places, spec.mode != APPEND, shared)
        partitions = WindowedPartitions(self._engine, spec.sides, windows)

        def deposit(tables: Tables) -> None:
            for number, side in enumerate(spec.sides):
                intake = Intake(spec.mode, number, spec.scale, *vectors)
                work = partial(self._kernels.deposit_edges, side.weights, tables, intake)
                partitions.visit(number, (tables.first, tables.last), work)

        stretches = self._fill(places, windows, spec.width, deposit)
        return Rows(self._depot, self._starts(places, shared), spec.width, own, shared, stretches)

    def contract(self, rows: Rows, groups: Array, count: int, width: int) -> Rows:
        """A row for each of `count` groups of nodes, with the total weight to each other group.

        The earlier rows are released.
        """
        engine, self._turn = self._engine, 1 - self._turn
        places = engine.space.arrays["starts"][self._turn, : count + 1]
        places.fill(0)
        for piece in self.pieces(rows.nodes):
            lengths = rows.starts[1:][piece] - rows.starts[piece]
            engine.xp.add.at(places[1:], groups[piece], lengths)
        shared = rows.shared and int(rows.starts[-1]) >= _WORTH_SHARING
        own, windows = self._lay_out(places, True, shared)
        with rows.everyones() as whole:

            def deposit(tables: Tables) -> None:
                whole.visit(partial(self._kernels.deposit_rows, tables, groups))

            stretches = self._fill(places, windows, width, deposit)
        rows.release()
        return Rows(self._depot, self._starts(places, shared), width, own, shared, stretches)

    def _lay_out(self, places: Array, hashed: bool, shared: bool) -> tuple[slice, list[Window]]:
        """From `places[1:]`, the most entries that each row is offered, make its table's place.

        Returns this worker's nodes, and the windows of them whose tables fit at once.
        """
        engine, nodes = self._engine, len(places) - 1
        for piece in self.pieces(nodes) if hashed else ():
            offered = places[1:][piece]
            offered[...] = engine.xp.minimum(offered + offered // 2, nodes)
        self._accumulate(places)
        own = self._share(places) if shared else slice(0, nodes)
        return own, list(cuts(engine, places, own.start, own.stop, len(self._depot.keys)))

    def _fill(
        self, places: Array, windows: list[Window], width: int, deposit: Callable[[Tables], None]
    ) -> tuple[Stretch, ...]:
        space, depot = self._engine.space, self._depot
        lengths, stretches = space.arrays["lengths"], []
        lengths.fill(0)
        for first, last in windows:
            slots = int(places[last] - places[first])
            keys, sums = depot.keys[:slots], depot.sums[: slots if width > 1 else 0]
            keys.fill(EMPTY)
            sums.fill(0)
            deposit(tables := Tables(places, keys, sums, lengths, self._marks, first, last))
            _extend(stretches, self._close_up(tables, width))
        space.pipeline.drain()
        return tuple(stretches)

    def _starts(self, places: Array, shared: bool) -> Array:
        """Turn the tables' places into those of the finished rows."""
        if shared:
            self._engine.exchange.combine("lengths", np.add)
        places[1:] = self._engine.space.arrays["lengths"][: len(places) - 1]
        self._accumulate(places)
        return places

    def _close_up(self, tables: Tables, width: int) -> Stretch:
        first, last, words = tables.first, tables.last, width * self._kernels.measure(tables)
        longest = int(tables.lengths[first:last].max())
        for pool in self._pools:
            if (start := pool.take(words)) is not None:
                stretch = Stretch(first, last, words, longest, "", pool, start)
                self._kernels.close_up(tables, width, stretch.entries)
                return stretch
        self._kernels.close_up(tables, width, self._depot.staging[:words])
        return self._depot.write(first, last, longest, self._depot.staging[:words])

    def _accumulate(self, values: Array) -> None:
        total = 0
        for piece in self.pieces(len(values)):
            values[piece] = self._engine.xp.cumsum(values[piece]) + total
            total = int(values[piece.stop - 1])

    def _share(self, places: Array) -> slice:
        """This worker's nodes: all get about as many slots."""
        xp, rank, workers = self._engine.xp, self._engine.rank, len(self._engine.plan.shares)
        totals = [int(places[-1]) * each // workers for each in (rank, rank + 1)]
        first, last = xp.searchsorted(places, xp.asarray(totals)).tolist()
        return slice(first, last if rank + 1 < workers else len(places) - 1)


def _extend(stretches: list[Stretch], new: Stretch) -> None:
    """Rows that adjoin in memory are one stretch, so that a pass takes few calls."""
    old = stretches[-1] if stretches else None
    if old and new.pool and new.pool is old.pool and new.start + new.words == old.start:
        longest = max(new.longest, old.longest)
        stretches[-1] = new._replace(last=old.last, words=new.words + old.words, longest=longest)
    else:
        stretches.append(new)
