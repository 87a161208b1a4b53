"""From an edge list to a Graph store.

One pass finds the vertices, which are then numbered. A second sorts the edges by target and source,
and packs them: it reads an array of integers again, and otherwise the codes that the first left. A
pass over the packed edges then counts the degrees. A worker holds a few numbers for each vertex.
"""

from pathlib import Path

import numpy as np

from ....chunked import Graph, InputError, Matrix
from ....chunked.arrays import Source
from ....chunked.stores import Network
from ....chunked.stores.graph import Adjacency, Origin, Snapshot, Weights, finish_graph, folder_of
from ...core import Context, Input
from ...sorting import Records
from ...spec import GraphOptions
from ._census import find_vertices
from ._degrees import count_degrees
from ._edge_columns import edges_of
from ._keys import EdgeKeys, EdgeWeights, numbered_ends
from ._mirrors import without_mirrors
from ._partitions import write_adjacency
from ._remarks import refuse_weights_in_braces, says_undirected
from ._weights import survey_weights


def import_edges(
    context: Context, input: Input, rules: GraphOptions, store: Path, weights_count: bool
) -> Graph:
    """Unless `weights_count` in the flow's answer, there is no need to be sure of them."""
    network = None if isinstance(input.data, Matrix | Graph) else Network.of(input.data.schema)
    if network and rules.get("weight") is None and rules.get("duplicates") != "merge":
        rules = rules | {"weight": network.weight}
    weighted = rules.get("weight") is not None
    repeats = weighted or (network and network.repeats)
    duplicates = rules.get("duplicates") or ("keep" if repeats else "merge")
    if weighted and duplicates == "merge":
        raise InputError(
            "--duplicates merge would lose weights. Leave it out: PageRank adds the weights of "
            "repeated edges, and shortest paths take the lightest."
        )
    if network and network.weight and not weighted:
        context.notice(f"{input.name}: its weights are left out, since repeated edges are merged.")
    if weights_count and not weighted and rules.get("duplicates") != "merge":
        refuse_weights_in_braces(input)
    base, scratch = folder_of(store, 0), context.scratch / "edges"
    edges = edges_of(context, input, rules, scratch)
    if not edges.shape[0]:
        raise InputError(f"{input.name} has no edges.")
    asked = rules.get("undirected")
    undirected = says_undirected(input.data) if asked is None else bool(asked)
    if network and network.undirected:
        # A symmetric matrix's file has one triangle, but `cov --top` may list a pair from each end.
        undirected, mirrored = True, not network.shape and rules.get("duplicates") is None
    else:
        mirrored = undirected
    if mirrored and duplicates == "keep" and network and not network.repeats:
        edges = without_mirrors(context, edges, scratch / "mirrors", compare=weights_count)
    weights = survey_weights(context, edges)
    ids, numbers = find_vertices(context, edges, base)

    (vertices,), (ends, held) = ids.shape, numbered_ends(edges, ids, numbers)
    arrays: list[Source] = [EdgeKeys(ends, undirected)]
    if edges.weights and weights:
        arrays.append(EdgeWeights(edges.weights.values, np.dtype(weights.dtype), undirected))
    records = Records(tuple(arrays), held=held)
    stored = write_adjacency(context, records, base / "in", vertices, duplicates == "merge")
    if edges.coded:  # its ids stay, since a run that resumes looks at them again
        context.sweeper.discard(edges.coded.ends.folders)
    finish_base(context, stored, vertices, 0, undirected, weights)
    origin = Origin(edges.among, edges.named, network and network.matrix_columns)
    finish_graph(store, undirected, duplicates, origin)
    return Graph.open(store)


def finish_base(
    context: Context,
    stored: Adjacency,
    vertices: int,
    number: int,
    undirected: bool,
    weights: Weights | None,
) -> None:
    """Make a snapshot of the vertices and the in-edges that have been written."""
    counted = count_degrees(context, stored, vertices, stored.folder.parent).counted
    edges = (stored.edges + counted.loops) // 2 if undirected else stored.edges
    Snapshot(number, edges, weights, counted).write(stored.folder.parent)
