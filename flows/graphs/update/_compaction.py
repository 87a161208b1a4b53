"""A new base from a snapshot: the vertices are numbered afresh, and the edges sorted again."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ....chunked import Graph
from ....chunked.arrays import Appender, Source, read_all, save_array
from ....chunked.fs import copy_files
from ....chunked.stores import bands
from ....chunked.stores.graph import (
    ADDED_BYTES,
    Snapshot,
    edge_weights,
    in_edges,
    save_numbers,
    snapshot_chain,
    vertex_index,
)
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Stage
from ...core import Context, OneStage
from ..build import (
    Degrees,
    count_degrees,
    finish_base,
    number_by_counts,
    records_of,
    write_adjacency,
)

_BAND = 1 << 14  # vertices


def write_base(context: Context, graph: Graph, number: int, folder: Path) -> None:
    scratch, vertices = context.scratch / "compact", graph.vertices
    degrees = count_degrees(context, in_edges(graph).unweighted(), vertices, scratch)

    def planner(budget: Budget) -> OneStage | None:
        loose = 16 * vertices + ADDED_BYTES * vertex_index(graph).added + 64 * min(vertices, _BAND)
        stage = Stage("number vertices", 1, Buffers(loose=loose), 28 * vertices, 20 * vertices)
        return OneStage(stage) if budget.holds(stage.buffers) else None

    work = partial(_renumber, graph, degrees, folder, scratch / "renumbering")
    (renumbering,) = context.run(context.admit(planner).stage, [work])
    stored = write_adjacency(
        context, records_of(in_edges(graph), renumbering), folder / "in", vertices, False
    )
    finish_base(context, stored, vertices, number, graph.undirected, edge_weights(graph))
    replace(Snapshot.read(folder), batches=snapshot_chain(graph)[-1][1].batches).write(folder)


def _renumber(graph: Graph, degrees: Degrees, folder: Path, path: Path, space: Workspace) -> Source:
    """Write the new base's vertices. Returns the new number of each old one."""
    totals, row = np.empty(graph.vertices, np.uint32), 0
    sides = (bands(degrees.of(f"{side}_degrees"), 8 * _BAND) for side in ("in", "out"))
    for inward, outward in zip(*sides, strict=True):
        totals[row : (row := row + len(inward))] = np.minimum(inward + outward, 0xFFFFFFFF)
    old = read_all(vertex_index(graph).numbers)
    number_by_counts(numbers := totals[old])
    totals[old] = numbers
    save_numbers(folder, numbers)

    ids = Appender(folder / "ids", np.dtype("int64"))
    for band in bands(vertex_index(graph).ids, 8 * _BAND):
        space.progress(ids.rows / graph.vertices, holding=3 * numbers.nbytes)
        ids.append(band)
    ids.close()
    labels = vertex_index(graph).labels
    if labels and labels.path:
        list(copy_files(labels.path, folder / "labels"))
    return save_array(path, totals)
