"""What the sort benchmarks share: keys, Parquet parts, checks, and DuckDB."""

import os

import pyarrow as pa
import pyarrow.parquet as pq

from outcore.chunked.arrays._zarr import ChunkedArray
from tests.bench.harness import in_threads, read, timed
from tests.support import to_host

PARTS = 64


def random_keys(bench, rows, dtype="uint64"):
    return bench.xp.random.default_rng(0).integers(0, 2**32, 2 * rows, "uint32").view(dtype)


def write_parts(folder, columns):
    """Uncompressed, in PyArrow's usual row groups."""
    folder.mkdir()
    rows = len(next(iter(columns.values()))) // PARTS

    def write(part):
        table = {name: to_host(values[part * rows :][:rows]) for name, values in columns.items()}
        path = folder / f"{part:02}.parquet"
        pq.write_table(pa.table(table), path, compression=None, use_dictionary=False)

    in_threads(write, range(PARTS))
    return folder


def equal(one, other):
    return not int((one != other).sum())  # CuPy takes many seconds to compile `all`


def check_store(bench, store, expected):
    """Every key, against the device's own sort."""
    array = ChunkedArray.open(store / "0" / "values")
    step = max(array.chunks[0], 1 << 21)

    def right(row):
        return equal(bench.xp.asarray(read(array, row, row + step)), expected[row:][:step])

    assert array.shape == expected.shape and right(0)
    assert all(in_threads(right, range(0, len(expected), step)))
    bench.free_device()


def check_parquet(bench, path, expected):
    """Every value of the expected columns, in one file or in parts."""
    groups, rows = [], 0
    parts = sorted(path.glob("*.parquet"), key=lambda part: (len(part.name), part.name))
    for file in parts or [path]:
        footer = pq.read_metadata(file)
        for group in range(footer.num_row_groups):
            groups.append((file, footer, group, rows))
            rows += footer.row_group(group).num_rows

    def right(place):
        file, footer, group, row = place
        table = pq.ParquetFile(file, metadata=footer).read_row_group(group)
        found = {name: bench.xp.asarray(table[name].to_numpy()) for name in expected}
        return all(equal(found[n], values[row:][: len(table)]) for n, values in expected.items())

    assert rows == len(expected["key"]) and right(groups[0])
    assert all(in_threads(right, groups))
    bench.free_device()


def duckdb_sort(bench, source, memory=None):
    """Its seconds, and its file. Every core writes that one file's row groups."""
    import duckdb

    out = bench.folder / "duckdb.parquet"
    query = (
        "COPY (SELECT * FROM read_parquet($1) ORDER BY key) "
        "TO $2 (FORMAT parquet, COMPRESSION uncompressed, ROW_GROUP_SIZE 1048576)"
    )
    settings = {"threads": os.cpu_count(), "temp_directory": str(bench.folder / "duckdb")}
    with duckdb.connect(config=settings | ({"memory_limit": memory} if memory else {})) as database:
        database.execute("SET enable_progress_bar = false")
        paths = [str(source / "*.parquet"), str(out)]
        seconds, _ = timed(f"DuckDB {duckdb.__version__}", lambda: database.execute(query, paths))
    return seconds, out
