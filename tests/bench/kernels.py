"""Every flow on small inputs in this one process, for `compute-sanitizer` to watch.

It names any of our kernels that was never launched.
"""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from distributed import LocalCluster

from outcore import flows
from tests.conftest import QUIET
from tests.faults.cases import CASES, make_inputs


def run(bench):
    if bench.device != "gpu":
        raise SystemExit("this benchmark needs --device gpu")
    from outcore.clusters.device import cuda as _cuda

    launched, module = set(), _cuda._module

    def watched(file, macros):
        def get_function(name):
            launched.add((file.parent.name, name))
            return module(file, macros).get_function(name)

        return SimpleNamespace(get_function=get_function)

    _cuda._module, folder = watched, bench.folder
    with LocalCluster(n_workers=2, processes=False, **QUIET) as cluster:
        options = {"cluster": cluster.scheduler_address, "device": "gpu"}
        small = options | {"memory": "4MiB", "gpu_memory": "4MiB"}
        make_inputs(folder, **small)
        for name, case in ((name, CASES[name]) for name in filter(bench.wants, CASES)):
            case.prepare(folder, folder / name)
            case.run(folder, folder / name, **small)
            print(name, end=" ", flush=True)
        graph, changed = folder / "graph.zarr", folder / "changed.zarr"
        for each in graph, changed:
            flows.components(each, **small)
            flows.pagerank(each, restart_sets=[[0], [1], [2]], iterations=2, **options)
            flows.pagerank(each, dtype="float32", iterations=2, **options)
        flows.pagerank(changed, start=flows.pagerank(graph, **options), iterations=2, **options)
        flows.open(graph).to_csr(device="gpu")
        for method in "greedy", "luby", "hash":
            flows.check_coloring(graph, flows.color(graph, method=method, **options), **options)
        flows.update(changed, delete=folder / "more.csv", **small)
        merged = flows.import_graph(folder / "edges.csv", **small)
        flows.update(merged, insert=folder / "edges.csv", delete=folder / "edges.csv", **small)
        values = np.load(folder / "wide.npy").astype("float32")
        for tensor_cores in True, False:
            flows.cov(values, corr=True, tensor_cores=tensor_cores, **small)
        flows.sort(folder / "keys.npy", unique=True, **small)

    files = Path(flows.__file__).parent.rglob("*.cu")
    named = r"__global__\s+void\s+(?:__launch_bounds__\(.*?\)\s*)?(\w+)"
    ours = {(f.parent.name, name) for f in files for name in re.findall(named, f.read_text())}
    print(
        f"\n{len(ours & launched)} of {len(ours)} kernels ran. Not run: {sorted(ours - launched)}"
    )
