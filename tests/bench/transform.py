"""Projecting a dense matrix on 50 components, beside only reading it."""

import threading

import numpy as np

from outcore import clusters, flows
from outcore.chunked.arrays import open_plain
from tests.bench.harness import in_threads, read, stage_times, timed
from tests.bench.pca import decaying


def run(bench):
    data = decaying(bench)
    data.store()
    with clusters.connect(device=bench.device):
        first = read(open_plain(data.path), 0, 256)
        measure(bench, data.path, flows.pca(first, components=50, device=bench.device))


def measure(bench, path, model):
    source, out, own = open_plain(path), bench.folder / "scores.zarr", threading.local()
    print(f"scores of {source.shape[0]:,} x {source.shape[1]:,} {source.dtype}")
    options = {"model": model, "device": bench.device, "memory": "8GiB", "gpu_memory": "8GiB"}
    with stage_times() as progress:
        work = lambda: flows.transform(path, out, progress=progress, **options)  # noqa: E731
        seconds, scores = timed("outcore", work, out, runs=2)
    last = read(source, source.shape[0] - 64, source.shape[0]).astype("float64")
    expected = (last - model.means) / model.scales @ model.components.T
    np.testing.assert_allclose(scores[-64:], expected, atol=1e-4 * np.abs(expected).max())

    def read_chunk(index):
        if not hasattr(own, "chunk"):
            own.chunk = np.empty(source.grain, source.dtype)
        source.read(own.chunk, index[0] * source.grain[0], index[1] * source.grain[1])

    floor, _ = timed(
        "reading and checking its chunks", lambda: in_threads(read_chunk, source.indices), runs=2
    )
    print(f"transform has {floor / seconds:.0%} of the rate of reading. The answer is right.")
