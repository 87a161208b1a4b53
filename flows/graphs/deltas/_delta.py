"""Making a delta on the device, as many of a batch's rows at a time as fit.

A piece's ids are looked up, and its keys sorted and sought among the edges: one pass over the
partitions that it spans. Edges that are deleted leave their positions; new ones are packed.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ....chunked import BudgetError, Graph
from ....chunked.arrays import save_array, spans, write_group
from ....chunked.fs import remove
from ....chunked.stores.graph import (
    Adjacency,
    check_vertex_count,
    group_count,
    in_edges,
    packed_bound,
    vertex_index,
)
from ....clusters.device import Array
from ....clusters.memory import Buffer
from ...sorting import sort_kernels
from ..build import build_kernels, measure_partition
from ..engine import Engine, Workload, load_into
from ._batches import EdgeBatch
from ._dictionary import Dictionary, load_dictionary
from ._edge_lookup import EdgeFinder, ScratchArrays, lookup_workload, piece_sizes
from ._kernels import update_kernels

NEW_ID_BYTES = 40
_UNKNOWN = 0xFFFFFFFF


@dataclass(frozen=True)
class UpdateRequest:
    graph: Graph
    delete: EdgeBatch | None
    inserts: tuple[EdgeBatch, ...]  # only a graph that keeps repeats has more than one
    folder: Path  # the delta's
    scratch: Path
    most_new: int  # integer ids

    @property
    def partition_edges(self) -> int:
        """No larger than the base's, so that any budget that reads those reads these."""
        return max(1 << 12, *(partition.edges for partition in in_edges(self.graph).partitions), 0)


class UpdateCounts(NamedTuple):
    inserted: int  # edges
    deleted: int
    hits: int  # the distinct edges among those deleted
    new_ids: int
    parts: tuple[int, int, int]  # the delta's layers, arrays of keys, and arrays of positions


