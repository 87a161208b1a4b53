"""Plans for 8 and 64 GPUs that are not there, on inputs that have metadata and no chunks."""

import numpy as np
import zarr

from outcore import flows
from outcore.chunked.arrays._zarr import ChunkedArray
from outcore.chunked.stores.graph._adjacency import Adjacency, Partition
from outcore.chunked.stores.graph._graph import Origin, finish_graph
from outcore.chunked.stores.graph._snapshots import EdgeCounts, Snapshot, folder_of

EDGES, VERTICES, PARTITION, EDGE_BYTES = 10**12, 2 * 10**9, 1 << 23, 2.5
SIZES = {"memory": "200GB", "gpu_memory": "70GB", "device": "gpu"}


def hollow_graph(path):
    base, count = folder_of(path, 0), EDGES // PARTITION
    dtypes = {"ids": "i8", "numbers": "u4", "places": "u4", "in_degrees": "i8", "out_degrees": "i8"}
    for name, dtype in dtypes.items():
        ChunkedArray.new(base / name, (VERTICES,), (1 << 21,), np.dtype(dtype)).write_metadata()
    cuts, nbytes = (
        np.linspace(0, VERTICES, count + 1, dtype=int).tolist(),
        int(EDGE_BYTES * PARTITION),
    )
    rows = VERTICES // count
    listed = [
        Partition(n, PARTITION, rows, nbytes, *cuts[n : n + 2], 0, VERTICES) for n in range(count)
    ]
    Snapshot(
        0, Adjacency.new(base / "in", None).finish(listed).edges, None, EdgeCounts(0, 0, 0)
    ).write(base)
    finish_graph(path, False, "merge", Origin([], [], None))
    return path


def run(bench):
    graph, wide = hollow_graph(bench.folder / "graph.zarr"), bench.folder / "wide.zarr"
    layout = {"chunks": (2048, 2048), "dtype": "float32", "compressors": None}
    zarr.create_array(wide, shape=(100_000, 1_000_000), **layout)
    for workers in (8, 64):
        print(flows.plan(flows.pagerank, graph, dtype="float32", workers=workers, **SIZES))
        print(flows.plan(flows.cov, wide, workers=workers, **SIZES), flush=True)
