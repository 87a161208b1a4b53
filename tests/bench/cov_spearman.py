"""Spearman's correlation of float32, Zarr to Zarr, beside our own Pearson's."""

import numpy as np
from scipy.stats import spearmanr

from outcore import clusters, flows
from tests.bench.cov import sample
from tests.bench.harness import stage_times, timed


def run(bench):
    source, _ = sample(bench, *bench.pick((65_536, 32_768), (16_384, 4096), (2048, 512)))
    measure(bench, source)


def measure(bench, source, runs=2):
    rows, columns = source.shape
    out, budget = bench.folder / "corr.zarr", bench.pick("8GiB", "1GiB", "16MiB")
    options = {"device": bench.device, "memory": budget, "gpu_memory": budget, "corr": True}
    seconds = {}
    with clusters.connect(device=bench.device):
        for method in ("pearson", "spearman"):
            with stage_times() as progress:
                options |= {"method": method, "progress": progress}
                work = lambda options=options: flows.cov(source.path, out, **options)  # noqa: E731
                seconds[method], result = timed(method, work, out, runs=runs)

    source.read(last := np.empty((rows, 32), "float32"), 0, columns - 32)
    error = np.abs(result[-32:, -32:] - spearmanr(last).statistic).max()
    print(f"  worst of 1,024 entries against SciPy: {error:.1e}")
    assert error < 1e-5
    print(
        f"Spearman takes {seconds['spearman'] / seconds['pearson']:.2f} times as long as Pearson."
    )
