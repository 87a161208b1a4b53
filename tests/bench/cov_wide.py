"""100,000 columns to the full 40 GB matrix, in shared memory, under budgets of 16 GiB."""

import tempfile
from pathlib import Path

import numpy as np

from outcore import clusters, flows
from tests.bench.cov import sample
from tests.bench.harness import stage_times, timed


def run(bench):
    rows, columns = bench.pick((32_768, 100_000), (1024, 25_000), (256, 3000))
    budget = bench.pick("16GiB", "1GiB", "16MiB")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        source, check = sample(bench, rows, columns, Path(name))
        out = Path(name, "cov.zarr")
        with clusters.connect(device=bench.device), stage_times() as progress:
            options = {"memory": budget, "gpu_memory": budget, "device": bench.device}
            seconds, result = timed(
                "outcore", lambda: flows.cov(source.path, out, progress=progress, **options), out, 2
            )
            _, ax = timed("its heat map", lambda: result.plot(**options))
        check(out / "values")
        side = columns // 500
        np.testing.assert_allclose(
            ax.images[0].get_array()[-1, 0], result[-side:, :side].mean(), 1e-5
        )
    print(
        f"outcore {seconds:.2f} s, in {result.report.facts['passes']} passes. The answer is right."
    )
