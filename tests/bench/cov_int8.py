"""Covariance of int8 genotypes, exactly and by the float64 products that other input takes."""

from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pandas as pd

from outcore import clusters, flows
from outcore.flows.linalg.covariance import _driver
from tests.bench.harness import entries_at, remove, save, stage_times, timed, verdict
from tests.support import to_host

CASES = {"plain": {}, "pairwise": {"missing": "pairwise", "na_values": -1}}


def run(bench):
    rows, columns = bench.pick((131_072, 32_768), (16_384, 4096), (1024, 512))
    print(f"covariance of {rows:,} x {columns:,} int8")
    sample = genotypes(bench, rows, columns)
    with clusters.connect(device=bench.device):
        for case in filter(bench.wants, CASES):
            ours = measure(bench, sample, case, exact=True, runs=3)
            verdict(ours, measure(bench, sample, case, exact=False, runs=2), "float64")


def genotypes(bench, rows, columns):
    """Dosages, of which 2% are -1. Returns 64 of the columns."""
    xp, random = bench.xp, bench.xp.random.default_rng(0)
    values = xp.empty((rows, columns), "int8")
    frequencies = 0.05 + 0.45 * random.random(columns, "float32")
    for part in xp.array_split(values, 32):
        part[...] = random.random(part.shape, "float32") < frequencies
        part += random.random(part.shape, "float32") < frequencies
        part[random.random(part.shape, "float32") < 0.02] = -1
    save(bench.folder / "calls.zarr", values)
    sample = to_host(values[:, :: columns // 64])
    del values, part
    bench.free_device()
    return sample


def measure(bench, sample, case, exact, runs):
    source, out = bench.folder / "calls.zarr", bench.folder / "cov.zarr"
    budgets = {"memory": "8GiB", "gpu_memory": "8GiB"} if bench.device == "gpu" else {}
    with ExitStack() as stack:
        for choice in () if exact else ("method_for", "whole_centres"):
            stack.enter_context(patch.object(_driver, choice, return_value=None))
        progress = stack.enter_context(stage_times())
        options = {"device": bench.device, "progress": progress, **budgets, **CASES[case]}
        label = f"{case}, {'exact' if exact else 'float64'}"
        seconds, result = timed(label, lambda: flows.cov(source, out, **options), out, runs)

    frame, picked = pd.DataFrame(sample), range(0, result.shape[0], result.shape[0] // 64)
    expected = (frame.where(frame >= 0) if CASES[case] else frame).cov().to_numpy()
    np.testing.assert_allclose(
        entries_at(result.path / "values", picked), expected, rtol=0, atol=1e-12
    )
    remove(out)
    return seconds
