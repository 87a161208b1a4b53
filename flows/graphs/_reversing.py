"""Out-edges: the in-edges, turned round and sorted again. They are built on first need, and kept.

A base's serve all the snapshots that rest on it. Each of those adds one layer of all that has been
inserted, and the positions of all that has been deleted, so its own are as small as its deltas.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ...chunked import Graph
from ...chunked._adjacency import Adjacency
from ...chunked._graph import Link, numbered
from ...chunked._snapshots import keep_out_edges, out_edges_in
from ...chunked._store import attributes_of
from ._job import GraphJob
from .importing._partitioning import write_adjacency
from .importing._stored import records_of
from .updating._finding import find_reversed

Build = Callable[[GraphJob, Path], object]


def out_edges(job: GraphJob, by_row: bool = False) -> Adjacency:
    """`by_row` asks for at most one layer beside the base."""

    def kept(link: Link, build: Build) -> Path:
        if found := out_edges_in(*link):
            return found
        job.remarks.append("These stages build the out-edges, once. The later ones depend on them.")
        build(job, built := job.folders.scratch / f"out-{link[0].name}")
        try:
            return keep_out_edges(*link, built) if job.graph.path == job.path else built
        except OSError as error:
            job.notice(
                f"{job.name} cannot take its out-edges ({error.strerror or error}), so they will "
                "be built again next time."
            )
            return built

    graph = job.graph
    return graph._in if graph.undirected and not by_row else _stacked(graph, kept)


@contextmanager
def build_out_edges(graph: Graph) -> Iterator[Adjacency]:
    """Outside any flow. If the store cannot keep them, they last only as long as the block."""
    with GraphJob("out-edges", graph, None, {}) as job:
        yield out_edges(job)


def stored_out_edges(graph: Graph) -> Adjacency | None:
    """The out-edges, if nothing needs building."""
    if graph.undirected:
        return graph._in
    if not all(out_edges_in(*link) for link in (graph._chain[0], graph._chain[-1])):
        return None
    return _stacked(graph, lambda link, _: link[0] / "out")


def _stacked(graph: Graph, kept: Callable[[Link, Build], Path]) -> Adjacency:
    if graph.undirected:
        base = graph._in.only(base=True)
    else:
        base = Adjacency.open(kept(graph._chain[0], _reverse_base))
    if not graph._changed:
        return base
    folder = kept(graph._chain[-1], partial(_reverse_deltas, base))
    removals = numbered(folder / "removed", attributes_of(folder)["removed"])
    return base.removing(removals, graph._chain[-1][1].id).inserting(Adjacency.open(folder))


def _reverse_base(job: GraphJob, folder: Path) -> None:
    base, snapshot = job.graph._chain[0]
    records = records_of(Adjacency.open(base / "in"))
    write_adjacency(job, records, folder, job.graph.vertices, False, snapshot=snapshot.id)


def _reverse_deltas(base: Adjacency, job: GraphJob, folder: Path) -> None:
    graph = job.graph
    removed = 0 if graph.undirected else find_reversed(job, base, folder / "removed")
    records, id = records_of(graph._in.only(base=False)), graph._chain[-1][1].id
    write_adjacency(job, records, folder, graph.vertices, False, snapshot=id, removed=removed)
