"""A whole small command, beside importing its libraries and starting an in-process cluster."""

import subprocess
import sys
from pathlib import Path

from tests.bench.harness import timed
from tests.support import outcore

FLOOR = """
import dask, distributed, numba, pyarrow, zarr
loopback = dict(dashboard_address="127.0.0.1:0", worker_dashboard_address="127.0.0.1:0")
with distributed.LocalCluster(processes=False, **loopback) as cluster, distributed.Client(cluster):
    pass
"""


def run(bench):
    graph = Path(__file__).resolve().parents[3] / "shared" / "data" / "snap" / "wiki-Vote.txt"
    if not graph.exists():
        raise SystemExit(f"this benchmark needs SNAP's wiki-Vote.txt at {graph}")
    runs = bench.pick(7, 7, 2)
    ours, ran = timed(
        "outcore", lambda: outcore("pagerank", graph, "--device", bench.device), runs=runs
    )
    assert ran.stdout.splitlines()[2].split() == ["4037", "0.0046071735"]
    floor, _ = timed(
        "floor", lambda: subprocess.run([sys.executable, "-c", FLOOR], check=True), runs=runs
    )
    print(
        f"outcore {ours:.2f} s, imports and cluster {floor:.2f} s: {ours / floor:.2f} times as long"
    )
