"""Keys far larger than the budget, Zarr to Zarr, beside DuckDB in that budget on Parquet.

`--only outcore` leaves DuckDB out.
"""

from outcore import clusters, flows
from tests.bench import sorts
from tests.bench.harness import remove, save, stage_times, timed, verdict


def run(bench):
    rows, budget = bench.pick((1 << 30, "4GB"), (1 << 27, "400MB"), (1 << 24, "200MB"))
    keys = sorts.random_keys(bench, rows, "uint64" if bench.device == "gpu" else "int64")
    print(f"sort of {rows:,} {keys.dtype} in {budget}")
    source, out = save(bench.folder / "keys.zarr", keys).path, bench.folder / "sorted.zarr"
    parts = bench.wants("DuckDB") and sorts.write_parts(bench.folder / "keys", {"key": keys})
    keys.sort()
    bench.free_device()

    with clusters.connect(device=bench.device), stage_times() as progress:
        options = {"device": bench.device, "memory": budget, "gpu_memory": budget}
        ours, _ = timed(
            "outcore", lambda: flows.sort(source, out, progress=progress, **options), out, runs=3
        )
    sorts.check_store(bench, out, keys)
    remove(out)
    remove(source)
    if parts:
        peer, out = sorts.duckdb_sort(bench, parts, budget)
        sorts.check_parquet(bench, out, {"key": keys})
        verdict(ours, peer, "DuckDB")
