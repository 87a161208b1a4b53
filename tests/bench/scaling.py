"""Two workers beside one, each held to a core of its own. The scheduler shares those cores."""

import subprocess
import sys
from contextlib import ExitStack
from functools import partial

import numpy as np
from distributed import Client, LocalCluster

from outcore import flows
from tests.bench import rmat
from tests.bench.harness import save, timed
from tests.conftest import QUIET


def run(bench):
    rng, folder, out = np.random.default_rng(0), bench.folder, bench.folder / "out.zarr"
    samples = rng.standard_normal(bench.pick(*[(32768, 4096)] * 2, (2048, 512)), "float32")
    keys = rng.integers(0, 1 << 62, 1 << bench.pick(27, 27, 20))
    edges = np.concatenate(list(rmat.pieces(np, bench.pick(22, 22, 15))))
    graph = flows.import_graph(edges, folder / "graph.zarr", device="cpu")
    works = {
        "cov": (flows.cov, save(folder / "samples.zarr", samples).path, {}),
        "sort": (flows.sort, save(folder / "keys.zarr", keys).path, {}),
        "pagerank": (flows.pagerank, graph, {"iterations": 20}),
    }
    del samples, keys, edges

    with ExitStack() as stack:
        cluster = stack.enter_context(LocalCluster(n_workers=0, host="127.0.0.1", **QUIET))
        client = stack.enter_context(Client(cluster))
        for core in (0, 1):
            words = [
                "taskset",
                "-c",
                str(core),
                sys.executable,
                "-m",
                "distributed.cli.dask_worker",
            ]
            words += [cluster.scheduler_address, "--host", "127.0.0.1", "--nthreads", "1"]
            words += ["--no-nanny", "--memory-limit", "0", "--dashboard-address", "127.0.0.1:0"]
            stack.callback(subprocess.Popen(words, stderr=subprocess.DEVNULL).kill)
        client.wait_for_workers(2)
        for name, (flow, data, options) in works.items():
            if not bench.wants(name):
                continue
            seconds, values = [], []
            for workers in (1, 2):
                own = options | {"workers": workers, "memory": "400MB", "device": "cpu"}
                work = partial(flow, data, out, **own)
                least, result = timed(f"{name} on {workers}", work, out, 4)
                found = result.to_numpy()
                seconds.append(least)
                values.append(found["pagerank"] if found.dtype.names else found)
            scale = 0 if name == "sort" else 1e-5 * np.abs(values[0]).max()
            assert np.abs(values[0] - values[1]).max() <= scale
            planned = flows.plan(flow, data, **own).exchanged_bytes * options.get("iterations", 1)
            print(
                f"{name}: {seconds[0] / seconds[1]:.2f}x, with the same answer; exchanged "
                f"{result.report.exchanged_bytes:,} bytes of a planned {planned:,}"
            )
