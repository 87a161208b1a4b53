"""A result four times `--memory`, from `.npy` to `.npy`, beside `numpy.cov` with no limit."""

import numpy as np

from outcore import flows
from tests.bench.harness import stage_times, timed


def run(bench):
    for dtype in map(np.dtype, ("float32", "float64")):
        if bench.wants(dtype.name):
            compare(bench, dtype)


def compare(bench, dtype):
    rows, columns = bench.pick((8192, 8192), (8192, 8192), (512, 2048))
    source, ours_out, peer_out = (bench.folder / f"{name}.npy" for name in ("x", "ours", "peer"))
    np.save(source, np.random.default_rng(0).standard_normal((rows, columns), dtype))
    options = {"memory": columns * columns * dtype.itemsize // 4, "device": bench.device}
    print(f"covariance of {rows:,} x {columns:,} {dtype}, --memory {options['memory'] >> 20}MiB")
    with stage_times() as progress:
        ours, _ = timed(
            "outcore",
            lambda: flows.cov(source, ours_out, progress=progress, **options),
            ours_out,
            2,
        )
    peer, _ = timed(
        "numpy.cov", lambda: np.save(peer_out, np.cov(np.load(source).T, dtype=dtype)), peer_out, 2
    )
    assert np.abs(np.load(ours_out) - np.load(peer_out)).max() < (
        1e-5 if dtype.itemsize == 4 else 1e-12
    )
    print(f"outcore {ours:.2f} s, numpy.cov {peer:.2f} s: {ours / peer:.2f} times as long.")
