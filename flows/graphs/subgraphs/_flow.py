"""`subgraph`: which vertices are chosen. `_induced.py` stores them with their edges."""

from collections.abc import Set
from functools import partial
from pathlib import Path
from typing import Annotated, Unpack

import numpy as np

from ....chunked import Graph, InputError, Matrix, Table
from ....chunked.arrays import ChunkedArray, read_all
from ....chunked.columns import is_text
from ....chunked.formats import Stream
from ....chunked.formats.text import TextFile, widening
from ....chunked.stores.graph import id_type_of, in_edges, vertex_index
from ....clusters.memory import Buffer
from ...core import facts_of
from ...spec import Data, GraphOptions, Name, PathLike, Whole, flow
from .._graph_result import GraphResult
from .._job import GraphJob
from .._open_graph import OpenGraph
from ..algorithms.reach import reach_kernels
from ..build import as_spelled, keyed_by_index, listed_ids, open_listing
from ..engine import Engine, Vector, Workload, admit_engine, run_engine
from ._induced import Chosen, admit_cutting, refuse_small_budget, write_induced


@flow("store some vertices and the edges among them as a graph")
def subgraph(
    data: object,
    out: PathLike | None = None,
    *,
    around: Annotated[int | str | None, Name("this vertex, and those near it", "ID")] = None,
    hops: Annotated[int | None, Whole("how near, in edges either way (default: 1)")] = None,
    within: Annotated[object, Data("the vertices in this table's first column")] = None,
    **options: Unpack[GraphOptions],
) -> GraphResult:
    """Store some vertices, and all the edges among them, as a graph.

    It has the same ids, direction, weights and repeats. Give `around` or `within`.

    Parameters
    ----------
    data : path, GraphResult or edge list
        A Graph store, or anything that `import_graph` takes, which is imported into scratch first.
    out : path, optional
        The `.zarr` store to make, or a file for the edges. By default, scratch that goes when the
        result does.
    around : int or str, optional
        Take the vertex with this id, and all that are within `hops` of it.
    hops : int, optional
        A number of edges, whichever way they run. By default, 1.
    within : list, path, frame or result, optional
        Take these ids, or those in the first column. Any that the graph lacks are passed over.
    **options
        How rows become edges, such as `undirected` and `weight`: see `flows.GraphOptions`. Also
        those of every flow, such as `memory` and `device`: see `flows.Options`.

    Returns
    -------
    GraphResult
        The induced graph, which any graph flow takes.

    Examples
    --------
    >>> from outcore import flows
    >>> flows.subgraph([(1, 2), (3, 2), (1, 3), (3, 4)], around=2)
    graph of 3 vertices and 3 edges
    """
    if (around is None) == (within is None):
        raise InputError("give either --around or --within, to say which vertices to take.")
    if around is None and hops is not None:
        raise InputError("--hops counts from a vertex, so it needs --around.")
    with GraphJob("subgraph", data, out, options, weights_count=True) as job:
        opened, context = job.opened, job.context
        refuse_small_budget(context, opened.graph)
        context.describe_later_stages("The later stages sort the edges that are kept.")
        if around is None:
            choose = _listed(opened, within)
            cutting = admit_cutting(context, opened.graph)
        else:
            (centre,) = opened.numbers_of([around], "--around").tolist()
            plan = admit_engine(
                context, [_workload(opened.graph)], opened.base_of(in_edges(opened.graph))
            )
            cutting, path = admit_cutting(context, opened.graph), context.scratch / "marks"
            solve = partial(_mark_near, centre, 1 if hops is None else hops)
            run_engine(context, plan, solve, partial(_write_marks, path))
            choose = partial(_read_marks, path)
        graph, strangers = write_induced(context, opened.graph, cutting, choose)
        if strangers:
            context.notice(f"--within: passed over {strangers:,} ids that {job.input.name} lacks.")
        return job.finish(GraphResult, facts_of(graph))


def _workload(graph: Graph) -> Workload:
    vectors, arrays = (Vector("marks", "uint8"),), (Buffer("changed", (1,), "uint32"),)
    edges = in_edges(graph).unweighted()
    return Workload("hop", graph.vertices, edges, vectors, arrays, whole=True, traded=("marks",))


def _mark_near(centre: int, hops: int, engine: Engine) -> None:
    marks, changed = engine.space.arrays["marks"], engine.space.arrays["changed"]
    marks.fill(0)
    marks[centre] = 1
    if engine.checkpoint.state:
        engine.checkpoint.restore("marks")
    for hop in range(engine.checkpoint.state or 0, hops):
        changed.fill(0)
        engine.visit(partial(reach_kernels(engine.space.device).widen, marks, changed))
        engine.exchange.combine("marks", np.maximum)
        engine.xp.minimum(marks, 1, out=marks)
        if not engine.exchange.most(int(changed[0])):
            break
        engine.checkpoint.offer(hop + 1, "marks")
        engine.space.progress((hop + 1) / hops, f"hop {hop + 1}")


def _write_marks(path: Path, engine: Engine) -> None:
    engine.vectors.write("marks", path)


def _read_marks(path: Path, batch_bytes: int) -> Chosen:
    return Chosen(read_all(ChunkedArray.open(path)).view(bool), 0)


def _listed(opened: OpenGraph, within: object) -> partial[Chosen]:
    if isinstance(within, range | Set):
        within = list(within)
    if isinstance(within, list | tuple) and not within:
        raise InputError("--within is empty. Give at least one id.")
    graph = opened.graph
    spaces = not is_text(id_type_of(graph))
    listing = open_listing(opened.context, within, "--within", opened.input.text, spaces)
    data, name, key, _ = listing if listing.key == "vertex" else keyed_by_index(listing, "--within")
    if isinstance(data, TextFile):
        data = as_spelled(data.select_typed([], [key]))
    return partial(_mark_listed, graph, data, f"--within: {name}", key)


def _mark_listed(
    graph: Graph, listed: Stream | Table | Matrix, name: str, key: str, batch_bytes: int
) -> Chosen:
    def read(data: Stream | Table | Matrix) -> Chosen:
        marks, strangers = np.zeros(graph.vertices, bool), 0
        for batch in data.batches(batch_bytes):
            if batch[key].null_count:
                raise InputError(f"{name} has an empty cell in {key!r}. Fill it in.")
            numbers = vertex_index(graph).numbers_of(
                listed_ids(name, batch[key], id_type_of(graph))
            )
            marks[numbers[numbers >= 0]] = True
            strangers += int((numbers < 0).sum())
        return Chosen(marks, strangers)

    chosen = widening(read, listed)
    if not chosen.marks.any():
        raise InputError(
            f"{name} has no vertex of this graph. The ids must be in its first column, which is "
            f"{key!r}."
        )
    return chosen
