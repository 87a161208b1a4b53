"""A new Graph store from some of a graph's vertices.

One pass on the host keeps the edges that have both ends among them, and skips the partitions that
have none. The vertices are then numbered afresh, and those edges sorted again.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....chunked import Graph
from ....chunked.arrays import Appender, Source, read_all, save_array, spans, staging_bytes
from ....chunked.fs import remove
from ....chunked.stores import TableWriter, bands
from ....chunked.stores.graph import (
    ADDED_BYTES,
    GROUP,
    Adjacency,
    Partition,
    Weights,
    edge_weights,
    finish_graph,
    folder_of,
    graph_origin,
    in_edges,
    pack,
    packed_bound,
    save_numbers,
    vertex_index,
)
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Ring, Stage
from ...core import Context
from ..build import finish_base, number_by_counts, records_of, write_adjacency

# No less than the later stages need, so that a refusal names a budget that will do for them too.
_VERTEX_BYTES, _LEAST_FOR_SORTING = 24, 512 << 10
_EDGE_BYTES, _LEAST_EDGES, _MOST_EDGES = 96, 4 * GROUP, 1 << 21  # of a piece that a thread cuts


class Chosen(NamedTuple):
    marks: np.ndarray  # by vertex number
    strangers: int  # ids that were asked for, and are no vertices


class Cutting(NamedTuple):
    """The plan."""

    piece: int  # edges
    stages: tuple[Stage]


class _NoStages(NamedTuple):
    stages: tuple[Stage, ...] = ()


class _Kept(NamedTuple):
    """The edges that are kept, still by their old numbers."""

    edges: Adjacency
    renumbering: Source
    vertices: int
    weights: Weights | None
    strangers: int


class _InducedPart(NamedTuple):
    partition: Partition
    ends: np.ndarray
    lightest: tuple[float, list[int]]  # a weight, and its edge
    heaviest: float


def refuse_small_budget(context: Context, graph: Graph) -> None:
    """Name one budget for all the stages. The sort can be planned only once the edges are cut."""
    edges = in_edges(graph)
    least = _held(graph) + 2 * _thread_bytes(_LEAST_EDGES) + packed_bound(_LEAST_EDGES)
    least += 2 * max(map(edges.size, edges.partitions), default=0)  # which a hop reads whole

    def planner(budget: Budget) -> _NoStages | None:
        fits = budget.host_room >= least and budget.device_room >= _LEAST_FOR_SORTING
        return _NoStages() if fits else None

    context.admit(planner, pin=False)


def _held(graph: Graph) -> int:
    return _VERTEX_BYTES * graph.vertices + ADDED_BYTES * vertex_index(graph).added


def _thread_bytes(piece: int) -> int:
    return _EDGE_BYTES * piece + staging_bytes(0)


def admit_cutting(context: Context, graph: Graph) -> Cutting:
    edges, held = in_edges(graph), _held(graph)
    largest = max((partition.edges for partition in edges.partitions), default=0)

    def planner(budget: Budget) -> Cutting | None:
        room = (budget.host_room - held) // (2 * _EDGE_BYTES)
        threads = max(1, min(budget.threads, 16, room // (16 * GROUP)))
        piece = min(room // (threads + 1), largest, _MOST_EDGES) // GROUP * GROUP
        piece = max(piece, _LEAST_EDGES)
        loose = held + (threads + 1) * _thread_bytes(piece)
        buffers = Buffers(inbound=Ring(threads, packed_bound(piece)), loose=loose)
        stage = Stage("keep edges", 1, buffers, sum(map(edges.size, edges.partitions)))
        return Cutting(piece, (stage,)) if budget.holds(buffers) else None

    return context.admit(planner)


def write_induced(
    context: Context, graph: Graph, plan: Cutting, choose: Callable[[int], Chosen]
) -> tuple[Graph, int]:
    """The new graph, in the context's store, and the strangers.

    `choose` is called on a worker, with the bytes that it may read at a time.
    """
    base = folder_of(context.store, 0)
    work = partial(_cut, graph, plan.piece, choose, base, context.scratch / "kept")
    (kept,) = context.run(plan.stages[0], [work])
    records = records_of(kept.edges, kept.renumbering)
    stored = write_adjacency(context, records, base / "in", kept.vertices, False)
    finish_base(context, stored, kept.vertices, 0, graph.undirected, kept.weights)
    origin = graph_origin(graph)._replace(matrix_columns=None)
    finish_graph(context.store, graph.undirected, graph.duplicates, origin)
    return Graph.open(context.store), kept.strangers


def _cut(
    graph: Graph,
    piece: int,
    choose: Callable[[int], Chosen],
    base: Path,
    scratch: Path,
    space: Workspace,
) -> _Kept:
    remove(scratch)
    remove(base)
    (marks, strangers), edges = choose(8 * piece), in_edges(graph)
    kept, partitions = Adjacency.new(scratch, edges.weights), []
    wanted = (p for p in edges.partitions if marks[p.target_start : p.target_stop].any())
    pieces = list(enumerate((p, *span) for p in wanted for span in spans(0, p.edges, piece)))
    counts, lightest, heaviest = np.zeros(graph.vertices, np.uint32), (np.inf, []), -np.inf
    for done, own in enumerate(space.pipeline.map(partial(_keep, edges, marks, kept), pieces)):
        space.progress(done / len(pieces), holding=_VERTEX_BYTES * graph.vertices)
        if own:
            partitions.append(own.partition)
            np.add.at(counts, own.ends.reshape(-1), np.uint32(1))
            lightest, heaviest = min(lightest, own.lightest), max(heaviest, own.heaviest)

    if weights := edge_weights(graph):
        weights = replace(weights, heaviest=0.0, lightest=None)
        if partitions:
            source, target = vertex_index(graph).ids_of(np.array(lightest[1])).tolist()
            weights = replace(weights, heaviest=heaviest, lightest=(source, target, lightest[0]))
    vertices = _write_vertices(graph, marks, counts, base, 8 * piece)
    renumbering = save_array(scratch / "renumbering", counts)
    return _Kept(kept.listing(partitions), renumbering, vertices, weights, strangers)


def _keep(
    edges: Adjacency,
    marks: np.ndarray,
    kept: Adjacency,
    piece: tuple[int, tuple[Partition, int, int]],
    room: np.ndarray,
) -> _InducedPart | None:
    number, (partition, start, stop) = piece
    ends, weights = edges.decode(partition, start, stop)
    inside = marks[ends[:, 0]] & marks[ends[:, 1]]
    if not len(ends := ends[inside]):
        return None
    packed, rows = pack(ends.view(np.uint64)[:, 0], room)  # the target is the high half
    targets = int(ends[0, 1]), int(ends[-1, 1]) + 1
    own = Partition(number, len(ends), rows, len(packed), *targets, 0, len(marks))
    kept.packed_of(own).write(packed, 0)
    if weights is None:
        return _InducedPart(own, ends, (np.inf, []), -np.inf)
    kept.weights_of(own).write(weights := weights[inside].astype(kept.weights), 0)
    lightest = float(weights.min()), ends[weights.argmin()].tolist()
    return _InducedPart(own, ends, lightest, float(weights.max()))


def _write_vertices(
    graph: Graph, marks: np.ndarray, counts: np.ndarray, base: Path, band_bytes: int
) -> int:
    """Returns how many there are. Each one's count of edges becomes its new number."""
    index = vertex_index(graph)
    old = read_all(index.numbers)
    chosen = marks[old]  # in the order of the ids
    old = old[chosen]
    number_by_counts(numbers := counts[old])
    counts[old] = numbers
    save_numbers(base, numbers)

    ids, row = Appender(base / "ids", np.dtype("int64")), 0
    for band in bands(index.ids, band_bytes):
        own = band[chosen[row : (row := row + len(band))]]
        ids.append(np.arange(ids.rows, ids.rows + len(own)) if index.labels else own)
    ids.close()
    if index.labels:
        writer, row = TableWriter(base / "labels", index.labels.schema), 0
        for batch in index.labels.batches(band_bytes):
            writer.append(batch.filter(pa.array(chosen[row : (row := row + len(batch))])))
        writer.close()
    return len(numbers)
