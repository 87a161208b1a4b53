"""Degrees. Import has counted them, so no edge is read but for deltas or weights."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Unpack

import numpy as np
import pyarrow as pa

from ....chunked import InputError
from ....chunked.stores import bands, write_table
from ....chunked.stores.graph import in_edges, stored_edge_count
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Stage
from ...core import Extent, OneStage
from ...results import TableResult, tally
from ...spec import PathLike, Switch, VertexOptions, flow
from .._columns import OutputColumn
from .._job import GraphJob
from .._open_graph import OpenGraph
from ..build import Degrees
from ..engine import Engine, GimvStep, Vector, Workload

_SIDES = ("in", "out")
_COPIES = 8  # of a band, as it is tallied


@flow("each vertex's edges in and out")
def degrees(
    data: object,
    out: PathLike | None = None,
    *,
    distribution: Annotated[bool, Switch("count the vertices of each degree instead")] = False,
    weighted: Annotated[bool, Switch("add up their weights too", from_defaults=False)] = False,
    **options: Unpack[VertexOptions],
) -> TableResult:
    """Count each vertex's edges in and out.

    Parameters
    ----------
    data : path, GraphResult or edge list
        A Graph store, or anything that `import_graph` takes, which is imported into scratch first.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.jsonl`, `.arrow`, `.npy`, or `name/` for
        Parquet parts. By default, scratch that goes when the result does.
    distribution : bool, default=False
        Count the vertices of each degree instead.
    weighted : bool, default=False
        Add up those edges' weights too, as `in_weight` and `out_weight`.
    **options
        How rows become edges, such as `undirected` and `weight`: see `flows.GraphOptions`. Also
        `attributes`, a table to join on, and those of every flow: see `flows.Options`.

    Returns
    -------
    VertexResult or TableResult
        `vertex`, `in_degree` and `out_degree`. With `distribution`, each `degree` that occurs, and
        how many vertices have it inwards (`in_count`) and outwards (`out_count`).

    Examples
    --------
    >>> from outcore import flows
    >>> flows.degrees([(1, 2), (1, 3)]).to_arrow().to_pydict()
    {'vertex': [1, 2, 3], 'in_degree': [0, 1, 1], 'out_degree': [2, 0, 0]}
    """
    if distribution and options.get("attributes") is not None:
        raise InputError("--attributes needs a row for each vertex. Leave out --distribution.")
    if distribution and weighted:
        raise InputError("--distribution counts whole degrees. Leave out --weighted.")
    with GraphJob("degrees", data, out, options, weights_count=weighted) as job:
        opened = job.opened
        graph = opened.graph
        if distribution:
            _write_distribution(opened)
            return job.finish(TableResult, {"vertices": graph.vertices, "edges": graph.edges})
        vectors = tuple(Vector(f"{side}_degrees", "int64") for side in _SIDES)
        no_edges = replace(in_edges(graph), partitions=())
        workload = Workload("degrees", graph.vertices, no_edges, vectors, whole=True)
        outputs = [OutputColumn(f"{side}_degree", "int64", f"{side}_degrees") for side in _SIDES]
        if opened.uses_weights(weighted):
            vectors += tuple(Vector(f"{side}_weights", "float64") for side in _SIDES)
            workload = replace(workload, edges=in_edges(graph), vectors=vectors, once=True)
            outputs += (OutputColumn(f"{s}_weight", "float64", f"{s}_weights") for s in _SIDES)
        opened.mine([workload], partial(_load, opened.degrees), outputs)
        return job.finish_vertices({})


def _load(degrees: Degrees, engine: Engine) -> None:
    names = [vector.name for vector in engine.plan.workload.vectors]
    if "in_weights" in names:  # the only one that a store lacks
        names.remove("in_weights")
        engine.vectors.fill("out_weights", 1)
        step = GimvStep("times", "plus", "float64", engine.edges.weights)
        engine.multiply(step, "out_weights", "in_weights")
    for name in names:
        engine.vectors.load(name, degrees.of(name))


def _write_distribution(opened: OpenGraph) -> None:
    context = opened.context
    graph, degrees = opened.graph, opened.degrees
    most = min(
        graph.vertices, 2 + 2 * int((2 * stored_edge_count(graph)) ** 0.5)
    )  # distinct degrees

    def planner(budget: Budget) -> OneStage | None:
        buffers = Buffers(loose=max(64 << 10, 128 * most, min(budget.host_room, 128 << 20)))
        stage = Stage("tally degrees", 1, buffers, 16 * graph.vertices, 24 * most)
        return OneStage(stage) if budget.holds(buffers) else None

    stage = context.admit(planner, Extent(most, 3, 24 * most)).stage
    context.run(stage, [partial(_tally, degrees, context.store)])


def _tally(degrees: Degrees, store: Path, space: Workspace) -> None:
    nbytes = space.buffers.loose // _COPIES
    tallies = [tally(bands(degrees.of(f"{side}_degrees"), nbytes)) for side in _SIDES]
    columns = {"degree": np.union1d(*(values for values, _ in tallies))}
    for side, (values, counts) in zip(_SIDES, tallies, strict=True):
        columns[f"{side}_count"] = np.zeros(len(columns["degree"]), np.int64)
        columns[f"{side}_count"][np.searchsorted(columns["degree"], values)] = counts
    table = pa.table(columns)
    write_table(store, table.schema, table.to_batches(), {"flow": "degrees"})
