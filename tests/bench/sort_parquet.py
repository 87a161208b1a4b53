"""uint64 keys from Parquet to ordered Parquet parts, beside DuckDB. Neither has a limit."""

from outcore import clusters, flows
from tests.bench import sorts
from tests.bench.harness import remove, stage_times, timed, verdict


def run(bench):
    keys = sorts.random_keys(bench, bench.pick(1 << 30, 1 << 26, 1 << 20))
    source = sorts.write_parts(bench.folder / "keys", {"key": keys})
    keys.sort()
    ours, peer = race(bench, source, {"key": keys})
    if peer:
        verdict(ours, peer, "DuckDB")


def race(bench, source, expected):
    bench.free_device()
    out = bench.folder / "sorted"
    with clusters.connect(device=bench.device), stage_times() as progress:
        options = {"by": "key", "device": bench.device, "progress": progress}
        ours, _ = timed("outcore", lambda: flows.sort(source, f"{out}/", **options), out, runs=3)
    sorts.check_parquet(bench, out, expected)
    remove(out)
    if not bench.wants("DuckDB"):
        return ours, None
    peer, out = sorts.duckdb_sort(bench, source)
    sorts.check_parquet(bench, out, expected)
    remove(out)
    return ours, peer
