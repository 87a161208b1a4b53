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
from ...chunked.stores.graph import (
    Adjacency,
    has_deltas,
    in_edges,
    keep_out_edges,
    out_edges_in,
    removals_of,
    snapshot_chain,
)
from ._job import GraphJob
from ._open_graph import OpenGraph
from .build import records_of, write_adjacency
from .deltas import find_reversed

Build = Callable[[OpenGraph, Path, str], object]
Find = Callable[[Path, str, Build], Path | None]  # given a snapshot's folder, and an origin


def out_edges(opened: OpenGraph, by_row: bool = False) -> Adjacency:
    """`by_row` asks for at most one layer beside the base."""

    context = opened.context

    def kept(folder: Path, origin: str, build: Build) -> Path:
        if found := out_edges_in(folder, origin):
            return found
        context.describe_later_stages(
            "These stages build the out-edges, once. The later ones depend on them."
        )
        with context.journal.scope(name := f"out-{folder.name}"):
            build(opened, built := context.scratch / name, origin)
        context.check_built(built, partial(arrays_of_edges, built))
        try:
            return (
                keep_out_edges(folder, origin, built)
                if opened.graph.path == opened.input.path
                else built
            )
        except OSError as error:
            context.notice(
                f"{opened.input.name} cannot take its out-edges ({error.strerror or error}), so "
                "they will be built again next time."
            )
            return built

    graph = opened.graph
    edges = in_edges(graph) if graph.undirected and not by_row else _stacked(graph, kept)
    assert edges
    return edges


def in_edges_by_row(opened: OpenGraph) -> Adjacency:
    """The in-edges, with at most one layer beside the base: the deltas', turned round twice."""
    edges, context = in_edges(opened.graph), opened.context
    if not has_deltas(opened.graph):
        return edges
    inserted = edges.only(base=False)
    for name in ("turned", "turned-back"):
        records, folder = records_of(inserted), context.scratch / name
        inserted = write_adjacency(context, records, folder, opened.graph.vertices, False)
    change = f"{snapshot_chain(opened.graph)[-1][1].id} by row"
    return edges.only(base=True).inserting(inserted, change)


@contextmanager
def build_out_edges(graph: Graph) -> Iterator[Adjacency]:
    """Outside any flow. If the store cannot keep them, they last only as long as the block."""
    with GraphJob("out-edges", graph, None, {}) as job:
        yield out_edges(job.opened)


def stored_out_edges(graph: Graph) -> Adjacency | None:
    """The out-edges, if nothing needs building."""
    if graph.undirected:
        return in_edges(graph)
    return _stacked(graph, lambda folder, origin, _: out_edges_in(folder, origin))


def _stacked(graph: Graph, find: Find) -> Adjacency | None:
    (first, oldest), (last, newest) = snapshot_chain(graph)[0], snapshot_chain(graph)[-1]
    if graph.undirected:
        base = in_edges(graph).only(base=True)
    elif folder := find(first, oldest.id, _reverse_base):
        base = Adjacency.open(folder)
    else:
        return None
    if not has_deltas(graph):
        return base
    # Positions in the base's layer hold only for as long as its partitions are cut the same way.
    cuts = ",".join(str(partition.edges) for partition in base.partitions)
    origin = f"{newest.id}-{zlib.crc32(cuts.encode())}"
    if not (folder := find(last, origin, partial(_reverse_deltas, base))):
        return None
    removals = removals_of(folder)
    return base.removing(removals, origin).inserting(Adjacency.open(folder), origin)


def _reverse_base(opened: OpenGraph, folder: Path, origin: str) -> None:
    records = records_of(Adjacency.open(snapshot_chain(opened.graph)[0][0] / "in"))
    write_adjacency(opened.context, records, folder, opened.graph.vertices, False, origin=origin)


def _reverse_deltas(base: Adjacency, opened: OpenGraph, folder: Path, origin: str) -> None:
    graph = opened.graph
    removed = 0 if graph.undirected else find_reversed(opened, base, folder / "removed")
    records = records_of(in_edges(graph).only(base=False))
    write_adjacency(
        opened.context, records, folder, graph.vertices, False, origin=origin, removed=removed
    )
