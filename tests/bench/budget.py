"""Does the budget hold? Each command runs on data four times its budget, watched from outside.

The figure is its peak above the same command's on a tiny input: resident memory from the kernel's
high-water mark, and GPU memory from NVML, sampled every millisecond. Linux only.
"""

import json
import re
import subprocess
import time
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.feather
import pyarrow.json
import pyarrow.parquet as pq

from outcore import flows
from outcore.chunked.stores._table import write_table
from tests.bench import budget_matrices
from tests.bench.harness import gpu_meter, remove, save
from tests.support import COMMAND, plain_zarr, to_host

MIB = 1 << 20
WRITERS = {
    ".parquet": pq.write_table,
    ".csv": pyarrow.csv.write_csv,
    ".arrow": pyarrow.feather.write_feather,
}
READERS = {
    ".parquet": pq.read_table,
    ".gz": pyarrow.csv.read_csv,
    ".jsonl": pyarrow.json.read_json,
    ".arrow": pyarrow.feather.read_table,
}
MINING = ["communities", "communities --method labels", "triangles", "cores", "components --strong"]
MINING += ["centrality --kind hits", "centrality --kind betweenness --samples 4"]


def run(bench):
    budget = bench.pick(256, 32, 16) * MIB
    print(f"budgets of {budget // MIB} MiB; peak above the idle process, as a share of the budget")
    worst = 0
    for label, arguments, make, check in chain(cases(bench), budget_matrices.cases(bench)):
        if not bench.wants(label):
            continue
        peaks = []
        for nbytes in [4 * budget, 1 << 15, 1 << 15, 4 * budget]:  # two compile the kernels
            out = bench.folder / arguments[-1]
            path, truth = make(nbytes)
            bench.free_device()
            flags = ["--memory", budget, "--gpu-memory", budget, "--device", bench.device, "--json"]
            peaks.append(
                watch(
                    [
                        arguments[0],
                        path,
                        *arguments[1:-1],
                        "-o",
                        f"{out}{'/' * (not out.suffix)}",
                        *flags,
                    ],
                    bench.device,
                )
            )
            check(out, truth)
            remove(out)
            remove(path)
        (idle, gpu_idle, _), (peak, gpu_peak, report) = peaks[-2:]
        shares = (peak - idle) / budget, (gpu_peak - gpu_idle) / budget
        worst = max(worst, *shares)
        on_gpu = f", GPU memory {shares[1]:.0%}" if bench.device == "gpu" else ""
        print(f"{label}: memory {shares[0]:.0%}{on_gpu} ({report['seconds']:.1f} s)")
        print(f"  memory in the first run: {(peaks[0][0] - idle) / budget:.0%}", flush=True)
    print(f"worst: {worst:.0%} of the budget; the limit is 110%. Every check passed.")
    assert worst <= 1.1


def watch(arguments, device):
    used = gpu_meter() if device == "gpu" else lambda: 0
    before, host, gpu = used(), 0, 0
    with subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        status = Path(f"/proc/{process.pid}/status")
        while process.poll() is None:
            if mark := re.search(r"VmHWM:\s*(\d+)", status.read_text()):
                host = int(mark[1]) << 10
            gpu = max(gpu, used() - before)
            time.sleep(0.001)
        assert process.returncode == 0
        return host, gpu, json.loads(process.stdout.read())


