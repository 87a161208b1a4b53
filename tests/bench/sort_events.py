"""Tables as people hold them, file to file, beside DuckDB and Polars' streaming sort.

The cases are events in Parquet, events in CSV, and 500 columns of floats. On the GPU each runs with
no budget, and the first also with 4 GB for every budget; where cuDF is installed, with and without
it. On the CPU every budget is 512 MiB. Polars takes no budget.
"""

import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
import pyarrow.parquet as pq

from outcore import clusters, flows
from tests.bench import events
from tests.bench.harness import in_threads, remove, stage_times, timed

_POLARS = """
import sys, time, polars
source, out, *keys = sys.argv[1:]
started = time.perf_counter()
if out.endswith(".csv"):
    polars.scan_csv(source, try_parse_dates=True).sort(keys).sink_csv(out, engine="streaming")
else:
    rows = polars.scan_parquet(source).sort(keys)
    rows.sink_parquet(out, compression="snappy", engine="streaming")
print(polars.__version__, time.perf_counter() - started)
"""


def run(bench):
    rows, on_gpu = bench.pick(1 << 26, 6 << 20, 1 << 16), bench.device == "gpu"
    usual = None if on_gpu else "512MiB"
    with clusters.connect(device=bench.device):
        budgets = {"parquet": usual} | ({"parquet in 4GB": "4GB"} if on_gpu else {})
        if wanted := [label for label in budgets if bench.wants(label)]:
            source = events.write_parts(bench.folder / "events", rows)
            race(bench, source, events.KEYS, {label: budgets[label] for label in wanted})
        if bench.wants("csv"):
            source = events.write_csv(bench.folder / "events.csv", rows // (4 if on_gpu else 2))
            race(bench, source, events.KEYS, {"csv": usual})
        if bench.wants("wide"):
            values = np.random.default_rng(0).random((500, bench.pick(60_000, 60_000, 1000)))
            table = pa.table({f"c{place}": column for place, column in enumerate(values)})
            pq.write_table(table, source := bench.folder / "wide.parquet")
            race(bench, source, ["c0"], {"wide": usual})


def race(bench, source, keys, budgets):
    """DuckDB's answer is held to the input, and the others to DuckDB's."""
    out = bench.folder / f"sorted{source.suffix or '.parquet'}"
    readers = {"outcore": {}}
    if bench.device == "gpu" and find_spec("pylibcudf") and out.suffix == ".parquet":
        readers = {"outcore": {"reader": "arrow"}, "outcore with cuDF": {}}
    expected, polars = None, None
    for label, budget in budgets.items():
        print(f"{label}:", flush=True)
        duckdb = duckdb_sort(bench, source, out, keys, budget)
        expected = expected or checked(read(out), read(source), keys)
        if polars is None:
            polars = polars_sort(source, out, keys)
            assert same(read(out), expected)
        for name, reader in readers.items():
            ours = outcore_sort(bench, name, source, out, keys, budget, reader)
            assert same(read(out), expected)
            print(
                f"{label}: {name} {ours:.3g} s ({out.stat().st_size / 1e6:.0f} MB), "
                f"DuckDB {duckdb:.3g} s: {duckdb / ours:.2f}x; Polars {polars:.3g} s: "
                f"{polars / ours:.2f}x. All the answers are right.",
                flush=True,
            )
    remove(out)
    remove(source)


def outcore_sort(bench, name, source, out, keys, budget, reader):
    options = {"by": keys, "device": bench.device, "memory": budget, **reader}
    options |= {"gpu_memory": budget} if bench.device == "gpu" else {}
    with stage_times() as progress:
        return timed(
            name,
            lambda: flows.sort(source, out, progress=progress, **options),
            out,
            runs_of(budget),
        )[0]


def duckdb_sort(bench, source, out, keys, budget):
    import duckdb

    query = f"COPY (SELECT * FROM '{pattern(source)}' ORDER BY {', '.join(keys)}) TO '{out}'"
    settings = {"threads": os.cpu_count(), "temp_directory": str(bench.folder / "duckdb")}
    with duckdb.connect(config=settings | ({"memory_limit": budget} if budget else {})) as database:
        database.execute("SET enable_progress_bar = false")
        seconds, _ = timed(
            f"DuckDB {duckdb.__version__}", lambda: database.execute(query), out, runs_of(budget)
        )
    print(f"  {out.stat().st_size / 1e6:.0f} MB")
    return seconds


def polars_sort(source, out, keys):
    """In a process of its own, which gives its memory back."""
    remove(out)
    command = [sys.executable, "-c", _POLARS, pattern(source), str(out), *keys]
    version, seconds = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()
    print(f"Polars {version.decode()}: {float(seconds):.2f} s", flush=True)
    return float(seconds)


def runs_of(budget):
    """The case of 4 GB is long, and follows one that has loaded everything."""
    return 1 if budget == "4GB" else 2


def pattern(source):
    return str(source / "*.parquet" if source.is_dir() else source)


def read(path):
    return csv.read_csv(path) if path.suffix == ".csv" else pq.read_table(path)


def checked(found, given, keys):
    """A result, once it is seen to be in strict order and to have the input's rows."""
    import duckdb

    def ascends(start):
        rows = found.slice(start, (1 << 20) + 1)
        later, earlier, before = rows[1:], rows[:-1], pa.scalar(False)
        for key in reversed(keys):
            tied = pc.and_(pc.equal(earlier[key], later[key]), before)
            before = pc.or_(pc.less(earlier[key], later[key]), tied)
        return pc.all(before).as_py() is not False

    def digest(table):
        columns = ", ".join(table.schema.names)
        return duckdb.from_arrow(table).aggregate(f"count(*), sum(hash({columns}))").fetchall()

    assert all(in_threads(ascends, range(0, len(found), 1 << 20)))
    assert digest(found) == digest(given)
    return found


def same(found, expected):
    def equal(start):
        own, other = found.slice(start, 1 << 20), expected.slice(start, 1 << 20)
        return own.cast(other.schema).equals(other)

    return len(found) == len(expected) and all(in_threads(equal, range(0, len(found), 1 << 20)))
