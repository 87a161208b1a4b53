"""From an edge list to a Graph store.

The edges are read twice: once to find and number the vertices, and once to be sorted by target and
source, and packed. A pass over the packed edges then counts the degrees. Only the vertices have to
fit in a worker's memory.
"""

from functools import partial
from pathlib import Path

import numpy as np

from ....chunked import Graph, InputError
from ....chunked._adjacency import Adjacency
from ....chunked._files import remove
from ....chunked._graph import finish_graph
from ....chunked._network import Network
from ....chunked._sources import Source
from ..._job import Job
from ...sorting._records import Records
from .._options import GraphOptions
from ._census import find_vertices
from ._choosing import edges_of
from ._counting import count_degrees
from ._keys import LOOKUP_BYTES, EdgeKeys, EdgeWeights
from ._partitioning import plan_partitions, write_partitions
from ._weights import survey_weights


def import_edges(job: Job, rules: GraphOptions, store: Path) -> Graph:
    weighted = rules.get("weight") is not None
    duplicates = rules.get("duplicates") or ("keep" if weighted else "merge")
    if weighted and duplicates == "merge":
        raise InputError(
            "--duplicates merge would lose weights. Leave it out: PageRank adds the weights of "
            "repeated edges, and shortest paths take the lightest."
        )
    edges, network = edges_of(job, rules, store), Network.of(job.input.schema)
    undirected = bool(rules.get("undirected") or (network and network.undirected))
    weights = survey_weights(job, edges)
    ids, numbers = find_vertices(job, edges, store)

    (vertices,) = ids.shape
    arrays: list[Source] = [EdgeKeys(edges, ids, numbers, undirected)]
    if edges.weights and weights:
        arrays.append(EdgeWeights(edges.weights.values, np.dtype(weights.dtype), undirected))
    records = Records(tuple(arrays), held=LOOKUP_BYTES * vertices)
    plan = job.admit(partial(plan_partitions, records))
    stored = Adjacency(store / "in", (), weights and weights.dtype)
    merge = duplicates == "merge"
    stored = stored.finish(write_partitions(job, records, plan, stored, vertices, merge))
    for name in ("input", "vertices", "codes"):
        remove(job.folders.scratch / name)

    counts = count_degrees(job, stored, vertices, store)
    finish_graph(store, stored.edges, counts, undirected, duplicates, weights)
    return Graph.open(store)
