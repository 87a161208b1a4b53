"""Small commands beside the imports of their libraries, and each one's first run after an install.

A first run has empty caches of compiled kernels. Its memory is the kernel's high-water mark, above
that of the same command's next run.
"""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from tests.support import COMMAND

IMPORTS = "import dask, distributed, numba, pyarrow, zarr"
TARGET, FIRST_TARGET = 1.5, 5  # times as long as the imports; seconds more


def run(bench):
    graph = Path(__file__).resolve().parents[3] / "shared" / "data" / "snap" / "wiki-Vote.txt"
    if not graph.exists():
        raise SystemExit(f"this benchmark needs SNAP's wiki-Vote.txt at {graph}")
    np.save(matrix := bench.folder / "matrix.npy", np.random.default_rng(0).random((1000, 50)))
    device = "--device", bench.device
    commands = {  # each with something that a right answer shows
        "pagerank": (["pagerank", graph, *device], "4037  0.0046071735"),
        "bfs": (["bfs", graph, "--source", "30", *device], "reached 2,316"),
        "components": (["components", graph, *device], "components 24"),
        "color": (["color", graph, *device], "colors "),
        "sort": (["sort", graph, "--by", "1", *device], "rows 103,689"),
        "cov": (["cov", matrix, *device], "variables 50"),
        "info": (["info", graph], "kind: table"),
        "help": (["--help"], "pagerank"),
    }
    imports = [sys.executable, "-c", IMPORTS + (", cupy" if bench.device == "gpu" else "")]
    print(f"targets: {TARGET} times as long as the imports; {FIRST_TARGET} s more for a first run")
    for label, (arguments, expected) in commands.items():
        if not bench.wants(label):
            continue
        names = "NUMBA_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"
        caches = {name: str(bench.folder / label / name) for name in names}
        command = [*COMMAND, *map(str, arguments)]
        first, first_peak = watch(command, expected, caches)
        turns = [
            (watch(command, expected, caches), watch(imports, "", {}))
            for _ in range(bench.pick(2, 3, 1))
        ]
        (ours, peak), (floor, _) = (min(side) for side in zip(*turns, strict=True))
        print(
            f"{label}: {ours:.2f} s, the imports {floor:.2f} s: {ours / floor:.2f} times as long; "
            f"the first run takes {first - ours:.1f} s and {(first_peak - peak) >> 20} MiB more",
            flush=True,
        )


def watch(command, expected, environment):
    """The command's seconds, and its peak of resident bytes. Linux only."""
    started = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:
        status, peak = Path(f"/proc/{process.pid}/status"), 0
        while process.poll() is None:  # what it prints fits the pipe
            if mark := re.search(r"VmHWM:\s*(\d+)", status.read_text()):
                peak = int(mark[1]) << 10
            time.sleep(0.005)
        printed = process.stdout.read()
    assert process.returncode == 0 and expected in printed, printed
    return time.perf_counter() - started, peak