def choices_of(change: UpdateRequest) -> list[Workload]:
    graph, batches = change.graph, [each for each in (change.delete, *change.inserts) if each]
    seeking = change.delete or graph.duplicates == "merge"
    edges = in_edges(graph).unweighted() if seeking else Adjacency(in_edges(graph).layers)
    known = max(sum(ids.shape[0] for ids, _ in batch.dictionary) for batch in batches)
    weights = max((each.weights.dtype for each in change.inserts if each.weights), default=None)
    reading = 4 * max(batch.edges.overhead(0) for batch in batches)
    reading += sum(batch.edges.held for batch in batches)

    def workload(rows: int) -> Workload:
        keys = 2 * rows if graph.undirected else rows
        size = min(keys, change.partition_edges)
        own = lookup_workload("update", graph.vertices, edges, keys, bool(weights))
        arrays = (
            *(Buffer("ids", (known,), "int64"), Buffer("numbers", (known,), "uint32")),
            Buffer("weights", (keys if weights else 0,), weights or "uint8"),
            Buffer("headers", (2 * group_count(size) + 2,), "uint32"),
            Buffer("packed", (packed_bound(size),), "uint8"),
        )
        return replace(
            own,
            arrays=own.arrays + arrays,
            loose=own.loose + 24 * rows + NEW_ID_BYTES * change.most_new + reading,
            loose_on_device=own.loose_on_device + 16 * rows,
        )

    return list(map(workload, piece_sizes(max(batch.edges.shape[0] // 2 + 1 for batch in batches))))


def apply(change: UpdateRequest, engine: Engine) -> UpdateCounts:
    for name in ("removed", "deleted", "inserted"):  # an earlier try's
        remove(change.folder / name)
    graph, finder, numbering = change.graph, EdgeFinder(engine), _Numbering(change, engine)
    arrays, gone, hits = partial(ScratchArrays, pipeline=engine.space.pipeline), 0, 0
    removals, deleted = (arrays(change.folder / n, durable=True) for n in ("removed", "deleted"))

    def once_each(stored: int, loops: int) -> int:
        return (stored + loops) // 2 if graph.undirected else stored

    def sifted(keys: Array, value: int) -> tuple[Array, int]:
        kept, loops = finder.sift(keys, value)
        return (finder.sort(keys) if kept < len(keys) else keys)[:kept], once_each(kept, loops)

    for keys, _ in numbering.pieces(change.delete, False) if change.delete else ():
        keys = finder.distinct(keys)
        finder.clear()
        if deleted:  # the masks know nothing of this batch
            finder.mark(keys, deleted, 1)
            keys = sifted(keys, 0)[0]
            finder.clear()
        if len(keys) and (count := once_each(*finder.find(keys, removals))):
            keys, distinct = sifted(keys, 1)
            deleted.save(keys)
            gone, hits = gone + count, hits + distinct

    earlier, layers, inserted = arrays(change.scratch / "inserted"), 0, 0
    pieces = ((each, *piece) for each in change.inserts for piece in numbering.pieces(each, True))
    for batch, keys, rows in pieces:
        finder.clear()
        if graph.duplicates == "merge":
            finder.find(keys := finder.distinct(keys))
            finder.mark(keys, deleted, 0)
            finder.mark(keys, earlier, 1)
        elif not graph.weighted:
            finder.sort(keys)
        weights, count = None, len(rows)
        if graph.weighted:
            keys, weights = _sort_weighted(batch, rows, keys, finder, engine)
        else:
            keys, count = sifted(keys, 0)
        if len(keys):
            _pack(change, layers, keys, weights, numbering.vertices, engine)
            layers, inserted = layers + 1, inserted + count
            if graph.duplicates == "merge" and rows.stop < batch.edges.count:
                earlier.save(keys)
    return UpdateCounts(
        inserted, gone, hits, numbering.save(), (layers, len(deleted), len(removals))
    )


class _Numbering:
    """Turns ids into vertex numbers. Integer ids that are new are kept in order on the host."""

    def __init__(self, change: UpdateRequest, engine: Engine) -> None:
        self._change, self._engine, self._space = change, engine, engine.space
        self._kernels, self._loaded = update_kernels(engine.space.device), ()
        self._lists: list[tuple[Array, Array]] = []  # of the dictionary that is loaded
        self._ids, self._numbers = np.empty(0, np.int64), np.empty(0, np.uint32)

    @property
    def vertices(self) -> int:
        return self._change.graph.vertices + len(self._ids)

    def pieces(self, batch: EdgeBatch, adding: bool) -> Iterator[tuple[Array, range]]:
        """Keys on the device, with the batch's rows. If undirected, their reverses follow them."""
        room, (count,) = self._space.arrays["keys"], batch.edges.shape
        both, edges = self._change.graph.undirected, batch.edges.count
        for start, stop in spans(0, count if adding else 2 * edges, 2 * len(room) // (1 + both)):
            self._space.progress((adding + start / count) / 2)
            ids = self._space.arrays["positions"][: stop - start].view("int64")
            load_into(self._space, ids, batch.edges, start)
            self._number(batch.dictionary, ids, room.view("uint32")[: len(ids)], adding)
            if rows := range(start // 2, min(stop // 2, edges)):  # declared vertices come last
                if both:
                    self._kernels.mirror(room[: len(rows)], room[len(rows) :], False)
                yield room[: len(rows) * (1 + both)], rows

    def save(self) -> int:
        if len(self._ids):
            save_array(self._change.folder / "ids", self._ids)
            save_array(self._change.folder / "numbers", self._numbers)
        return len(self._ids)

    def _number(self, dictionary: Dictionary, ids: Array, out: Array, adding: bool) -> None:
        if self._loaded != dictionary:
            room = self._space.arrays["ids"], self._space.arrays["numbers"]
            integers = not vertex_index(self._change.graph).labels
            self._lists = load_dictionary(self._space, dictionary, *room, of_graph=integers)
            self._loaded = dictionary
        out.fill(_UNKNOWN)
        for known, numbers in self._lists:
            self._kernels.look_up(known, numbers, ids, out)
        for start, stop in spans(0, len(ids) if adding else 0, len(ids) // 4 + 1):
            if len(missing := (out[start:stop] == _UNKNOWN).nonzero()[0]):
                added = self._add(self._space.pipeline.fetch(ids[start:stop][missing]))
                out[start:stop][missing] = self._engine.xp.asarray(added)

    def _add(self, ids: np.ndarray) -> np.ndarray:
        new, name = np.unique(ids), str(self._change.graph.path)
        places = np.searchsorted(self._ids, new)
        unseen = places == np.searchsorted(self._ids, new, "right")
        new, places, first = new[unseen], places[unseen], self.vertices
        check_vertex_count(name, first + len(new))
        if len(self._ids) + len(new) > self._change.most_new:
            raise BudgetError(
                f"this update adds more than the {self._change.most_new:,} vertices whose ids fit. "
                f"Raise --memory: allow {4 * NEW_ID_BYTES} bytes for each."
            )
        self._ids = np.insert(self._ids, places, new)
        self._numbers = np.insert(self._numbers, places, np.arange(first, first + len(new)))
        return self._numbers[np.searchsorted(self._ids, ids)]


def _sort_weighted(
    batch: EdgeBatch, rows: range, keys: Array, finder: EdgeFinder, engine: Engine
) -> tuple[Array, Array]:
    space, column = engine.space, batch.edges.weights
    sorter = sort_kernels(space.device)
    assert column
    weights, (kept, _) = space.arrays["weights"][: len(keys)], finder.sift(keys, 0)
    load_into(space, weights[: len(rows)], column.values, rows.start)
    weights[len(rows) :] = weights[: len(keys) - len(rows)]
    order = sorter.order([(keys, False)], space.arrays["work"])[:kept]
    sorter.gather(keys, order, in_order := space.arrays["spare"][:kept])
    sorter.gather(weights, order, theirs := space.arrays["positions"].view(weights.dtype)[:kept])
    return in_order, theirs


def _pack(
    change: UpdateRequest,
    layer: int,
    keys: Array,
    weights: Array | None,
    vertices: int,
    engine: Engine,
) -> None:
    space, folder, partitions = engine.space, change.folder / "inserted", []
    target = Adjacency.new(folder / str(layer), None if weights is None else weights.dtype.name)
    for number, (start, stop) in enumerate(spans(0, len(keys), change.partition_edges)):
        partitions.append(partition := measure_partition(space, number, keys[start:stop], vertices))
        packed, headers = space.arrays["packed"][: partition.nbytes], space.arrays["headers"]
        build_kernels(space.device).pack(keys[start:stop], headers, partition.rows, packed)
        space.pipeline.hand_over(packed, partial(target.write_packed, partition))
        if weights is not None:
            space.pipeline.hand_over(weights[start:stop], partial(target.write_weights, partition))
    target.finish(partitions)
    write_group(folder)
