"""Graph flows from the files that people hold: text ids, Parquet, and gzipped edge lists.

Each is the whole call at default settings. The peers do only the first step of it, and run
unless `--only` leaves out `peers`.
"""

import gzip
import os
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pyarrow.csv as csv
import pyarrow.parquet as pq

from outcore import clusters, flows
from tests.bench import rmat
from tests.bench.csr import Peer
from tests.bench.harness import in_threads, remove, stage_times, timed, verdict
from tests.support import to_host

PARTS = 16
NUMBERING = """
    CREATE OR REPLACE TABLE ids AS SELECT id, (row_number() OVER () - 1)::UINTEGER AS number
    FROM (SELECT source AS id FROM edges UNION SELECT target FROM edges);
    CREATE OR REPLACE TABLE numbered AS SELECT s.number AS source, t.number AS target
    FROM edges JOIN ids s ON edges.source = s.id JOIN ids t ON edges.target = t.id {order}
"""


def run(bench):
    with clusters.connect(device=bench.device):
        for case in components, parquet, gzipped, small_import:
            if bench.wants(case.__name__):
                print(case.__doc__, flush=True)
                case(bench)
                remove(bench.folder / case.__name__)


def components(bench):
    """Components between text ids, from Parquet to Parquet."""
    scale = bench.pick(24, 20, 12)
    ends, names = text_edges(bench, 4 << scale, 1 << scale)
    source = write_text_parts(bench.folder / "components", ends, names)
    peer = Peer(bench.xp, ends, scale)
    expected = {"vertex": names.take(peer.ids), "component": names.take(peer.components())}
    del ends, peer
    bench.free_device()

    def check(out):
        assert pq.read_table(out).cast(pa.table(expected).schema).equals(pa.table(expected))

    numbering = partial(duckdb_numbering, bench, source, len(expected["vertex"]), 4 << scale)
    race(bench, flows.components, source, "out.parquet", check, numbering, "DuckDB's numbering")


def parquet(bench):
    """PageRank of R-MAT edges, from Parquet to CSV."""
    scale = bench.pick(24, 20, 12)
    ends = bench.xp.concatenate(list(rmat.pieces(bench.xp, scale)))
    source, rows = write_integer_parts(bench.folder / "parquet", ends, "parquet"), len(ends)
    check = ranks_check(bench, ends, scale)
    del ends
    bench.free_device()

    def count(part):
        return sum(map(len, pq.ParquetFile(part).iter_batches(1 << 20, use_threads=False)))

    def read():
        seconds, counts = timed("PyArrow", lambda: in_threads(count, source.iterdir()), runs=2)
        assert sum(counts) == rows
        return seconds

    race(bench, flows.pagerank, source, "out.csv", check, read, "PyArrow's reading")


def gzipped(bench):
    """PageRank of R-MAT edges, from gzipped edge lists to CSV."""
    scale = bench.pick(22, 19, 12)
    ends = bench.xp.concatenate(list(rmat.pieces(bench.xp, scale)))
    source = write_integer_parts(bench.folder / "gzipped", ends, "txt.gz")
    check, total = ranks_check(bench, ends, scale), int(ends.sum(dtype="int64"))
    del ends
    bench.free_device()
    query = (
        f"SELECT sum(s + t) FROM read_csv('{source}/*.gz', delim = '\t', header = false, "
        "auto_detect = false, columns = {'s': 'BIGINT', 't': 'BIGINT'})"
    )

    def read():
        with database(bench) as (duckdb, name):
            seconds, found = timed(name, lambda: duckdb.execute(query).fetchone())
        assert found == (total,)
        return seconds

    race(bench, flows.pagerank, source, "out.csv", check, read, "DuckDB's reading")


