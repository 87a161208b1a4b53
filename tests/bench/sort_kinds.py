"""Keys of five distributions in a quarter of their size; then compression, counts and text."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from outcore import clusters, flows
from outcore.chunked.stores._table import write_table
from tests.bench import sorts
from tests.bench.harness import remove, save, timed
from tests.support import to_host


def run(bench):
    rows, xp, folder = bench.pick(1 << 28, 1 << 25, 1 << 22), bench.xp, bench.folder
    uniform, out = sorts.random_keys(bench, rows), folder / "sorted.zarr"
    kinds = {
        "uniform": lambda: uniform,
        "sorted": lambda: xp.sort(uniform),
        "reversed": lambda: xp.sort(uniform)[::-1].copy(),
        "equal": lambda: xp.full(rows, 7, "uint64"),
        "Zipf": lambda: xp.minimum((uniform / 2.0**64) ** -5, 2.0**63).astype("uint64"),
    }
    options = {"device": bench.device, "memory": 2 * rows, "gpu_memory": 2 * rows}

    def measure(label, source, **keywords):
        work = partial(flows.sort, source, out, **options | keywords)
        seconds, result = timed(label, work, out, runs=2)
        assert max(result.report.peak_bytes, result.report.peak_gpu_bytes) <= 2 * rows
        return seconds, result

    with clusters.connect(device=bench.device):
        times = []
        for name, make in kinds.items():
            remove(folder / "keys.zarr")
            source = save(folder / "keys.zarr", keys := make()).path
            times.append(measure(name, source)[0])
            sorts.check_store(bench, out, xp.sort(keys))
        print(f"the slowest takes {max(times) / times[0]:.2f} times as long as uniform")

        _, result = measure("Zipf, --unique", source, unique=True)
        for found, expected in zip(
            result.to_arrow(), xp.unique(keys, return_counts=True), strict=True
        ):
            assert (found.to_numpy() == to_host(expected)).all()

        keys = uniform.astype("uint32")
        _, result = measure(
            "uint32, --compress", save(folder / "short.zarr", keys).path, compress=True
        )
        sorts.check_store(bench, out, xp.sort(keys))
        print(f"  {flows.info(result)['bytes'] / keys.nbytes:.0%} of the raw size")

        numbers = pa.array(to_host(keys[: rows // 8])).cast(pa.large_string())
        site, none = (pa.scalar(text, numbers.type) for text in ("https://example.org/pages/", ""))
        table = pa.table({"url": pc.binary_join_element_wise(site, numbers, none)})
        write_table(folder / "urls.zarr", table.schema, table.to_batches(1 << 20))
        _, result = measure(
            f"{len(table):,} URLs, {table.nbytes / 1e9:.1f} GB", folder / "urls.zarr"
        )
        found = result.to_arrow()["url"]
        assert pc.all(pc.less_equal(found[:-1], found[1:])).as_py()
        ends = pc.binary_slice(found.cast(pa.large_binary()), len(site.as_py()), 99).cast(
            numbers.type
        )
        assert (
            np.sort(ends.cast("uint32").to_numpy()) == to_host(xp.sort(keys[: rows // 8]))
        ).all()
    print("All the answers are right.")
