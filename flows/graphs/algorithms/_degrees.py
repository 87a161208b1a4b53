"""Degrees. Import has counted them, so no edge is read unless the graph has deltas."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Unpack

import numpy as np
import pyarrow as pa

from ....chunked.stores import bands, write_table
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Stage
from ...core._planning import OneStage
from ...io._writing import Extent
from ...results._table_results import TableResult, tally
from ...spec import GraphOptions, PathLike, Switch, flow
from .._columns import OutputColumn
from .._job import GraphJob
from ..build._counting import Degrees
from ..engine._engine import Engine
from ..engine._workload import Vector, Workload

_SIDES = ("in", "out")
_COPIES = 8  # of a band, as it is tallied


@flow("each vertex's edges in and out")
def degrees(
    data: object,
    out: PathLike | None = None,
    *,
    distribution: Annotated[bool, Switch("count the vertices of each degree instead")] = False,
    **options: Unpack[GraphOptions],
) -> TableResult:
    """Each vertex's `in_degree` and `out_degree`, as a `VertexResult`.

    With `distribution`, the result is instead a row for each `degree` that occurs, with the number
    of vertices that have it as their in-degree (`in_count`) and as their out-degree (`out_count`).
    """
    with GraphJob("degrees", data, out, options) as job:
        graph = job.graph
        if distribution:
            return _distribution(job)
        vectors = tuple(Vector(f"{side}_degrees", "int64") for side in _SIDES)
        no_edges = replace(graph._in, partitions=())
        workload = Workload("degrees", graph.vertices, no_edges, vectors, whole=True)
        outputs = [OutputColumn(f"{side}_degree", "int64", f"{side}_degrees") for side in _SIDES]
        job.mine([workload], partial(_load, job.degrees), outputs)
        return job.finish_vertices({})


def _load(degrees: Degrees, engine: Engine) -> None:
    for vector in engine.plan.workload.vectors:
        engine.vectors.load(vector.name, degrees.of(vector.name))


def _distribution(job: GraphJob) -> TableResult:
    graph, degrees = job.graph, job.degrees
    most = min(graph.vertices, 2 + 2 * int((2 * graph._stored_edges) ** 0.5))  # distinct degrees

    def planner(budget: Budget) -> OneStage | None:
        buffers = Buffers(loose=max(64 << 10, 128 * most, min(budget.host_room, 128 << 20)))
        stage = Stage("tally degrees", 1, buffers, 16 * graph.vertices, 24 * most)
        return OneStage(stage) if budget.holds(buffers) else None

    stage = job.admit(planner, Extent(most, 3, 24 * most)).stage
    job.run(stage, [partial(_tally, degrees, job.folders.store)])
    return job.finish(TableResult, {"vertices": graph.vertices, "edges": graph.edges})


def _tally(degrees: Degrees, store: Path, space: Workspace) -> None:
    nbytes = space.buffers.loose // _COPIES
    tallies = [tally(bands(degrees.of(f"{side}_degrees"), nbytes)) for side in _SIDES]
    columns = {"degree": np.union1d(*(values for values, _ in tallies))}
    for side, (values, counts) in zip(_SIDES, tallies, strict=True):
        columns[f"{side}_count"] = np.zeros(len(columns["degree"]), np.int64)
        columns[f"{side}_count"][np.searchsorted(columns["degree"], values)] = counts
    table = pa.table(columns)
    write_table(store, table.schema, table.to_batches(), {"flow": "degrees"})
