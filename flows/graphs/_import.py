"""From an edge list with any int64 ids to a Graph store.

The edges are read twice: once to find and number the vertices, and once to be sorted by target and
source. The sorted edges are read twice more, to be counted and then packed. Only the vertices have
to fit in a worker's memory.
"""

import shutil
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, Unpack

import numpy as np
import pyarrow as pa

from ...chunked import Graph, InputError
from ...chunked._graph import finish_graph
from ...chunked._sources import spans
from ...chunked._table import write_table
from ...chunked._zarr import save_array
from .._checking import choice
from .._export import admit_writing
from .._info import facts_of
from .._job import Job
from .._options import Options, PathLike
from .._table_results import GraphResult
from ..sorting._batches import Batch
from ..sorting._driver import shares, sort_into
from ..sorting._records import Records
from ._census import Tally, count_ids, number_vertices
from ._edges import Edges, edges_of
from ._import_plan import plan_census, plan_partitions
from ._keys import LOOKUP_BYTES, EdgeKeys
from ._partitioning import SortedEdges, add_degrees, count_edges, cut_evenly, pack_partitions


@dataclass(frozen=True)
class EdgeRules:
    """How rows become edges."""

    undirected: bool = False
    duplicates: str | None = None  # as the store has them; for an edge list, merged
    source_column: str | int | None = None
    target_column: str | int | None = None

    def __post_init__(self) -> None:
        choice(self.duplicates or "merge", "--duplicates", "merge", "keep")


def import_graph(
    data: object,
    out: PathLike | None = None,
    *,
    undirected: bool = False,
    duplicates: Literal["merge", "keep"] = "merge",
    source_column: str | int | None = None,
    target_column: str | int | None = None,
    **options: Unpack[Options],
) -> GraphResult:
    """Store an edge list as a graph. Its vertices are the ids that appear in it.

    Sources and targets are the first two columns unless named. Repeated edges count once, unless
    `duplicates="keep"`. With `undirected`, each edge also runs the other way.
    """
    rules = EdgeRules(bool(undirected), duplicates, source_column, target_column)
    with Job("import-graph", data, out, options) as job:
        graph = _import(job, edges_of(job, source_column, target_column), rules, job.folders.store)
        if job.output.format != ".zarr":
            admit_writing(job, graph)
        return job.finish(GraphResult, facts_of(graph))


def as_graph(job: Job, rules: EdgeRules) -> Graph:
    """The job's input if it is a Graph store; otherwise its edges, imported into scratch."""
    if not isinstance(job.input, Graph):
        edges = edges_of(job, rules.source_column, rules.target_column)
        return _import(job, edges, rules, job.folders.scratch / "graph")
    graph = job.input
    if (
        (rules.undirected and not graph.undirected)
        or rules.duplicates not in (None, graph.duplicates)
        or (rules.source_column, rules.target_column) != (None, None)
    ):
        raise InputError(
            f"{job.name} is imported already, and these options would change its edges. "
            "Give them to import-graph, or pass the edge list."
        )
    return graph


def _import(job: Job, edges: Edges, rules: EdgeRules, store: Path) -> Graph:
    if edges.network and edges.network.undirected:
        rules = replace(rules, undirected=True)
    ids, numbers = _find_vertices(job, edges, store)
    if edges.labels:
        labels = pa.table({"vertex": edges.labels})
        write_table(store / "labels", labels.schema, labels.to_batches())
    (vertices,), scratch = ids.shape, job.folders.scratch / "edges"
    keys = Records((EdgeKeys(edges, ids, numbers, rules.undirected),), held=LOOKUP_BYTES * vertices)
    plan = job.admit(partial(plan_partitions, keys, vertices))
    in_order = sort_into(job, keys, plan.sort, {0: scratch / "sorted"})[0]
    ordered = SortedEdges(in_order, plan.block, rules.duplicates != "keep")

    counting = [
        partial(count_edges, ordered, blocks, vertices, scratch / f"degrees-{unit}")
        for unit, blocks in enumerate(shares(ordered.blocks, plan.count.units))
    ]
    counts, loops, degrees = zip(*job.run(plan.count, counting), strict=True)
    if len(degrees) == 1:
        shutil.move(degrees[0].path, store / "out_degrees")
    else:
        job.run(plan.count, [partial(add_degrees, degrees, store / "out_degrees")])

    cuts = cut_evenly([count for share in counts for count in share], plan.partition_edges)
    units = [
        partial(pack_partitions, ordered, each, vertices, store)
        for each in shares(cuts, plan.pack.units)
    ]
    partitions = [partition for share in job.run(plan.pack, units) for partition in share]
    shutil.rmtree(scratch)

    stored = sum(cut.edges for cut in cuts)
    count = (stored + sum(loops)) // 2 if rules.undirected else stored
    finish_graph(store, partitions, count, rules.undirected, rules.duplicates or "merge")
    return Graph.open(store)


def _find_vertices(job: Job, edges: Edges, store: Path) -> Tally:
    plan = job.admit(partial(plan_census, edges))
    job.remarks.append("The later stages depend on the number of vertices, which these find.")
    job.start()
    counting, numbering = plan.stages
    limits, folder = (plan.capacity, job.name, job.budget.memory), job.folders.scratch / "census"
    batches = [Batch.in_place(*span) for span in spans(0, edges.shape[0], plan.batch_rows)]
    units = [
        partial(count_ids, Records((edges,)), share, plan.piece, limits, folder / str(unit))
        for unit, share in enumerate(shares(batches, counting.units))
    ]
    tallies = job.run(counting, units)
    if len(declared := edges.declared):
        unseen = np.zeros(len(declared), np.uint32)
        tallies.append(
            (save_array(folder / "ids", declared), save_array(folder / "counts", unseen))
        )
    (vertices,) = job.run(numbering, [partial(number_vertices, tallies, limits, plan.piece, store)])
    shutil.rmtree(folder)
    return vertices
