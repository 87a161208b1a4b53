"""A sort of uint64, Zarr to Zarr, beside DuckDB from Parquet to Parquet."""

import os

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from outcore import clusters, flows
from outcore.chunked._zarr import ChunkedArray
from tests.bench.harness import in_threads, read, remove, save, stage_times, timed, verdict


def run(bench):
    rows = bench.pick(1 << 30, 1 << 27, 1 << 21)
    print(f"sort of {rows:,} uint64")
    xp, folder = bench.xp, bench.folder
    keys = xp.random.default_rng(0).integers(0, 2**32, 2 * rows, "uint32").view("uint64")
    source = save(folder / "keys.zarr", keys)
    keys.sort()
    bench.free_device()

    def check(pieces):
        """`pieces` are (first row, function that reads the values)."""

        def count_right(piece):
            values = xp.asarray(piece[1]())
            return int((values == keys[piece[0] :][: len(values)]).sum())

        assert sum(in_threads(count_right, pieces)) == rows
        bench.free_device()

    out = folder / "sorted.zarr"
    with clusters.connect(device=bench.device), stage_times() as progress:
        options = {"device": bench.device, "progress": progress}
        ours, _ = timed("outcore", lambda: flows.sort(source.path, out, **options), out, runs=3)
    found = ChunkedArray.open(out / "0" / "values")
    step = found.chunks[0]
    check([(row, lambda row=row: read(found, row, row + step)) for row in range(0, rows, step)])
    remove(out)

    def write_part(row):
        table = pa.table({"key": read(source, row, row + rows // 64)})
        pq.write_table(table, folder / f"in-{row}.parquet", compression=None, use_dictionary=False)

    in_threads(write_part, range(0, rows, rows // 64))
    remove(source.path)
    out = folder / "sorted.parquet"
    query = (
        "COPY (SELECT key FROM read_parquet($1) ORDER BY key) "
        "TO $2 (FORMAT parquet, COMPRESSION uncompressed, ROW_GROUP_SIZE 1048576)"
    )
    settings = {"threads": os.cpu_count(), "temp_directory": str(folder / "duckdb")}
    with duckdb.connect(config=settings) as database:
        database.execute("SET enable_progress_bar = false")
        paths = [str(folder / "in-*.parquet"), str(out)]
        peer, _ = timed(f"DuckDB {duckdb.__version__}", lambda: database.execute(query, paths), out)
    metadata, pieces, row = pq.read_metadata(out), [], 0
    for group in range(metadata.num_row_groups):
        pieces.append((row, lambda group=group: row_group(out, metadata, group)))
        row += metadata.row_group(group).num_rows
    check(pieces)
    verdict(ours, peer, "DuckDB")


def row_group(path, metadata, group):
    with pq.ParquetFile(path, metadata=metadata) as file:
        return file.read_row_group(group)["key"].to_numpy()
