"""Finding edges by their keys: sorted keys are merged with the partitions that it spans."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ....chunked.arrays import ChunkedArray, Joined, Source, spans, write_group
from ....chunked.fs import remove
from ....chunked.stores.graph import Adjacency, Partition, numbered, snapshot_chain, write_whole
from ....clusters.device import Array, Load, Pipeline
from ....clusters.memory import Buffer
from ...sorting import sort_kernels, work_bytes
from .._open_graph import OpenGraph
from ..engine import Engine, Workload, admit_engine, load_into, run_engine
from ._kernels import update_kernels

_FEWEST, _MOST = 256, 1 << 25  # rows in a piece; the positions that it finds must fit a chunk


def piece_sizes(rows: int) -> list[int]:
    """From all the rows at once, down."""
    sizes = [min(max(rows, _FEWEST), _MOST)]
    while sizes[-1] > _FEWEST:
        sizes.append(max(_FEWEST, sizes[-1] * 2 // 3))
    return sizes


def lookup_workload(
    stage: str, vertices: int, edges: Adjacency, keys: int, pairs: bool
) -> Workload:
    """With `pairs`, keys can be sorted with a payload."""
    arrays = (
        Buffer("keys", (keys,), "uint64"),
        Buffer("found", (keys,), "uint8"),
        *(Buffer(name, (2 * keys,), "uint64") for name in ("positions", "spare")),
        Buffer("work", (work_bytes("gpu", 2 * keys, True) + (24 * keys if pairs else 0),), "uint8"),
        Buffer("counts", (2,), "int64"),
    )
    few = 64 * len(edges.partitions)
    sparse = keys < max(2 * _FEWEST, 4 * len(edges.partitions)) and len(edges.partitions) > 16
    return Workload(
        stage, vertices, edges, (), arrays, 0, few, 16 * keys, once=True, sparse=sparse, whole=True
    )


class ScratchArrays(list[ChunkedArray]):
    """Arrays of one chunk, numbered from 0 in a folder. They are there once the pipeline drains."""

    def __init__(self, folder: Path, pipeline: Pipeline, durable: bool = False) -> None:
        """Those that are `durable` start for the disk at once, and so are flushed sooner."""
        self._folder, self._pipeline, self._durable = folder, pipeline, durable

    def save(self, values: Array) -> None:
        if not self:
            write_group(self._folder)
        path = self._folder / str(len(self))
        array = ChunkedArray.new(path, values.shape, values.shape, values.dtype)
        self.append(replace(array, durable=self._durable))
        self._pipeline.hand_over(values, partial(write_whole, self[-1]))


class EdgeFinder:
    """Its `keys` are always the start of the workspace's, and `found` has a flag for each."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._space, self._arrays = engine, engine.space, engine.space.arrays
        self._kernels = update_kernels(engine.space.device)
        self._sorter = sort_kernels(engine.space.device)

    def distinct(self, keys: Array) -> Array:
        spare, work = self._arrays["spare"][: len(keys)], self._arrays["work"]
        spare[...] = self.sort(keys)
        return keys[: self._sorter.distinct(spare, keys, work)]

    def sort(self, values: Array) -> Array:
        spare = self._arrays["spare"][: len(values)]
        if self._sorter.sort_values(values, spare, False, self._arrays["work"]) is spare:
            values[...] = spare
        return values

    def clear(self) -> None:
        self._arrays["found"].fill(0)

    def mark(self, keys: Array, lists: Sequence[Source], value: int) -> None:
        """Set the flags of the keys that are in any of these sorted lists."""
        self._space.pipeline.drain()
        step = self._space.buffers.outbound.size // 8
        loads = (Load.of(s, (b - a,), a) for s in lists for a, b in spans(0, s.shape[0], step))
        for others in self._space.pipeline.feed(loads):
            self._kernels.mark_keys(keys, others, value, self._arrays["found"])

    def sift(self, keys: Array, value: int) -> tuple[int, int]:
        """Leave only the keys with this flag as edges. Returns them, and the loops among them."""
        self._arrays["counts"].fill(0)
        self._kernels.sift(keys, self._arrays["found"], value, self._arrays["counts"])
        kept, loops = self._arrays["counts"].tolist()
        return kept, loops

    def find(self, keys: Array, removals: ScratchArrays | None = None) -> tuple[int, int]:
        """Flag the keys that are edges, and save those edges' positions in any `removals`.

        Returns the edges that were saved, repeats included, and the loops among them.
        """
        partitions, (found, positions, counts) = self._engine.edges.partitions, self._outputs
        spanned, edges, loops = self._spanned(keys), 0, 0
        end = partitions[-1].end if partitions else 0
        waiting = [(0, end)]
        while waiting:
            low, high = span = waiting.pop()
            counts.fill(0)
            listed = (0, 0) if removals is None else span
            work = partial(self._kernels.find_edges, keys, found, listed, positions, counts)
            self._engine.visit(work, _within(spanned, low, high))
            count, own_loops = counts.tolist()
            if count > len(positions):  # an edge may have any number of repeats
                waiting += [(low, (low + high) // 2), ((low + high) // 2, high)]
            elif count and removals is not None:
                removals.save(self.sort(positions[:count]).view("int64"))
                edges, loops = edges + count, loops + own_loops
        return edges, loops

    @property
    def _outputs(self) -> tuple[Array, Array, Array]:
        return self._arrays["found"], self._arrays["positions"], self._arrays["counts"]

    def _spanned(self, keys: Array) -> set[Partition]:
        partitions, xp = self._engine.edges.partitions, self._engine.xp
        limits = [limit << 32 for p in partitions for limit in (p.target_start, p.target_stop)]
        places = xp.searchsorted(keys, xp.asarray(limits, "uint64")).tolist() if limits else []
        return {p for n, p in enumerate(partitions) if places[2 * n] < places[2 * n + 1]}


def _within(spanned: set[Partition], low: int, high: int) -> Callable[[Partition], bool]:
    return lambda partition: (
        partition in spanned and partition.position < high and low < partition.end
    )


def find_reversed(opened: OpenGraph, base: Adjacency, folder: Path) -> int:
    """Save the positions in a base's out-edges of all that has been deleted, in so many arrays."""
    graph, lists = opened.graph, []
    for own, snapshot in snapshot_chain(graph):
        lists += numbered(own / "deleted", snapshot.deleted)
    if not lists:
        return 0
    deleted, edges = Joined(tuple(lists)), base.unweighted()
    sizes = piece_sizes(deleted.shape[0])
    choices = [lookup_workload("find deleted", graph.vertices, edges, n, False) for n in sizes]
    plan = admit_engine(opened.context, choices, opened.base_of(edges))
    return run_engine(opened.context, plan, partial(_find_reversed, deleted, folder)).value


def _find_reversed(deleted: Source, folder: Path, engine: Engine) -> int:
    remove(folder)  # an earlier try's
    finder = EdgeFinder(engine)
    removals = ScratchArrays(folder, engine.space.pipeline)
    room = engine.space.arrays["keys"]
    for start, stop in spans(0, deleted.shape[0], len(room)):
        engine.space.progress(start / deleted.shape[0])
        load_into(engine.space, keys := room[: stop - start], deleted, start)
        update_kernels(engine.space.device).mirror(keys, keys, True)
        finder.find(finder.distinct(keys), removals)
    return len(removals)
