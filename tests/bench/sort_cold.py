"""`sort`'s keys from the disk to the disk, beside the disk's own time for two passes.

The input is evicted first, the runs are flushed and evicted before the merge, and the result is
flushed. The disk's rates are those of 16 threads that read and write the input's files.
"""

import os

from outcore import clusters, flows
from outcore.chunked.fs._files import files_under, sync_all
from tests.bench import sorts
from tests.bench.harness import evict, in_threads, read_file, remove, save, timed
from tests.support import to_host


def run(bench):
    rows, budget = bench.pick((1 << 30, "4GB"), (1 << 27, "400MB"), (1 << 22, "16MB"))
    keys, folder = sorts.random_keys(bench, rows), bench.folder
    source, out = save(folder / "keys.zarr", keys).path, folder / "sorted.zarr"
    keys.sort()
    bench.free_device()

    def chill(path):
        sync_all(path)
        in_threads(evict, files_under(path))

    def between_the_passes(event):  # the job waits for this
        if event.stage == "sort cuts" and event.fraction == 0:
            chill(folder / "scratch")

    writing, _ = timed(
        "writing as much", lambda: write_and_flush(files_under(source), folder / "copy")
    )
    remove(folder / "copy")
    chill(source)
    reading, _ = timed("reading the input", lambda: in_threads(read_file, files_under(source), 16))
    chill(source)
    options = {"device": bench.device, "memory": budget, "gpu_memory": budget, "durable": True}
    options |= {"scratch": folder / "scratch", "progress": between_the_passes}
    with clusters.connect(device=bench.device):
        flows.sort(to_host(keys[:99]), device=bench.device)  # compiles the kernels
        ours, _ = timed("outcore", lambda: flows.sort(source, out, **options))
    sorts.check_store(bench, out, keys)
    disk = 2 * (reading + writing)
    print(
        f"outcore {ours:.1f} s, the disk {disk:.1f} s: {disk / ours:.0%} of its rate. It is right."
    )


def write_and_flush(files, folder):
    folder.mkdir()
    content = max(files[:3], key=lambda file: file.stat().st_size).read_bytes()

    def write(number):
        with (folder / str(number)).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    in_threads(write, range(len(files) - 1), 16)
