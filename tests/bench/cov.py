"""Covariance of float32, Zarr to Zarr, beside dask.array (with CuPy on Dask-CUDA, on a GPU).

`--only outcore` leaves dask.array out.
"""

import json
import os
from functools import partial

import dask.array as da
import numpy as np
import zarr
from distributed import Client, LocalCluster
from numcodecs import Zstd

from outcore import clusters, flows
from outcore.chunked.arrays import ChunkedArray, ceil_div, chunks_for, spans
from tests.bench.harness import entries_at, in_threads, remove, stage_times, timed, verdict
from tests.conftest import QUIET
from tests.support import to_host


def run(bench, compressed=False):
    rows, columns = shape(bench)
    source, check = sample(bench, rows, columns)
    out = bench.folder / "cov.zarr"
    if compressed:
        compress(source)

    with clusters.connect(device=bench.device), stage_times() as progress:
        options = {"device": bench.device, "progress": progress}
        ours, _ = timed("outcore", lambda: flows.cov(source.path, out, **options), out, runs=3)
    check(out / "values")
    if not bench.wants("dask.array"):
        return

    if not compressed:
        strip_checksums(source)
    seconds = []
    with peer_cluster(bench.device) as cluster, Client(cluster):
        side = source.chunks[1]
        with_dask(source.path, out / "warm-up", (side, side), bench.device, np.s_[:side, :side])
        for block in [(rows // 8, columns // 2), (rows // 4, columns // 4)][: 2 - compressed]:
            work = lambda: with_dask(source.path, out, block, bench.device)  # noqa: B023, E731
            seconds.append(timed(f"dask.array, blocks of {block}", work, out)[0])
    check(out)
    remove(out)
    verdict(ours, min(seconds), "dask.array")


def shape(bench):
    return bench.pick((65_536, 32_768), (16_384, 8192), (2048, 1024))


def sample(bench, rows, columns, folder=None):
    """A stored float32 input, and a function that checks entries of its covariance in float64."""
    print(f"covariance of {rows:,} x {columns:,} float32")
    xp, dtype = bench.xp, np.dtype("float32")
    path, chunks = (folder or bench.folder) / "x.zarr", chunks_for((columns,), dtype)
    source = ChunkedArray.new(path, (rows, columns), chunks, dtype)
    picked = np.sort(np.random.default_rng(0).choice(columns, 128, replace=False))
    random, kept, (height, width) = xp.random.default_rng(0), [], source.grain

    def write(top, band, corner):
        row, column = corner[0] * height, corner[1] * width
        source.write(to_host(band[row : row + height, column : column + width]), top + row, column)

    for top, bottom in spans(0, rows, height * max(1, 16 // source.grid[1])):
        band = random.standard_normal((bottom - top, columns), dtype)
        band += band[:, :1] + 10
        kept.append(band[:, xp.asarray(picked)])
        corners = np.ndindex(ceil_div(len(band), height), source.grid[1])
        in_threads(partial(write, top, band), corners)
    source.write_metadata()
    expected = to_host(xp.cov(xp.concatenate(kept).astype("float64").T))
    del band, kept
    bench.free_device()
    os.sync()  # so that nothing is timed while the system writes the input out
    return source, partial(check_entries, picked, expected)


def check_entries(picked, expected, path, limit=1e-5):
    found, scale = entries_at(path, picked), np.sqrt(np.diag(expected))
    error = (np.abs(found - expected) / np.outer(scale, scale)).max()
    print(f"  worst of {len(picked) ** 2:,} sampled entries against float64: {error:.1e}")
    assert error < limit


def strip_checksums(array, codecs=()):
    """Leave bare bytes, which is the form that zarr-python reads fastest."""
    for index in np.ndindex(array.grid):
        os.truncate(array.chunk_path(index), array.chunk_bytes)
    file = array.path / "zarr.json"
    metadata = json.loads(file.read_text())
    codecs = [metadata["codecs"][0], *codecs]
    file.write_text(json.dumps(metadata | {"codecs": codecs, "attributes": {}}))


def compress(array):
    """Give the array zarr-python's default codec, quicker than zarr-python would."""
    (default,) = zarr.create_array({}, shape=(1,), dtype="float32").compressors
    assert default.to_dict()["name"] == "zstd"
    strip_checksums(array, [default.to_dict()])
    codec, files = (
        Zstd(default.level, default.checksum),
        map(array.chunk_path, np.ndindex(array.grid)),
    )
    in_threads(lambda file: file.write_bytes(codec.encode(file.read_bytes())), files)


def peer_cluster(device):
    """Several threads, so that reading and writing overlap the products."""
    if device == "cpu":
        return LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **QUIET)
    from dask_cuda import LocalCUDACluster

    settings = {"threads_per_worker": 8, "device_memory_limit": None, "host": "127.0.0.1"}
    return LocalCUDACluster(n_workers=1, **settings, **QUIET)


def with_dask(source, out, block, device, part=np.s_[:]):
    values = da.from_zarr(str(source), chunks=block)[part]
    if device == "gpu":
        import cupy

        values = values.map_blocks(cupy.asarray, meta=cupy.empty((0, 0), "float32"))
    centred = values - values.mean(axis=0)
    result = centred.T @ centred / np.float32(len(values) - 1)
    result = result.map_blocks(to_host, meta=np.empty((0, 0), "float32"))
    chunks = (min(2048, result.chunksize[0]),) * 2
    target = zarr.create_array(
        out, shape=result.shape, chunks=chunks, dtype="float32", compressors=None
    )
    da.store(result, target, lock=False)
