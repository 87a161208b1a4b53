"""PageRank's `start`.

Where the device has room for a graph's integer ids, the earlier ranks are joined there, as the
engine begins. The ids and their numbers borrow the vectors `shares` and `degrees`, which have no
values yet. Any other result is joined on the host, in a stage of its own.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ....chunked.arrays import Source, read_all, spans
from ....chunked.stores import table_columns
from ....chunked.stores.graph import vertex_index
from ....clusters.device import Array, Load, view
from ....clusters.memory import Buffer
from .._open_graph import OpenGraph
from ..deltas import load_dictionary, update_kernels
from ..engine import Engine, Workload, fits_device
from ._start_vector import StartTable, join_on_host

_UNKNOWN = 0xFFFFFFFF
_MOST_ROWS = 1 << 21  # at a time: a chunk of a result
_ROOM_FOR_A_ROW = 256  # which takes 5 bytes, and so leaves 98% of a small device to the rest


@dataclass(frozen=True)
class JoinedRanks:
    ranks: Source  # by vertex number

    def load(self, engine: Engine, vector: str) -> None:
        engine.vectors.load(vector, self.ranks)


@dataclass(frozen=True)
class RanksToJoin:
    earlier: StartTable
    lists: tuple[tuple[Source, Source], ...]  # the graph's ascending ids, and their numbers

    def load(self, engine: Engine, vector: str) -> None:
        xp, ranks = engine.xp, engine.vectors.whole(vector)
        ranks.fill(np.nan)
        found = self._scatter(engine, ranks)
        if not found:
            raise self.earlier.no_vertex()
        for column in range(ranks.shape[1]):
            missing, least, total = xp.zeros((), "int64"), xp.zeros(()), xp.zeros(())
            for _, (piece,) in engine.vectors.pieces(vector):
                own = piece[:, column]
                missing += xp.count_nonzero(unset := xp.isnan(own))
                xp.copyto(own, own.dtype.type(self.earlier.wanted.fill), where=unset)
                least, total = xp.minimum(least, own.min()), total + own.sum(dtype="float64")
            if int(missing) != len(ranks) - found:  # a rank is NaN, or rows have one vertex
                self._refuse_repeats()
                raise self.earlier.not_ranks()
            if not (least >= 0 and 0 < total < np.inf):
                raise self.earlier.not_ranks()
            ranks[:, column] /= float(total)

    def _scatter(self, engine: Engine, ranks: Array) -> int:
        """Put each row's ranks at its vertex. Returns how many rows have one."""
        space, arrays = engine.space, engine.space.arrays
        ids = _borrowed(arrays["ids" if "ids" in arrays else "shares"], "int64")
        numbers = _borrowed(arrays["degrees"], "uint32")
        lists = load_dictionary(space, self.lists, ids, numbers, of_graph=True)

        columns = [column.values for column in table_columns(self.earlier.table)]
        step = min(len(arrays["places"]), space.buffers.outbound.size // 8)
        pieces = spans(0, self.earlier.table.rows, step)
        loads = (Load.of(each, (stop - row,), row) for row, stop in pieces for each in columns)
        found, places = engine.xp.zeros((), "int64"), arrays["places"]
        for index, values in enumerate(space.pipeline.feed(loads)):
            if column := index % len(columns):
                engine.kernels.scatter(values, places, ranks, column - 1)
                continue
            (places := arrays["places"][: len(values)]).fill(_UNKNOWN)
            for ids, numbers in lists:
                update_kernels(space.device).look_up(ids, numbers, values, places)
            found += engine.xp.count_nonzero(places != _UNKNOWN)
        return int(found)

    def _refuse_repeats(self) -> None:
        ids = read_all(table_columns(self.earlier.table)[0].values)
        ids.sort()
        if len(twice := ids[1:][ids[1:] == ids[:-1]]):
            raise self.earlier.listed_twice(int(twice[0]))


def _borrowed(vector: Array, dtype: str) -> Array:
    """A vector's memory, as one value of this type for each vertex."""
    return view(vector.reshape(-1).view("uint8"), (len(vector),), dtype)


def warm_start(
    opened: OpenGraph, earlier: StartTable, workload: Workload
) -> tuple[JoinedRanks | RanksToJoin, Workload]:
    """What loads the earlier ranks, and the workload with any room that this needs."""
    index = vertex_index(opened.graph)
    ids, *ranks = columns = table_columns(earlier.table)
    plain = ids.type == pa.int64() and all(pa.types.is_floating(each.type) for each in ranks)
    plain = plain and all(not each.validity and each.values.dtype.itemsize >= 4 for each in columns)
    budget = opened.context.budget
    rows = max(1, min(earlier.table.rows, _MOST_ROWS, budget.device_room // _ROOM_FOR_A_ROW))
    arrays = (Buffer("places", (rows,), "uint32"),)
    if len(ranks) * np.dtype(earlier.wanted.dtype).itemsize < 8:  # a share is narrower than an id
        arrays += (Buffer("ids", (index.count,), "int64"),)
    joining = replace(
        workload,
        arrays=workload.arrays + arrays,
        loose_on_device=workload.loose_on_device + rows,
        whole=True,  # the ranks are scattered
    )
    if plain and not index.labels and fits_device(joining, budget):
        return RanksToJoin(earlier, index.lists), joining
    return JoinedRanks(join_on_host(opened, earlier)), workload
