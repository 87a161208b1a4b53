"""Reading a clean edge list beside bare `pyarrow.csv`, and importing one of ten times the size."""

import os
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.csv as csv

from outcore import clusters, flows
from outcore.chunked.formats._open import open_dataset
from outcore.flows.io import plan_decoding
from tests.bench.budget import watch
from tests.bench.harness import remove, timed

NAMES, VERTICES = ["0", "1"], 1 << 20


def run(bench):
    edges, path = bench.pick(10**8, 4 * 10**7, 10**5), bench.folder / "edges.txt"
    for delimiter in "\t", " ":
        total = write(path, edges, delimiter)
        size = path.stat().st_size
        print(f"{edges:,} edges parted by {delimiter!r}, {size / 1e6:,.0f} MB")
        reading(bench, path, delimiter, total, size)

    memory = bench.pick("512MiB", "128MiB", "64MiB")
    options = {"memory": memory, "gpu_memory": memory, "device": bench.device}
    flags = [
        word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)
    ]
    keys, out, seconds = bench.folder / "keys.npy", bench.folder / "out.zarr", []
    for count in edges // 10, edges:
        write(path, count, "\t")
        np.save(keys, np.random.default_rng(0).integers(0, 1 << 40, count))
        print(f"{count:,} edges, or keys, in {memory}")
        with clusters.connect(device=bench.device):
            for flow, data in (flows.import_graph, path), (flows.sort, keys):
                took, result = timed(
                    f"  {flow.__name__}", partial(flow, data, out, **options), out, 2
                )
                assert result.rows > 0.999 * count
                seconds.append(took)
        remove(out)
        peak = watch(["import-graph", path, "-o", out, *flags, "--json"], bench.device)[0]
        print(f"  the whole process of the import holds {peak >> 20} MiB")
    growth = np.divide(seconds[2:], seconds[:2])
    print(f"at ten times the size, import takes {growth[0]:.1f}x, and the sort {growth[1]:.1f}x")


def write(path, edges, delimiter):
    """Returns the sum of the ids."""
    random, total = np.random.default_rng(0), 0
    options = csv.WriteOptions(include_header=False, delimiter=delimiter)
    with path.open("wb") as file:
        for _ in range(10):
            ends = random.integers(0, VERTICES, (2, edges // 10))
            csv.write_csv(pa.table(list(ends), NAMES), file, options)
            total += int(ends.sum())
    os.sync()
    return total


def reading(bench, path, delimiter, total, size):
    def bare(block_size):
        table = csv.read_csv(
            path,
            csv.ReadOptions(column_names=NAMES, block_size=block_size),
            csv.ParseOptions(delimiter=delimiter),
            csv.ConvertOptions(column_types=dict.fromkeys(NAMES, pa.int64())),
        )
        return table.to_batches()

    def ours():
        stream = open_dataset(path).select_typed([], NAMES)
        plan = plan_decoding(stream, 8 << 30, os.cpu_count())
        return sum_of(plan.stream.batches(plan.batch_bytes))  # which only our time includes

    def sum_of(batches):
        return sum(int(column.to_numpy().sum()) for batch in batches for column in batch.columns)

    def checked(label, work):
        seconds, found = timed(f"  {label}", work, runs=4)
        assert total == (found if isinstance(found, int) else sum_of(found))
        return seconds

    peer = min(checked(f"pyarrow.csv, {n} MiB blocks", partial(bare, n << 20)) for n in (1, 4))
    seconds, stored = checked("outcore", ours), []
    with clusters.connect(device=bench.device):
        for _ in range(2):
            stages = {}
            flows.import_graph(path, progress=lambda e, s=stages: s.update({e.stage: e.seconds}))
            stored.append(stages["read input"])
    print(
        f"  pyarrow.csv {size / peer / 1e6:,.0f} MB/s; outcore {peer / seconds:.0%} of that, and "
        f"{peer / min(stored):.0%} with storing the rows. Both answers are right."
    )
