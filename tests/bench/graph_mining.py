"""Leiden, triangles, cores and strong components, beside NetworKit and igraph.

Ours is the whole call from a store. Peers start from their own graph in memory, on all the cores
that they can use. On a GPU, ours also runs with a quarter of the stored edges' bytes beside its
vertices' state. `--only outcore` leaves the peers out.
"""

import os
from functools import partial

import numpy as np
import scipy.sparse

from outcore import clusters, flows
from tests.bench import planted, rmat
from tests.bench.harness import remove, save, timed, verdict
from tests.support import to_host

VERTEX_BYTES = {"leiden": 87, "triangles": 40, "cores": 20, "strong": 33}


def run(bench):
    xp, scale = bench.xp, bench.pick(24, 19, 12)
    edges = bench.pick(625_000_000, 5_000_000, 100_000)  # a fifth of them are repeats
    with clusters.connect(device=bench.device):
        if bench.wants("leiden outcore"):
            leiden(bench, stored(bench, planted.pieces(xp, edges), undirected=True))
        if bench.wants("triangles outcore") or bench.wants("cores outcore"):
            cohesion(bench, stored(bench, rmat.pieces(xp, scale), undirected=True))
        if bench.wants("strong outcore"):
            strong(bench, stored(bench, rmat.pieces(xp, scale), undirected=False))


def stored(bench, pieces, undirected):
    """The graph without its loops."""
    ends = np.concatenate([to_host(piece[piece[:, 0] != piece[:, 1]]) for piece in pieces])
    bench.free_device()
    source, options = save(bench.folder / "edges.zarr", ends).path, {"scratch": bench.folder}
    graph = flows.import_graph(source, undirected=undirected, device=bench.device, **options)
    remove(source)
    print(f"{graph}, {packed_bytes(graph) >> 20} MiB")
    return graph


def packed_bytes(graph):
    return sum(file.stat().st_size for file in graph.path.glob("snapshots/0/in/*/c/0"))


def ours(bench, name, flow, graph, **own):
    """The seconds with all the memory, and the result, which a small budget must give too."""
    options = {"device": bench.device, "scratch": bench.folder, **own}
    label = " ".join([name, *(f"{key}={value}" for key, value in own.items())])
    seconds, result = from_store(label, partial(flow, graph, **options), runs=3)
    print(f"  {graph.edges / seconds / 1e6:.1f} M edges/s")
    if bench.device == "gpu" and not bench.quick:
        options["gpu_memory"] = packed_bytes(graph) // 4 + VERTEX_BYTES[name] * graph.vertices
        small, same = from_store(
            f"  in {options['gpu_memory'] >> 20} MiB", partial(flow, graph, **options), runs=2
        )
        print(f"  {graph.edges / small / 1e6:.1f} M edges/s, on the {same.report.device}")
        assert not same.report.notices and (column(same) == column(result)).all()
    return seconds, result


def from_store(label, work, runs):
    """A worker keeps the last graph's partitions, so another graph goes before each run."""
    found = []
    for _ in range(runs):
        flows.pagerank([(0, 1)], device=work.keywords["device"])
        found.append(timed(label, work))
    return min(found, key=lambda each: each[0])


def column(result):
    return result.to_arrow()[1].to_numpy()


def adjacency(bench, graph):
    """A SciPy matrix over the places of the ids, with one entry for each edge."""
    xp, pairs = bench.xp, []
    for block in graph.partitions(device=bench.device):
        pair = block.sources.astype("int64") << 32 | block.targets
        pairs.append(pair[block.sources < block.targets] if graph.undirected else pair)
    pairs = xp.sort(xp.concatenate(pairs))
    offsets = xp.searchsorted(pairs, xp.arange(graph.vertices + 1) << 32)
    arrays = np.ones(len(pairs), "int8"), to_host(pairs.astype("int32")), to_host(offsets)
    del pairs
    bench.free_device()
    return scipy.sparse.csr_matrix(arrays, (graph.vertices, graph.vertices))


def in_networkit(bench, graph):
    import networkit

    networkit.setNumberOfThreads(os.cpu_count())
    return networkit, networkit.graph.GraphFromCsr(adjacency(bench, graph), not graph.undirected)


def leiden(bench, graph):
    found = {}
    for iterations in (1, 2):
        seconds, result = ours(bench, "leiden", flows.communities, graph, iterations=iterations)
        found[iterations] = seconds, result.facts["modularity"]
        print(
            f"  modularity {found[iterations][1]:.5f}, {result.facts['communities']:,} communities"
        )
    if not bench.wants("leiden peer"):
        return
    labels = np.unique(column(result), return_inverse=True)[1].tolist()
    if bench.device == "gpu":
        networkit, theirs = in_networkit(bench, graph)
        quality = networkit.community.Modularity().getQuality
        assert np.isclose(quality(networkit.Partition(0, labels), theirs), found[2][1])

        def peer(iterations):
            return networkit.community.ParallelLeiden(theirs, iterations).run().getPartition()

        name, modularity = "NetworKit", lambda partition: quality(partition, theirs)
    else:
        import igraph

        theirs = igraph.Graph(graph.vertices, np.transpose(adjacency(bench, graph).nonzero()))
        assert np.isclose(theirs.modularity(labels), found[2][1])

        def peer(iterations):
            return theirs.community_leiden("modularity", n_iterations=iterations).membership

        name, modularity = "igraph", theirs.modularity
    for iterations, (seconds, own) in found.items():
        slower, partition = timed(f"{name}, iterations={iterations}", partial(peer, iterations))
        print(f"  modularity {(best := modularity(partition)):.5f}")
        assert own > 0.99 * best
        verdict(seconds, slower, name)


def cohesion(bench, graph):
    peer = bench.wants("triangles peer") or bench.wants("cores peer")
    networkit, theirs = in_networkit(bench, graph) if peer else (None, None)
    if bench.wants("triangles outcore"):
        seconds, result = ours(bench, "triangles", flows.triangles, graph)
        print(f"  {result.facts['triangles']:,} triangles")
        if bench.wants("triangles peer"):
            work = networkit.centrality.LocalClusteringCoefficient(theirs, turbo=True)
            slower, _ = timed("NetworKit", work.run)
            assert np.allclose(work.scores(), result.to_arrow()["clustering"].to_numpy())
            verdict(seconds, slower, "NetworKit")
    if bench.wants("cores outcore"):
        seconds, result = ours(bench, "cores", flows.cores, graph)
        if bench.wants("cores peer"):
            cores = networkit.centrality.CoreDecomposition
            ways = {"ParK": {}, "buckets": {"enforceBucketQueueAlgorithm": True}}
            runs = [
                timed(f"NetworKit, {way}", cores(theirs, **own).run) for way, own in ways.items()
            ]
            assert all((column(result) == work.scores()).all() for _, work in runs)
            verdict(seconds, min(slower for slower, _ in runs), "NetworKit")


def strong(bench, graph):
    seconds, result = ours(bench, "strong", flows.components, graph, strong=True)
    if bench.wants("strong peer"):
        networkit, theirs = in_networkit(bench, graph)
        slower, work = timed(
            "NetworKit", networkit.components.StronglyConnectedComponents(theirs).run
        )
        _, firsts, groups = np.unique(work.getPartition().getVector(), True, True)
        assert (graph.ids()[firsts][groups] == column(result)).all()
        verdict(seconds, slower, "NetworKit")
