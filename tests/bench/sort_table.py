"""An int64 key and three 8-byte columns, Parquet to Parquet, beside DuckDB and dask.dataframe."""

import os

import dask.dataframe as dd
from distributed import Client, LocalCluster

from tests.bench import sorts
from tests.bench.harness import timed, verdict
from tests.bench.sort_parquet import race
from tests.conftest import QUIET


def run(bench):
    rows, xp = bench.pick(1 << 28, 1 << 24, 1 << 18), bench.xp
    random = xp.random.default_rng(1)
    # An odd multiplier keeps the keys distinct, so that peers that are not stable are right too.
    keys = xp.arange(rows, dtype="int64")[xp.argsort(random.random(rows))] * 0x1E3779B97F4A7C15
    columns = {
        "key": keys,
        "row": xp.arange(rows),
        "x": random.random(rows),
        "y": random.random(rows),
    }
    source, order = sorts.write_parts(bench.folder / "table", columns), xp.argsort(keys)
    columns = {name: values[order] for name, values in columns.items()}
    ours, duckdb = race(bench, source, columns)
    if duckdb is None:
        return

    out, plain = bench.folder / "dask", {"compression": None, "use_dictionary": False}

    def with_dask():
        dd.read_parquet(source).sort_values("key").to_parquet(out, write_index=False, **plain)

    settings = {"n_workers": os.cpu_count(), "threads_per_worker": 1, "host": "127.0.0.1", **QUIET}
    with LocalCluster(**settings) as cluster, Client(cluster):
        dask, _ = timed("dask.dataframe", with_dask)
    sorts.check_parquet(bench, out, columns)
    verdict(ours, *min((duckdb, "DuckDB"), (dask, "dask.dataframe")))
