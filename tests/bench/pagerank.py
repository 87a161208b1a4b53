"""Twenty float32 PageRank iterations on R-MAT under a budget, beside CSR blocks taken in turn.

On a GPU the peer is CuPy, with its blocks in pinned host memory. On the CPU it is SciPy.
"""

import numpy as np
import scipy.sparse

from outcore import clusters, flows
from tests.bench.harness import remove, save, stage_times, timed, verdict
from tests.support import to_host

ITERATIONS, DAMPING = 20, 0.85
BLOCK = 1 << 25  # edges: two of the peer's blocks and its vectors fit in the same 1 GiB


def rmat(xp, scale):
    """Graph500's quadrant odds, 16 edges a vertex, and scrambled ids."""
    random, edges = xp.random.default_rng(0), xp.zeros((16 << scale, 2), "uint32")
    names = xp.argsort(random.random(1 << scale)).astype("uint32")
    for start in range(0, len(edges), 1 << 26):
        part = edges[start : start + (1 << 26)]
        source, target = xp.zeros((2, len(part)), "uint32")
        for _ in range(scale):
            draw = random.random(len(part), dtype="float32")
            source = source << 1 | (draw >= 0.76)
            target = target << 1 | ((draw >= 0.57) ^ (draw >= 0.76) ^ (draw >= 0.95))
        part[:, 0], part[:, 1] = names[source], names[target]
    return edges


def run(bench):
    scale, xp = bench.pick(26, 21, 14), bench.xp
    edges = rmat(xp, scale)
    source = save(bench.folder / "edges.zarr", edges)
    ids, degrees, blocks = csr_blocks(xp, edges, scale)
    del edges
    bench.free_device()

    budget = {"gpu_memory": "1GiB"} if bench.device == "gpu" else {}
    with clusters.connect(device=bench.device):
        with stage_times() as progress:
            paths = source.path, bench.folder / "graph.zarr"
            _, graph = timed(
                "import", lambda: flows.import_graph(*paths, device=bench.device, progress=progress)
            )
        remove(source.path)
        print(f"R-MAT scale {scale}: {graph}")
        options = {"dtype": "float32", "iterations": ITERATIONS, "device": bench.device, **budget}
        reports = []
        for _ in range(3):
            result = flows.pagerank(graph, scratch=bench.folder, **options)
            reports.append(result.report.to_dict())
            line = "outcore: iterations {iteration_seconds:.2f} s, loading {load_seconds:.2f} s, "
            print(
                (line + "whole call {seconds:.2f} s, {streamed:.0%} streamed").format(**reports[-1])
            )
    ours = min(report["iteration_seconds"] for report in reports)

    name = "CuPy" if bench.device == "gpu" else "SciPy"
    peer, expected = timed(name, lambda: in_turn(xp, degrees, blocks), runs=2)
    found = result.to_arrow()
    assert (found["vertex"].to_numpy() == ids).all()
    error = np.abs(found["pagerank"].to_numpy() - expected).sum(dtype="float64")
    print(f"  L1 distance between the two answers: {error:.1e}")
    assert error < 1e-4
    rates = (graph.edges * ITERATIONS / seconds / 1e9 for seconds in (ours, peer))
    print(f"G edges/s: outcore {next(rates):.2f}, {name} {next(rates):.2f}")
    verdict(ours, peer, name)


def csr_blocks(xp, edges, scale):
    """The ids, their out-degrees, and host blocks of (first row, row offsets, sources)."""
    present = xp.zeros(1 << scale, bool)
    present[edges[:, 0]] = present[edges[:, 1]] = True
    numbers = xp.cumsum(present) - 1
    keys = numbers[edges[:, 1]] << 32 | numbers[edges[:, 0]]
    keys.sort()
    keys = keys[xp.concatenate([xp.ones(1, bool), keys[1:] != keys[:-1]])]
    degrees, blocks = xp.zeros(int(present.sum()), "float32"), []
    for start in range(0, len(keys), BLOCK):
        rows, sources = keys[start : start + BLOCK] >> 32, keys[start : start + BLOCK] & 0xFFFFFFFF
        first = int(rows[0])
        offsets = xp.searchsorted(rows, xp.arange(first, int(rows[-1]) + 2))
        degrees += xp.bincount(sources, minlength=len(degrees))
        blocks.append((first, on_host(xp, offsets), on_host(xp, sources)))
    return to_host(xp.flatnonzero(present)), degrees, blocks


def on_host(xp, indices):
    if xp is np:
        return indices.astype("int32")
    import cupyx

    return indices.astype("int32").get(out=cupyx.empty_pinned(len(indices), "int32"))


def in_turn(xp, degrees, blocks):
    sparse = scipy.sparse if xp is np else __import__("cupyx.scipy.sparse", fromlist=["csr_matrix"])
    vertices, ones = len(degrees), xp.ones(max(len(b[2]) for b in blocks), "float32")
    ranks = xp.full(vertices, 1 / vertices, "float32")

    def bring(host):
        if xp is np:
            return host
        array = xp.empty(host.shape, host.dtype)
        array.set(host, stream=xp.cuda.get_current_stream())
        return array

    for _ in range(ITERATIONS):
        shares, sums = ranks / xp.maximum(degrees, 1), xp.zeros(vertices, "float32")
        for first, offsets, sources in blocks:
            parts = ones[: len(sources)], bring(sources), bring(offsets)
            block = sparse.csr_matrix(parts, shape=(len(offsets) - 1, vertices))
            block.has_canonical_format = True
            sums[first : first + block.shape[0]] += block @ shares
        dangling = float((ranks * (degrees == 0)).sum(dtype="float64"))
        ranks = DAMPING * sums + (1 - DAMPING + DAMPING * dangling) / vertices
    return to_host(ranks)
