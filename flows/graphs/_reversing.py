"""Out-edges: the in-edges, turned round and sorted again. They are built on first need, and kept.

A base's serve all the snapshots that rest on it. Each of those adds one layer of all that has been
inserted, and the positions of all that has been deleted, so its own are as small as its deltas.
"""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ...chunked import Graph
from ...chunked.stores import arrays_of_edges
from ...chunked.stores.graph import Adjacency, keep_out_edges, out_edges_in, removals_of
from ._job import GraphJob
from .build._partitioning import write_adjacency
from .build._stored import records_of
from .update._finding import find_reversed

Build = Callable[[GraphJob, Path, str], object]
Find = Callable[[Path, str, Build], Path | None]  # given a snapshot's folder, and an origin


def out_edges(job: GraphJob, by_row: bool = False) -> Adjacency:
    """`by_row` asks for at most one layer beside the base."""

    def kept(folder: Path, origin: str, build: Build) -> Path:
        if found := out_edges_in(folder, origin):
            return found
        job.remarks.append("These stages build the out-edges, once. The later ones depend on them.")
        with job.journal.scope(name := f"out-{folder.name}"):
            build(job, built := job.folders.scratch / name, origin)
        job.check_built(built, partial(arrays_of_edges, built))
        try:
            return keep_out_edges(folder, origin, built) if job.graph.path == job.path else built
        except OSError as error:
            job.notice(
                f"{job.name} cannot take its out-edges ({error.strerror or error}), so they will "
                "be built again next time."
            )
            return built

    graph = job.graph
    edges = graph._in if graph.undirected and not by_row else _stacked(graph, kept)
    assert edges
    return edges


@contextmanager
def build_out_edges(graph: Graph) -> Iterator[Adjacency]:
    """Outside any flow. If the store cannot keep them, they last only as long as the block."""
    with GraphJob("out-edges", graph, None, {}) as job:
        yield out_edges(job)


def stored_out_edges(graph: Graph) -> Adjacency | None:
    """The out-edges, if nothing needs building."""
    if graph.undirected:
        return graph._in
    return _stacked(graph, lambda folder, origin, _: out_edges_in(folder, origin))


def _stacked(graph: Graph, find: Find) -> Adjacency | None:
    (first, oldest), (last, newest) = graph._chain[0], graph._chain[-1]
    if graph.undirected:
        base = graph._in.only(base=True)
    elif folder := find(first, oldest.id, _reverse_base):
        base = Adjacency.open(folder)
    else:
        return None
    if not graph._changed:
        return base
    # Positions in the base's layer hold only for as long as its partitions are cut the same way.
    cuts = ",".join(str(partition.edges) for partition in base.partitions)
    origin = f"{newest.id}-{zlib.crc32(cuts.encode())}"
    if not (folder := find(last, origin, partial(_reverse_deltas, base))):
        return None
    removals = removals_of(folder)
    return base.removing(removals, origin).inserting(Adjacency.open(folder))


def _reverse_base(job: GraphJob, folder: Path, origin: str) -> None:
    records = records_of(Adjacency.open(job.graph._chain[0][0] / "in"))
    write_adjacency(job, records, folder, job.graph.vertices, False, origin=origin)


def _reverse_deltas(base: Adjacency, job: GraphJob, folder: Path, origin: str) -> None:
    graph = job.graph
    removed = 0 if graph.undirected else find_reversed(job, base, folder / "removed")
    records = records_of(graph._in.only(base=False))
    write_adjacency(job, records, folder, graph.vertices, False, origin=origin, removed=removed)
