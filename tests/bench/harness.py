"""What every benchmark shares: sizes, timing, and writing inputs quickly."""

import os
import platform
import re
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from outcore.chunked.arrays import open_plain
from outcore.chunked.arrays._append import chunks_for
from outcore.chunked.arrays._zarr import ChunkedArray
from tests.support import array_module, to_host


@dataclass(frozen=True)
class Bench:
    device: str
    quick: bool
    folder: Path
    only: str = ""

    def wants(self, label):
        return re.search(self.only, label) is not None

    @property
    def xp(self):
        return array_module(self.device)

    def pick(self, gpu, cpu, quick):
        return quick if self.quick else gpu if self.device == "gpu" else cpu

    def free_device(self):
        """Give back what making or checking the data took, before anything is timed."""
        if self.device == "gpu":
            self.xp.get_default_memory_pool().free_all_blocks()


def hardware(device):
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    memory = psutil.virtual_memory().total / 2**30
    host = f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB"
    if device == "cpu":
        return host
    return f"{array_module(device).cuda.runtime.getDeviceProperties(0)['name'].decode()}; {host}"


def remove(path):
    path.unlink() if path.is_file() else shutil.rmtree(path, ignore_errors=True)


def timed(label, work, out=None, runs=1):
    """The quickest of some runs, and the last one's value. Each starts with no `out`."""
    seconds = []
    for _ in range(runs):
        if out:
            remove(out)
        started = time.perf_counter()
        value = work()
        seconds.append(time.perf_counter() - started)
    print(f"{label}: {', '.join(f'{each:.2f}' for each in seconds)} s", flush=True)
    return min(seconds), value


@contextmanager
def stage_times():
    """Yield a progress subscriber; afterwards, print how long each stage last took."""
    seconds = {}
    yield lambda event: seconds.update({event.stage: event.seconds})
    print("  stages:", ", ".join(f"{name} {each:.2f} s" for name, each in seconds.items()))


def verdict(ours, peer, name):
    print(f"outcore {ours:.3g} s, {name} {peer:.3g} s: {peer / ours:.2f}x. Both answers are right.")


def in_threads(work, items, count=None):
    with ThreadPoolExecutor(count or os.cpu_count()) as threads:
        return list(threads.map(work, items))


def save(path, values):
    """Store a NumPy or CuPy array as a Zarr array in outcore's own chunks, with checksums."""
    dtype = np.dtype(values.dtype)
    array = ChunkedArray.new(path, values.shape, chunks_for(values.shape[1:], dtype), dtype)
    height, width = array.grain
    values = values.reshape(len(values), -1)

    def write(index):
        row, column = index[0] * height, index[1] * width
        array.write(to_host(values[row : row + height, column : column + width]), row, column)

    in_threads(write, np.ndindex(array.grid))
    array.write_metadata()
    return array


def read(array, start, stop):
    """Some rows of one of outcore's arrays."""
    out = np.empty((min(stop, array.shape[0]) - start, *array.shape[1:]), array.dtype)
    array.read(out, start)
    return out


def entries_at(path, picked):
    """Where these rows and columns of a stored matrix meet. Each chunk is checked only once."""
    values = open_plain(path)
    return np.stack(in_threads(lambda row: read(values, row, row + 1)[0, picked], picked))


def evict(path):
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_file(path):
    with path.open("rb", buffering=0) as file:
        buffer = bytearray(1 << 20)
        return sum(iter(lambda: file.readinto(buffer), 0))


def gpu_meter():
    import pynvml

    pynvml.nvmlInit()
    card = pynvml.nvmlDeviceGetHandleByIndex(0)
    return lambda: pynvml.nvmlDeviceGetMemoryInfo(card).used


@contextmanager
def gpu_peak(device):
    """Yield a function for the most GPU memory that NVML has seen taken since the start."""
    used = gpu_meter() if device == "gpu" else lambda: 0
    done, seen = threading.Event(), [used()]

    def watch():
        while not done.wait(0.005):
            seen.append(used())

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda: max(seen) - seen[0]
    finally:
        done.set()
