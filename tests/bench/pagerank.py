"""Import, twenty PageRank iterations and components on R-MAT, beside CSR in CuPy or SciPy.

On a GPU, PageRank runs with the whole graph on the card, then under 1 GiB, and then from the disk.
`--only` chooses among `import`, `resident`, `streamed`, `components` and `cold`, and `peers`.
"""

from functools import partial

import numpy as np

from outcore import clusters, flows
from outcore.chunked.fs._files import files_under, sync_all
from outcore.chunked.stores.graph._adjacency import Adjacency
from tests.bench import rmat
from tests.bench.csr import ITERATIONS, Peer
from tests.bench.harness import evict, in_threads, read_file, remove, save, stage_times, timed
from tests.support import to_host

TARGETS = {
    ("gpu", "resident"): "105 G edges/s in float32, and ahead of cuSPARSE on ids ordered by degree",
    ("gpu", "streamed"): "27 G edges/s in float32",
    ("cpu", "resident"): "2x SciPy in float64",
}


def run(bench):
    scale, xp, on_gpu = bench.pick(26, 21, 14), bench.xp, bench.device == "gpu"
    edges = xp.concatenate(list(rmat.pieces(xp, scale)))
    source, peer = save(bench.folder / "edges.zarr", edges), Peer(xp, edges, scale)
    del edges
    bench.free_device()
    options = {"device": bench.device, "scratch": bench.folder}

    with clusters.connect(device=bench.device) as client:
        with stage_times() as progress:
            paths, own = (source.path, bench.folder / "graph.zarr"), {"progress": progress}
            runs = 2 if bench.wants("import") else 1
            seconds, graph = timed(
                "import", lambda: flows.import_graph(*paths, **own, **options), paths[1], runs
            )
        remove(source.path)
        print(f"R-MAT scale {scale}: {graph}; {source.shape[0] / seconds / 1e6:.0f} M edges/s")
        assert graph.edges == len(peer.rows)

        if bench.wants("resident"):
            print(f"target: {TARGETS[bench.device, 'resident']}")
            library, ordered = "cuSPARSE" if on_gpu else "SciPy", peer.by_degree()
            for dtype in ("float32", "float64"):
                plain, best = peer.astype(dtype), ordered.astype(dtype)
                rivals = {library: (plain, Peer.whole), f"{library} by degree": (best, Peer.whole)}
                if not on_gpu:
                    rivals["SciPy by degree, on every core"] = best, Peer.in_threads
                race(bench, graph, rivals, options | {"dtype": dtype})
            del ordered, best, rivals

        options |= {"gpu_memory": "1GiB"} if on_gpu else {}
        if on_gpu and bench.wants("streamed"):
            print(f"in 1 GiB; target: {TARGETS['gpu', 'streamed']}")
            rivals = {"CuPy on pinned blocks": (peer, Peer.in_blocks)}
            race(bench, graph, rivals, options | {"dtype": "float32"})

        if bench.wants("components"):
            results = [flows.components(graph, **options) for _ in range(3)]
            assert (results[-1].to_arrow()["component"].to_numpy() == peer.components()).all()
            reports = [result.report.to_dict() for result in results]
            ours = min(report["load_seconds"] + report["iteration_seconds"] for report in reports)
            whole = min(report["seconds"] for report in reports)
            print(f"components: {ours:.3f} s with loading; whole call {whole:.2f} s")
        if on_gpu and bench.wants("cold"):
            check(cold(client, graph, options), peer, to_host(peer.pagerank(peer.whole())))
    print("All the answers are right.")


def race(bench, graph, rivals, options):
    """`rivals` has each peer by name, with the method that makes its product."""

    def rate(seconds):
        return f"{graph.edges * ITERATIONS / seconds / 1e9:.2f} G edges/s"

    bench.free_device()
    results = [flows.pagerank(graph, iterations=ITERATIONS, **options) for _ in range(3)]
    reports = [result.report.to_dict() for result in results]
    ours = min(report["iteration_seconds"] for report in reports)
    print(
        f"outcore, {options['dtype']}: {rate(ours)}; {reports[0]['streamed']:.0%} streamed; "
        f"loading {', '.join(format(report['load_seconds'], '.2f') for report in reports)} s; "
        f"whole call {reports[-1]['seconds']:.2f} s"
    )
    for name, (peer, method) in rivals.items() if bench.wants("peers") else ():
        multiply = method(peer)
        in_memory = method is not Peer.in_blocks  # which is long, and waits only for the link
        multiply(peer.degrees)
        seconds, expected = timed(
            f"  {name}", partial(finished, peer, multiply), runs=1 + in_memory
        )
        error = check(results[-1], peer, to_host(expected))
        print(f"  {rate(seconds)}: {seconds / ours:.2f}x; L1 {error:.0e}")
        if in_memory:
            products, _ = timed("  its products", partial(multiply_often, multiply, peer), runs=2)
            print(f"  {rate(products)}: {products / ours:.2f}x")


def check(result, peer, expected):
    found = result.to_arrow()
    ids, own = peer.xp.asarray(peer.ids), found["pagerank"].to_numpy()
    order = to_host(peer.xp.argsort(ids))
    assert (found["vertex"].to_numpy() == peer.ids[order]).all()
    error = np.abs(own - expected[order]).sum(dtype="float64")
    assert error < 1e-4
    return error


def finished(peer, multiply):
    """The peer's ranks, left on its device as ours are until they are written."""
    ranks = peer.pagerank(multiply)
    float(ranks[0])  # waits for a GPU
    return ranks


def multiply_often(multiply, peer):
    for _ in range(ITERATIONS):
        sums = multiply(peer.degrees)
    return float(sums[0])


def cold(client, graph, options):
    """Each partition is evicted as soon as it has been read, so every iteration reads the disk."""
    files, options = files_under(graph.path / "snapshots/0/in"), options | {"memory": "1GiB"}
    options |= {"dtype": "float32", "iterations": ITERATIONS}
    sync_all(graph.path)
    in_threads(evict, files)
    reading, sizes = timed("reading the edges cold", lambda: in_threads(read_file, files, 16))
    in_threads(evict, files)
    client.run(evict_after_reading)
    result, streamed = (
        flows.pagerank(graph, **options),
        flows.plan(flows.pagerank, graph, **options),
    )
    ours = result.report.facts["iteration_seconds"] / ITERATIONS
    disk = streamed.read_bytes * reading / sum(sizes)
    print(
        f"cold, with --memory 1GiB: {streamed.read_bytes / 1e9:.2f} GB read in {ours:.2f} s "
        f"an iteration; the disk alone {disk:.2f} s: {disk / ours:.0%} of its rate"
    )
    return result


def evict_after_reading():
    read = Adjacency.read

    def read_and_evict(self, partition, out):
        read(self, partition, out)
        evict(self.packed_of(partition).chunk_path((0, 0)))

    Adjacency.read = read_and_evict
