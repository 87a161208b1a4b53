"""Tables as people hold them, file to file, beside DuckDB and Polars' streaming sort.

The cases are events in Parquet, events in CSV, and 500 columns of floats. On the GPU each runs with
no budget, and the first also with 4 GB for every budget; where cuDF is installed, those with no
budget run with it too. On the CPU every budget is 512 MiB. Polars takes no budget.

Each timing has a label such as `parquet/outcore`, `csv/cuDF` or `4GB/DuckDB`, for `--only`.
"""

import os
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
import pyarrow.parquet as pq

from outcore import clusters, flows
from tests.bench import events
from tests.bench.harness import in_threads, remove, stage_times, timed

_SORTERS = "outcore", "cuDF", "DuckDB", "Polars"  # cuDF is outcore with it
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

    def wants(*cases):
        return any(bench.wants(f"{case}/{name}") for case in cases for name in _SORTERS)

    with clusters.connect(device=bench.device):
        budgets = {"parquet": usual} | ({"4GB": "4GB"} if on_gpu else {})
        if wants(*budgets):
            race(bench, events.write_parts(bench.folder / "events", rows), events.KEYS, budgets)
        if wants("csv"):
            source = events.write_csv(bench.folder / "events.csv", rows // (4 if on_gpu else 2))
            race(bench, source, events.KEYS, {"csv": usual})
        if wants("wide"):
            values = np.random.default_rng(0).random((500, bench.pick(60_000, 60_000, 1000)))
            table = pa.table({f"c{place}": column for place, column in enumerate(values)})
            pq.write_table(table, source := bench.folder / "wide.parquet")
            race(bench, source, ["c0"], {"wide": usual})


def race(bench, source, keys, budgets):
    out = bench.folder / f"sorted{source.suffix or '.parquet'}"
    has_cudf = bench.device == "gpu" and find_spec("pylibcudf")
    given = digest(source)
    for case, budget in budgets.items():
        sorters = {
            "outcore": partial(outcore_sort, bench, "arrow", budget),
            "cuDF": has_cudf and case != "4GB" and partial(outcore_sort, bench, "auto", budget),
            "DuckDB": partial(duckdb_sort, bench, budget),
            "Polars": case != "4GB" and polars_sort,
        }
        seconds = {}
        for name, sort in sorters.items():
            if sort and bench.wants(f"{case}/{name}"):
                seconds[name] = sort(source, out, keys)
                assert digest(out) == given and is_in_strict_order(out, keys)
                size = out.stat().st_size / 1e6
                print(f"{case}/{name}: {seconds[name]:.3g} s, {size:.0f} MB, right", flush=True)
        for ours, peer in product(_SORTERS[:2], _SORTERS[2:]):
            if ours in seconds and peer in seconds:
                print(f"{case}: {ours} is {seconds[peer] / seconds[ours]:.2f}x {peer}", flush=True)
    remove(out)
    remove(source)


def outcore_sort(bench, reader, budget, source, out, keys):
    options = {"by": keys, "device": bench.device, "memory": budget, "reader": reader}
    options |= {"gpu_memory": budget} if bench.device == "gpu" else {}
    with stage_times() as progress:
        work = partial(flows.sort, source, out, progress=progress, **options)
        return timed("outcore", work, out, runs=2)[0]


def duckdb_sort(bench, budget, source, out, keys):
    import duckdb

    query = f"COPY (SELECT * FROM '{pattern(source)}' ORDER BY {', '.join(keys)}) TO '{out}'"
    settings = {"threads": os.cpu_count(), "temp_directory": str(bench.folder / "duckdb")}
    with duckdb.connect(config=settings | ({"memory_limit": budget} if budget else {})) as database:
        database.execute("SET enable_progress_bar = false")
        seconds, _ = timed(
            f"DuckDB {duckdb.__version__}", lambda: database.execute(query), out, runs=2
        )
    return seconds


def polars_sort(source, out, keys):
    """In a process of its own, which gives its memory back."""
    remove(out)
    command = [sys.executable, "-c", _POLARS, pattern(source), str(out), *keys]
    version, seconds = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()
    print(f"Polars {version.decode()}: {float(seconds):.2f} s", flush=True)
    return float(seconds)


def pattern(source):
    return str(source / "*.parquet" if source.is_dir() else source)


def digest(path):
    """The same for the same rows, in any order."""
    import duckdb

    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        query = f"SELECT count(*), sum(hash(*COLUMNS(*))) FROM '{pattern(path)}'"
        return database.execute(query).fetchall()


def is_in_strict_order(path, keys):
    """No two rows have the same keys, so this and the digest leave just one answer."""
    if path.suffix == ".csv":
        table = csv.read_csv(path, convert_options=csv.ConvertOptions(include_columns=keys))
    else:
        footer = pq.read_metadata(path)

        def read(group):
            return pq.ParquetFile(path, metadata=footer).read_row_group(group, keys)

        table = pa.concat_tables(in_threads(read, range(footer.num_row_groups)))

    def ascends(start):
        rows = table.slice(start, (1 << 20) + 1)
        later, earlier, before = rows[1:], rows[:-1], pa.scalar(False)
        for key in reversed(keys):
            tied = pc.and_(pc.equal(earlier[key], later[key]), before)
            before = pc.or_(pc.less(earlier[key], later[key]), tied)
        return pc.all(before).as_py() is not False

    return all(in_threads(ascends, range(0, len(table), 1 << 20)))
