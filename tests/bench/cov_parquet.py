"""Covariance of a wide Parquet file of float32, beside PyArrow and CuPy (or NumPy) by hand."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from outcore import clusters, flows
from tests.bench.harness import in_threads, stage_times, timed, verdict
from tests.support import to_host


def run(bench):
    rows, columns = bench.pick((131_072, 4096), (65_536, 1024), (2048, 600))
    print(f"covariance of a Parquet file of {rows:,} x {columns:,} float32")
    path, out = bench.folder / "x.parquet", bench.folder / "cov.zarr"
    check = write(path, rows, columns)

    with clusters.connect(device=bench.device), stage_times() as progress:
        options = {"device": bench.device, "progress": progress}
        ours, result = timed("outcore", lambda: flows.cov(path, out, **options), out, runs=3)
    check(result.to_numpy())
    seconds = []
    for way in by_tensor, by_columns:
        taken, matrix = timed(f"by hand, {way.__name__}", partial(way, bench, path), runs=2)
        check(matrix)
        seconds.append(taken)
    verdict(ours, min(seconds), "PyArrow and arrays by hand")


def write(path, rows, columns):
    """With PyArrow's default settings. Returns a check of a covariance against float64."""
    shared = np.random.default_rng(columns).standard_normal(rows, "float32") + 10
    values = in_threads(
        lambda seed: np.random.default_rng(seed).standard_normal(rows, "float32") + shared,
        range(columns),
    )
    pq.write_table(pa.table(values, [f"c{place}" for place in range(columns)]), path)
    picked = np.sort(np.random.default_rng(0).choice(columns, 64, replace=False))
    expected = np.cov([values[place] for place in picked], dtype="float64")
    return lambda found: np.testing.assert_allclose(found[np.ix_(picked, picked)], expected, 1e-3)


def by_tensor(bench, path):
    (batch,) = pq.read_table(path).combine_chunks().to_batches()
    return covariance(bench.xp.asarray(np.asarray(batch.to_tensor(row_major=False)).T))


def by_columns(bench, path):
    table = pq.read_table(path)
    values = bench.xp.empty(table.shape[::-1], "float32")
    for row, column in zip(values, table.columns, strict=True):
        row[...] = bench.xp.asarray(column.to_numpy())
    return covariance(values)


def covariance(variables):
    variables = variables - variables.mean(axis=1, keepdims=True)
    return to_host(variables @ variables.T / (variables.shape[1] - 1))
