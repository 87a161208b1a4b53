"""Input and result four times both budgets, from the disk to the disk, beside the disk alone.

The input is evicted from the page cache before each unit, and the result is flushed. The disk's
time is for the plan's bytes, at the rates of 16 threads that read and write the same files.
"""

import os

from outcore import clusters, flows
from outcore.chunked.fs._files import files_under
from tests.bench.cov import sample
from tests.bench.harness import evict, in_threads, read_file, timed


def run(bench):
    budget = bench.pick(512, 64, 16) << 20
    source, check = sample(bench, *[round(budget**0.5)] * 2)
    out, files = bench.folder / "cov.zarr", files_under(source.path)
    options = {"memory": budget, "gpu_memory": budget, "device": bench.device, "durable": True}
    evicted = set()

    def evict_for_each_unit(event):
        if (event.stage, event.units_done) not in evicted:
            evicted.add((event.stage, event.units_done))
            in_threads(evict, files)

    with clusters.connect(device=bench.device):
        flows.cov(source.path, **options | {"durable": False})  # compiles the kernels
        plan = flows.plan(flows.cov, source.path, **options)
        ours, _ = timed(
            "outcore", lambda: flows.cov(source.path, out, progress=evict_for_each_unit, **options)
        )
    check(out / "values")

    in_threads(evict, files)
    reading, sizes = timed("reading the input", lambda: in_threads(read_file, files, 16))
    chunks = [(bench.folder / str(n), file.read_bytes()) for n, file in enumerate(files)]
    writing, _ = timed("writing as much", lambda: in_threads(write, chunks, 16))
    disk = (plan.read_bytes * reading + plan.written_bytes * writing) / sum(sizes)
    print(
        f"planned: {plan.read_bytes / 1e9:.1f} GB read, {plan.written_bytes / 1e9:.1f} GB written\n"
        f"outcore {ours:.2f} s, the disk {disk:.2f} s: {disk / ours:.0%} of its rate. "
        "The answer is right."
    )


def write(chunk):
    with chunk[0].open("wb") as file:
        file.write(chunk[1])
        file.flush()
        os.fsync(file.fileno())
