"""The `cov` benchmark from sharded arrays, beside plain chunks and beside code written by hand."""

from functools import partial

import numpy as np
import tensorstore

from outcore import clusters, flows
from tests.bench import cov
from tests.bench.harness import remove, timed, verdict
from tests.support import to_host

SHARD = 8192, 8192
INNER_CHUNKS = {"TensorStore": (1024, 1024), "AnnData": (512, 256)}  # their choices for this matrix
CODECS = {"raw": [], "zstd": [{"name": "zstd"}]}


def run(bench):
    source, check = cov.sample(bench, *cov.shape(bench))
    sharded, out = bench.folder / "sharded.zarr", bench.folder / "cov.zarr"

    def ours(label, path):
        work = partial(flows.cov, path, out, device=bench.device)
        seconds, _ = timed(f"outcore, {label}", work, out, runs=3)
        check(out / "values")
        return seconds

    with clusters.connect(device=bench.device):
        for codec in CODECS:
            if codec == "zstd":
                cov.compress(source)
            plain = ours(f"{codec} in plain chunks", source.path)
            for writer, chunks in INNER_CHUNKS.items():
                if not bench.wants(label := f"{codec} in {writer}'s inner chunks"):
                    continue
                write_sharded(source.path, sharded, chunks, codec)
                seconds = ours(label, sharded)
                print(f"  {seconds / plain:.2f} times as long as from plain chunks")
                if writer == "TensorStore":
                    peer, _ = timed("by hand", partial(by_hand, bench, sharded, out), out)
                    check(out, limit=1e-3)
                    verdict(seconds, peer, "TensorStore and one product")
                remove(sharded)


def opened(path, **keywords):
    """With every core, and no flushing, which outcore does not do either."""
    spec = {"driver": "zarr3", "kvstore": path.as_uri(), "context": {"file_io_sync": False}}
    metadata = {"metadata": keywords.pop("metadata")} if "metadata" in keywords else {}
    return tensorstore.open(spec | metadata, **keywords).result()


def created(path, like, chunks, codecs):
    grid = {"name": "regular", "configuration": {"chunk_shape": chunks}}
    metadata = {"chunk_grid": grid, "codecs": codecs}
    return opened(path, metadata=metadata, create=True, shape=like.shape, dtype=like.dtype)


def write_sharded(source, path, chunks, codec):
    inner = {"chunk_shape": chunks, "codecs": ["bytes", *CODECS[codec]]}
    values = opened(source)
    target = created(path, values, SHARD, [{"name": "sharding_indexed", "configuration": inner}])
    target.write(values).result()


def by_hand(bench, source, out):
    """All of the matrix is read at once, and multiplied at once."""
    values = bench.xp.asarray(opened(source).read().result())
    values -= values.mean(axis=0)
    result = values.T @ values
    result /= np.float32(len(values) - 1)
    created(out, result, (2048, 2048), ["bytes"]).write(to_host(result)).result()
    del values, result
    bench.free_device()
