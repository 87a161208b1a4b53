"""Each main flow beside its floor: the slowest of reading, the link, the kernel and writing.

Each of those is timed alone, in this run, on the bytes of the flow's plan. The flow is timed warm;
with its input evicted and its result flushed; and as a whole command, with and without compiling.
"""

import os
import tempfile
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy.linalg.blas import ssyrk

from outcore import clusters, flows
from outcore.chunked.fs._files import files_under
from outcore.clusters.device._choice import backend_for
from tests.bench import rmat, sorts
from tests.bench.cov import sample
from tests.bench.cov_kernel import Tiles
from tests.bench.csr import ITERATIONS
from tests.bench.harness import evict, in_threads, remove, save, stage_times, timed
from tests.support import outcore

PIECE = 16 << 20


@dataclass
class Case:
    flow: object
    data: Path
    options: dict
    check: object
    kernel: object  # gives its seconds, on a cluster
    link: object = None  # gives the bytes that cross it, from the report; by default, all read


def run(bench):
    for name, make in {"cov": covariance, "sort": sorting, "pagerank": ranking}.items():
        if bench.wants(name):
            case = make(bench)
            measure(bench, name, case)
            remove(case.data)


def covariance(bench):
    rows, columns = bench.pick((65_536, 32_768), (16_384, 8192), (2048, 2048))
    source, check = sample(bench, rows, columns)

    def kernel():
        panel = bench.xp.random.default_rng(0).random((rows // 4, columns), "float32")
        work = Tiles(bench.xp, panel).run if bench.device == "gpu" else lambda: ssyrk(1, panel.T)
        return 4 * on_device(bench, "a quarter's products", work)

    return Case(flows.cov, source.path, {}, lambda out: check(out / "values"), kernel)


def sorting(bench):
    rows, budget = bench.pick((1 << 30, "4GB"), (1 << 27, "400MB"), (1 << 22, "16MB"))
    keys = sorts.random_keys(bench, rows)
    source = save(bench.folder / "keys.zarr", keys)
    share = 1 if bench.device == "gpu" else os.cpu_count()
    seconds = on_device(bench, "the library's sort", lambda: bench.xp.sort(keys[: rows // share]))
    keys.sort()
    check, options = partial(sorts.check_store, bench, expected=keys), {"memory": budget}
    return Case(flows.sort, source.path, options | {"gpu_memory": budget}, check, lambda: seconds)


def ranking(bench):
    edges = bench.xp.concatenate(list(rmat.pieces(bench.xp, bench.pick(26, 21, 14))))
    source, path = save(bench.folder / "edges.zarr", edges), bench.folder / "graph.zarr"
    del edges
    bench.free_device()
    graph = flows.import_graph(source.path, path, device=bench.device)
    remove(source.path)
    options, whole = {"iterations": ITERATIONS, "dtype": "float32"}, []
    nbytes = sum(file.stat().st_size for file in files_under(path / "snapshots/0/in"))

    def kernel():
        whole.extend(flows.pagerank(graph, device=bench.device, **options) for _ in range(2))
        return min(each.report.facts["iteration_seconds"] for each in whole)

    def check(out):
        found, expected = (each.to_numpy()["pagerank"] for each in (flows.open(out), whole[0]))
        assert np.abs(found - expected).sum(dtype="float64") < 1e-5

    def link(report):
        return nbytes * report.facts["streamed"] * ITERATIONS

    return Case(flows.pagerank, path, options | {"gpu_memory": "1GiB"}, check, kernel, link)


def measure(bench, name, case):
    out, options = bench.folder / "out.zarr", case.options | {"device": bench.device}
    files, work = files_under(case.data), partial(case.flow, case.data, out, **options)
    os.sync()
    with clusters.connect(device=bench.device):
        floors = {"kernel": case.kernel()}
        bench.free_device()
        with stage_times() as progress:
            warm, result = timed(f"{name}, warm", partial(work, progress=progress), out, 3)
        case.check(out)
        plan = flows.plan(case.flow, case.data, **options)
    remove(out)
    floors["reading"] = plan.read_bytes / reading_rate(files)
    floors["writing"] = plan.written_bytes / writing_rate(bench.folder, plan.written_bytes)
    if bench.device == "gpu":
        crossing = case.link(result.report) if case.link else plan.read_bytes
        floors["link"] = crossing / link_rate()

    words = [name, case.data, "-o", out]
    words += [
        word for key, value in options.items() for word in (f"--{key.replace('_', '-')}", value)
    ]
    with tempfile.TemporaryDirectory() as caches:
        settings = os.environ | {"NUMBA_CACHE_DIR": caches, "CUPY_CACHE_DIR": caches}
        command = partial(outcore, *words, env=settings, check=True)
        first, _ = timed("the command, compiling", command, out)
        again, _ = timed("the command", command, out)
        remove(out)
        os.sync()
        in_threads(evict, files)
        cold, _ = timed("the command, cold", partial(command, "--durable"))
    case.check(out)
    remove(out)
    slowest = max(floors, key=floors.get)
    print(
        f"{name}: {', '.join(f'{key} {value:.2f}' for key, value in floors.items())} s. Warm "
        f"{warm:.2f} s, {warm / floors[slowest]:.2f} times its floor ({slowest}). The command: "
        f"{again:.1f} s, {first:.1f} compiling, {cold:.1f} cold. The answers are right.",
        flush=True,
    )


def on_device(bench, label, work):
    def finished():
        work()
        if bench.device == "gpu":
            bench.xp.cuda.Device().synchronize()

    return timed(label, finished, runs=2)[0]


def reading_rate(files):
    own = threading.local()

    def read(path):
        own.buffer = getattr(own, "buffer", None) or bytearray(PIECE)
        with path.open("rb", buffering=0) as file:
            return sum(iter(lambda: file.readinto(own.buffer), 0))

    seconds, sizes = timed("reading", lambda: in_threads(read, files), runs=2)
    return sum(sizes) / seconds


def writing_rate(folder, nbytes):
    content, copy = os.urandom(PIECE), folder / "copy"
    paths = [copy / str(number) for number in range(1 + min(nbytes, 8 << 30) // PIECE)]

    def write():
        copy.mkdir()
        in_threads(lambda path: path.write_bytes(content), paths)

    seconds, _ = timed("writing", write, copy, runs=2)
    remove(copy)
    return PIECE * len(paths) / seconds


def link_rate():
    backend = backend_for("gpu")
    host, device = backend.allocate_host(1 << 30), backend.allocate(1 << 30)
    seconds, _ = timed(
        "1 GiB in", lambda: backend.wait(backend.copy_in(host, device, None)), runs=3
    )
    backend.close()
    return (1 << 30) / seconds
