"""Triangles and clustering.

Each edge is kept only in the row of its less busy end, so no row is longer than the square root of
twice the edges, and a triangle is found once: where its least busy corner's row meets its middle
corner's. A block of rows is held on the device, and all the rows go past it. Each worker's own go
past everyone's.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Unpack

import numpy as np

from ....results import VertexResult
from ....spec import PathLike, VertexOptions, flow
from ..._columns import OutputColumn
from ..._job import GraphJob
from ...engine import Engine, Vector
from ...rows import MARK, RoomLayout, RowRoom, RowSpec, row_workload
from .._row_specs import simple_rows
from ._cpu import FILTER_BYTES
from ._kernels import cohesion_kernels

_COUNTS = "triangles", "links", "degrees"
_WORDS_A_LANE, _MOST_LANES = 1 << 15, 256  # between lanes, a CPU can be stopped


@flow("each vertex's triangles and clustering coefficient")
def triangles(
    data: object, out: PathLike | None = None, **options: Unpack[VertexOptions]
) -> VertexResult:
    """Count the triangles at each vertex, and find its local clustering coefficient.

    Direction, weights, loops and repeated edges make no difference to the triangles. Clustering is
    the share of the possible edges among a vertex's neighbours that exist. In a directed graph,
    each direction is one of those, as in LDBC Graphalytics.

    Parameters
    ----------
    data : path, GraphResult or edge list
        A Graph store, or anything that `import_graph` takes, which is imported into scratch first.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.jsonl`, `.arrow`, `.npy`, or `name/` for
        Parquet parts. By default, scratch that goes when the result does.
    **options
        How rows become edges, such as `undirected` and `weight`: see `flows.GraphOptions`. Also
        `attributes`, a table to join on, and those of every flow: see `flows.Options`.

    Returns
    -------
    VertexResult
        `vertex`, `triangles` and `clustering`. `facts` has the graph's number of `triangles`, and
        its `mean_clustering`.

    Examples
    --------
    >>> from outcore import flows
    >>> result = flows.triangles([(1, 2), (2, 3), (3, 1), (3, 4)], undirected=True)
    >>> result.facts["triangles"], result.to_arrow()["triangles"].to_pylist()
    (1, [1, 1, 1, 0])
    """
    with GraphJob("triangles", data, out, options) as job:
        opened = job.opened
        spec, budget = simple_rows(opened), job.context.budget
        if not opened.graph.undirected:
            spec = replace(spec, mode=MARK, width=2)
        vectors = [Vector("triangles", "int64"), Vector("links", "int64")]
        vectors += [Vector("degrees", "uint32"), Vector("clustering", "float64")]
        longest = min(spec.longest, math.isqrt(spec.edges) + 1)
        loose = (budget.threads + 1) * (longest + 8) * FILTER_BYTES
        workload, layout = row_workload(
            "triangles", spec, budget, vectors, traded=_COUNTS, loose=loose, halved=True
        )
        outputs = [
            OutputColumn("triangles", "int64", "triangles"),
            OutputColumn("clustering", "float64", "clustering"),
        ]
        count, mean = opened.mine([workload], partial(_solve, spec, layout), outputs)
        return job.finish_vertices({"triangles": count, "mean_clustering": mean})


def _solve(spec: RowSpec, layout: RoomLayout, engine: Engine) -> tuple[int, float]:
    """Returns the number of triangles, and the mean clustering."""
    space, kernels = engine.space, cohesion_kernels(engine.space.device)
    counts = [space.arrays[name] for name in _COUNTS]
    rows = RowRoom(engine, spec, layout).gather(spec, degrees=space.arrays["triangles"])
    rest = engine.checkpoint.state or engine.vertices  # the vertices before this are yet to be held
    for name, vector in zip(_COUNTS, counts, strict=True):
        vector.fill(0)
        if engine.checkpoint.state and engine.rank == 0:
            engine.checkpoint.restore(name)

    with rows.everyones() as whole:
        for held in whole.held(rest):
            lanes = 1 + min(len(held.entries) // _WORDS_A_LANE, _MOST_LANES)
            rows.visit(partial(kernels.count_triangles, *counts, held), lanes=lanes)
            space.progress(1 - int(rows.starts[held.first]) / max(1, int(rows.starts[-1])))
            if held.first and not rows.shared:
                engine.checkpoint.offer(held.first, *_COUNTS)
    rows.release()
    for name in _COUNTS:
        engine.exchange.combine(name, np.add)

    for _, (own, links, degrees, clustering) in engine.vectors.pieces(*_COUNTS, "clustering"):
        neighbours = degrees.astype("float64")
        possible = engine.xp.maximum(neighbours * (neighbours - 1), 1)
        clustering[...] = (links if spec.width > 1 else 2 * own) / possible
    return int(counts[0].sum()) // 3, float(space.arrays["clustering"].mean())
