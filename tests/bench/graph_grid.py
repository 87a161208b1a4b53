"""Deep graphs with scrambled ids, beside SciPy's csgraph: BFS on a grid and on a path; components.

Our time is the whole call, from the store to a result on the disk. SciPy's matrix is in memory, and
has both directions of each edge.
"""

import numpy as np
import scipy.sparse
from scipy.sparse import csgraph

from outcore import clusters, flows
from tests.bench.harness import timed

TARGET = 2  # times as long as SciPy's BFS, at most


def run(bench):
    side = bench.pick(1000, 1000, 100)
    with clusters.connect(device=bench.device):
        for label, shape in ("grid", (side, side)), ("path", (1, side * side)):
            if bench.wants(label):
                print(f"a {label} of {shape[0]:,} x {shape[1]:,}; BFS's target is {TARGET} times")
                race(bench, shape)


def race(bench, shape):
    ids = np.random.default_rng(0).permutation(shape[0] * shape[1]).reshape(shape)
    pairs = [(ids[:, :-1], ids[:, 1:]), (ids[:-1], ids[1:])]
    edges = np.concatenate([np.c_[a.ravel(), b.ravel()] for a, b in pairs])
    ends = np.r_[edges, edges[:, ::-1]].T.astype("int32")
    matrix = scipy.sparse.csr_array((np.ones(ends.shape[1]), ends))
    corner, options = int(ids[0, 0]), {"device": bench.device, "scratch": bench.folder}
    graph = flows.import_graph(edges, undirected=True, **options)

    ours, result = timed("bfs", lambda: flows.bfs(graph, source=corner, **options), runs=4)
    peer, order = timed("SciPy", lambda: csgraph.breadth_first_order(matrix, corner)[0], runs=4)
    distances = result.to_numpy()[:, 1]
    assert (distances[ids] == np.indices(ids.shape).sum(axis=0)).all()
    assert len(order) == ids.size and (np.diff(distances[order]) >= 0).all()
    compare(ours, peer, result)

    ours, result = timed("components", lambda: flows.components(graph, **options), runs=4)
    peer, (count, _) = timed("SciPy", lambda: csgraph.connected_components(matrix), runs=3)
    assert count == 1 and result.top() == [(0, ids.size)]
    compare(ours, peer, result)


def compare(ours, peer, result):
    work = result.report.facts["iteration_seconds"]
    print(
        f"  {ours:.3f} s and {peer:.3f} s: {ours / peer:.2f} times as long; {work:.3f} s is the "
        "algorithm. Both answers are right."
    )
