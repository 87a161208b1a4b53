"""Import, twenty PageRank iterations and components on R-MAT, beside CSR in CuPy or SciPy.

On a GPU, PageRank runs with the whole graph on the card, then under 1 GiB, and then from the disk.
"""

import numpy as np

from outcore import clusters, flows
from outcore.chunked.fs._files import files_under, sync_all
from outcore.chunked.stores.graph._adjacency import Adjacency
from tests.bench import rmat
from tests.bench.csr import ITERATIONS, Peer
from tests.bench.harness import evict, in_threads, read_file, remove, save, stage_times, timed
from tests.support import to_host


def run(bench):
    scale, xp, on_gpu = bench.pick(26, 21, 14), bench.xp, bench.device == "gpu"
    edges = xp.concatenate(list(rmat.pieces(xp, scale)))
    source, peer = save(bench.folder / "edges.zarr", edges), Peer(xp, edges, scale)
    del edges
    bench.free_device()
    options = {"device": bench.device, "scratch": bench.folder}

    def race(label, multiply, **keywords):
        """Returns the seconds of one of our iterations."""
        seconds, expected = timed(label, lambda: to_host(peer.pagerank(multiply)), runs=2)
        products, _ = timed("  its products alone", lambda: multiply_often(multiply, peer), runs=2)
        print(f"  {rate(seconds):.2f} G edges/s; its products alone {rate(products):.2f}")
        for dtype in ("float64", "float32"):
            keywords |= {"dtype": dtype, "iterations": ITERATIONS, **options}
            results = [flows.pagerank(graph, **keywords) for _ in range(3)]
            reports = [result.report.to_dict() for result in results]
            ours = min(report["iteration_seconds"] for report in reports)
            print(
                f"  outcore, {dtype}: {rate(ours):.2f} G edges/s, {seconds / ours:.2f}x "
                f"({products / ours:.2f}x its products); {reports[0]['streamed']:.0%} streamed; "
                f"loading {', '.join(format(r['load_seconds'], '.2f') for r in reports)} s; "
                f"whole call {reports[-1]['seconds']:.2f} s; L1 {check(results[-1], expected)}"
            )
        return ours / ITERATIONS, expected

    def rate(seconds):
        return graph.edges * ITERATIONS / seconds / 1e9

    def check(result, expected):
        found = result.to_arrow()
        assert (found["vertex"].to_numpy() == peer.ids).all()
        error = np.abs(found["pagerank"].to_numpy() - expected).sum(dtype="float64")
        assert error < 1e-4
        return f"{error:.0e}"

    with clusters.connect(device=bench.device) as client:
        with stage_times() as progress:
            paths, own = (source.path, bench.folder / "graph.zarr"), {"progress": progress}
            seconds, graph = timed(
                "import", lambda: flows.import_graph(*paths, **own, **options), paths[1], runs=2
            )
        remove(source.path)
        print(f"R-MAT scale {scale}: {graph}; {source.shape[0] / seconds / 1e6:.0f} M edges/s")
        assert graph.edges == len(peer.rows)

        iteration, expected = race("cuSPARSE" if on_gpu else "SciPy", peer.whole())
        if on_gpu:
            options["gpu_memory"] = "1GiB"
            iteration, _ = race("CuPy in blocks, 1 GiB", peer.in_blocks())
        else:
            race("SciPy on every core", peer.in_threads())

        results = [flows.components(graph, **options) for _ in range(3)]
        assert (results[-1].to_arrow()["component"].to_numpy() == peer.components()).all()
        reports = [result.report.to_dict() for result in results]
        ours = min(report["load_seconds"] + report["iteration_seconds"] for report in reports)
        print(
            f"components: {ours:.3f} s with loading, {ours / iteration:.1f} iterations' time; "
            f"whole call {min(report['seconds'] for report in reports):.2f} s"
        )
        if on_gpu:
            check(cold(client, graph, options), expected)
    print("All the answers are right.")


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
