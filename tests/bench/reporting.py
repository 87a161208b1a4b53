"""Each main flow with a progress bar and a dashboard page that is being watched, and with neither.

The two alternate, so that the machine's drift falls on both alike.
"""

import io
import os
import threading
import timeit
from contextlib import contextmanager, nullcontext, redirect_stderr
from functools import partial
from urllib.request import urlopen

import dask.config
import numpy as np

from outcore import clusters, flows
from outcore.clusters.monitor._dashboard import dashboard_of
from outcore.clusters.monitor._gauges import Gauges
from tests.bench import rmat, sorts
from tests.bench.cov import sample
from tests.bench.harness import remove, save


def run(bench):
    folder, xp, out = bench.folder, bench.xp, bench.folder / "out.zarr"
    samples, _ = sample(bench, *bench.pick((65_536, 32_768), (8192, 4096), (512, 512)))
    keys = save(folder / "keys.zarr", sorts.random_keys(bench, 1 << bench.pick(28, 25, 16)))
    edges = xp.concatenate(list(rmat.pieces(xp, bench.pick(24, 20, 12))))
    edges = save(folder / "edges.zarr", edges)
    bench.free_device()
    budget = bench.pick("1GB", "100MB", "100MB")
    with clusters.connect(device=bench.device) as client:
        graph = flows.import_graph(edges.path, folder / "graph.zarr")
        os.sync()
        works = {
            "cov": partial(flows.cov, samples.path, out),
            "sort": partial(flows.sort, keys.path, out, memory=budget, gpu_memory=budget),
            "pagerank": partial(flows.pagerank, graph, out, iterations=40, gpu_memory="512MiB"),
        }
        for name, work in filter(lambda item: bench.wants(item[0]), works.items()):
            seconds = {True: [], False: []}
            for on in [True, *[True, False, False, True] * bench.pick(6, 6, 1)]:
                remove(out)
                watching = watched(dashboard_of(client)) if on else nullcontext()
                with watching, dask.config.set({"outcore.dashboard": on}):
                    seconds[on].append(work(progress=on, device=bench.device).report.seconds)
            on, off = np.array(seconds[True][1:]), np.array(seconds[False])
            error = np.std(on / off, ddof=1) / len(off) ** 0.5
            print(
                f"{name}: {np.median(on):.3f} s with, {np.median(off):.3f} s without; median cost "
                f"{np.median(on / off) - 1:+.1%}, with a standard error of {error:.1%}",
                flush=True,
            )
    each = timeit.timeit(partial(Gauges().count, "read", 1), number=10**5) * 10
    print(f"both also count bytes, up to four times for each transfer, in {each:.1f} us a time")


@contextmanager
def watched(link):
    """As often as the page asks."""
    done = threading.Event()

    def poll():
        while not done.wait(0.5):
            urlopen(f"{link}.json").read()

    (watcher := threading.Thread(target=poll)).start()
    with redirect_stderr(io.StringIO()):
        yield
    done.set()
    watcher.join()
