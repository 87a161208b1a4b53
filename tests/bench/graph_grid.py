"""BFS from a corner, and components, on a square grid with scrambled ids, beside SciPy's csgraph.

Our time is the whole call, from the store to a result on the disk. SciPy's matrix is in memory, and
has both directions of each edge.
"""

import numpy as np
import scipy.sparse
from scipy.sparse import csgraph

from outcore import clusters, flows
from tests.bench.harness import timed


def run(bench):
    side = bench.pick(1000, 1000, 100)
    ids = np.random.default_rng(0).permutation(side * side).reshape(side, side)
    pairs = [(ids[:, :-1], ids[:, 1:]), (ids[:-1], ids[1:])]
    edges = np.concatenate([np.c_[a.ravel(), b.ravel()] for a, b in pairs])
    ends = np.r_[edges, edges[:, ::-1]].T.astype("int32")
    matrix = scipy.sparse.csr_array((np.ones(ends.shape[1]), ends))
    corner, options = int(ids[0, 0]), {"device": bench.device, "scratch": bench.folder}

    with clusters.connect(device=bench.device):
        graph = flows.import_graph(edges, undirected=True, **options)
        ours, result = timed("bfs", lambda: flows.bfs(graph, source=corner, **options), runs=4)
        peer, order = timed("SciPy", lambda: csgraph.breadth_first_order(matrix, corner)[0], runs=3)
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
        f"  {ours / peer:.1f} times as long; {work:.3f} s is the algorithm. Both answers are right."
    )
