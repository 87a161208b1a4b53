"""Import and PageRank of more than 2^32 stored edges, in 8 GiB of GPU memory watched by NVML.

The edges are uint32 pairs in /dev/shm, and take 37 GB there; scratch takes as much again. The check
makes them afresh and takes one step from our ranks, which must stay where they are.
"""

import tempfile
from pathlib import Path

import numpy as np

from outcore import clusters, flows
from outcore.chunked.arrays._append import chunks_for
from outcore.chunked.arrays._zarr import ChunkedArray
from tests.bench import rmat
from tests.bench.harness import gpu_peak, in_threads, remove, stage_times, timed
from tests.support import to_host

DEGREE, BUCKETS, BUDGET = 17, 16, 8 << 30


def run(bench):
    scale, xp = bench.pick(28, 20, 14), bench.xp
    options = {"device": bench.device, "gpu_memory": BUDGET}
    with clusters.connect(device=bench.device), tempfile.TemporaryDirectory(dir="/dev/shm") as shm:
        flows.pagerank(np.array([[0, 1]], "uint32"), dtype="float32", **options)  # compiles
        _, source = timed("making the edges", lambda: write(xp, scale, Path(shm, "edges.zarr")))
        bench.free_device()
        with gpu_peak(bench.device) as most, stage_times() as progress:
            paths, own = (source.path, bench.folder / "graph.zarr"), {"progress": progress}
            seconds, graph = timed("import", lambda: flows.import_graph(*paths, **own, **options))
            remove(source.path)
            result = flows.pagerank(graph, bench.folder / "ranks.zarr", dtype="float32", **options)
    print(f"{graph}; {source.shape[0] / seconds / 1e6:.0f} M edges/s")
    report, peak = result.report.to_dict(), most()
    rate = graph.edges * report["iterations"] / report["iteration_seconds"] / 1e9
    print(
        f"PageRank: {report['iterations']} iterations at {rate:.1f} G edges/s, "
        f"{report['streamed']:.0%} streamed, loading {report['load_seconds']:.1f} s, whole call "
        f"{report['seconds']:.1f} s\nGPU memory at most {peak / BUDGET:.0%} of the budget"
    )
    assert report["converged"] and peak <= BUDGET
    assert graph.edges > 1 << 32 or scale < 28
    timed("checking", lambda: check(xp, scale, graph, result.to_arrow()))


def write(xp, scale, path):
    dtype = np.dtype("uint32")
    array = ChunkedArray.new(path, (DEGREE << scale, 2), chunks_for((2,), dtype), dtype)
    height = array.chunks[0]
    for index, piece in enumerate(rmat.pieces(xp, scale, DEGREE)):

        def put(row, piece=piece, first=index * rmat.PIECE):
            array.write(to_host(piece[row : row + height]), first + row)

        in_threads(put, range(0, len(piece), height))
    array.write_metadata()
    return array


def check(xp, scale, graph, table):
    ids, ranks = xp.asarray(table["vertex"].to_numpy()), xp.zeros(1 << scale)
    ranks[ids] = xp.asarray(table["pagerank"].to_numpy())
    buckets, present = [[] for _ in range(BUCKETS)], xp.zeros(1 << scale, bool)
    for piece in rmat.pieces(xp, scale, DEGREE):
        present[piece] = True
        keys, kinds = piece.view("uint64")[:, 0], piece[:, 0] % BUCKETS
        for kind, bucket in enumerate(buckets):
            bucket.append(keys[kinds == kind])

    sums, passed, edges = xp.zeros(1 << scale), 0.0, 0
    while buckets:  # a bucket has all of its sources' edges
        keys = rmat.distinct(xp, xp.concatenate(buckets.pop()))
        sources, targets = (keys.view("uint32")[end::2].copy() for end in (0, 1))
        degrees = xp.bincount(sources, minlength=1 << scale)
        xp.add.at(sums, targets, (ranks / xp.maximum(degrees, 1))[sources])
        passed, edges = passed + float(ranks[degrees > 0].sum()), edges + len(keys)
    assert edges == graph.edges and (xp.flatnonzero(present) == ids).all()
    error = float(abs(0.85 * sums[ids] + (1 - 0.85 * passed) / len(ids) - ranks[ids]).sum())
    print(f"  an independent step moves the ranks by {error:.1e} in L1")
    assert error < 1e-5