def cases(bench):
    xp, folder = bench.xp, bench.folder
    random = xp.random.default_rng(0)

    def matrix(store, columns=None):
        def make(nbytes):
            width = min(columns or nbytes, int((nbytes // 4) ** 0.5))
            values = random.standard_normal((nbytes // 4 // width, width), "float32")
            return store(values), to_host(xp.cov(values[:, :8].astype("float64").T))

        return make

    def keys(store):
        def make(nbytes):
            values = random.integers(0, 1 << 40, nbytes // 8)
            return store(values), to_host(xp.sort(values))

        return make

    def edges(store, degree=16):
        def make(nbytes):
            rows = nbytes // 16
            values = (rows // degree * random.random((rows, 2)) ** 2).astype("int64") * 1_000_003
            return store(values), to_host(xp.unique(values))

        return make

    def packed_graph(nbytes):
        rows = nbytes * 10 // 17  # an edge takes a little over 1.7 bytes
        values = random.integers(0, max(2, rows // 256), (rows, 2), "int32")
        graph = flows.import_graph(
            ours(values), folder / "g.zarr", duplicates="keep", device=bench.device
        )
        remove(folder / "in.zarr")
        print(
            f"  (a store of {flows.info(graph)['bytes'] / MIB:.0f} MiB)"
        ) if nbytes > MIB else None
        return graph.path, to_host(xp.flatnonzero(xp.bincount(values.ravel())))

    def ours(values):
        return save(folder / "in.zarr", values).path

    def zstd(values):
        return plain_zarr(folder / "in.zarr", to_host(values), (512,) * values.ndim)

    def npy(values):
        np.save(folder / "in.npy", to_host(values))
        return folder / "in.npy"

    def table(values):
        columns = to_host(values).reshape(len(values), -1).T
        return pa.table({f"c{index}": column for index, column in enumerate(columns)})

    def parquet(values):
        pq.write_table(table(values), folder / "in.parquet")
        return folder / "in.parquet"

    def text(values):
        pyarrow.csv.write_csv(table(values), folder / "in.csv")
        return folder / "in.csv"

    def words(nbytes):
        cells = pa.array(to_host(random.integers(0, 1 << 62, nbytes // 27))).cast(pa.large_string())
        table = pa.table({"word": cells})
        write_table(folder / "in.zarr", table.schema, table.to_batches(1 << 20))
        return folder / "in.zarr", cells

    def check_words(out, cells):
        found = flows.open(out).to_arrow()["word"]
        assert pc.all(pc.less_equal(found[:-1], found[1:])).as_py()
        assert pc.sum(found.cast("int64")) == pc.sum(cells.cast("int64"))

    def check_counts(out, expected):
        assert (np.repeat(*flows.open(out).to_numpy().T) == expected).all()

    def labelled(values):
        pq.write_table(
            table(values).cast(pa.schema({"c0": "string", "c1": "string"})), folder / "in.parquet"
        )
        return folder / "in.parquet"

    def long_ids(nbytes):
        """A path, whose ids are also the first column of its attributes."""
        names = pa.array([f"{n * 7919:0200x}" for n in range(nbytes // 200)])
        for name, columns in {"in": [names[1:], names[:-1]], "notes": [names, names]}.items():
            pq.write_table(pa.table(columns, ["source", "target"]), folder / f"{name}.parquet")
        return folder / "in.parquet", names

    def weighted(values):
        weights = [np.random.default_rng(0).random(len(values))]
        pyarrow.csv.write_csv(table(values).append_column("w", weights), folder / "in.csv")
        return folder / "in.csv"

    def events(suffix):
        def make(nbytes):
            users = pa.array(random.integers(1 << 50, 1 << 51, nbytes // 64)).cast("string")
            columns = {"user": pc.binary_join_element_wise("u", users, "")}
            columns["url"] = pc.binary_join_element_wise("/shop/items", users, "/")
            columns["amount"] = random.integers(0, 1000, len(users))
            path, rows = folder / f"in{suffix}", pa.table(columns)
            if suffix == ".jsonl":
                rows.to_pandas().to_json(path, orient="records", lines=True)
            else:
                WRITERS[suffix](rows, path)
            return path, rows.sort_by("user")["amount"]

        return make

    def check_events(out, amounts):
        assert READERS[out.suffix](out)["amount"].equals(amounts)

    def check_count(out, ids):
        assert flows.open(out).rows == len(ids)

    def check_vertices(out, ids):
        assert (flows.open(out).to_arrow()["vertex"].to_numpy() == ids).all()

    def check_cov(out, expected):
        np.testing.assert_allclose(flows.open(out)[:8, :8], expected, atol=1e-5)

    def check_top(out, _):
        edges = flows.open(out)
        assert edges.rows == 5 * edges.facts["variables"]

    def check_sort(out, expected):
        assert (flows.open(out).to_numpy() == expected).all()

    def check_ranks(out, ids):
        rows = flows.open(out).to_numpy()
        assert (rows["vertex"] == ids).all() and abs(rows["pagerank"].sum() - 1) < 1e-9

    yield "cov, wide", ["cov", "out.zarr"], matrix(ours), check_cov
    yield "sort", ["sort", "out.zarr"], keys(ours), check_sort
    yield "pagerank of an edge list", ["pagerank", "out.zarr"], edges(ours), check_ranks
    yield "pagerank of a store", ["pagerank", "out.zarr"], packed_graph, check_ranks
    yield "components of a store", ["components", "out.zarr"], packed_graph, check_vertices
    yield "bfs of a store", ["bfs", "--source", "1", "out.zarr"], packed_graph, check_vertices
    yield "color of a store", ["color", "out.zarr"], packed_graph, check_vertices
    yield "sort of text", ["sort", "out.zarr"], words, check_words
    yield "sort --unique", ["sort", "--unique", "out.zarr"], keys(ours), check_counts
    yield "cov, top 5", ["cov", "--corr", "--top", "5", "out.zarr"], matrix(ours), check_top
    for command in MINING:
        yield command, [*command.split(), "out.zarr"], edges(ours, 64), check_vertices
    if bench.device == "cpu":  # reading and writing files is the host's work on either device
        yield "cov, zstd to .npy", ["cov", "out.npy"], matrix(zstd), check_cov
        yield "cov, tall .npy", ["cov", "out.zarr"], matrix(npy, 16), check_cov
        pairwise = ["cov", "--missing", "pairwise", "out.zarr"]
        yield "cov, pairwise", pairwise, matrix(ours, 1024), check_cov
        yield (
            "cov, rows dropped",
            ["cov", "--missing", "drop", "out.zarr"],
            matrix(ours, 64),
            check_cov,
        )
        yield "cov, CSV", ["cov", "out.zarr"], matrix(text, 16), check_cov
        yield "cov, Parquet", ["cov", "out.zarr"], matrix(parquet, 2048), check_cov
        yield "cov, tall Parquet", ["cov", "out.zarr"], matrix(parquet, 16), check_cov
        yield "sort --compress", ["sort", "--compress", "out.zarr"], keys(ours), check_sort
        yield "sort, Parquet to parts", ["sort", "out/"], keys(parquet), check_sort
        yield "sort, Parquet to Parquet", ["sort", "out.parquet"], keys(parquet), check_sort
        by_user = "sort", "--by", "user"
        yield "sort, events", [*by_user, "out.parquet"], events(".parquet"), check_events
        yield "sort, events in CSV", [*by_user, "out.csv.gz"], events(".csv"), check_events
        yield "sort, events in JSON Lines", [*by_user, "out.jsonl"], events(".jsonl"), check_events
        yield "sort, events in Arrow", [*by_user, "out.arrow"], events(".arrow"), check_events
        joined = ["components", "--attributes", folder / "notes.parquet", "out.zarr"]
        yield "components, long ids and attributes", joined, long_ids, check_count
        yield "pagerank, text ids", ["pagerank", "out.zarr"], edges(labelled), check_count
        yield (
            "sssp, CSV",
            ["sssp", "--weight", "w", "--source", "0", "out.zarr"],
            edges(weighted),
            check_count,
        )
        yield (
            "diameter",
            ["diameter", "--registers", "64", "out.zarr"],
            edges(ours, 32),
            check_vertices,
        )
        yield "pagerank, CSV to Parquet", ["pagerank", "out.parquet"], edges(text), check_ranks
