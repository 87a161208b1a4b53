"""More than 2^32 uint32 keys, and a tenth as many, in one budget that makes both take two passes.

The check is the order, and two sums over the multiset. NVML watches the GPU's memory.
"""

from functools import partial
from itertools import pairwise

import numpy as np

from outcore import clusters, flows
from outcore.chunked.arrays._zarr import ChunkedArray
from tests.bench.harness import gpu_peak, in_threads, read, remove, save, stage_times, timed


def run(bench):
    most, budget = bench.pick(
        ((1 << 32) + (1 << 26), 2 << 30), (1 << 28, 1 << 27), (1 << 24, 1 << 23)
    )
    rates, out = [], bench.folder / "sorted.zarr"
    options = {"device": bench.device, "memory": budget, "gpu_memory": budget}
    with clusters.connect(device=bench.device):
        flows.sort(np.zeros(2, "uint32"), **options)  # compiles the kernels
        for rows in (most // 10, most):
            random, keys = bench.xp.random.default_rng(0), bench.xp.empty(rows, "uint32")
            for start in range(0, rows, 1 << 28):
                part = keys[start : start + (1 << 28)]
                part[:] = random.integers(0, 2**32, len(part), "uint32")
            source = save(bench.folder / "keys.zarr", keys)
            del keys, part
            bench.free_device()
            with stage_times() as progress, gpu_peak(bench.device) as peak:
                work = partial(flows.sort, source.path, out, progress=progress, **options)
                seconds, result = timed(f"{rows:,} keys", work, out, runs=2)
            print(
                f"  RAM {result.report.peak_bytes / budget:.0%}, GPU memory {peak() / budget:.0%}"
            )
            assert max(peak(), result.report.peak_bytes) <= budget
            before = summaries(bench, source)
            after = summaries(bench, ChunkedArray.open(out / "0" / "values"))
            assert all(each[0] for each in after) and all(a[2] <= b[1] for a, b in pairwise(after))
            for place in (3, 4, 5):
                assert (sum(e[place] for e in before) - sum(e[place] for e in after)) % 2**64 == 0
            rates.append(rows / seconds / 1e9)
            remove(out)
            remove(source.path)
    print(
        f"G keys/s: {rates[0]:.2f} and {rates[1]:.2f}, {rates[1] / rates[0]:.0%}. Both are right."
    )


def summaries(bench, array):
    """For each piece: whether it is in order, its ends, its length, and two sums."""

    def summary(row):
        keys = bench.xp.asarray(read(array, row, row + (1 << 23))).astype("uint64")
        mixed = keys * np.uint64(0x9E3779B97F4A7C15)
        figures = not int((keys[1:] < keys[:-1]).sum()), keys[0], keys[-1], len(keys), keys.sum()
        return [int(each) for each in (*figures, (mixed ^ mixed >> np.uint64(29)).sum())]

    return [summary(0), *in_threads(summary, range(1 << 23, array.shape[0], 1 << 23))]