def small_import(bench):
    """Import of edges between text ids, from Parquet, in 512 MiB."""
    rows = bench.pick(6 << 20, 6 << 20, 1 << 14)
    ends, names = text_edges(bench, rows, rows // 4)
    source = write_text_parts(bench.folder / "small_import", ends, names)
    ends = to_host(ends).astype(np.int64)
    expected, ids = np.unique(ends[:, 0] << 32 | ends[:, 1]), np.unique(ends)

    def check(out):
        graph = flows.open(out)
        assert pa.array(graph.ids(), names.type).equals(names.take(ids))
        keys = [
            ids[to_host(block.sources)] << 32 | ids[to_host(block.targets)]
            for block in graph.partitions()
        ]
        assert np.array_equal(np.sort(np.concatenate(keys)), expected)

    numbering = partial(duckdb_numbering, bench, source, len(ids), rows, "512MiB")
    flow = partial(flows.import_graph, memory="512MiB")
    race(bench, flow, source, "out.zarr", check, numbering, "DuckDB's numbering and sort")


def race(bench, flow, source, name, check, time_peer, peer):
    peer_seconds = time_peer() if bench.wants("peers") else None
    out, is_parquet = bench.folder / name, any(source.glob("*.parquet"))
    with_cudf = is_parquet and bench.device == "gpu" and find_spec("pylibcudf")
    for label, reader in [("outcore", "arrow"), ("with cuDF", None)][: 2 if with_cudf else 1]:
        with stage_times() as progress:
            options = {"device": bench.device, "progress": progress}
            options |= {"reader": reader} if reader else {}
            seconds, _ = timed(label, partial(flow, source, out, **options), out, runs=2)
        check(out)
        remove(out)
        if peer_seconds:
            verdict(seconds, peer_seconds, peer)


def text_edges(bench, rows, vertices):
    """Uniformly random ends, as places among ascending names of 16 hexadecimal digits."""
    xp, random = bench.xp, bench.xp.random.default_rng(0)
    keys = xp.sort(random.integers(0, 2**32, 2 * vertices, "uint32").view("uint64"))
    digits = to_host(keys).astype(">u8").tobytes().hex().encode()
    names = pa.Array.from_buffers(pa.binary(16), vertices, [None, pa.py_buffer(digits)])
    return random.integers(0, vertices, (rows, 2), "uint32"), names.cast(pa.string())


def write_text_parts(folder, ends, names):
    def write(path, part):
        columns = {"source": names.take(part[:, 0]), "target": names.take(part[:, 1])}
        pq.write_table(pa.table(columns), path)

    return write_parts(folder, ends, "parquet", write)


def write_integer_parts(folder, ends, suffix):
    def write(path, part):
        table = pa.table(list(part.T.astype(np.int64, order="C")), ["source", "target"])
        if suffix == "parquet":
            pq.write_table(table, path)
            return
        with gzip.open(path, "wb", 6) as file:
            csv.write_csv(table, file, csv.WriteOptions(include_header=False, delimiter="\t"))

    return write_parts(folder, ends, suffix, write)


def write_parts(folder, ends, suffix, write):
    """At PyArrow's default settings. Parts that are there already are kept."""
    if not folder.exists():
        folder.mkdir()
        parts = enumerate(np.array_split(to_host(ends), PARTS))
        in_threads(lambda each: write(folder / f"{each[0]:02}.{suffix}", each[1]), parts)
    return folder


def ranks_check(bench, ends, scale):
    peer = Peer(bench.xp, ends, scale)
    ids, expected = peer.ids, to_host(peer.pagerank(peer.whole()))

    def check(out):
        found = csv.read_csv(out)
        assert np.array_equal(found["vertex"].to_numpy(), ids)
        assert np.abs(found["pagerank"].to_numpy() - expected).sum() < 1e-4

    return check


@contextmanager
def database(bench, memory=None):
    import duckdb

    settings = {"threads": os.cpu_count(), "temp_directory": str(bench.folder / "duckdb")}
    settings |= {"preserve_insertion_order": False} | ({"memory_limit": memory} if memory else {})
    with duckdb.connect(config=settings) as connection:
        connection.execute("SET enable_progress_bar = false")
        yield connection, f"DuckDB {duckdb.__version__}"


def duckdb_numbering(bench, source, vertices, rows, memory=None):
    """Under a limit of `memory`, it also sorts the numbered edges, as import does."""
    query = NUMBERING.format(order="ORDER BY t.number, s.number" if memory else "")
    with database(bench, memory) as (duckdb, name):
        duckdb.execute(f"CREATE VIEW edges AS FROM read_parquet('{source}/*.parquet')")
        seconds, _ = timed(name, lambda: duckdb.execute(query))
        totals = "SELECT count(*), max(greatest(source, target)) + 1 FROM numbered"
        assert duckdb.execute(totals).fetchone() == (rows, vertices)
    return seconds
