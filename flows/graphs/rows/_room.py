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
from ....chunked.stores.graph import Adjacency, Partition
from ....clusters.device import Array, Load
from ..engine import Engine
from ._blocks import APPEND, EMPTY, Intake, Tables
from ._kernels import row_kernels
from ._pool import Pool
from ._rows import Depot, Rows, Stretch, cuts
from ._spec import RoomLayout, RowSpec

_WORTH_SHARING = 1 << 20  # entries of contracted rows; with fewer, each worker has them all


class RowRoom:
    """A task's memory for rows, and the making of them. All workers must make the same calls."""

    def __init__(self, engine: Engine, spec: RowSpec, layout: RoomLayout) -> None:
        self._engine, self._kernels = engine, row_kernels(engine.space.device)
        room, backend = engine.space.arrays["room"], engine.space.backend
        slots = layout.slots_in(len(room))
        ends = np.cumsum([0, 8 * slots, 4 * slots, 4 * layout.width * slots, slots]).tolist()
        sums, keys, staging, marks = (room[a:b].view("uint32") for a, b in pairwise(ends))
        self._marks, self._pools = marks, [Pool(room[ends[-1] :])]
        pinned = engine.space.pinned
        if len(pinned) and (address := backend.address(pinned)):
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

        def deposit(tables: Tables) -> None:
            for number, side in enumerate(spec.sides):
                intake = Intake(spec.mode, number, spec.scale, *vectors)
                work = partial(self._kernels.deposit_edges, side.weights, tables, intake)
                own = [p for p in side.partitions if p.target_start < tables.last]
                own = [p for p in own if p.target_stop > tables.first]
                space.pipeline.apply(work, [(p, self._bytes_of(side, p)) for p in own])

        return self._build(places, spec.width, spec.mode != APPEND, shared, deposit)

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
        with rows.everyones() as whole:

            def deposit(tables: Tables) -> None:
                whole.visit(partial(self._kernels.deposit_rows, tables, groups))

            contracted = self._build(places, width, True, shared, deposit)
        rows.release()
        return contracted

    def _bytes_of(self, side: Adjacency, partition: Partition) -> Array | Load:
        engine = self._engine
        if side.folder == engine.edges.folder and partition in engine.kept:
            return engine.kept[partition]
        return Load((side.size(partition),), np.dtype("uint8"), partial(side.read, partition))

    def _build(
        self,
        places: Array,
        width: int,
        hashed: bool,
        shared: bool,
        deposit: Callable[[Tables], None],
    ) -> Rows:
        """From `places[1:]`, the most entries that each row is offered. It becomes their starts."""
        engine, depot, nodes = self._engine, self._depot, len(places) - 1
        for piece in self.pieces(nodes) if hashed else ():
            offered = places[1:][piece]
            offered[...] = engine.xp.minimum(offered + offered // 2, nodes)
        self._accumulate(places)
        shared = shared and len(engine.plan.shares) > 1
        own = self._share(places) if shared else slice(0, nodes)

        lengths, stretches = engine.space.arrays["lengths"], []
        lengths.fill(0)
        for first, last in cuts(engine, places, own.start, own.stop, len(depot.keys)):
            slots = int(places[last] - places[first])
            keys, sums = depot.keys[:slots], depot.sums[: slots if width > 1 else 0]
            keys.fill(EMPTY)
            sums.fill(0)
            deposit(tables := Tables(places, keys, sums, lengths, self._marks, first, last))
            _extend(stretches, self._close_up(tables, width))
        engine.space.pipeline.drain()

        if shared:
            engine.exchange.combine("lengths", np.add)
        places[1:] = lengths[:nodes]
        self._accumulate(places)
        return Rows(depot, places, width, own, shared, tuple(stretches))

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
