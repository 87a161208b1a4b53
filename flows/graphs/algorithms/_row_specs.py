"""The rows that algorithms ask for: a graph's undirected view, or its edges out."""

from ....chunked.stores.graph import in_edges
from .._open_graph import OpenGraph
from .._out_edges import out_edges
from ..rows import APPEND, MERGE, RowSpec


def simple_rows(opened: OpenGraph) -> RowSpec:
    """Each neighbour once, whichever way its edges run and however many they are."""
    graph, degrees = opened.graph, opened.degrees
    sides, lengths = [in_edges(graph).unweighted()], [degrees.of("in_degrees")]
    longest = degrees.counted.most_in
    if not graph.undirected:
        sides.append(out_edges(opened).unweighted())
        lengths.append(degrees.of("out_degrees"))
        longest += degrees.counted.most_out
    mode = APPEND if graph.undirected and graph.duplicates == "merge" else MERGE
    scratch = opened.context.scratch / "rows"
    return RowSpec(graph.vertices, tuple(sides), tuple(lengths), longest, scratch, mode)


def outward_rows(opened: OpenGraph) -> RowSpec:
    """Each out-neighbour once."""
    graph, degrees = opened.graph, opened.degrees
    side, lengths = out_edges(opened).unweighted(), degrees.of("out_degrees")
    mode = APPEND if graph.duplicates == "merge" else MERGE
    scratch = opened.context.scratch / "rows"
    return RowSpec(graph.vertices, (side,), (lengths,), degrees.counted.most_out, scratch, mode)
